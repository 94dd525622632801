// A barrier covers the GPU's peers too, whose kernels may be using its memory.
#include <utility>

#include "backend/cuda/cuda_backend.hpp"
#include "base/fail.hpp"

namespace forebay::detail::cuda {
namespace {

/// A dead peer uses no memory any more, and its error is not this GPU's.
template <class Action>
void unless_dead_peer(const Backend& each, const Backend& own, const Action& action) {
  try {
    action();
  } catch (const Error&) {
    if (&each == &own || !each.has_failed()) throw;
  }
}

class JointEvent final : public BackendEvent {
 public:
  /// The first is the barrier's own GPU's.
  std::vector<std::pair<const Backend*, std::shared_ptr<BackendEvent>>> parts;

  bool done() override {
    bool all = true;
    for_each_part([&](BackendEvent& event) { all = all && event.done(); });
    return all;
  }
  void synchronize() override {
    for_each_part([](BackendEvent& event) { event.synchronize(); });
  }
  void* native_handle() noexcept override { return nullptr; }

 private:
  template <class Visit>
  void for_each_part(const Visit& visit) const {
    for (const auto& part : parts)
      unless_dead_peer(*part.first, *parts.front().first, [&] { visit(*part.second); });
  }
};

}  // namespace

std::vector<CudaBackend*> CudaBackend::with_active_peers() {
  std::vector<CudaBackend*> found{this};
  for (CudaBackend* each : devices_) {
    if (!device_memory_.is_peer(each->context_.device())) continue;
    unsigned flags = 0;
    int active = 0;
    context_.unless_gone([&](Current& current) {
      current.call(&Driver::context_state, each->context_.device(), &flags, &active);
    });
    if (active != 0) found.push_back(each);
  }
  return found;
}

std::shared_ptr<BackendEvent> CudaBackend::record_barrier() {
  const auto joint = std::make_shared<JointEvent>();
  for (CudaBackend* each : with_active_peers()) {
    // A capture on a blocking stream is the only undeclared capture that the driver reveals without
    // invalidating it.
    unless_dead_peer(*each, *this, [&] {
      if (each->capture_status(CU_STREAM_LEGACY).state != CaptureStatus::State::none) {
        fail(ErrorCode::invalid_state, "{}: cannot take a barrier during a capture", each->context_.name());
      }
      joint->parts.emplace_back(each, each->events_.record_barrier());
    });
  }
  return joint;
}

void CudaBackend::synchronize_device() {
  for (CudaBackend* each : with_active_peers()) {
    unless_dead_peer(*each, *this, [&] {
      each->context_.unless_gone([](Current& current) { current.call(&Driver::context_synchronize); });
    });
  }
}

}  // namespace forebay::detail::cuda
