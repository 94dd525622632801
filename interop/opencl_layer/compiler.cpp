#include "compiler.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <optional>

#include "source/tokens.hpp"

namespace forebay::pipes {
namespace {

/// Several times the macros of any compiler's headers.
constexpr cl_uint probe_bytes = 1 << 20;

/// From "OpenCL 3.0 ...".
char major_version(const Dispatch& cl, cl_device_id device) {
  const auto version = query<std::string>(cl.clGetDeviceInfo, device, CL_DEVICE_VERSION);
  return version.size() > 7 ? version[7] : '1';
}

bool has_opencl_c_2(const Dispatch& cl, cl_device_id device) {
  if (const char major = major_version(cl, device); major < '3') return major == '2';
  const auto all =
      query<std::vector<cl_name_version>>(cl.clGetDeviceInfo, device, CL_DEVICE_OPENCL_C_ALL_VERSIONS);
  return std::any_of(all.begin(), all.end(), [](auto& one) { return CL_VERSION_MAJOR(one.version) == 2; });
}

bool has_sub_groups(const Dispatch& cl, cl_device_id device) {
  cl_uint most = 0;
  cl.clGetDeviceInfo(device, CL_DEVICE_MAX_NUM_SUB_GROUPS, sizeof most, &most, nullptr);
  const std::string extensions = query<std::string>(cl.clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS) + " ";
  return most > 0 || extensions.find("cl_khr_subgroups ") != std::string::npos;
}

/// A kernel that writes a line "NAME EXPANSION" for each name that is a macro. No query gives them.
std::string probe_source(const std::vector<std::string>& names) {
  std::string source{own_source_mark};
  source +=
      "#define __forebay_quote(...) #__VA_ARGS__\n#define __forebay_text(...) __forebay_quote(__VA_ARGS__)\n"
      "__constant char __forebay_macros[] = \"\"\n";
  for (const std::string& name : names) {
    source.append("#ifdef ").append(name).append("\n\"").append(name);
    source.append(" \" __forebay_text(").append(name).append(") \"\\n\"\n#endif\n");
  }
  return source +
         ";\n__kernel void forebay_probe(__global char* out) {\n"
         "  for (uint i = 0; i < sizeof __forebay_macros && i < " +
         std::to_string(probe_bytes) + "; ++i) out[i] = __forebay_macros[i];\n}\n";
}

std::string run_probe(const Dispatch& cl, cl_context context, cl_device_id device, cl_program program) {
  const Owned<cl_kernel> kernel{create(cl.clCreateKernel, program, "forebay_probe"), cl.clReleaseKernel};
  const Owned<cl_command_queue> queue{create(cl.clCreateCommandQueue, context, device, 0U),
                                      cl.clReleaseCommandQueue};
  const Owned<cl_mem> buffer{create(cl.clCreateBuffer, context, 0U, probe_bytes, nullptr),
                             cl.clReleaseMemObject};
  cl_mem argument = buffer.get();
  const std::size_t one = 1;
  std::string text(probe_bytes, '\0');
  check(cl.clSetKernelArg(kernel.get(), 0, sizeof(cl_mem), &argument));
  check(cl.clEnqueueNDRangeKernel(queue.get(), kernel.get(), 1, nullptr, &one, &one, 0, nullptr, nullptr));
  check(cl.clEnqueueReadBuffer(queue.get(), argument, CL_TRUE, 0, text.size(), text.data(), 0, nullptr,
                               nullptr));
  text.resize(std::strlen(text.c_str()));
  return text;
}

Macros probe(const Dispatch& cl, cl_context context, cl_device_id device, const BuildOptions& options,
             const std::vector<std::string>& names) {
  Owned<cl_program> program{nullptr, cl.clReleaseProgram};
  const auto build = [&](const std::string& flags) {
    program = program_of(cl, context, probe_source(names));
    return cl.clBuildProgram(program.get(), 1, &device, flags.c_str(), nullptr, nullptr);
  };
  // The version that the user chose decides the macros, wherever the compiler takes it.
  const std::string chosen = options.for_compiler(options.standard);
  const std::string usable = compiler_options(cl, {device}, options);
  cl_int status = build(chosen);
  if (status != CL_SUCCESS && usable != chosen) status = build(usable);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    throw SourceError{
        query<std::string>(cl.clGetProgramBuildInfo, program.get(), device, CL_PROGRAM_BUILD_LOG) +
        "\nerror: the kernel that lists the device's macros does not build with these options\n"};
  }
  check(status);

  Macros macros;
  const std::string text = run_probe(cl, context, device, program.get());
  for (std::size_t at = 0, end = 0; (end = text.find('\n', at)) != std::string::npos; at = end + 1) {
    const std::size_t space = text.find(' ', at);
    if (space < end) macros[text.substr(at, space - at)] = text.substr(space + 1, end - space - 1);
  }
  // PoCL 7 refuses CL2.0 outright, but the source must still see the version that it asked for.
  if (const auto version = macros.find("__OPENCL_C_VERSION__"); version != macros.end()) {
    if (options.standard == "CL2.0") version->second = "200";
  }
  return macros;
}

/// What earlier probes found. A sub-device's handle can be reused, so a compiler is known by its description.
class KnownMacros {
 public:
  Macros find(const Dispatch& cl, cl_context context, cl_device_id device, const BuildOptions& options,
              const std::vector<std::string>& names) {
    std::string compiler = options.for_compiler(options.standard);
    for (const cl_device_info part :
         {CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION, CL_DEVICE_EXTENSIONS}) {
      compiler += "\n" + query<std::string>(cl.clGetDeviceInfo, device, part);
    }
    Macros macros;
    std::vector<std::string> unknown;
    {
      const std::scoped_lock lock{mutex_};
      const auto& known = compilers_[compiler];
      for (const std::string& name : names) {
        const auto found = known.find(name);
        if (found == known.end()) unknown.push_back(name);
        if (found != known.end() && found->second) macros[name] = *found->second;
      }
    }
    if (unknown.empty()) return macros;

    // Sorted, so that the same probe hits the driver's build cache.
    std::sort(unknown.begin(), unknown.end());
    macros.merge(probe(cl, context, device, options, unknown));
    const std::scoped_lock lock{mutex_};
    auto& known = compilers_[compiler];
    for (const std::string& name : unknown) known.try_emplace(name);
    for (const auto& [name, value] : macros) known[name] = value;
    return macros;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::map<std::string, std::optional<std::string>>> compilers_;
};

}  // namespace

std::string compiler_options(const Dispatch& cl, const std::vector<cl_device_id>& devices,
                             const BuildOptions& options) {
  std::string version = options.standard;
  for (cl_device_id device : devices) {
    // PoCL 3.1 takes CL2.0, and then cannot compile vload4.
    if (version == "CL2.0" && !has_opencl_c_2(cl, device)) version = "CL3.0";
    if (version == "CL3.0" && major_version(cl, device) == '1') version = "CL1.2";
  }
  return options.for_compiler(version);
}

Translation translate_for(const Dispatch& cl, cl_context context, const std::vector<cl_device_id>& devices,
                          const std::string& source, const std::vector<Header>& headers,
                          const BuildOptions& options) {
  std::vector<Target> targets;
  targets.reserve(devices.size());
  for (cl_device_id device : devices) {
    const auto macros = [&, device](const std::vector<std::string>& names) {
      return immortal<KnownMacros>().find(cl, context, device, options, names);
    };
    const auto type = query<cl_device_type>(cl.clGetDeviceInfo, device, CL_DEVICE_TYPE);
    targets.push_back({has_sub_groups(cl, device), macros, (type & CL_DEVICE_TYPE_CPU) != 0});
  }
  return translate(preprocessor_path(), source, headers, options, targets);
}

Owned<cl_program> program_of(const Dispatch& cl, cl_context context, const std::string& source) {
  const char* text = source.c_str();
  const std::size_t length = source.size();
  return {create(cl.clCreateProgramWithSource, context, 1U, &text, &length), cl.clReleaseProgram};
}

const std::string& preprocessor_path() {
  static const std::string* const path = [] {
    Dl_info library{};
    dladdr(&next, &library);
    const std::unique_ptr<char, void (*)(void*)> real{realpath(library.dli_fname, nullptr), std::free};
    const std::string file = real ? real.get() : library.dli_fname;
    return new std::string{file.substr(0, file.rfind('/') + 1) + "forebay-preprocess"};
  }();
  return *path;
}

}  // namespace forebay::pipes
