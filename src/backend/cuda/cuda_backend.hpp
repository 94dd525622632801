#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "backend/cuda/copies.hpp"
#include "backend/cuda/managed.hpp"
#include "backend/cuda/memory.hpp"

namespace forebay::detail::cuda {

struct DeviceFacts {
  CUdevice device{};
  std::string name;
  std::string description;
  MemoryFacts memory;
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(const Driver& driver, DeviceFacts facts, bool callback_threads);
  /// Tells it of all the driver's devices, before its first use.
  void meet(std::vector<CudaBackend*> devices) { devices_ = std::move(devices); }

  [[nodiscard]] std::string_view family() const noexcept override { return "cuda"; }
  [[nodiscard]] std::string description() const override { return description_; }
  [[nodiscard]] bool is_gpu() const noexcept override { return true; }
  [[nodiscard]] bool has_failed() const noexcept override { return context_.dead(); }
  [[nodiscard]] StreamAbilities stream_abilities() const noexcept override;
  [[nodiscard]] MemorySource& memory(MemoryKind kind) noexcept override;
  [[nodiscard]] ManagedSource* managed_source() noexcept override { return &managed_memory_; }

  void ensure_context() override { context_.ensure_current(); }

  [[nodiscard]] NativeStream default_stream() override;
  [[nodiscard]] NativeStream create_stream() override;
  void destroy_stream(NativeStream stream) noexcept override;
  [[nodiscard]] NativeStream accept_stream(NativeStream stream) override;
  [[nodiscard]] bool is_per_thread(NativeStream stream) const noexcept override;
  [[nodiscard]] std::uint64_t stream_id(NativeStream stream) override;
  [[nodiscard]] CaptureStatus capture_status(NativeStream stream) override;
  [[nodiscard]] bool keep_for_graph(NativeStream stream, const std::shared_ptr<void>& object) override;

  [[nodiscard]] std::shared_ptr<BackendEvent> record(NativeStream stream) override;
  [[nodiscard]] bool wait(NativeStream stream, const std::shared_ptr<BackendEvent>& event) override;
  void synchronize(NativeStream stream) override;
  [[nodiscard]] std::shared_ptr<BackendEvent> record_barrier() override;
  void synchronize_device() override;
  void call(NativeStream stream, std::function<void()> function) override;

  [[nodiscard]] bool reaches(const Operand& operand) const noexcept override;
  void copy(NativeStream stream, const Operand& to, const Operand& from, std::size_t bytes) override;
  void fill(NativeStream stream, const Operand& to, std::uint8_t value, std::size_t bytes) override;

  [[nodiscard]] bool has_textures() const noexcept override { return true; }
  [[nodiscard]] std::unique_ptr<BackendTexture> create_texture(Range range, std::size_t texel_bytes) override;

 private:
  /// From its first stream on, this device's kernels may use its peers' pages.
  void begin_use();
  /// This device, and then those of its peers that have a context.
  [[nodiscard]] std::vector<CudaBackend*> with_active_peers();

  std::string description_;
  std::vector<CudaBackend*> devices_;
  std::once_flag used_;
  mutable Context context_;
  DeviceMemory device_memory_;
  PinnedMemory pinned_memory_;
  ManagedMemory managed_memory_{context_};
  Events events_;
  HostCalls host_calls_;
  Copies copies_;
  /// One more than the ids of streams found to be this context's, by id. A borrowed stream is accepted anew
  /// at each use.
  std::array<std::atomic<std::uint64_t>, 256> accepted_{};
};

}  // namespace forebay::detail::cuda
