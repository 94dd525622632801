#include "report/page_file.hpp"

#include <cstdio>

#include "failure.hpp"
#include "output/format.hpp"
#include "output/output_file.hpp"
#include "output/words.hpp"

namespace forebay::cli {
namespace {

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
  // In `-o rank*.log`, the shell makes the first trace the page, and a trace can have any name.
  if (check_output(path, traces) && !is_page(path)) {
    throw BadInput{text_of(
        "the output would overwrite {}, which is not a page and may be a trace; give -o a name such as "
        "report.html",
        showable(path))};
  }
}

void write_page_file(const std::string& path, const std::string& html) {
  replace_file(path, [&](const std::string& name) {
    if (!store(name, html)) fail_to_write(path);
  });
}

}  // namespace forebay::cli
