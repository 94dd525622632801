#include <forebay/size.hpp>

#include <utility>

#include "backend/host/host_memory.hpp"
#include "backend/sim/controls.hpp"
#include "backend/sim/device_memory.hpp"
#include "backend/sim/driver_calls.hpp"
#include "backend/sim/pinned_memory.hpp"
#include "backend/sim/strict_backing.hpp"
#include "backend/worker_backend.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"

namespace forebay::detail {
namespace {

class SimBackend final : public WorkerBackend {
 public:
  explicit SimBackend(const SimSettings& settings)
      : WorkerBackend{DefaultStream::worker},
        settings_{settings},
        device_{settings, settings.strict ? strict_ : open_backing(), calls_},
        pinned_{settings, immortal<HostMemory>(), calls_} {}

  [[nodiscard]] std::string_view family() const noexcept override { return "sim"; }

  [[nodiscard]] std::string description() const override {
    return text("Simulated device ({}{}{})", format_size(settings_.memory),
                settings_.strict ? ", strict" : "", settings_.virtual_memory ? "" : ", no virtual memory");
  }

  [[nodiscard]] MemorySource& memory(MemoryKind kind) noexcept override {
    if (kind == MemoryKind::pinned) return pinned_;
    return device_;
  }

  [[nodiscard]] bool reaches(const Operand& operand) const noexcept override {
    return Backend::reaches(operand) || operand.owner->family() == family();
  }

  [[nodiscard]] DriverCalls& calls() noexcept { return calls_; }

 private:
  void begin_call(std::string_view name) override { calls_.begin(name); }

  void* data_of(const Operand& operand) override {
    calls_.refuse_forked_child();
    return strict_.data_at(operand.address);
  }

  std::function<void()> with_access(std::function<void()> function,
                                    const std::vector<Range>& ranges) override {
    calls_.refuse_forked_child();
    return strict_.with_access(std::move(function), ranges);
  }

  SimSettings settings_;
  StrictBacking& strict_ = immortal<StrictBacking>();
  DriverCalls calls_;
  SimDeviceMemory device_;
  SimPinnedMemory pinned_;
};

}  // namespace

Backend& make_sim_backend(const SimSettings& settings) {
  return *new SimBackend{settings};
}

void sim_fail_call(Backend& backend, std::uint64_t n) {
  dynamic_cast<SimBackend&>(backend).calls().fail_nth(n);
}

std::uint64_t sim_driver_calls(Backend& backend) {
  return dynamic_cast<SimBackend&>(backend).calls().count();
}

bool sim_is_open(Range range) {
  return immortal<StrictBacking>().is_open(range);
}

void* sim_data_at(void* address) {
  return immortal<StrictBacking>().data_at(address);
}

Discovery discover_sim() {
  const Options& options = process_options();
  Discovery found{.state = BackendStatus::State::present, .reason = {}, .devices = {}};
  if (options.sim_devices == 0) found.reason = "the option sim.devices is 0";
  while (found.devices.size() < options.sim_devices) {
    found.devices.push_back(&make_sim_backend({.memory = options.sim_memory,
                                               .strict = options.sim_strict,
                                               .virtual_memory = options.sim_virtual_memory}));
  }
  return found;
}

}  // namespace forebay::detail
