#pragma once

#include "driver.hpp"
#include "source/kernels.hpp"
#include "table.hpp"

namespace forebay::pipes {

/// The last build of a program that uses pipes. The application's handle to a program from source keeps that
/// source, and a second program holds the rewritten one. Linked programs and binaries have no second.
struct ProgramRecord {
  std::shared_ptr<_cl_program> rewritten;
  std::vector<PipeKernel> kernels;
  std::string options;  ///< as the application gave them
  std::string log;      ///< what comes before the driver's
  bool from_source = false;
  bool refused = false;
  std::atomic<std::size_t> attached_kernels = 0;

  /// The program that the driver builds.
  [[nodiscard]] cl_program built(cl_program handle) const { return rewritten ? rewritten.get() : handle; }
};

[[nodiscard]] inline Table<cl_program, ProgramRecord>& program_table() {
  return immortal<Table<cl_program, ProgramRecord>>();
}

cl_int retain_program(cl_program program);
cl_int release_program(cl_program program);

void override_program_calls(Dispatch& layer);

}  // namespace forebay::pipes
