#pragma once

#include <cuda.h>

#include <atomic>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

// A strict stand-in for libcuda.so.1, and for the runtime on top of it. Kernels do nothing. Where the
// driver's documentation allows several behaviours it takes the least convenient: device memory cannot be
// dereferenced, every stream's host functions share one thread, a pageable source is read during the call, a
// free waits for the whole device, an unmap waits for nothing, and stream handles are reused.
namespace cuda_stand_in {

/// A broken rule aborts the process, unless `Violations` collects it.
enum class Rule {
  no_context,
  wrong_context,
  wrong_symbol_version,
  bad_argument,  ///< A dead handle included.
  partial_unmap,
  access_not_granted,
  memory_in_use,
  race,  ///< Among the accesses that `launch` declares.
  call_from_host_function,
  forbidden_during_capture,
  call_after_fork,
  call_after_exit,
};

/// What becomes of pages that are created for GPUDirect RDMA.
enum class Rdma { absent, works, refused_at_creation, refused_at_access };

/// Which locations of the host `cuMemCreate` takes. Drivers before CUDA 12.2 take none.
enum class HostPages { absent, of_a_node, of_any_node, both };

/// What becomes of pages that are created to be exported.
enum class Exports { absent, work, refused_at_creation, refused_at_export };

inline constexpr int max_devices = 8;

/// Change these before the first driver call. CONTRIBUTING.md lists the variables that set some of them.
struct Settings {
  int driver_version = CUDA_VERSION;
  CUresult init_result = CUDA_SUCCESS;
  /// Runs inside the first cuInit, where the real driver may fork to load a kernel module.
  std::function<void()> during_init{};
  std::string missing_symbol;
  int devices = 2;
  std::size_t memory_bytes = std::size_t{16} << 30;
  /// Device memory is only addresses, and so costs the host nothing. A read of one byte gives 1, so that a
  /// program's checks of its tensors hold, and any other gives zeros. Work that nothing holds ends at once.
  bool dry = false;
  /// Called without the lock after each copy from such memory to the host, whose bytes it may replace.
  void (*after_dry_read)(void* to, std::size_t bytes){};
  /// What a device's first context takes of its memory.
  std::size_t context_bytes{};
  /// If set, a process that makes a context leaves an empty file in this folder, named by its id.
  std::string users_folder;
  int capability = 90;  ///< 86 for 8.6.
  bool virtual_memory = true;
  /// Off: the device claims virtual memory, and grants access to no page.
  bool pages_work = true;
  Rdma rdma = Rdma::absent;
  HostPages host_pages = HostPages::both;
  Exports exports = Exports::work;
  std::size_t granularity = std::size_t{2} << 20;
  bool peer_access = true;
  bool wait_value = true;
  bool host_register = true;
  bool managed_memory = true;
  bool concurrent_managed_access = true;
  /// Allocations start at 512 bytes, and large ones on a page, as on cards. Off: at the promised 256 bytes.
  bool aligns_allocations = true;
};

[[nodiscard]] Settings& settings();

/// While it lives, a call that breaks a rule fails as the driver's might, and is noted here.
class Violations {
 public:
  Violations();
  Violations(const Violations&) = delete;
  Violations& operator=(const Violations&) = delete;
  ~Violations();

  /// Those since the last call.
  [[nodiscard]] std::vector<Rule> take();
};

using Calls = std::map<std::string, std::size_t>;
/// How often each function was called since the last time that this was.
Calls take_calls();

/// Makes the n-th call of `function` from now on fail, once. An empty name counts the calls of every function
/// but those that only restore the thread's state. 0 cancels. Returns whether the previous one has happened.
bool fail_call(const std::string& function, CUresult result, std::size_t n = 1);
/// As after a kernel's fault: queued work is dropped, and every call on that device returns `result`.
void kill_device(int device, CUresult result);
/// Every call from now on returns CUDA_ERROR_DEINITIALIZED.
void shut_down();

[[nodiscard]] std::size_t device_bytes_used(int device);
[[nodiscard]] std::size_t pinned_bytes_used();
[[nodiscard]] std::size_t host_page_bytes_used();
[[nodiscard]] std::vector<void*> registered_ranges();
[[nodiscard]] std::size_t managed_allocations();
[[nodiscard]] int context_references(int device);
/// Whether work on `device` may use the byte.
[[nodiscard]] bool is_accessible(const void* address, int device);
/// Of the mapped page that holds the byte.
[[nodiscard]] bool is_rdma_capable(const void* address);

inline constexpr int texture_alignment = 512;
/// In texels. Far fewer than a card's, so that a test can pass it cheaply.
inline constexpr std::size_t widest_texture = std::size_t{1} << 16;

struct LinearTexture {
  CUdeviceptr start{};
  std::size_t bytes{};
  std::size_t texel_bytes{};
};

[[nodiscard]] std::map<CUtexObject, LinearTexture> live_textures();

/// Advice, or a prefetch, on managed memory.
struct Hint {
  static constexpr int prefetch = 0;

  int advice{};
  CUdeviceptr start{};
  std::size_t bytes{};
  CUdevice device{};

  friend bool operator==(const Hint&, const Hint&) = default;
};

/// Those since the last call.
[[nodiscard]] std::vector<Hint> take_hints();

struct Access {
  CUdeviceptr start{};
  std::size_t bytes{};
  bool writes{};
};

/// Queues a kernel that makes these accesses. It breaks `Rule::race` if one of them conflicts with an earlier
/// access that is not ordered before it, by its stream, an event or a wait of the host. So does taking memory
/// away before the host has learnt that its accesses are over. Whether they have run makes no difference.
CUresult launch(CUstream stream, std::vector<Access> accesses);

/// Stops a stream until `release_holds`, or until a thread blocks on it, which releases every hold.
CUresult hold(CUstream stream);
/// Returns once the held work has run.
void release_holds();
/// How often a thread has blocked on a hold.
[[nodiscard]] std::size_t forced_waits();

/// A kernel that runs until it is released. A special handle needs a current context.
class Kernel {
 public:
  explicit Kernel(CUstream stream);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() { release(); }

  void release() { *released_ = true; }

 private:
  std::shared_ptr<std::atomic<bool>> released_ = std::make_shared<std::atomic<bool>>();
};

}  // namespace cuda_stand_in
