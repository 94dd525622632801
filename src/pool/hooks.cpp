// What later layers offer to pools. A pool works without any of it.
#include "base/fail.hpp"
#include "pool/bad_access.hpp"
#include "pool/checker.hpp"
#include "pool/observer.hpp"

namespace forebay::detail {
namespace {

class NoObserver final : public PoolsObserver {
  std::unique_ptr<PoolObserver> on_creation(PoolState& /*pool*/) override { return nullptr; }
  void on_out_of_memory(PoolState& /*pool*/, std::size_t /*bytes*/, LabelId /*label*/) noexcept override {}
};

constinit NoObserver no_observer;
constinit PoolsObserver* chosen_observer = &no_observer;
constinit CheckerFactory checker_factory = nullptr;
void (*bad_access_installer)() = nullptr;

}  // namespace

void set_pools_observer(PoolsObserver& observer) noexcept {
  chosen_observer = &observer;
}

PoolsObserver& pools_observer() noexcept {
  return *chosen_observer;
}

void set_checker_factory(CheckerFactory factory) noexcept {
  checker_factory = factory;
}

std::unique_ptr<PoolChecker> make_checker(PoolState& pool) {
  if (checker_factory != nullptr) return checker_factory(pool);
  fail(ErrorCode::unavailable, "cannot check a pool: this program has no checked mode; turn the option off");
}

void set_bad_access_installer(void (*install)()) noexcept {
  bad_access_installer = install;
}

void explain_bad_accesses() {
  if (bad_access_installer != nullptr) bad_access_installer();
}

}  // namespace forebay::detail
