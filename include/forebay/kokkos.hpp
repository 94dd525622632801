#pragma once

#include <Kokkos_Core.hpp>
#include <forebay/allocator.hpp>
#include <forebay/error.hpp>
#include <forebay/label.hpp>
#include <forebay/pool.hpp>

#include <concepts>
#include <cstddef>
#include <ostream>
#include <string>

// Kokkos has no public way to add a memory space, and its private one changed often between these releases.
#if KOKKOS_VERSION / 100 != 304 && KOKKOS_VERSION < 40400
#error "<forebay/kokkos.hpp> needs Kokkos 3.4, or 4.4 or later"
#endif

#pragma push_macro("KOKKOS_IMPL_PUBLIC_INCLUDE")
#undef KOKKOS_IMPL_PUBLIC_INCLUDE
#define KOKKOS_IMPL_PUBLIC_INCLUDE
#include <impl/Kokkos_SharedAlloc_timpl.hpp>
#pragma pop_macro("KOKKOS_IMPL_PUBLIC_INCLUDE")

namespace forebay::detail {

inline Pool default_host_pool() {
  return Device{"host"}.default_pool();
}

/// Throws what `Kokkos::HostSpace` does.
[[noreturn]] inline void throw_as_kokkos([[maybe_unused]] const OutOfMemory& cause,
                                         [[maybe_unused]] const char* space,
                                         [[maybe_unused]] const char* label, std::size_t bytes) {
#if KOKKOS_VERSION >= 40400
  Kokkos::Impl::throw_bad_alloc(space, bytes, label);
#else
  struct Failure final : Kokkos::Experimental::RawMemoryAllocationFailure {
    Failure(const OutOfMemory& error, std::size_t size)
        : RawMemoryAllocationFailure{size, Kokkos::Impl::MEMORY_ALIGNMENT, FailureMode::OutOfMemoryError,
                                     AllocationMechanism::PosixMMap},
          pool_error{error} {}
    void append_additional_error_information(std::ostream& out) const override {
      out << " Forebay: " << pool_error.what();
    }

    OutOfMemory pool_error;
  };
  throw Failure{cause, bytes};
#endif
}

}  // namespace forebay::detail

namespace forebay::kokkos {

/// A Kokkos memory space that is used as `Kokkos::HostSpace` is, and allocates from the pool that `MakePool`
/// returns: a pool of `host`, or a pinned pool of any device. By default it is the default pool of `host`.
///
/// The pool belongs to the type, because `resize`, mirrors and Kokkos's containers allocate from a
/// default-constructed space. Every member is thread-safe.
template <Pool (*MakePool)() = detail::default_host_pool>
class PoolSpace {
 public:
  // NOLINTBEGIN(readability-identifier-naming): Kokkos fixes these names
  using memory_space = PoolSpace;
  using execution_space = Kokkos::HostSpace::execution_space;
  // NOLINTEND(readability-identifier-naming)
  using device_type = Kokkos::Device<execution_space, memory_space>;
  using size_type = std::size_t;

  /// As Kokkos Tools see it.
  [[nodiscard]] static constexpr const char* name() noexcept { return "ForebayPool"; }

  /// The first call makes the pool, which is never destroyed. Throws what `MakePool` throws, and `Error` for
  /// a pool of an accelerator's own memory.
  [[nodiscard]] static const Pool& pool() { return state().pool; }

  /// A block with this label; null for zero bytes. `logical_bytes`, unless it is 0, is the size that Kokkos
  /// Tools are told. Running out of memory throws what `Kokkos::HostSpace` throws.
  [[nodiscard]] void* allocate(const char* label, std::size_t bytes, std::size_t logical_bytes = 0) const {
    const auto& [pool, stream] = state();
    void* block = nullptr;
    try {
      const LabelScope scope{label};
      block = Kokkos::Impl::MEMORY_ALIGNMENT <= least_alignment
                  ? pool.allocate(bytes, stream)
                  : pool.allocate_aligned(bytes, Kokkos::Impl::MEMORY_ALIGNMENT, stream);
    } catch (const OutOfMemory& cause) {
      detail::throw_as_kokkos(cause, name(), label, bytes);
    }
    if (block != nullptr && Kokkos::Profiling::profileLibraryLoaded()) {
      Kokkos::Profiling::allocateData(Kokkos::Tools::make_space_handle(name()), label, block,
                                      logical_bytes != 0 ? logical_bytes : bytes);
    }
    return block;
  }
  [[nodiscard]] void* allocate(std::size_t bytes) const { return allocate(unlabelled, bytes); }
  /// The block is ready at once, so it needs no order on the execution space.
  template <class ExecutionSpace, class... Arguments>
    requires Kokkos::is_execution_space<ExecutionSpace>::value
  [[nodiscard]] void* allocate(const ExecutionSpace& /*space*/, Arguments... arguments) const {
    return allocate(arguments...);
  }

  /// Fences every execution space first: kernels and copies hold no count on the views that they use, and the
  /// pool may hand the block out again at once. Does nothing for null.
  void deallocate(const char* label, void* block, std::size_t bytes, std::size_t logical_bytes = 0) const {
    if (block == nullptr) return;
#if KOKKOS_VERSION >= 40400
    static const std::string& fence_name = *new std::string{"forebay::kokkos::PoolSpace: fence before free"};
    if (Kokkos::is_initialized()) Kokkos::fence(fence_name);
#else
    if (Kokkos::is_initialized()) Kokkos::fence();
#endif
    if (Kokkos::Profiling::profileLibraryLoaded()) {
      Kokkos::Profiling::deallocateData(Kokkos::Tools::make_space_handle(name()), label, block,
                                        logical_bytes != 0 ? logical_bytes : bytes);
    }
    const auto& [pool, stream] = state();
    detail::free_or_warn(pool, block, stream);
  }
  void deallocate(void* block, std::size_t bytes) const { deallocate(unlabelled, block, bytes); }

 private:
  static constexpr std::size_t least_alignment = 64;
  static constexpr const char* unlabelled = "[unlabeled]";

  struct State {
    Pool pool = MakePool();
    Stream stream = pool.device().default_stream();

    State() { detail::require_host_memory(pool); }
  };

  /// Static destructors may still drop views.
  static const State& state() {
    static const State& only = *new State;
    return only;
  }

  // GCC warns that an empty space "may be used uninitialized" wherever Kokkos passes one on.
  [[maybe_unused]] char initialized_{};
};

}  // namespace forebay::kokkos

namespace forebay::detail {

template <class Space>
inline constexpr bool is_pool_space = false;
template <Pool (*MakePool)()>
inline constexpr bool is_pool_space<kokkos::PoolSpace<MakePool>> = true;

/// Kokkos has its own rules for `AnonymousSpace`, which is every space at once.
template <class Space>
concept KokkosOwnSpace = !is_pool_space<Space> && !std::same_as<Space, Kokkos::AnonymousSpace>;

/// A view's type names its pool, so no view from elsewhere can be assigned to it.
template <class Access, bool Assignable>
struct KokkosAccess {
  enum : bool { assignable = Assignable, accessible = Access::accessible, deepcopy = Access::deepcopy };
};

}  // namespace forebay::detail

// To every other space, a pool's memory is what `HostSpace`'s is.
// NOLINTBEGIN(readability-identifier-naming): Kokkos fixes these names
namespace Kokkos::Impl {

template <forebay::Pool (*MakePool)(), forebay::detail::KokkosOwnSpace Other>
struct MemorySpaceAccess<Other, forebay::kokkos::PoolSpace<MakePool>> : MemorySpaceAccess<Other, HostSpace> {
};

template <forebay::Pool (*MakePool)(), forebay::detail::KokkosOwnSpace Other>
struct MemorySpaceAccess<forebay::kokkos::PoolSpace<MakePool>, Other>
    : forebay::detail::KokkosAccess<MemorySpaceAccess<HostSpace, Other>, false> {};

template <forebay::Pool (*To)(), forebay::Pool (*From)()>
struct MemorySpaceAccess<forebay::kokkos::PoolSpace<To>, forebay::kokkos::PoolSpace<From>>
    : forebay::detail::KokkosAccess<
          MemorySpaceAccess<HostSpace, HostSpace>,
          std::same_as<forebay::kokkos::PoolSpace<To>, forebay::kokkos::PoolSpace<From>>> {};

template <forebay::Pool (*MakePool)(), forebay::detail::KokkosOwnSpace Other, class Execution>
struct DeepCopy<Other, forebay::kokkos::PoolSpace<MakePool>, Execution>
    : DeepCopy<Other, HostSpace, Execution> {
  using DeepCopy<Other, HostSpace, Execution>::DeepCopy;
};

template <forebay::Pool (*MakePool)(), forebay::detail::KokkosOwnSpace Other, class Execution>
struct DeepCopy<forebay::kokkos::PoolSpace<MakePool>, Other, Execution>
    : DeepCopy<HostSpace, Other, Execution> {
  using DeepCopy<HostSpace, Other, Execution>::DeepCopy;
};

template <forebay::Pool (*To)(), forebay::Pool (*From)(), class Execution>
struct DeepCopy<forebay::kokkos::PoolSpace<To>, forebay::kokkos::PoolSpace<From>, Execution>
    : DeepCopy<HostSpace, HostSpace, Execution> {
  using DeepCopy<HostSpace, HostSpace, Execution>::DeepCopy;
};

template <forebay::Pool (*MakePool)()>
class SharedAllocationRecord<forebay::kokkos::PoolSpace<MakePool>, void>
    : public SharedAllocationRecordCommon<forebay::kokkos::PoolSpace<MakePool>> {
 private:
  using Space = forebay::kokkos::PoolSpace<MakePool>;
  using Common = SharedAllocationRecordCommon<Space>;

#if KOKKOS_VERSION >= 40400
  using Common::Common;
#else
  friend Common;
  static constexpr Space m_space{};
#ifdef KOKKOS_ENABLE_DEBUG
  static inline SharedAllocationRecord<void, void> s_root_record;
#endif

 protected:
  SharedAllocationRecord(const Space& space, const std::string& label, std::size_t bytes,
                         typename Common::function_type release = &Common::deallocate)
      : Common(
#ifdef KOKKOS_ENABLE_DEBUG
            &s_root_record,
#endif
            checked_allocation_with_header(space, label, bytes), sizeof(SharedAllocationHeader) + bytes,
            release) {
    this->_fill_host_accessible_header_info(*this->m_alloc_ptr, label);
  }
  ~SharedAllocationRecord() override {
    m_space.deallocate(this->m_alloc_ptr->label(), this->m_alloc_ptr, this->m_alloc_size, this->size());
  }
#endif
};

}  // namespace Kokkos::Impl
// NOLINTEND(readability-identifier-naming)
