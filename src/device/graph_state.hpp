#pragma once

#include <forebay/graph.hpp>

#include <cstdint>
#include <vector>

#include "base/counted.hpp"
#include "base/spin_lock.hpp"
#include "device/stream_state.hpp"

/// A graph's memory is whatever the pools hold behind its timelines, which complete at the release. Each
/// stream of the capture has its own, so that it can reuse what it freed itself and nothing else.
struct forebay_graph_memory {
 public:
  forebay::detail::ReferenceCount references;

  [[nodiscard]] forebay::detail::Position open_scope(forebay::detail::DeviceState& device);
  void close_scope() noexcept;
  /// For a borrowed stream in this graph's capture.
  [[nodiscard]] forebay::detail::Position position_of(forebay::detail::DeviceState& device,
                                                      std::uint64_t stream_id);
  enum class Reuse : std::uint8_t { at_once, after_barrier };
  /// False, with nothing done, while a scope is open. Only `after_barrier` can throw.
  bool try_release(Reuse reuse);

 private:
  struct Branch {
    forebay::detail::DeviceState* device{};
    std::uint64_t stream_id{};
    forebay::detail::Position position;
  };

  forebay::detail::Position add_branch(forebay::detail::DeviceState& device, std::uint64_t stream_id,
                                       std::size_t scopes);
  static void finish(const Branch& branch, Reuse reuse = Reuse::at_once) noexcept;

  forebay::detail::SpinLock lock_;
  std::vector<Branch> branches_ FOREBAY_GUARDED_BY(lock_);
  std::size_t open_scopes_ FOREBAY_GUARDED_BY(lock_){};
  bool released_ FOREBAY_GUARDED_BY(lock_){};
};

namespace forebay::detail {

/// The memory of a capture that the driver reported, kept until its graph is destroyed. After
/// `GraphMemory::of` it is kept until it is released.
[[nodiscard]] GraphMemory graph_of_capture(Backend& backend, NativeStream stream, std::uint64_t capture_id);
/// As the member, and it forgets a capture that the driver reported.
bool try_release(const GraphMemory& memory, forebay_graph_memory::Reuse reuse);

}  // namespace forebay::detail
