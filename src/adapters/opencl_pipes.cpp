#include <dlfcn.h>

#include <forebay/opencl.hpp>
#include <forebay/pipe.hpp>

#include <algorithm>
#include <charconv>
#include <exception>
#include <optional>
#include <span>
#include <string>

#include "adapters/pipe_rewriter.hpp"
#include "backend/opencl/programs.hpp"
#include "base/fail.hpp"
#include "device/device_state.hpp"

// A program's pipe parameters are listed in comments at the end of its source, where `set_pipe` finds them. A
// table of ours could not learn that the program has been released.
namespace forebay::opencl {
namespace {

using Rewrite = decltype(&forebay_pipes_rewrite);

struct Rewriter {
  Rewrite function{};
  std::string failure;  ///< Why there is none.
};

/// A build tree and an install both keep it in a folder beside this library. It is never closed.
Rewriter open_rewriter() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&open_rewriter), &self);
  std::string path = self.dli_fname != nullptr ? self.dli_fname : "";
  path.erase(path.rfind('/') + 1);
  path += "forebay/libforebay_pipes.so";
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const function = library != nullptr ? dlsym(library, "forebay_pipes_rewrite") : nullptr;
  if (function == nullptr) {
    return {nullptr, detail::text("{}; install Forebay with -DFOREBAY_PIPES=ON", dlerror())};
  }
  return {reinterpret_cast<Rewrite>(function), {}};
}

const Rewriter& rewriter() {
  // Never destroyed, so that a static object's destructor can still ask.
  static const Rewriter* const opened = new Rewriter{open_rewriter()};
  return *opened;
}

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [&](std::string_view part) { return text.find(part) != std::string_view::npos; });
}

/// Only where they might be used, since their conditionals cost the rewriter a question to the device.
std::string with_macros(std::string_view source, std::string_view options) {
  const auto may_use = [](std::string_view text) {
    return has_any(text, {"FOREBAY_", "forebay_", "include"});
  };
  if (!may_use(source) && !may_use(options)) return std::string{source};
  // Compilers accept one only at the very start.
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (source.starts_with(byte_order_mark)) source.remove_prefix(byte_order_mark.size());
  return std::string{array_source()}.append(texture_source()).append(source);
}

/// The compiler tells whether the source needed the rewriter, as the word may be in a comment.
_cl_program* compile_unchanged(_cl_context* context, _cl_device_id* device, const std::string& source,
                               const std::string& options) {
  try {
    return detail::opencl::compile(context, device, source, options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_argument || !has_any(source, {"pipe ", "_pipe"})) throw;
    detail::fail(ErrorCode::unavailable, "cannot build an OpenCL program with pipes: {}\n{}",
                 rewriter().failure, error.what());
  }
}

/// The packet's size follows it.
std::string note_of(std::string_view kernel, std::uint32_t index) {
  return detail::text("\n// forebay pipe parameter {} {} ", kernel, index);
}

struct Rewritten {
  std::string source;
  std::string options;
};

Rewritten with_notes(const forebay_rewritten_program& result) {
  if (result.source == nullptr) {
    detail::fail(ErrorCode::invalid_argument, "cannot build an OpenCL program: its source has errors\n{}",
                 result.log);
  }
  Rewritten kept{result.source, result.options != nullptr ? result.options : ""};
  for (const forebay_pipe_parameter& each : std::span{result.parameters, result.parameter_count}) {
    kept.source +=
        detail::text("{}{} {}\n", note_of(each.kernel, each.index), each.packet_size, each.packet_type);
  }
  return kept;
}

Rewritten rewritten(_cl_context* context, _cl_device_id* device, const std::string& source,
                    const std::string& options) {
  struct Outcome {
    Rewritten program;
    std::exception_ptr failure;
  } outcome;
  const auto receive = [](void* user, const forebay_rewritten_program* result) noexcept {
    auto& own = *static_cast<Outcome*>(user);
    try {
      own.program = with_notes(*result);
    } catch (...) {
      own.failure = std::current_exception();
    }
  };
  rewriter().function(context, device, source.c_str(), options.c_str(), receive, &outcome);
  if (outcome.failure) std::rethrow_exception(outcome.failure);
  return std::move(outcome.program);
}

void check_pipe_parameter(_cl_kernel* kernel, std::uint32_t index, std::size_t packet_bytes) {
  const auto [name, source] = detail::opencl::origin_of(kernel);
  const std::string note = note_of(name, index);
  const std::size_t found = source.rfind(note);
  if (found == std::string::npos && rewriter().function == nullptr) {
    detail::fail(ErrorCode::unavailable, "cannot pass a pipe to the kernel {}: {}", name, rewriter().failure);
  }
  if (found == std::string::npos) {
    detail::fail(
        ErrorCode::invalid_argument,
        "cannot pass a pipe as argument {} of the kernel {}: that is no pipe parameter, or the program "
        "was not built by forebay::opencl::build_program",
        index, name);
  }
  std::string_view rest = std::string_view{source}.substr(found + note.size());
  rest = rest.substr(0, rest.find('\n'));
  std::size_t declared_bytes = 0;
  std::from_chars(rest.data(), rest.data() + rest.size(), declared_bytes);
  if (declared_bytes != packet_bytes) {
    detail::fail(
        ErrorCode::invalid_argument,
        "cannot pass a pipe of {}-byte packets as argument {} of the kernel {}: its packets, of type "
        "{}, have {} bytes on the device; make the pipe for a type of that size",
        packet_bytes, index, name, rest.substr(rest.find(' ') + 1), declared_bytes);
  }
}

}  // namespace

_cl_program* build_program(const Device& device, std::string_view source, std::string_view options) {
  _cl_context* const own_context = context(device);
  if (source.find('\0') != std::string_view::npos) {
    detail::fail(
        ErrorCode::invalid_argument,
        "cannot build an OpenCL program: its source has a zero byte; give OpenCL C as text, not SPIR-V "
        "or a binary");
  }
  const std::string whole = with_macros(source, options);
  if (rewriter().function == nullptr) {
    return compile_unchanged(own_context, device_id(device), whole, std::string{options});
  }
  const Rewritten program = rewritten(own_context, device_id(device), whole, std::string{options});
  return detail::opencl::compile(own_context, device_id(device), program.source, program.options);
}

void set_pipe(_cl_kernel* kernel, std::uint32_t index, const AnyPipe& pipe) {
  if (kernel == nullptr)
    detail::fail(ErrorCode::invalid_argument, "cannot pass a pipe: the cl_kernel is null");
  void* const ring = pipe.device_ring();
  pipe.device().state().require_driver("pass a pipe to a kernel");
  check_pipe_parameter(kernel, index, pipe.packet_bytes());
  set_argument(kernel, index, ring);
}

}  // namespace forebay::opencl
