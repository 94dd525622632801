// The calls of NVIDIA's libraries from which a program needs an answer. cuda_stand_in/libraries.py writes a
// stub for each of the others. They all return 0 for success.
#include <dlfcn.h>

#include <cstdint>
#include <cstring>

#include "controls.hpp"

namespace {

/// Programs key their caches by handle, so each handle is unique. It refers to nothing, and takes no memory.
int new_handle(std::uintptr_t* handle) {
  static std::atomic<std::uintptr_t> last;
  *handle = last += 16;
  return 0;
}

template <class Value>
int give(Value* answer, Value value) {
  *answer = value;
  return 0;
}

// From cudnn_graph.h.
constexpr int engine_count_attribute = 802;
constexpr int knob_choices_attribute = 302;
constexpr int knob_info_attribute = 1302;
enum CudnnType {
  int64_type = 3,
  numerical_note_type = 11,
  behavior_note_type = 19,
  int32_type = 23,
  char_type = 24
};

}  // namespace

extern "C" {

// NVRTC. Its code is one space, since none at all means a failure.

int nvrtcVersion(int* major, int* minor) {
  *major = CUDA_VERSION / 1000;
  return give(minor, CUDA_VERSION % 1000 / 10);
}

int nvrtcCreateProgram(std::uintptr_t* program) {
  return new_handle(program);
}

int nvrtcGetCUBINSize(void* /*program*/, std::size_t* bytes) {
  return give(bytes, sizeof " ");
}

int nvrtcGetCUBIN(void* /*program*/, char* code) {
  std::memcpy(code, " ", sizeof " ");
  return 0;
}

[[gnu::alias("nvrtcGetCUBINSize")]] decltype(nvrtcGetCUBINSize) nvrtcGetPTXSize;
[[gnu::alias("nvrtcGetCUBIN")]] decltype(nvrtcGetCUBIN) nvrtcGetPTX;

int nvrtcGetProgramLogSize(void* /*program*/, std::size_t* bytes) {
  return give(bytes, sizeof "");
}

int nvrtcGetProgramLog(void* /*program*/, char* text) {
  return give(text, '\0');
}

int nvrtcGetLoweredName(void* /*program*/, const char* name, const char** lowered) {
  return give(lowered, name);
}

// NVML, which PyTorch asks for the devices, and to word an out-of-memory error.

int nvmlDeviceGetCount_v2(int* count) {
  return give(count, cuda_stand_in::settings().devices);
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* /*bus*/, std::uintptr_t* device) {
  return new_handle(device);
}

int nvmlDeviceGetComputeRunningProcesses(void* /*device*/, int* count) {
  return give(count, 0);
}

int nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return give(version, cuda_stand_in::settings().driver_version);
}

// cuBLAS

int cublasCreate_v2(std::uintptr_t* handle) {
  return new_handle(handle);
}

int cublasGetMathMode(void* /*handle*/, int* mode) {
  return give(mode, 0);
}

[[gnu::alias("cublasGetMathMode")]] decltype(cublasGetMathMode) cublasGetPointerMode_v2;

std::size_t cublasLtGetVersion() {
  return std::size_t{CUDA_VERSION} * 10;
}

// One algorithm, which needs no workspace.
int cublasLtMatmulAlgoGetHeuristic(void* /*handle*/, void* /*operation*/, void* /*a*/, void* /*b*/,
                                   void* /*c*/, void* /*d*/, void* /*preference*/, int /*wanted*/,
                                   void* result, int* count) {
  constexpr std::size_t result_bytes = 96;
  std::memset(result, 0, result_bytes);
  return give(count, 1);
}

// cuDNN

// PyTorch refuses another major version than its own, and an earlier minor one.
std::size_t cudnnGetVersion() {
  static const bool is_8 = dlopen("libcudnn.so.8", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  return is_8 ? 8'907 : 99'900;
}

int cudnnGetProperty(int which, int* value) {
  const auto version = static_cast<int>(cudnnGetVersion());
  const int major_unit = version < 10'000 ? 1'000 : 10'000;
  const std::array parts{version / major_unit, version % major_unit / 100, version % 100};
  return give(value, parts.at(static_cast<std::size_t>(which)));
}

std::size_t cudnnGetCudartVersion() {
  return CUDA_VERSION;
}

const char* cudnnGetErrorString() {
  return "an error of the cuDNN stand-in";
}

void cudnnGetLastErrorString(char* text) {
  *text = '\0';
}

int cudnnCreate(std::uintptr_t* handle) {
  return new_handle(handle);
}

int cudnnGetStream(void* /*handle*/, CUstream* stream) {
  return give(stream, CUstream{});
}

int cudnnBackendCreateDescriptor(int /*type*/, std::uintptr_t* descriptor) {
  return new_handle(descriptor);
}

// Every operation has one engine, with no knobs, no notes and no workspace.
int cudnnBackendGetAttribute(void* /*descriptor*/, int attribute, int type, std::int64_t room,
                             std::int64_t* count, void* values) {
  const bool none = type == numerical_note_type || type == behavior_note_type ||
                    attribute == knob_choices_attribute || attribute == knob_info_attribute;
  if (count != nullptr) *count = none ? 0 : 1;
  if (values == nullptr || room == 0) return 0;
  switch (type) {
    case int64_type:
      return give<std::int64_t>(static_cast<std::int64_t*>(values),
                                attribute == engine_count_attribute ? 1 : 0);
    case int32_type:
      return give(static_cast<std::int32_t*>(values), 0);
    case char_type:
      return give(static_cast<char*>(values), '\0');
    default:
      return 0;
  }
}

// Batch normalisation needs no space either.
int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(void* /*handle*/, int /*mode*/, int /*operations*/,
                                                         void* /*activation*/, void* /*x*/,
                                                         std::size_t* bytes) {
  return give(bytes, std::size_t{0});
}

int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(void* /*handle*/, int /*mode*/,
                                                             int /*operations*/, void* /*x*/, void* /*z*/,
                                                             void* /*y*/, void* /*statistics*/,
                                                             void* /*activation*/, std::size_t* bytes) {
  return give(bytes, std::size_t{0});
}

int cudnnGetBatchNormalizationBackwardExWorkspaceSize(void* /*handle*/, int /*mode*/, int /*operations*/,
                                                      void* /*x*/, void* /*y*/, void* /*dy*/, void* /*dz*/,
                                                      void* /*dx*/, void* /*statistics*/,
                                                      void* /*activation*/, std::size_t* bytes) {
  return give(bytes, std::size_t{0});
}

// PyTorch's profiler goes on without CUPTI, if it can say why.
int cuptiGetResultString(int /*result*/, const char** text) {
  return give(text, "the CUDA stand-in has no CUPTI");
}

}  // extern "C"
