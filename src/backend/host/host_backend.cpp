#include "backend/host/host_memory.hpp"
#include "backend/host/machine.hpp"
#include "backend/worker_backend.hpp"
#include "base/immortal.hpp"

namespace forebay::detail {
namespace {

class HostBackend final : public WorkerBackend {
 public:
  HostBackend() : WorkerBackend{DefaultStream::calling_thread} {}

  [[nodiscard]] std::string_view family() const noexcept override { return "host"; }
  [[nodiscard]] std::string description() const override { return processor_name(); }
  [[nodiscard]] bool survives_fork() const noexcept override { return true; }
  [[nodiscard]] MemorySource& memory(MemoryKind /*kind*/) noexcept override { return memory_; }

 private:
  HostMemory& memory_ = immortal<HostMemory>();
};

}  // namespace

Discovery discover_host() {
  return {.state = BackendStatus::State::present, .reason = {}, .devices = {&immortal<HostBackend>()}};
}

}  // namespace forebay::detail
