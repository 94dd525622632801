#include "binaries.hpp"

#include <cstdio>

#include "devices.hpp"
#include "pipes.hpp"
#include "programs.hpp"
#include "wire.hpp"

namespace forebay::pipes {
namespace {

constexpr std::string_view binary_family = "Forebay pipes ";
/// The number changes with `PipeKernel`, with the ring's layout and with its protocol.
constexpr std::string_view binary_magic = "Forebay pipes 1\n";
constexpr const char* il_extension_function = "clCreateProgramWithILKHR";

std::string binary_header(const std::vector<PipeKernel>& kernels) {
  std::string header{binary_magic};
  wire::put(header, kernels);
  return header;
}

/// Moves `binary` past the header. False if that is damaged or of another version.
bool take_header(std::string_view& binary, std::vector<PipeKernel>& kernels) {
  try {
    if (wire::take_bytes(binary, binary_magic.size()) != binary_magic) return false;
    kernels.clear();
    wire::take(binary, kernels);
    return !binary.empty();
  } catch (const wire::Malformed&) {
    return false;
  }
}

/// A SPIR-V module has a header of five words, and then declares its capabilities.
bool is_spirv_with_pipes(const void* bytes, std::size_t size) {
  constexpr std::uint32_t magic = 0x07230203;
  constexpr std::uint32_t op_capability = 0x00020011;
  constexpr std::uint32_t pipes_capability = 17;
  const auto word = [&](std::size_t index) {
    std::uint32_t value = 0;
    if (bytes != nullptr && index < size / 4)
      std::memcpy(&value, static_cast<const char*>(bytes) + index * 4, 4);
    return value;
  };
  const bool swapped = word(0) == __builtin_bswap32(magic);
  const auto is = [&](std::size_t index, std::uint32_t value) {
    return word(index) == (swapped ? __builtin_bswap32(value) : value);
  };
  for (std::size_t at = 5; is(0, magic) && is(at, op_capability); at += 2) {
    if (is(at + 1, pipes_capability)) return true;
  }
  return false;
}

/// It is reported here, since there is no program yet and so no build log.
void refuse_spirv_pipes(cl_context context, const void* bytes, std::size_t size, cl_int status) {
  if (!is_spirv_with_pipes(bytes, size) || !emulates(context)) return;
  std::fputs(
      "forebay: SPIR-V that uses pipes is not supported by the OpenCL pipe layer; "
      "create the program from OpenCL C source\n",
      stderr);
  throw Failure{status};
}

cl_program create_with_binary(cl_context context, cl_uint count, const cl_device_id* devices,
                              const std::size_t* sizes, const unsigned char** binaries, cl_int* statuses,
                              cl_int* status) {
  std::shared_ptr<ProgramRecord> record;
  std::vector<std::string> copies(sizes != nullptr && binaries != nullptr ? count : 0);
  std::vector<std::size_t> inner_sizes;
  std::vector<const unsigned char*> inner;
  for (std::size_t i = 0; i < copies.size(); ++i) {
    inner_sizes.push_back(sizes[i]);
    inner.push_back(binaries[i]);
    std::string_view binary{reinterpret_cast<const char*>(binaries[i]),
                            binaries[i] != nullptr ? sizes[i] : 0};
    refuse_spirv_pipes(context, binary.data(), binary.size(), CL_INVALID_BINARY);
    if (!binary.starts_with(binary_family)) continue;
    if (!record) record = std::make_shared<ProgramRecord>();
    if (!take_header(binary, record->kernels) || !emulates(context)) {
      if (statuses != nullptr) statuses[i] = CL_INVALID_BINARY;
      throw Failure{CL_INVALID_BINARY};
    }
    // A driver may count on the alignment of a fresh allocation.
    copies[i] = binary;
    inner_sizes[i] = binary.size();
    inner[i] = reinterpret_cast<const unsigned char*>(copies[i].data());
  }
  if (!record)
    return next.clCreateProgramWithBinary(context, count, devices, sizes, binaries, statuses, status);

  Owned<cl_program> program{next.clCreateProgramWithBinary(context, count, devices, inner_sizes.data(),
                                                           inner.data(), statuses, status),
                            next.clReleaseProgram};
  if (program) program_table().put(program.get(), record);
  return program.release();
}

cl_program create_with_il(cl_context context, const void* il, std::size_t size, cl_int* status) {
  refuse_spirv_pipes(context, il, size, CL_INVALID_VALUE);
  return next.clCreateProgramWithIL(context, il, size, status);
}

cl_program create_with_il_extension(cl_context context, const void* il, std::size_t size, cl_int* status) {
  refuse_spirv_pipes(context, il, size, CL_INVALID_VALUE);
  const auto devices = query<std::vector<cl_device_id>>(next.clGetContextInfo, context, CL_CONTEXT_DEVICES);
  auto* const platform = query<cl_platform_id>(next.clGetDeviceInfo, devices.at(0), CL_DEVICE_PLATFORM);
  void* const function = next.clGetExtensionFunctionAddressForPlatform(platform, il_extension_function);
  require(function != nullptr, CL_INVALID_OPERATION);
  return reinterpret_cast<decltype(&create_with_il)>(function)(context, il, size, status);
}

/// An extension's functions go straight to the driver.
void* find_extension_function(cl_platform_id platform, const char* name) {
  void* const function = next.clGetExtensionFunctionAddressForPlatform(platform, name);
  if (function == nullptr || name == nullptr) return function;
  // A semaphore can make a launch wait for a later one, and a command buffer launches unseen.
  if (std::string_view{name}.starts_with("clEnqueueWaitSemaphores")) Sharing::forbid_exclusive();
  try {
    if (std::string_view{name}.starts_with("clCommandNDRangeKernel")) share_all_pipes();
  } catch (...) {
    return nullptr;
  }
  if (std::strcmp(name, il_extension_function) != 0) return function;
  return reinterpret_cast<void*>(entry<create_with_il_extension>);
}

}  // namespace

cl_int get_binaries(cl_program built, const std::vector<PipeKernel>& kernels, cl_program_info name,
                    Answer answer) {
  const std::string header = binary_header(kernels);
  auto sizes = query<std::vector<std::size_t>>(next.clGetProgramInfo, built, CL_PROGRAM_BINARY_SIZES);
  if (name == CL_PROGRAM_BINARY_SIZES) {
    for (std::size_t& size : sizes) size += size != 0 ? header.size() : 0;
    return answer.list(sizes);
  }
  const std::size_t list_bytes = sizes.size() * sizeof(char*);
  if (answer.destination != nullptr) {
    require(answer.capacity >= list_bytes, CL_INVALID_VALUE);
    // Each binary gets an aligned place of its own, whether or not the application wants it.
    std::vector<std::string> binaries(sizes.size());
    std::vector<char*> places;
    places.reserve(sizes.size());
    for (std::size_t i = 0; i < sizes.size(); ++i)
      places.push_back(binaries[i].assign(sizes[i], '\0').data());
    check(next.clGetProgramInfo(built, name, list_bytes, places.data(), nullptr));
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      char* const wanted = static_cast<char**>(answer.destination)[i];
      if (wanted != nullptr && sizes[i] != 0) (header + binaries[i]).copy(wanted, std::string::npos);
    }
  }
  if (answer.size != nullptr) *answer.size = list_bytes;
  return CL_SUCCESS;
}

void override_binary_calls(Dispatch& layer) {
  layer.clCreateProgramWithBinary = entry<create_with_binary>;
  layer.clCreateProgramWithIL = entry<create_with_il>;
  layer.clGetExtensionFunctionAddressForPlatform = find_extension_function;
}

}  // namespace forebay::pipes
