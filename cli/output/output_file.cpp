#include "output/output_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/words.hpp"

namespace forebay::cli {
namespace {

std::string cannot_write(const std::string& path, int error) {
  return text_of("cannot write {}: {}", path == "-" ? "the output" : showable(path),
                 std::generic_category().message(error));
}

std::filesystem::path folder_of(const std::filesystem::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

bool is_writable(const std::filesystem::path& name) {
  return access(name.c_str(), W_OK) == 0;
}

/// A link stays a link. One such as /dev/stdout stands for an open file, which a new one would not be.
std::filesystem::path file_behind(const std::string& path) {
  if (path.starts_with("/dev/") || path.starts_with("/proc/")) return path;
  std::error_code error;
  const std::filesystem::path target = std::filesystem::canonical(path, error);
  return error ? std::filesystem::path{path} : target;
}

mode_t mode_of_a_new_file() {
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

/// Takes its file with it, unless that has been renamed.
struct Draft {
  std::string path;

  ~Draft() { unlink(path.c_str()); }
};

}  // namespace

bool check_output(const std::string& path, const std::vector<std::string>& traces) {
  if (path == "-") return false;
  if (path.empty()) throw BadInput{"-o needs a file's name"};
  struct stat output{};
  const bool exists = stat(path.c_str(), &output) == 0;
  if ((!exists && errno != ENOENT) || !is_writable(exists ? std::filesystem::path{path} : folder_of(path))) {
    throw BadInput{cannot_write(path, errno)};
  }
  if (exists && S_ISDIR(output.st_mode)) throw BadInput{cannot_write(path, EISDIR)};
  if (!exists || !S_ISREG(output.st_mode)) return false;

  for (const std::string& trace : traces) {
    struct stat input{};
    const int status = trace == "-" ? fstat(STDIN_FILENO, &input) : stat(trace.c_str(), &input);
    if (status == 0 && input.st_dev == output.st_dev && input.st_ino == output.st_ino) {
      throw BadInput{
          text_of("the output would overwrite the trace {}; give -o another name", showable(path))};
    }
  }
  return output.st_size != 0;
}

void fail_to_write(const std::string& path) {
  throw WorkFailed{cannot_write(path, errno)};
}

void replace_file(const std::string& path, const std::function<void(const std::string&)>& write) {
  const std::filesystem::path target = file_behind(path);
  struct stat old{};
  const bool exists = lstat(target.c_str(), &old) == 0;
  const bool replaceable = S_ISREG(old.st_mode) && is_writable(target) && is_writable(folder_of(target));
  if (exists && !replaceable) return write(path);
  // Not named by the process's id, which repeats across the containers that share a folder.
  std::string name = folder_of(target) / ".forebay-draft-XXXXXX";
  const int descriptor = mkstemp(name.data());
  if (descriptor < 0) fail_to_write(path);
  close(descriptor);
  const Draft draft{name};
  write(draft.path);
  // Some file systems keep no modes, and refuse.
  chmod(draft.path.c_str(), exists ? old.st_mode : mode_of_a_new_file());
  if (std::rename(draft.path.c_str(), target.c_str()) != 0) fail_to_write(path);
}

}  // namespace forebay::cli
