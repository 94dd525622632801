// PyArrow's memory pool.
//
// Each release of Arrow has a library of another name, so deriving from its class would take a compiler on
// the user's machine. This class has the virtual functions of `arrow::MemoryPool` in the same order instead,
// and that order is checked against the library that is loaded.
#include <dlfcn.h>
#include <link.h>

#include <forebay/pool.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <string>

#include "binding.hpp"
#include "host_pages.hpp"
#include "plugins.h"
#include "request.hpp"

namespace forebay::plugins {

/// An `arrow::Status`: null for success. Whoever receives it owns its state.
struct ArrowStatus {
  enum class Code : char { out_of_memory = 1, invalid = 4 };
  using Constructor = void (*)(ArrowStatus* status, Code code, const std::string& message);

  // NOLINTNEXTLINE(modernize-use-equals-default): it must be returned in memory, as Arrow's is
  ~ArrowStatus() {}

  void* state{};
};

class ArrowPool {
 public:
  ArrowPool(forebay_pool* pool, ArrowStatus::Constructor construct) : pool_{pool}, construct_{construct} {}
  ArrowPool(const ArrowPool&) = delete;
  ArrowPool& operator=(const ArrowPool&) = delete;
  virtual ~ArrowPool() = default;

  virtual ArrowStatus allocate(std::int64_t bytes, std::int64_t alignment, void** out) {
    if (bytes < 0) return failure(ArrowStatus::Code::invalid, "negative malloc size");
    void* const block = take(bytes, alignment);
    if (block == nullptr) return last_failure();
    *out = block;
    count_growth(bytes);
    return {};
  }

  virtual ArrowStatus reallocate(std::int64_t held, std::int64_t bytes, std::int64_t alignment,
                                 void** block) {
    if (bytes < 0) return failure(ArrowStatus::Code::invalid, "negative realloc size");
    // A builder shrinks its buffer when it finishes, which is not worth a copy for a small gain.
    const bool stays = bytes <= held && bytes >= held - held / 8;
    if (void* const moved = stays ? nullptr : take(bytes, alignment)) {
      move_bytes(moved, *block, static_cast<std::size_t>(std::min(held, bytes)));
      give_back(std::exchange(*block, moved));
    } else if (bytes > held) {
      return last_failure();
    }
    if (bytes > held) {
      count_growth(bytes - held);
    } else {
      freed_.fetch_add(held - bytes, std::memory_order_release);
    }
    return {};
  }

  virtual void free(void* block, std::int64_t bytes, std::int64_t /*alignment*/) {
    give_back(block);
    freed_.fetch_add(bytes, std::memory_order_release);
  }

  virtual void release_unused() {
    succeeds([&] { pool_.collect(); });
  }

  virtual void print_stats() {
    succeeds([&] {
      const PoolStats stats = pool_.stats();
      const std::string line = "Forebay's pool on host has " + std::to_string(stats.in_use_bytes) +
                               " bytes in use, of " + std::to_string(stats.reserved_bytes) + " reserved\n";
      std::fputs(line.c_str(), stderr);
    });
  }

  // The freed bytes are read first, so that the difference is never negative.
  [[nodiscard]] virtual std::int64_t bytes_allocated() const {
    const std::int64_t freed = freed_.load(std::memory_order_acquire);
    return total_ - freed;
  }
  [[nodiscard]] virtual std::int64_t max_memory() const { return peak_; }
  [[nodiscard]] virtual std::int64_t total_bytes_allocated() const { return total_; }
  [[nodiscard]] virtual std::int64_t num_allocations() const { return count_; }
  [[nodiscard]] virtual std::string backend_name() const { return "forebay"; }

 private:
  static constexpr std::int64_t usual_alignment = 64;
  /// Arrow takes a null pointer for a missing buffer, so every empty one gets this address.
  alignas(4096) static inline std::array<char, 1> nothing{};

  [[nodiscard]] void* take(std::int64_t bytes, std::int64_t alignment) const noexcept {
    if (bytes == 0) return nothing.data();
    return serve([&] {
      const auto size = static_cast<std::size_t>(bytes);
      return alignment <= usual_alignment ? pool_.allocate(size)
                                          : pool_.allocate_aligned(size, static_cast<std::size_t>(alignment));
    });
  }

  void give_back(void* block) const noexcept {
    if (block != nothing.data()) succeeds([&] { pool_.free(block); });
  }

  void count_growth(std::int64_t bytes) noexcept {
    count_.fetch_add(1, std::memory_order_relaxed);
    const std::int64_t total = total_.fetch_add(bytes, std::memory_order_relaxed) + bytes;
    const std::int64_t now = total - freed_.load(std::memory_order_relaxed);
    std::int64_t peak = peak_.load(std::memory_order_relaxed);
    while (peak < now && !peak_.compare_exchange_weak(peak, now, std::memory_order_relaxed)) {
    }
  }

  [[nodiscard]] ArrowStatus failure(ArrowStatus::Code code, const std::string& message) const {
    ArrowStatus status;
    construct_(&status, code, message);
    return status;
  }

  [[nodiscard]] ArrowStatus last_failure() const {
    using Code = ArrowStatus::Code;
    return failure(forebay_plugin_ran_out_of_memory() ? Code::out_of_memory : Code::invalid,
                   forebay_plugin_error());
  }

  Pool pool_;
  ArrowStatus::Constructor construct_;
  alignas(64) std::atomic<std::int64_t> total_{};
  std::atomic<std::int64_t> freed_{};
  std::atomic<std::int64_t> peak_{};
  std::atomic<std::int64_t> count_{};
};

namespace {

/// Whether a pool of Arrow's own has exactly the virtual functions of `ArrowPool`. Their mangled names give
/// their parameters, and the ABI of `std::string`.
bool has_known_layout(void* arrow) {
  constexpr std::array functions{
      "_ZN5arrow15ProxyMemoryPoolD1Ev",
      "_ZN5arrow15ProxyMemoryPoolD0Ev",
      "_ZN5arrow15ProxyMemoryPool8AllocateEllPPh",
      "_ZN5arrow15ProxyMemoryPool10ReallocateElllPPh",
      "_ZN5arrow15ProxyMemoryPool4FreeEPhll",
      "_ZN5arrow15ProxyMemoryPool13ReleaseUnusedEv",
      "_ZN5arrow15ProxyMemoryPool10PrintStatsEv",
      "_ZNK5arrow15ProxyMemoryPool15bytes_allocatedEv",
      "_ZNK5arrow15ProxyMemoryPool10max_memoryEv",
      "_ZNK5arrow15ProxyMemoryPool21total_bytes_allocatedEv",
      "_ZNK5arrow15ProxyMemoryPool15num_allocationsEv",
      "_ZNK5arrow15ProxyMemoryPool12backend_nameB5cxx11Ev",
  };
  // An offset and the type's description come first.
  constexpr std::size_t header = 2;
  void* const table = dlsym(arrow, "_ZTVN5arrow15ProxyMemoryPoolE");
  Dl_info place{};
  void* symbol = nullptr;
  if (table == nullptr || dladdr1(table, &place, &symbol, RTLD_DL_SYMENT) == 0 || symbol == nullptr ||
      static_cast<const ElfW(Sym)*>(symbol)->st_size != (header + functions.size()) * sizeof(void*)) {
    return false;
  }
  return std::equal(functions.begin(), functions.end(), static_cast<void**>(table) + header,
                    [&](const char* name, const void* entry) { return dlsym(arrow, name) == entry; });
}

/// A `pyarrow.MemoryPool` that lasts as long as the process, or None if this Arrow is not understood. `path`
/// is that of `pyarrow.lib`, and `box` its function `box_memory_pool`.
nb::object make_arrow_pool(const nb::bytes& path, const nb::capsule& box, Address pool) {
  void* const arrow = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (arrow == nullptr || !has_known_layout(arrow)) return nb::none();
  void* const construct = dlsym(
      arrow, "_ZN5arrow6StatusC1ENS_10StatusCodeERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE");
  if (construct == nullptr) return nb::none();
  auto* const ours =
      new ArrowPool{pointer_at<forebay_pool>(pool), reinterpret_cast<ArrowStatus::Constructor>(construct)};
  PyObject* const boxed = reinterpret_cast<PyObject* (*)(ArrowPool*)>(box.data())(ours);
  if (boxed == nullptr) nb::raise_python_error();
  return nb::steal(boxed);
}

}  // namespace

void bind_arrow(nb::module_& module) {
  module.def("make_arrow_pool", make_arrow_pool);
}

}  // namespace forebay::plugins
