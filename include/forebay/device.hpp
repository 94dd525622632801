#pragma once

#include <forebay/export.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace forebay {

class Pool;
class Stream;
namespace detail {
class DeviceState;
}

enum class MemoryKind : std::uint8_t {
  device,  ///< The device's own memory.
  pinned,  ///< Host memory that the device copies to and from directly.
};

struct MemoryInfo {
  std::size_t total_bytes{};
  std::size_t free_bytes{};  ///< What the driver has left. Memory that a pool caches is not free.
};

/// What a device can do. Ask this, rather than which vendor made it.
struct Abilities {
  bool virtual_memory{};    ///< Pools grow by pages and can move them; otherwise they hold whole segments.
  bool host_accessible{};   ///< The CPU may read and write its device memory outside a `launch`.
  bool launch{};            ///< `Stream::launch` works.
  bool graphs{};            ///< Its streams can be captured into graphs.
  std::size_t alignment{};  ///< Every block is aligned to this, at least.
  std::size_t largest_allocation{};  ///< No single block can be larger.
};

/// A place that has memory and streams: `host`, `sim:N`, `cuda:N` or `opencl:N`. A device lives as long as
/// the process, and this is a plain value that refers to it. Every member is thread-safe.
class FOREBAY_API Device {
 public:
  /// The default device: the one that the option `device` names, else the first GPU, else `host`.
  Device();
  /// A name without a number means number 0. Throws `Error`: `invalid_argument` for a name that is not known,
  /// `unavailable` where its back end has no driver.
  explicit Device(std::string_view name);
  explicit Device(detail::DeviceState& state) noexcept : state_{&state} {}

  /// Every device that can be used. This opens the GPU drivers.
  [[nodiscard]] static std::vector<Device> all();

  [[nodiscard]] const std::string& name() const noexcept;
  /// The product's name, as its driver gives it.
  [[nodiscard]] const std::string& description() const noexcept;
  [[nodiscard]] Abilities abilities() const noexcept;
  /// Throws `Error` if the driver fails.
  [[nodiscard]] MemoryInfo memory_info() const;

  /// The stream of calls that name none. On `host` it is the calling thread.
  [[nodiscard]] Stream default_stream() const;
  /// A pool that the whole process shares, made on first use with the options of `FOREBAY_OPTIONS`.
  [[nodiscard]] Pool default_pool(MemoryKind memory = MemoryKind::device) const;
  /// Waits for every stream that Forebay owns or wraps on this device. Throws as `Stream::synchronize` does.
  void synchronize() const;
  /// Also waits for the streams of other libraries, as `cudaDeviceSynchronize` does. Throws `Error` on
  /// OpenCL, which has no such wait, and during a graph capture on one of Forebay's streams. It would
  /// invalidate a capture on any other.
  void synchronize_all() const;
  /// Makes its driver's context current on a thread that has none, as `cudaMalloc` does, for a caller that
  /// goes on to use the driver. Forebay's own calls never need it. Throws `Error` if the driver fails.
  void ensure_context() const;

  [[nodiscard]] detail::DeviceState& state() const noexcept { return *state_; }

  friend bool operator==(const Device&, const Device&) = default;

 private:
  detail::DeviceState* state_;
};

/// Whether one back end can be used in this process.
struct BackendStatus {
  enum class State : std::uint8_t { present, left_out, no_driver };

  std::string name;
  State state{};
  std::string reason;  ///< Why it is not present, and what to do.
  std::size_t devices{};
};

/// Every back end, present or not. This opens the GPU drivers. Thread-safe.
[[nodiscard]] FOREBAY_API std::vector<BackendStatus> backends();

}  // namespace forebay
