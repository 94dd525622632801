#include "convert.hpp"

#include <unistd.h>
#include <zlib.h>

#include <memory>

#include "../src/trace/format.hpp"
#include "failure.hpp"
#include "output/format.hpp"
#include "output/output_file.hpp"
#include "output/words.hpp"
#include "trace/input.hpp"
#include "trace/trace_files.hpp"
#include "trace/writer.hpp"

namespace forebay::cli {
namespace {

/// Empty unless the file is another tool's trace.
std::string foreign_format_of(const std::string& path) {
  try {
    // An earlier output is known by its first lines, however long it is.
    constexpr std::string_view preamble = detail::trace_format::preamble;
    if (Input{path}.peek(preamble.size()).starts_with(preamble)) return "";
    const std::string format = read_trace(path).format;
    return format == own_format ? "" : format;
  } catch (const BadInput&) {
    return "";
  }
}

/// `name` is the output's, or its draft's.
void store_trace(const Trace& trace, const std::string& name, const std::string& output) {
  const char* const mode = output.ends_with(".gz") ? "wb" : "wbT";  // T: zlib leaves the bytes as they are.
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file{
      output == "-" ? gzdopen(dup(STDOUT_FILENO), mode) : gzopen(name.c_str(), mode), gzclose};
  if (!file) fail_to_write(output);
  write_trace(trace, [&](std::string_view text) {
    if (gzfwrite(text.data(), 1, text.size(), file.get()) != text.size()) fail_to_write(output);
  });
  if (gzclose(file.release()) != Z_OK) fail_to_write(output);
}

}  // namespace

void convert(const ConvertRequest& request) {
  const std::string& output = request.output;
  // In `-o rank*.json` the shell makes the first trace the output, and our format does not keep all of it.
  const std::string format = check_output(output, {request.file}) ? foreign_format_of(output) : "";
  if (!format.empty()) {
    throw BadInput{
        text_of("the output would overwrite {}, which is another tool's trace ({}); give -o another name",
                showable(output), format)};
  }
  const Trace trace = read_trace(request.file, request.reading);
  print_remarks(trace);
  if (output == "-") return store_trace(trace, output, output);
  replace_file(output, [&](const std::string& name) { store_trace(trace, name, output); });
}

}  // namespace forebay::cli
