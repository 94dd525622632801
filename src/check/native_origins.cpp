// Gives a recording the stacks of a C or C++ program. It is here since checked mode has the symbols.
#include <unwind.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/immortal.hpp"
#include "check/stack.hpp"
#include "trace/recorder.hpp"

// The linker's marks of where this library begins, and where its code ends.
// NOLINTBEGIN(readability-identifier-naming): the linker names them
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[];
extern "C" [[gnu::visibility("hidden")]] const char _etext[];
// NOLINTEND(readability-identifier-naming)

namespace forebay::detail {
namespace {

constexpr std::size_t deepest_native_stack = 256;

struct NativeCalls {
  Stack walked;
  /// The number of each stack, by its caller's and its return address.
  std::map<std::pair<std::uint32_t, Address>, std::uint32_t> numbers;
};

_Unwind_Reason_Code add_address_in_program(_Unwind_Context* context, void* argument) {
  Stack& stack = *static_cast<Stack*>(argument);
  const Address next = _Unwind_GetIP(context);
  if (next != 0 && (next < address_of(__ehdr_start) || next > address_of(_etext))) stack.push_back(next);
  return stack.size() < deepest_native_stack ? _URC_NO_REASON : _URC_END_OF_STACK;
}

class NativeOrigins final : public OriginSource {
  void forget() noexcept override {
    immortal<NativeCalls>() = {};
    prepare_frame_texts();
  }

  Origin of_request(OriginRows& rows, std::string_view label, bool /*failed*/) override {
    auto& [walked, numbers] = immortal<NativeCalls>();
    walked.clear();
    walked.reserve(deepest_native_stack);
    _Unwind_Backtrace(add_address_in_program, &walked);
    std::uint32_t stack = 0;
    std::reverse(walked.begin(), walked.end());
    for (const Address next : walked) {
      const auto [known, is_new] = numbers.try_emplace({stack, next});
      if (is_new) {
        for (const std::string& text : frame_texts(next)) known->second = stack = rows.add_frame(stack, text);
      }
      stack = known->second;
    }
    return {.stack = stack, .label = label};
  }
};

constinit NativeOrigins origins_of_native_code;

// Ahead of other initialisers, as for pools.
[[gnu::constructor(101)]] void offer_native_origins() {
  set_origin_source(&origins_of_native_code);
}

}  // namespace
}  // namespace forebay::detail
