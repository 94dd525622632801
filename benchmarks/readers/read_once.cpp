// Reads one trace. Prints the CPU seconds, the bytes by which the peak resident size grew, and the events.
#include <cstdio>
#include <ctime>
#include <exception>
#include <fstream>
#include <string>

#include "trace/trace.hpp"

namespace {

/// Not `getrusage`, whose peak starts at that of the parent process.
long peak_resident_bytes() {
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  long kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

}  // namespace

int main(int argc, char** argv) try {
  const long resident = peak_resident_bytes();
  const std::clock_t start = std::clock();
  const forebay::cli::Trace trace = forebay::cli::read_trace(argc > 1 ? argv[1] : "-");
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  std::printf("%f %ld %zu\n", seconds, peak_resident_bytes() - resident, trace.events.size());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
