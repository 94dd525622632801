#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>

#include "backend/cuda/events.hpp"
#include "backend/cuda/host_calls.hpp"

namespace forebay::detail::cuda {

/// Copies and fills in stream order. The driver's own are not, where pageable memory or two host buffers are
/// involved: it may read the source during the call, or block until the stream has drained.
class Copies {
 public:
  Copies(Context& context, Events& events, HostCalls& host_calls, MemorySource& pinned)
      : context_{context}, events_{events}, host_calls_{host_calls}, pinned_{pinned} {}

  void copy(CUstream stream, const Operand& to, const Operand& from, std::size_t bytes);
  void fill(CUstream stream, const Operand& to, std::uint8_t value, std::size_t bytes);

 private:
  /// Pinned memory that a pageable copy passes through. Its last stream may use it again at once.
  struct Stage {
    std::byte* memory{};
    std::uint64_t stream_id{};
    std::shared_ptr<BackendEvent> last_use;
  };

  struct Transfer {
    std::byte* to{};
    const std::byte* from{};
    std::size_t bytes{};
    bool to_device{};
  };

  void copy_staged(Current& current, CUstream stream, const Transfer& transfer);
  void queue_piece(Current& current, CUstream stream, const Transfer& piece, std::byte* stage);
  /// A list of one, so that giving it back cannot fail.
  [[nodiscard]] std::list<Stage> take_stage(std::uint64_t stream_id);
  void give_back(std::list<Stage>& stage, CUstream stream) noexcept;

  Context& context_;
  Events& events_;
  HostCalls& host_calls_;
  MemorySource& pinned_;
  std::mutex mutex_;
  std::list<Stage> stages_;
};

}  // namespace forebay::detail::cuda
