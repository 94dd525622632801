#include "output/replace_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

namespace forebay::cli {
namespace {

/// Takes its file with it, unless that has been renamed.
struct Draft {
  std::string path;

  ~Draft() {
    const int error = errno;
    unlink(path.c_str());
    errno = error;
  }
};

/// A link stays a link. One such as /dev/stdout stands for an open file, which a new one would not be.
std::filesystem::path file_behind(const std::string& path) {
  if (path.starts_with("/dev/") || path.starts_with("/proc/")) return path;
  std::error_code error;
  const std::filesystem::path target = std::filesystem::canonical(path, error);
  return error ? std::filesystem::path{path} : target;
}

}  // namespace

bool replace_file(const std::string& path, const std::function<void(const std::string&)>& write) {
  const std::filesystem::path target = file_behind(path);
  const std::filesystem::path folder = target.has_parent_path() ? target.parent_path() : ".";
  struct stat old{};
  const bool exists = lstat(target.c_str(), &old) == 0;
  const auto writable = [](const std::filesystem::path& name) { return access(name.c_str(), W_OK) == 0; };
  if (exists && !(S_ISREG(old.st_mode) && writable(target) && writable(folder))) {
    write(path);
    return true;
  }
  const Draft draft{folder / (".forebay-draft-" + std::to_string(getpid()))};
  write(draft.path);
  return (!exists || chmod(draft.path.c_str(), old.st_mode) == 0) &&
         std::rename(draft.path.c_str(), target.c_str()) == 0;
}

}  // namespace forebay::cli
