#pragma once

#include "driver.hpp"
#include "source/kernels.hpp"

namespace forebay::pipes {

/// Answers `CL_PROGRAM_BINARY_SIZES` or `CL_PROGRAM_BINARIES`, with `kernels` put before each of the
/// driver's.
cl_int get_binaries(cl_program built, const std::vector<PipeKernel>& kernels, cl_program_info name,
                    Answer answer);

/// The calls that make a program of anything but source, and the one that finds extensions' functions.
void override_binary_calls(Dispatch& layer);

}  // namespace forebay::pipes
