#pragma once

#include "driver.hpp"
#include "source/translate.hpp"

// What a translation must ask of the devices' compilers. All of it throws `Failure`.
namespace forebay::pipes {

/// The options with which `devices` build rewritten source: the user's, less the preprocessor's, and with a
/// version of the language that they have.
[[nodiscard]] std::string compiler_options(const Dispatch& cl, const std::vector<cl_device_id>& devices,
                                           const BuildOptions& options);

[[nodiscard]] Translation translate_for(const Dispatch& cl, cl_context context,
                                        const std::vector<cl_device_id>& devices, const std::string& source,
                                        const std::vector<Header>& headers, const BuildOptions& options);

[[nodiscard]] Owned<cl_program> program_of(const Dispatch& cl, cl_context context, const std::string& source);

/// Where forebay-preprocess belongs.
[[nodiscard]] const std::string& preprocessor_path();

}  // namespace forebay::pipes
