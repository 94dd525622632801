#include <cstring>

#include "driver/streams.hpp"

using namespace cuda_stand_in;

namespace {

void copy_bytes(CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const auto [target, room] = backing_of({to + done, bytes - done});
    const auto [source, count] = backing_of({from + done, room});
    std::memcpy(target, source, count);
    done += count;
  }
}

void fill_bytes(Span span, unsigned char value) {
  for (std::size_t done = 0; done < span.bytes;) {
    const auto [target, count] = backing_of({span.start + done, span.bytes - done});
    std::memset(target, value, count);
    done += count;
  }
}

bool holds_nothing(CUdeviceptr address) {
  return settings().dry && holder_of(address) >= 0;
}

std::function<void()> copier(CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  if (holds_nothing(to)) return {};
  if (holds_nothing(from)) return [=] { fill_bytes({to, bytes}, bytes == 1 ? 1 : 0); };
  if (place_of(from) != Place::pageable) return [=] { copy_bytes(to, from, bytes); };
  return [to, staged = std::string{reinterpret_cast<const char*>(from), bytes}] {
    copy_bytes(to, reinterpret_cast<CUdeviceptr>(staged.data()), staged.size());
  };
}

Work copy_work(CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  Work work{.on_device = copier(to, from, bytes)};
  for (const CUdeviceptr side : {to, from}) {
    if (place_of(side) != Place::pageable) work.uses.push_back({side, bytes});
  }
  return work;
}

std::shared_ptr<Stream> uncaptured(CUstream handle) {
  auto stream = use_stream(handle);
  if (stream->capture)
    break_capture(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "cannot be captured");
  return stream;
}

}  // namespace

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream handle) {
  bool invents = false;
  const CUresult result = enter("cuMemcpyAsync", Needs::context, [&] {
    invents = holds_nothing(from) && !holds_nothing(to);
    const Place target = place_of(to);
    const Place source = place_of(from);
    const bool blocks = target == Place::pageable || (target != Place::device && source != Place::device);
    const auto stream = blocks || source == Place::pageable ? uncaptured(handle) : use_stream(handle);
    const auto done = submit(stream, copy_work(to, from, bytes));
    if (!blocks) return;
    const Clock awaited = stream->clock;
    block_until([&] { return *done; });
    host_learns(awaited);
  });
  if (result == CUDA_SUCCESS && invents && settings().after_dry_read != nullptr) {
    settings().after_dry_read(reinterpret_cast<void*>(to), bytes);
  }
  return result;
}

// The driver takes it through the host where it must, so the stream's device needs no access to either side.
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                           std::size_t bytes, CUstream handle) {
  return enter("cuMemcpyPeerAsync", Needs::context, [&] {
    check_access({to, bytes}, device_of(to_context));
    check_access({from, bytes}, device_of(from_context));
    submit(use_stream(handle), {.on_device = copier(to, from, bytes)});
  });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t bytes, CUstream handle) {
  return enter("cuMemsetD8Async", Needs::context, [&] {
    require(place_of(to) != Place::pageable, "device or pinned memory");
    Work work{.uses = {{to, bytes}}};
    if (!holds_nothing(to)) work.on_device = [=] { fill_bytes({to, bytes}, value); };
    submit(use_stream(handle), std::move(work));
  });
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  return enter("cuLaunchHostFunc", Needs::context, [&] {
    submit(use_stream(handle), {.on_host = [=](CUresult fault) {
             if (fault == CUDA_SUCCESS) function(data);
           }});
  });
}

CUresult cuStreamAddCallback(CUstream handle, CUstreamCallback callback, void* data, unsigned flags) {
  return enter("cuStreamAddCallback", Needs::context, [&] {
    require(flags == 0, "flags of 0");
    submit(uncaptured(handle), {.on_host = [=](CUresult fault) { callback(handle, fault, data); }});
  });
}

CUresult cuStreamWaitValue32(CUstream handle, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return enter("cuStreamWaitValue32", Needs::context, [&] {
    if (!settings().wait_value || holds_nothing(address)) refuse(CUDA_ERROR_NOT_SUPPORTED);
    require(flags == CU_STREAM_WAIT_VALUE_GEQ && address % sizeof value == 0, "an aligned word, and GEQ");
    const auto reached = [=] {
      auto& word = *reinterpret_cast<cuuint32_t*>(backing_of({address, sizeof value}).first);
      return static_cast<std::int32_t>(std::atomic_ref{word}.load() - value) >= 0;
    };
    submit(uncaptured(handle), {.until = reached, .uses = {{address, sizeof value}}});
  });
}
