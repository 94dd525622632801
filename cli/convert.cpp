#include "convert.hpp"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <memory>
#include <system_error>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/replace_file.hpp"
#include "trace/writer.hpp"

namespace forebay::cli {
namespace {

/// Our format does not keep all that the others tell, such as whole call stacks.
void refuse_to_overwrite_input(const ConvertRequest& request) {
  struct stat from{};
  struct stat to{};
  const bool readable =
      (request.file == "-" ? fstat(STDIN_FILENO, &from) : stat(request.file.c_str(), &from)) == 0;
  if (!readable || request.output == "-" || stat(request.output.c_str(), &to) != 0) return;
  if (S_ISREG(to.st_mode) && from.st_dev == to.st_dev && from.st_ino == to.st_ino) {
    throw BadInput{text_of("{} is the file to be converted; give the output another name", request.output)};
  }
}

std::string cannot_write(const std::string& output) {
  return text_of("cannot write {}: {}", output == "-" ? "the output" : output,
                 std::generic_category().message(errno));
}

/// `name` is the output's, or its draft's.
void store(const Trace& trace, const std::string& name, const std::string& output) {
  const char* const mode = output.ends_with(".gz") ? "wb" : "wbT";  // T: zlib leaves the bytes as they are.
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file{
      output == "-" ? gzdopen(dup(STDOUT_FILENO), mode) : gzopen(name.c_str(), mode), gzclose};
  if (!file) throw BadInput{cannot_write(output)};
  write_trace(trace, [&](std::string_view text) {
    if (gzfwrite(text.data(), 1, text.size(), file.get()) != text.size())
      throw WorkFailed{cannot_write(output)};
  });
  if (gzclose(file.release()) != Z_OK) throw WorkFailed{cannot_write(output)};
}

}  // namespace

void convert(const ConvertRequest& request) {
  const std::string& output = request.output;
  if (output.empty()) throw BadInput{"-o needs a file's name, such as trace.csv"};
  refuse_to_overwrite_input(request);
  const Trace trace = read_trace(request.file, request.reading);
  print_remarks(trace);
  if (output == "-") return store(trace, output, output);
  if (!replace_file(output, [&](const std::string& name) { store(trace, name, output); }))
    throw WorkFailed{cannot_write(output)};
}

}  // namespace forebay::cli
