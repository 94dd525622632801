#include "device/work_observer.hpp"

#include <atomic>

namespace forebay::detail {
namespace {

std::atomic<WorkObserver*> chosen_work_observer;

}  // namespace

void observe_work(WorkObserver& observer) noexcept {
  chosen_work_observer = &observer;
}

WorkObserver* work_observer() noexcept {
  return chosen_work_observer.load();
}

}  // namespace forebay::detail
