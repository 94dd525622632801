// Any bytes are either refused as bad input, or give a sound trace that survives conversion.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "cli/trace_checks.hpp"
#include "failure.hpp"

namespace forebay::cli {
namespace {

void insist(const std::string& fault) {
  if (fault.empty()) return;
  std::fprintf(stderr, "%s\n", fault.c_str());
  std::abort();
}

Trace read_from_memory(std::string_view bytes, const ReadOptions& options) {
  static const int file = memfd_create("trace", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    insist("cannot write the input");
  }
  return read_trace("/proc/self/fd/" + std::to_string(file), options);
}

void fuzz_trace(std::string_view bytes) {
  Trace trace;
  try {
    trace = read_from_memory(bytes, {bytes.size() % 2 == 0 ? "" : "all"});
  } catch (const BadInput&) {
    return;
  }
  insist(broken_promise(trace));
  const Trace again = read_from_memory(converted(trace), {"all"});
  const bool same = again.events.size() == trace.events.size() && again.held_bytes == trace.held_bytes &&
                    again.peak_live_bytes == trace.peak_live_bytes && again.warnings.empty();
  insist(same ? "" : "the converted trace differs");
}

}  // namespace
}  // namespace forebay::cli

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  forebay::cli::fuzz_trace({reinterpret_cast<const char*>(data), size});
  return 0;
}
