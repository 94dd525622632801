#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "controls.hpp"
#include "driver/clocks.hpp"

// What the stand-in's parts share. One lock guards everything, and all but `enter` expect it to be held.
namespace cuda_stand_in {

struct Device {
  int references{};
  CUresult fault = CUDA_SUCCESS;
  std::size_t used_bytes{};
  unsigned enabled_peers{};  ///< A bit for each device whose whole allocations this one can reach.
  Clock all_work;
  Clock legacy_work;
  Clock blocking_work;  ///< Of the streams that the legacy one waits for.
};

[[nodiscard]] Device& device_at(int ordinal);
[[nodiscard]] CUcontext context_of(int ordinal);
/// The device of the calling thread's context.
[[nodiscard]] int current_device();
/// The same, or -1 with no context. It needs no lock.
[[nodiscard]] int current_device_if_any() noexcept;
/// The device of a primary or a green context.
[[nodiscard]] int device_of(CUcontext context);
/// Needs no lock, and gives 0 for an attribute that the card lacks.
[[nodiscard]] int attribute_of_card(CUdevice_attribute attribute);

/// What is checked before a call's body runs.
enum class Needs {
  nothing,
  init,
  context,
  /// That no capture forbids this thread a "potentially unsafe" call.
  no_capture,
  /// That, and a context.
  safety,
};

/// Set while the runtime calls the driver. The runtime documents errors for a call that a capture forbids,
/// and for one after a fork or at exit, and programs handle them, so those break no rule.
inline thread_local bool in_runtime_call;

/// Runs one driver call. `name` is a literal.
CUresult enter(const char* name, Needs needs, const std::function<void()>& body);
/// The same lock, for the controls and the stand-in's own threads.
void locked(const std::function<void()>& body);
/// Runs a user's function without the lock, with driver calls forbidden.
void run_host_function(const std::function<void()>& function);
/// Lets the lock go until `wake` has made `ready` true.
void wait_until(const std::function<bool()>& ready);
/// The same for a call that blocks on a device's work.
void block_until(const std::function<bool()>& ready);
/// Lets the lock go until `wake`, or for so many microseconds.
void pause(int microseconds);
void wake();

/// Ends the call with a result that is no fault of the caller's.
[[noreturn]] void refuse(CUresult result);
[[noreturn]] void violate(Rule rule, CUresult result, const std::string& what);
void require(bool condition, const char* what);

struct Span {
  CUdeviceptr start{};
  std::size_t bytes{};
};

enum class Place { device, pinned, pageable };

[[nodiscard]] Place place_of(CUdeviceptr address);
/// The device whose memory is there; -1 for any other.
[[nodiscard]] int holder_of(CUdeviceptr address);
/// Checks that work on `device` may use all of it.
void check_access(Span span, int device);
/// The bytes behind the front of a span: as many as lie together.
[[nodiscard]] std::pair<std::byte*, std::size_t> backing_of(Span span);
[[nodiscard]] bool queued_work_uses(Span span);
/// Waits for the work that the device has been given so far.
void wait_for_device(int device);
[[nodiscard]] bool is_managed(Span span);

/// The function of that name, in its latest form up to `version`; null if there is none. It needs no lock.
[[nodiscard]] void* entry_point(std::string_view name, int version);

/// The allocation or the mapping that holds the address; empty if there is none.
[[nodiscard]] Span range_of(CUdeviceptr address);

// The forms of CUDA 8.0, which later headers no longer declare.
CUresult advise_by_ordinal(CUdeviceptr start, std::size_t bytes, CUmem_advise advice, CUdevice device);
CUresult prefetch_by_ordinal(CUdeviceptr start, std::size_t bytes, CUdevice device, CUstream handle);

}  // namespace cuda_stand_in

/// In the place of any function that the stand-in lacks.
extern "C" CUresult cuda_stand_in_unsupported();
