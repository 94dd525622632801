// Each device's primary context, and green contexts, which are a share of one.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <utility>

#include "driver/streams.hpp"

namespace cuda_stand_in {
namespace {

struct Bound {
  CUcontext context;
  int device;
};

// No destructors, since a thread may call the driver as it ends.
thread_local std::array<Bound, 16> context_stack;
thread_local std::size_t context_depth;

/// A handle is the address of its device's number.
std::map<void*, std::unique_ptr<int>>& green_contexts() {
  static auto* const instance = new std::map<void*, std::unique_ptr<int>>;
  return *instance;
}

void push_context(CUcontext context) {
  require(context_depth < context_stack.size(), "earlier pushes to have been popped");
  context_stack.at(context_depth) = {context, device_of(context)};
  ++context_depth;
}

}  // namespace

CUcontext context_of(int ordinal) {
  return reinterpret_cast<CUcontext>(&device_at(ordinal));
}

int device_of(CUcontext context) {
  for (int ordinal = 0; ordinal < settings().devices; ++ordinal) {
    if (context == context_of(ordinal) && device_at(ordinal).references > 0) return ordinal;
  }
  if (const auto green = green_contexts().find(context); green != green_contexts().end())
    return *green->second;
  violate(Rule::bad_argument, CUDA_ERROR_INVALID_CONTEXT, "was given a context that is not retained");
}

int current_device_if_any() noexcept {
  return context_depth == 0 ? -1 : context_stack[context_depth - 1].device;
}

int current_device() {
  if (context_depth == 0) violate(Rule::no_context, CUDA_ERROR_INVALID_CONTEXT, "has no current context");
  return current_device_if_any();
}

}  // namespace cuda_stand_in

using namespace cuda_stand_in;

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return enter("cuDevicePrimaryCtxRetain", Needs::init, [&] {
    if (device_at(device).references == 0) {
      check_capture_mode();
      const std::string& users = settings().users_folder;
      if (!users.empty() && !std::ofstream{users + "/" + std::to_string(getpid())})
        refuse(CUDA_ERROR_UNKNOWN);
      std::size_t& used = device_at(device).used_bytes;
      used += std::min(settings().context_bytes, settings().memory_bytes - used);
    }
    ++device_at(device).references;
    *context = context_of(device);
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return enter("cuDevicePrimaryCtxRelease", Needs::init, [&] {
    if (device_at(device).references == 0) refuse(CUDA_ERROR_INVALID_CONTEXT);
    --device_at(device).references;
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice /*device*/) {
  return enter("cuDevicePrimaryCtxReset", Needs::init, [] {});
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return enter("cuDevicePrimaryCtxGetState", Needs::nothing, [&] {
    *flags = 0;
    *active = device_at(device).references > 0 ? 1 : 0;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return enter("cuCtxGetCurrent", Needs::init, [&] {
    *context = context_depth == 0 ? nullptr : context_stack.at(context_depth - 1).context;
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  // Programs ask this to learn whether the thread has a context.
  if (context_depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  return enter("cuCtxGetDevice", Needs::context, [&] { *device = current_device(); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return enter("cuCtxSetCurrent", Needs::init, [&] {
    if (context_depth != 0) --context_depth;
    if (context != nullptr) push_context(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return enter("cuCtxPushCurrent", Needs::init, [&] { push_context(context); });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return enter("cuCtxPopCurrent", Needs::init, [&] {
    static_cast<void>(current_device());
    --context_depth;
    if (context != nullptr) *context = context_stack.at(context_depth).context;
  });
}

CUresult cuCtxSynchronize() {
  return enter("cuCtxSynchronize", Needs::safety, [&] {
    require_no_capture(current_device());
    wait_for_device(current_device());
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return enter("cuCtxEnablePeerAccess", Needs::safety, [&] {
    require(flags == 0 && device_of(peer) != current_device(), "flags of 0, and another context");
    require(settings().peer_access, "devices that can be peers");
    unsigned& peers = device_at(current_device()).enabled_peers;
    const unsigned bit = 1U << device_of(peer);
    if ((std::exchange(peers, peers | bit) & bit) != 0) refuse(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
  });
}

CUresult cuDeviceGetDevResource(CUdevice /*device*/, CUdevResource* resource, CUdevResourceType type) {
  return enter("cuDeviceGetDevResource", Needs::init, [&] {
    if (type != CU_DEV_RESOURCE_TYPE_SM) refuse(CUDA_ERROR_NOT_SUPPORTED);
    *resource = {};
    resource->type = type;
    resource->sm.smCount = attribute_of_card(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  });
}

CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* count, const CUdevResource* whole,
                                     CUdevResource* remainder, unsigned /*flags*/, unsigned least) {
  return enter("cuDevSmResourceSplitByCount", Needs::init, [&] {
    require(least != 0, "groups of at least one multiprocessor");
    const unsigned most = whole->sm.smCount / least;
    *count = groups != nullptr ? std::min(*count, most) : most;
    for (unsigned index = 0; groups != nullptr && index < *count; ++index)
      (groups[index] = *whole).sm.smCount = least;
    if (remainder != nullptr) (*remainder = *whole).sm.smCount -= *count * least;
  });
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* description, CUdevResource* resources,
                                   unsigned /*count*/) {
  return enter("cuDevResourceGenerateDesc", Needs::init,
               [&] { *description = reinterpret_cast<CUdevResourceDesc>(resources); });
}

CUresult cuGreenCtxCreate(CUgreenCtx* context, CUdevResourceDesc /*description*/, CUdevice device,
                          unsigned flags) {
  return enter("cuGreenCtxCreate", Needs::init, [&] {
    require(flags == CU_GREEN_CTX_DEFAULT_STREAM, "CU_GREEN_CTX_DEFAULT_STREAM");
    ++device_at(device).references;
    auto created = std::make_unique<int>(device);
    *context = reinterpret_cast<CUgreenCtx>(created.get());
    green_contexts().emplace(*context, std::move(created));
  });
}

CUresult cuGreenCtxDestroy(CUgreenCtx context) {
  return enter("cuGreenCtxDestroy", Needs::init,
               [&] { require(green_contexts().erase(context) == 1, "a live green context"); });
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  return enter("cuCtxFromGreenCtx", Needs::init, [&] { *context = reinterpret_cast<CUcontext>(green); });
}
