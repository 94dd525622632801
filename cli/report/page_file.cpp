#include "report/page_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/replace_file.hpp"
#include "report/words.hpp"

namespace forebay::cli {
namespace {

std::string cannot_write(const std::string& path, int error) {
  return text_of("cannot write the page to '{}': {}", showable(path), std::generic_category().message(error));
}

std::string folder_of(const std::string& path) {
  return path.find('/') == std::string::npos ? "." : path.substr(0, path.rfind('/') + 1);
}

bool is_page(const std::string& path) {
  if (path.ends_with(".html") || path.ends_with(".htm")) return true;
  std::FILE* const file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return false;
  constexpr std::string_view opening = "<!DOCTYPE html>";
  std::string start(opening.size(), ' ');
  start.resize(std::fread(start.data(), 1, start.size(), file));
  std::fclose(file);
  return start == opening;
}

bool store(const std::string& path, const std::string& text) {
  std::FILE* const file = std::fopen(path.c_str(), "we");
  if (file == nullptr) return false;
  const bool written = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  return std::fclose(file) == 0 && written;
}

}  // namespace

void check_page_path(const std::string& path, const std::vector<std::string>& traces) {
  if (path == "-") return;
  if (path.empty()) throw BadInput{"-o needs a file's name, such as report.html"};
  struct stat page{};
  const bool exists = stat(path.c_str(), &page) == 0;
  if (access(exists ? path.c_str() : folder_of(path).c_str(), W_OK) != 0)
    throw BadInput{cannot_write(path, errno)};
  if (exists && S_ISDIR(page.st_mode)) throw BadInput{cannot_write(path, EISDIR)};
  if (!exists || !S_ISREG(page.st_mode)) return;

  for (const std::string& trace : traces) {
    struct stat input{};
    const int status = trace == "-" ? fstat(STDIN_FILENO, &input) : stat(trace.c_str(), &input);
    if (status == 0 && input.st_dev == page.st_dev && input.st_ino == page.st_ino) {
      throw BadInput{
          text_of("the page would overwrite the trace '{}'; give -o another name", showable(path))};
    }
  }
  // In `-o rank*.log`, the shell makes the first trace the page, and a trace can have any name.
  if (page.st_size != 0 && !is_page(path)) {
    throw BadInput{text_of(
        "the page would overwrite '{}', which is not a page and may be a trace; give -o a name such as "
        "report.html",
        showable(path))};
  }
}

void write_page_file(const std::string& path, const std::string& html) {
  const auto write = [&](const std::string& name) {
    if (!store(name, html)) throw WorkFailed{cannot_write(path, errno)};
  };
  if (!replace_file(path, write)) throw WorkFailed{cannot_write(path, errno)};
}

}  // namespace forebay::cli
