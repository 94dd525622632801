// A user's program, for linking against AMD's library. It registers and launches a kernel by the calls that a
// HIP compiler emits, and prints its arguments and what it found. Given one argument, it also leaks.
#include <hip/hip_runtime_api.h>

#include <cstdio>

extern "C" {
void** register_binary(const void* binary) __asm__("__hipRegisterFatBinary");
void register_managed(void** binary, int** pointer, int* initial, const char* name, size_t bytes,
                      unsigned alignment) __asm__("__hipRegisterManagedVar");
}

int main(int argc, char** argv) {
  static int initial = 42;
  static int* variable = nullptr;
  register_managed(register_binary(&initial), &variable, &initial, "variable", sizeof initial, alignof(int));

  int devices = 0;
  hipGraph_t graph = nullptr;
  for (int i = 1; i < argc; ++i) std::printf("<%s> ", argv[i]);
  const hipError_t counted = hipGetDeviceCount(&devices);
  static_cast<void>(hipDeviceReset());  // The variable outlasts it.
  std::printf("%s %d %d", hipGetErrorName(counted), devices, *variable);
  for (int i = 0; i < 2; ++i) std::printf(" %s", hipGetErrorName(hipLaunchKernel(&initial, 1, 1, nullptr)));
  std::printf(" %s", hipGetErrorName(hipGraphCreate(&graph, 0)));
  if (void* leaked = nullptr; argc == 2) {
    static_cast<void>(hipMalloc(&leaked, 1000));
    static_cast<void>(hipHostMalloc(&leaked, 2000, 0));
    static_cast<void>(hipMallocManaged(&leaked, 4000, hipMemAttachGlobal));
  }
  return 7;
}
