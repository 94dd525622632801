#pragma once

#include <forebay/error.hpp>
#include <forebay/pool.hpp>

#include <cstddef>
#include <limits>
#include <memory_resource>
#include <new>
#include <type_traits>

namespace forebay {
namespace detail {

/// Throws `Error` unless the CPU may use the pool's blocks as soon as they are allocated.
FOREBAY_API void require_host_memory(const Pool& pool);
/// Frees where nothing may be thrown: a refused pointer is reported on standard error.
FOREBAY_API void free_or_warn(const Pool& pool, void* pointer, const Stream& stream) noexcept;
/// For interfaces that promise `std::bad_alloc` and a distinct address for zero bytes. The exception's
/// message is that of `OutOfMemory`.
[[nodiscard]] FOREBAY_API void* allocate_or_bad_alloc(const Pool& pool, std::size_t bytes,
                                                      std::size_t alignment, const Stream& stream);
[[noreturn]] FOREBAY_API void throw_bad_alloc(const OutOfMemory& cause);

}  // namespace detail

/// A `std::pmr::memory_resource` on a host or pinned pool, which it keeps alive. Blocks are freed after the
/// work queued on its stream. Thread-safe. Running out of memory throws a `std::bad_alloc`.
class MemoryResource final : public std::pmr::memory_resource {
 public:
  /// Throws `Error` for a pool of an accelerator's own memory, which containers cannot use.
  MemoryResource(const Pool& pool, const Stream& stream) : pool_{pool}, stream_{stream} {
    detail::require_host_memory(pool);
  }
  explicit MemoryResource(const Pool& pool) : MemoryResource{pool, pool.device().default_stream()} {}

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    return detail::allocate_or_bad_alloc(pool_, bytes, alignment, stream_);
  }
  void do_deallocate(void* pointer, std::size_t /*bytes*/, std::size_t /*alignment*/) override {
    detail::free_or_warn(pool_, pointer, stream_);
  }
  [[nodiscard]] bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
    const auto* same_kind = dynamic_cast<const MemoryResource*>(&other);
    return same_kind != nullptr && same_kind->pool_ == pool_ && same_kind->stream_ == stream_;
  }

  Pool pool_;
  Stream stream_;
};

/// The same for standard containers: `std::vector<float, forebay::Allocator<float>> values{allocator};`
template <class T>
class Allocator {
 public:
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  /// Uses the default pool of `host`.
  Allocator() : Allocator{Device{"host"}.default_pool()} {}
  /// Throws `Error` for a pool of an accelerator's own memory, which containers cannot use.
  Allocator(const Pool& pool, const Stream& stream) : pool_{pool}, stream_{stream} {
    detail::require_host_memory(pool);
  }
  explicit Allocator(const Pool& pool) : Allocator{pool, pool.device().default_stream()} {}
  template <class U>
  Allocator(const Allocator<U>& other) noexcept  // NOLINT(google-explicit-constructor): containers rebind
      : pool_{other.pool()}, stream_{other.stream()} {}

  [[nodiscard]] T* allocate(std::size_t count) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): containers also allocate pointers
    constexpr std::size_t element_bytes = sizeof(T);
    if (count > std::numeric_limits<std::size_t>::max() / element_bytes) throw std::bad_array_new_length{};
    return static_cast<T*>(detail::allocate_or_bad_alloc(pool_, count * element_bytes, alignof(T), stream_));
  }
  void deallocate(T* pointer, std::size_t /*count*/) noexcept {
    detail::free_or_warn(pool_, static_cast<void*>(pointer), stream_);
  }

  [[nodiscard]] const Pool& pool() const noexcept { return pool_; }
  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }

  template <class U>
  bool operator==(const Allocator<U>& other) const noexcept {
    return pool_ == other.pool() && stream_ == other.stream();
  }

 private:
  Pool pool_;
  Stream stream_;
};

}  // namespace forebay
