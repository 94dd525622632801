#pragma once

#include <mutex>

#include "backend/opencl/context.hpp"
#include "backend/opencl/device_memory.hpp"
#include "backend/opencl/host_functions.hpp"
#include "backend/opencl/images.hpp"
#include "backend/opencl/interop.hpp"
#include "backend/opencl/pinned_memory.hpp"
#include "backend/opencl/queue_ids.hpp"
#include "backend/opencl/transfers.hpp"

namespace forebay::detail::opencl {

/// Throws `Error` for a queue that is not in order.
void require_in_order(cl_command_queue queue);

/// One device within one context. Its streams are in-order command queues.
class ClBackend final : public InteropBackend {
 public:
  ClBackend(DeviceFacts facts, cl_context wrapped, std::atomic<std::size_t>& held_bytes) noexcept
      : context_{std::move(facts), wrapped}, device_memory_{context_, held_bytes} {}

  [[nodiscard]] bool is(cl_context context, cl_device_id device) const noexcept {
    return context_.is(context) && device_id() == device;
  }

  [[nodiscard]] std::string_view family() const noexcept override { return "opencl"; }
  [[nodiscard]] std::string description() const override { return context_.facts().description; }
  [[nodiscard]] bool is_gpu() const noexcept override { return context_.facts().gpu; }
  [[nodiscard]] StreamAbilities stream_abilities() const noexcept override { return {}; }
  [[nodiscard]] MemorySource& memory(MemoryKind kind) noexcept override;

  [[nodiscard]] NativeStream default_stream() override;
  [[nodiscard]] NativeStream create_stream() override;
  void destroy_stream(NativeStream stream) noexcept override;
  [[nodiscard]] NativeStream accept_stream(NativeStream stream) override;
  [[nodiscard]] std::uint64_t stream_id(NativeStream stream) override;

  [[nodiscard]] std::shared_ptr<BackendEvent> record(NativeStream stream) override;
  [[nodiscard]] bool wait(NativeStream stream, const std::shared_ptr<BackendEvent>& event) override;
  void synchronize(NativeStream stream) override;
  void call(NativeStream stream, std::function<void()> function) override;
  void copy(NativeStream stream, const Operand& to, const Operand& from, std::size_t bytes) override;
  void fill(NativeStream stream, const Operand& to, std::uint8_t value, std::size_t bytes) override;

  [[nodiscard]] bool has_textures() const noexcept override { return true; }
  [[nodiscard]] std::unique_ptr<BackendTexture> create_texture(Range range,
                                                               std::size_t texel_bytes) override {
    return images_.create(range, texel_bytes);
  }

  [[nodiscard]] cl_context context() override {
    context_.keep();
    return context_.get();
  }
  /// As `replace_context`, for a context that no other back end has.
  [[nodiscard]] bool move_to(cl_context context, const AdoptQueue& adopt);
  [[nodiscard]] cl_device_id device_id() const noexcept override { return context_.facts().id; }
  [[nodiscard]] forebay::opencl::Location locate(const void* pointer) override;
  [[nodiscard]] cl_mem sub_buffer(Range block, Range part) override {
    return device_memory_.sub_buffer(block, part);
  }
  void check_kernel(cl_kernel kernel) override;
  [[nodiscard]] cl_mem placeholder_image() override { return images_.placeholder(); }

 private:
  [[nodiscard]] bool in_buffer(const Operand& operand) const noexcept {
    return operand.owner == this && operand.memory == MemoryKind::device;
  }

  Context context_;
  DeviceMemory device_memory_;
  PinnedMemory pinned_memory_{context_};
  Transfers transfers_{device_memory_};
  Images images_{context_, device_memory_};
  HostFunctions host_functions_;
  QueueIds queue_ids_;
  std::atomic<std::size_t> created_streams_{};
  std::mutex default_queue_mutex_;
  Owned<cl_command_queue> default_queue_;
};

}  // namespace forebay::detail::opencl
