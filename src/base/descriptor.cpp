#include "base/descriptor.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <system_error>
#include <vector>

#include "base/immortal.hpp"

namespace forebay::detail {
namespace {

class OpenDescriptors final : ForkParticipant {
 public:
  // After the back ends, which open files under their own locks.
  OpenDescriptors() noexcept { register_for_fork(ForkStage::threads); }

  void add(int number) {
    const std::lock_guard guard{mutex_};
    numbers_.push_back(number);
  }

  // Both steps hold the lock, or a child could close a number that has been reused meanwhile.
  void close(int number) noexcept {
    const std::lock_guard guard{mutex_};
    std::erase(numbers_, number);
    ::close(number);
  }

 private:
  void before_fork() noexcept override { mutex_.lock(); }
  void after_fork(bool in_child) noexcept override {
    for (; in_child && !numbers_.empty(); numbers_.pop_back()) ::close(numbers_.back());
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::vector<int> numbers_;
};

}  // namespace

Descriptor::Descriptor(int number) : number_{number} {
  if (number < 0) return;
  try {
    immortal<OpenDescriptors>().add(number);
  } catch (...) {
    close(number);
    throw;
  }
}

Descriptor::~Descriptor() {
  if (*this) immortal<OpenDescriptors>().close(number_);
}

std::string describe_system_error(int error) {
  return std::generic_category().message(error) + (error == EMFILE ? "; raise ulimit -n" : "");
}

}  // namespace forebay::detail
