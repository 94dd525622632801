#include "check/stack.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <unwind.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <set>

#ifdef FOREBAY_BACKTRACE_HEADER
#include FOREBAY_BACKTRACE_HEADER
#endif

#include "base/fork_safe_mutex.hpp"
#include "base/immortal.hpp"
#include "base/text.hpp"

namespace forebay::detail {
namespace {

// About eight of those captured are the library's own.
constexpr std::size_t frames_to_capture = 28;
constexpr std::size_t frames_to_show = 16;
// Templates can make a name thousands of characters long.
constexpr std::size_t longest_function_name = 160;

struct KnownStacks {
  ForkSafeMutex lock{ForkStage::innermost};
  std::set<Stack> all;
};

struct Frame {
  std::string function;
  std::string place;
};

_Unwind_Reason_Code add_return_address(_Unwind_Context* context, void* argument) {
  Stack& stack = *static_cast<Stack*>(argument);
  if (const Address next = _Unwind_GetIP(context); next != 0) stack.push_back(next);
  return stack.size() < frames_to_capture ? _URC_NO_REASON : _URC_END_OF_STACK;
}

std::string demangled(const char* symbol) {
  if (symbol == nullptr) return {};
  // A C function's name can also be read as that of a type.
  const bool mangled = std::string_view{symbol}.starts_with("_Z");
  const std::unique_ptr<char, void (*)(void*)> plain{
      mangled ? abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr) : nullptr, std::free};
  const std::string name = plain ? plain.get() : symbol;
  return name.size() <= longest_function_name ? name : name.substr(0, longest_function_name) + "...";
}

#ifdef FOREBAY_BACKTRACE_HEADER

void ignore_missing_symbols(void* /*data*/, const char* /*message*/, int /*number*/) {}

struct Symbols {
  ForkSafeMutex lock{ForkStage::innermost};
  backtrace_state* state = backtrace_create_state(nullptr, 0, ignore_missing_symbols, nullptr);
};

/// Inlined functions come first. Without debugging information there is one frame, which has no place.
std::vector<Frame> frames_at(Address call) {
  std::vector<Frame> frames;
  backtrace_state* const state = immortal<Symbols>().state;
  if (state == nullptr) return {Frame{}};
  const std::lock_guard guard{immortal<Symbols>().lock};
  const auto add_line = [](void* data, Address /*call*/, const char* file, int line, const char* function) {
    if (file != nullptr) {
      static_cast<std::vector<Frame>*>(data)->push_back({demangled(function), text("{}:{}", file, line)});
    }
    return 0;
  };
  const auto set_name = [](void* data, Address /*call*/, const char* symbol, Address /*start*/,
                           Address /*bytes*/) { static_cast<Frame*>(data)->function = demangled(symbol); };
  backtrace_pcinfo(state, call, add_line, ignore_missing_symbols, &frames);
  if (frames.empty()) frames.emplace_back();
  if (frames.back().function.empty()) {
    backtrace_syminfo(state, call, set_name, ignore_missing_symbols, &frames.back());
  }
  return frames;
}

#else

std::vector<Frame> frames_at(Address /*call*/) {
  return {Frame{}};
}

#endif

Dl_info module_of(Address address) noexcept {
  Dl_info module{};
  return dladdr(pointer_to(address), &module) != 0 ? module : Dl_info{};
}

std::vector<Frame> frames_of_program(const Stack& stack) {
  const void* const library = module_of(address_of(&frames_to_show)).dli_fbase;
  std::vector<Frame> frames;
  for (const Address next : stack) {
    const Address call = next - 1;
    const Dl_info module = module_of(call);
    if (module.dli_fbase == library) continue;
    for (Frame& each : frames_at(call)) {
      if (each.function.empty()) each.function = demangled(module.dli_sname);
      if (each.place.empty() && module.dli_fname != nullptr) {
        each.place = text("{}+{:#x}", module.dli_fname, call - address_of(module.dli_fbase));
      }
      frames.push_back(std::move(each));
      if (frames.back().function == "main" || frames.size() == frames_to_show) return frames;
    }
  }
  return frames;
}

}  // namespace

const Stack* capture_stack() {
  Stack stack;
  stack.reserve(frames_to_capture);
  _Unwind_Backtrace(add_return_address, &stack);
  auto& known = immortal<KnownStacks>();
  const std::lock_guard guard{known.lock};
  return &*known.all.insert(std::move(stack)).first;
}

void prepare_frame_texts() noexcept {
#ifdef FOREBAY_BACKTRACE_HEADER
  static_cast<void>(immortal<Symbols>());
#endif
}

std::vector<std::string> frame_texts(Address next) {
  std::vector<std::string> texts;
  for (const Frame& each : frames_at(next - 1)) {
    const std::string function = each.function.empty() ? "?" : each.function;
    texts.insert(texts.begin(), each.place.empty() ? function : text("{} in {}", each.place, function));
  }
  return texts;
}

std::string describe(const Site& site) {
  if (site.stack == nullptr) return {};
  std::string lines = text("\n  {} at:", site.heading);
  for (const Frame& each : frames_of_program(*site.stack)) {
    lines += text("\n    {} ({})", each.function.empty() ? "?" : each.function, each.place);
  }
  return lines;
}

}  // namespace forebay::detail
