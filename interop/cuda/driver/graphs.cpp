// A graph here is the list of its work in the order of capture, which is one order that its edges allow.
#include <algorithm>
#include <utility>

#include "driver/streams.hpp"

namespace cuda_stand_in {
namespace {

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

std::vector<std::shared_ptr<Capture>>& captures() {
  static auto* const instance = new std::vector<std::shared_ptr<Capture>>;
  return *instance;
}

bool forbids_this_thread(const Capture& capture) {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
  if (capture.thread == std::this_thread::get_id()) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

using Reference = std::shared_ptr<void>;
using Instance = std::shared_ptr<Graph>;

}  // namespace

void break_capture(Capture& capture, CUresult result, const char* what) {
  capture.invalidated = true;
  violate(Rule::forbidden_during_capture, result, what);
}

void check_capture_mode() {
  for (const auto& capture : captures()) {
    if (forbids_this_thread(*capture)) {
      break_capture(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "is unsafe during a capture");
    }
  }
}

void require_no_capture(int device) {
  for (const auto& capture : captures()) {
    if (capture->streams.front()->device == device) {
      break_capture(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                    "concerns a stream that is being captured");
    }
  }
}

Capture* blocking_capture(int device) {
  for (const auto& capture : captures()) {
    for (const auto& stream : capture->streams) {
      if (stream->device == device && stream->kind == Stream::Kind::blocking) return capture.get();
    }
  }
  return nullptr;
}

CUresult get_capture_info(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                          const CUgraphNode** /*dependencies*/, std::size_t* /*dependency_count*/) {
  return enter("cuStreamGetCaptureInfo", Needs::context, [&] {
    const auto stream = stream_of(handle);
    if (stream->kind == Stream::Kind::legacy && blocking_capture(stream->device) != nullptr) {
      refuse(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
    if (!stream->capture || stream->capture->invalidated) {
      *status = stream->capture ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_NONE;
      return;
    }
    *status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id != nullptr) *id = stream->capture->id;
    if (graph != nullptr) *graph = reinterpret_cast<CUgraph>(stream->capture->graph.get());
  });
}

}  // namespace cuda_stand_in

using namespace cuda_stand_in;

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return enter("cuThreadExchangeStreamCaptureMode", Needs::init, [&] { std::swap(*mode, thread_mode); });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  cuuint64_t id{};
  CUgraph graph{};
  return get_capture_info(handle, status, &id, &graph, nullptr, nullptr);
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return enter("cuStreamBeginCapture", Needs::context, [&] {
    static cuuint64_t last_id = 0;
    const auto stream = use_stream(handle);
    if (stream->capture || stream->kind == Stream::Kind::legacy) {
      violate(Rule::forbidden_during_capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
              "cannot capture that stream");
    }
    stream->capture = captures().emplace_back(std::make_shared<Capture>(
        Capture{++last_id, mode, std::this_thread::get_id(), {stream}, std::make_unique<Graph>()}));
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return enter("cuStreamEndCapture", Needs::context, [&] {
    const auto stream = stream_of(handle);
    const std::shared_ptr<Capture> capture = stream->capture;
    require(capture && capture->streams.front() == stream, "the stream that began the capture");
    for (const auto& each : std::exchange(capture->streams, {})) each->capture = nullptr;
    std::erase(captures(), capture);
    *graph = nullptr;
    if (capture->invalidated) refuse(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    *graph = reinterpret_cast<CUgraph>(capture->graph.release());
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  return enter("cuGraphGetNodes", Needs::init, [&] {
    if (nodes != nullptr) refuse(CUDA_ERROR_NOT_SUPPORTED);
    *count = reinterpret_cast<Graph*>(graph)->nodes.size();
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return enter("cuGraphDestroy", Needs::context, [&] { delete reinterpret_cast<Graph*>(graph); });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph, unsigned long long /*flags*/) {
  return enter("cuGraphInstantiateWithFlags", Needs::safety, [&] {
    *instance = reinterpret_cast<CUgraphExec>(new Instance{new Graph{*reinterpret_cast<Graph*>(graph)}});
  });
}

CUresult cuGraphExecDestroy(CUgraphExec instance) {
  return enter("cuGraphExecDestroy", Needs::context, [&] { delete reinterpret_cast<Instance*>(instance); });
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream handle) {
  return enter("cuGraphLaunch", Needs::context, [&] {
    const Instance& graph = *reinterpret_cast<Instance*>(instance);
    for (Work work : graph->nodes) {
      work.graph = graph;
      submit(use_stream(handle), std::move(work));
    }
  });
}

CUresult cuUserObjectCreate(CUuserObject* object, void* data, CUhostFn destroy, unsigned count,
                            unsigned flags) {
  return enter("cuUserObjectCreate", Needs::context, [&] {
    require(count == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, "one reference, and the only flag");
    const auto destroy_later = [destroy](void* dropped) { call_later([=] { destroy(dropped); }); };
    *object = reinterpret_cast<CUuserObject>(new Reference{data, destroy_later});
  });
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count) {
  return enter("cuUserObjectRelease", Needs::context, [&] {
    require(count == 1, "one reference");
    delete reinterpret_cast<Reference*>(object);
  });
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags) {
  return enter("cuGraphRetainUserObject", Needs::context, [&] {
    require(count == 1 && flags == CU_GRAPH_USER_OBJECT_MOVE, "one reference to be moved");
    const std::unique_ptr<Reference> moved{reinterpret_cast<Reference*>(object)};
    reinterpret_cast<Graph*>(graph)->user_objects.push_back(*moved);
  });
}
