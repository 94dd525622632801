#pragma once

#include <cuda.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "controls.hpp"

// What the stand-in's parts share. One lock guards everything, and all but `enter` expect it to be held.
namespace cuda_stand_in {

inline constexpr int device_count = 2;

struct Device {
  int references{};
  CUresult fault = CUDA_SUCCESS;
  std::size_t used_bytes{};
  unsigned enabled_peers{};  ///< A bit for each device whose whole allocations this one can reach.
};

[[nodiscard]] Device& device_at(int ordinal);
[[nodiscard]] CUcontext context_of(int ordinal);
/// The device of the calling thread's context.
[[nodiscard]] int current_device();

/// What is checked before a call's body runs.
enum class Needs {
  nothing,
  init,
  context,
  /// Also that no capture forbids this thread a "potentially unsafe" call.
  safety,
};

/// Runs one driver call.
CUresult enter(const char* name, Needs needs, const std::function<void()>& body);
/// The same lock, for the controls and the stand-in's own threads.
void locked(const std::function<void()>& body);
/// Runs a user's function without the lock, with driver calls forbidden.
void run_host_function(const std::function<void()>& function);
/// Lets the lock go until `wake` has made `ready` true.
void wait_until(const std::function<bool()>& ready);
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
/// Checks that work on `device` may use all of it.
void check_access(Span span, int device);
/// The bytes behind the front of a span: as many as lie together.
[[nodiscard]] std::pair<std::byte*, std::size_t> backing_of(Span span);
[[nodiscard]] bool queued_work_uses(Span span);
/// Waits for the work that the device has been given so far.
void wait_for_device(int device);
[[nodiscard]] bool is_managed(Span span);

// The forms of CUDA 8.0, which later headers no longer declare.
CUresult advise_by_ordinal(CUdeviceptr start, std::size_t bytes, CUmem_advise advice, CUdevice device);
CUresult prefetch_by_ordinal(CUdeviceptr start, std::size_t bytes, CUdevice device, CUstream handle);

}  // namespace cuda_stand_in
