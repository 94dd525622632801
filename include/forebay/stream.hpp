#pragma once

#include <forebay/device.hpp>
#include <forebay/event.hpp>
#include <forebay/handle.hpp>

#include <cstddef>
#include <functional>
#include <vector>

namespace forebay {

/// Bytes that a `launch` reads or writes.
struct Range {
  const void* data{};
  std::size_t bytes{};
};

/// A queue of work that runs in order, later. A counted handle; when the last one goes, queued work still
/// runs. Every member is thread-safe. Those that reach the driver throw `Error` if it fails, and inside a
/// stream callback.
class FOREBAY_API Stream : public detail::Handle<forebay_stream> {
 public:
  using Handle::Handle;
  explicit Stream(const Device& device);

  /// Uses a stream of the caller's (`cudaStream_t`, `cl_command_queue`), which must outlive the last handle.
  /// It is as fast as one that Forebay made.
  [[nodiscard]] static Stream wrap(const Device& device, void* native_handle);
  /// Uses a stream that may be destroyed at any time between calls. Each free on it records an event, and
  /// `record_use` covers only the work queued so far. Use the result for the calls at hand; do not keep it.
  [[nodiscard]] static Stream borrow(const Device& device, void* native_handle);
  /// Uses a stream under the contract of PyTorch's and CuPy's allocators. A block that is freed on the result
  /// serves the result again at once, and anything else only after a barrier over the whole device. Keep one
  /// for each native stream, and free each block on the one that allocated it. A free never touches the
  /// native stream, which may be gone by then. Throws `Error` on OpenCL, which has no such barrier.
  [[nodiscard]] static Stream affine(const Device& device, void* native_handle);

  [[nodiscard]] Device device() const noexcept;
  /// The driver's own stream, for the caller's kernels; valid while this handle is.
  [[nodiscard]] void* native_handle() const;

  /// Queues a host function. Inside it a free only queues, only a pool on `host` can grow, and
  /// calls that need the driver are errors. What it throws is reported by the next `synchronize`, nested in
  /// an `Error` whose code is `callback`.
  void call(std::function<void()> function) const;
  /// The kernel of `host` and `sim`: like `call`, and it may touch the ranges that it declares, under
  /// `sim.strict` too. Throws `Error` for a range that runs past its block, and on other devices.
  void launch(std::function<void()> function, const std::vector<Range>& reads,
              const std::vector<Range>& writes) const;

  /// Marks everything queued so far.
  [[nodiscard]] Event record() const;
  /// Makes later work wait for an event of any device. The host does not wait.
  void wait(const Event& event) const;
  /// Blocks until everything queued so far has finished, which completes this stream's earlier frees.
  void synchronize() const;
};

}  // namespace forebay
