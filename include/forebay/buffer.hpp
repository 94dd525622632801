#pragma once

#include <forebay/block.hpp>
#include <forebay/device.hpp>
#include <forebay/pool.hpp>
#include <forebay/stream.hpp>
#include <forebay/view.hpp>

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <typeinfo>
#include <utility>
#include <vector>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

/// The part of a buffer's record that handles read inline. It is not for programs to use.
struct forebay_buffer {
  std::atomic<std::size_t> count;
  void* data;
  std::size_t bytes;
};

namespace forebay {
namespace detail {

/// While it is, counts need no atomic instruction.
[[nodiscard]] inline bool is_only_thread() noexcept {
#if __has_include(<sys/single_threaded.h>)
  return __libc_single_threaded != 0;
#else
  return false;
#endif
}

/// Returns the count as it was.
inline std::size_t add_to_count(std::atomic<std::size_t>& count, std::size_t amount,
                                std::memory_order order) noexcept {
  if (!is_only_thread()) return count.fetch_add(amount, order);
  const std::size_t before = count.load(std::memory_order_relaxed);
  count.store(before + amount, std::memory_order_relaxed);
  return before;
}

FOREBAY_API void destroy(forebay_buffer* buffer) noexcept;

inline void retain(forebay_buffer* buffer) noexcept {
  if (buffer != nullptr) add_to_count(buffer->count, 1, std::memory_order_relaxed);
}

inline void release(forebay_buffer* buffer) noexcept {
  if (buffer != nullptr && add_to_count(buffer->count, ~std::size_t{}, std::memory_order_acq_rel) == 1) {
    destroy(buffer);
  }
}

}  // namespace detail

/// Limits a search. A field left empty matches anything.
struct MemoryFilter {
  std::optional<Device> device{};
  std::optional<MemoryKind> memory{};
};

/// A counted handle to labelled memory, made by `Pool::buffer`, `managed::buffer` or `adopt`. The last handle
/// frees the memory, after the work queued on its stream by then. It keeps its pool and its stream alive.
///
/// Like `std::shared_ptr`, it is thread-safe but for assigning to a handle that another thread is using.
/// A default or moved-from handle is invalid: members that are not `noexcept` throw `Error` for it.
class FOREBAY_API Buffer {
 public:
  using Deleter = std::function<void(void* data)>;

  Buffer() noexcept = default;
  explicit Buffer(detail::Counted<forebay_buffer> counted) noexcept : state_{counted.state} {}
  /// Shares a buffer of the C API. The C handle is still the caller's to release.
  explicit Buffer(forebay_buffer* c_handle) noexcept : state_{c_handle} { detail::retain(state_); }
  Buffer(const Buffer& other) noexcept : Buffer{other.state_} {}
  Buffer(Buffer&& other) noexcept : state_{std::exchange(other.state_, nullptr)} {}
  Buffer& operator=(const Buffer& other) noexcept {
    if (state_ != other.state_) *this = Buffer{other};
    return *this;
  }
  Buffer& operator=(Buffer&& other) noexcept {
    detail::release(std::exchange(state_, std::exchange(other.state_, nullptr)));
    return *this;
  }
  ~Buffer() { detail::release(state_); }

  /// Tracks memory that something else allocated on the stream's device, or a part of a pool's block.
  /// `deleter`, which may be empty, runs once the last handle has gone and the work queued by then is done:
  /// never in a stream callback, but perhaps on another thread. Throws `Error`, without calling it, for a
  /// range that overlaps adopted memory or crosses the edge of a block, and for a borrowed stream.
  [[nodiscard]] static Buffer adopt(void* data, std::size_t bytes, std::string_view label,
                                    const Stream& stream, Deleter deleter = {},
                                    MemoryKind memory = MemoryKind::device);

  /// The buffer that holds the byte at `pointer`, else an invalid one. It may race with the last release.
  [[nodiscard]] static Buffer find(const void* pointer, const MemoryFilter& filter = {}) noexcept;
  /// Every live buffer, by address.
  [[nodiscard]] static std::vector<Buffer> all(const MemoryFilter& filter = {});

  explicit operator bool() const noexcept { return state_ != nullptr; }
  /// Null for an invalid buffer, and for one of no bytes.
  template <class T = void>
  [[nodiscard]] T* data() const noexcept {
    return static_cast<T*>(state_ != nullptr ? state_->data : nullptr);
  }
  /// As requested.
  [[nodiscard]] std::size_t bytes() const noexcept { return state_ != nullptr ? state_->bytes : 0; }
  /// Its whole elements. The view does not keep the buffer alive.
  template <class T>
  [[nodiscard]] View<T> view() const noexcept {
    return {data<T>(), bytes() / sizeof(T)};
  }
  /// All of it, for `Stream::launch`.
  [[nodiscard]] Range range() const noexcept { return {data(), bytes()}; }
  [[nodiscard]] std::size_t use_count() const noexcept {
    return state_ != nullptr ? state_->count.load(std::memory_order_relaxed) : 0;
  }
  /// Valid for the life of the process, and followed by a zero byte.
  [[nodiscard]] std::string_view label() const noexcept;
  [[nodiscard]] Device device() const;
  [[nodiscard]] MemoryKind memory() const;
  /// The stream that orders its free.
  [[nodiscard]] Stream stream() const;

  /// As the functions of the same names in block.hpp. Locked memory outlives the last handle, as a plain
  /// block, until `forebay::unlock(data)`.
  void record_use(const Stream& stream) const;
  void lock() const;
  void unlock() const;
  [[nodiscard]] bool locked() const noexcept;

  /// Gives the buffer an attribute of type `T` unless it has one, and returns the one that it has. In a race
  /// each thread may construct one, and all get the same. The last handle destroys attributes, newest first,
  /// before it frees the memory.
  template <class T, class... Arguments>
  T& emplace_attribute(Arguments&&... arguments) const {  // NOLINT(modernize-use-nodiscard)
    if (T* const known = attribute<T>()) return *known;
    return *static_cast<T*>(attach(typeid(T), std::make_shared<T>(std::forward<Arguments>(arguments)...)));
  }
  /// Null if it has none of this type.
  template <class T>
  [[nodiscard]] T* attribute() const noexcept {
    return static_cast<T*>(attached(typeid(T)));
  }

  /// Drops this handle's reference, and leaves it invalid.
  void reset() noexcept { *this = {}; }
  /// The same buffer for the C API, valid while this handle is. Retain it to keep it longer.
  [[nodiscard]] forebay_buffer* c_handle() const noexcept { return state_; }

  friend bool operator==(const Buffer&, const Buffer&) = default;

 private:
  [[nodiscard]] void* attach(const std::type_info& type, std::shared_ptr<void> value) const;
  [[nodiscard]] void* attached(const std::type_info& type) const noexcept;

  forebay_buffer* state_{};
};

/// The live and the locked blocks of every pool, buffers' or not, managed allocations, and adopted memory
/// that lies outside them; by address. Thread-safe.
[[nodiscard]] FOREBAY_API std::vector<BlockInfo> live_blocks(const MemoryFilter& filter = {});
/// The same, totalled by label, largest first.
[[nodiscard]] FOREBAY_API std::vector<LabelTotal> live_labels(const MemoryFilter& filter = {});

}  // namespace forebay
