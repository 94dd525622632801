#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "backend/opencl/api.hpp"

namespace forebay::detail::opencl {

struct DeviceFacts {
  cl_device_id id{};
  std::string description;
  bool gpu{};
  std::size_t memory_bytes{};
  std::size_t largest_buffer{};
  /// A sub-buffer starts at a multiple of this.
  std::size_t base_alignment{};
};

/// Throws `Error`: `unsupported`, saying why, for a device that Forebay cannot use.
[[nodiscard]] DeviceFacts read_facts(cl_device_id device);

/// One device within one context, which only `replace` releases.
class Context {
 public:
  /// With no context given, it makes one of its own at the first use.
  Context(DeviceFacts facts, cl_context wrapped) noexcept
      : facts_{std::move(facts)}, context_{wrapped}, kept_{wrapped == nullptr} {}

  [[nodiscard]] const DeviceFacts& facts() const noexcept { return facts_; }
  [[nodiscard]] cl_context get();
  /// Does not make the context.
  [[nodiscard]] bool is(cl_context context) const noexcept { return context_ == context; }

  /// Says that something outside relies on this context, so that it must never be replaced.
  void keep() noexcept { kept_ = true; }
  [[nodiscard]] bool is_kept() const noexcept { return kept_; }
  /// Retains `context`, and releases the present one. No other thread may be using that.
  void replace(cl_context context);

  [[nodiscard]] Owned<cl_command_queue> create_queue();
  /// Lends a queue with nothing on it, so that managing memory never waits behind a user's work. `work` must
  /// wait for what it queues. If it throws the queue is dropped, since a failed command may have broken it.
  void on_idle_queue(const std::function<void(cl_command_queue)>& work);

 private:
  [[nodiscard]] Owned<cl_command_queue> take_idle_queue();

  const DeviceFacts facts_;
  std::atomic<cl_context> context_;
  std::atomic<bool> kept_;
  std::mutex mutex_;
  std::vector<Owned<cl_command_queue>> idle_queues_;
};

}  // namespace forebay::detail::opencl
