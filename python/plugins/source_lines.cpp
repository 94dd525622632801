// Labels a block with the innermost line of the user's own Python, as in "train.py:42 in forward".
#include "source_lines.hpp"
// Python's header comes first.
#include <pthread.h>
#include <sys/prctl.h>
#include <utf8cpp/utf8.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "plugins.h"
#include "python_origins.hpp"
#include "request.hpp"
#include "trace/roles.hpp"

namespace forebay::plugins {
namespace {

struct Rule {
  std::string prefix;
  Author author;
};

// An object's address is soon another's, so each of these two keeps all that its answer rests on.
struct KnownFile {
  std::string name{};
  Author author{Author::user};
};

struct KnownSite {
  std::string file{};
  std::string function{};
  std::string line_table{};
  int first_line{};
  int offset{};
  std::string label{};
};

const std::vector<Rule>* file_rules;
std::atomic<int> frame_readers;
// Not the text, which does not outlast the thread's other variables.
thread_local std::size_t hash_of_last_line;

std::string place_in(std::string file, const forebay_frame& frame) {
  const std::string function = utf8_of(frame.code->co_name);
  file += ':' + std::to_string(std::max(PyCode_Addr2Line(frame.code, frame.offset), 0));
  return function == "<module>" ? file : file.append(" in ").append(detail::name_as_written(function));
}

[[gnu::noinline]] KnownSite describe_site(const forebay_frame& frame) {
  const PyCodeObject& code = *frame.code;
  return {std::string{bytes_of_text(code.co_filename)},
          std::string{bytes_of_text(code.co_name)},
          std::string{line_table_of(code)},
          code.co_firstlineno,
          frame.offset,
          short_place_of(frame)};
}

bool describes(const KnownSite& known, const forebay_frame& frame) noexcept {
  const PyCodeObject& code = *frame.code;
  return known.offset == frame.offset && known.first_line == code.co_firstlineno &&
         known.file == bytes_of_text(code.co_filename) && known.function == bytes_of_text(code.co_name) &&
         known.line_table == line_table_of(code);
}

/// One thread's recent answers. Most frames are only passed over, and their few files stay in the processor's
/// cache where their many sites would not.
class KnownPlaces {
 public:
  Author author_of_file(PyObject* name) {
    KnownFile& known = files_[slot_of(name, 0, file_bits)];
    if (known.name != bytes_of_text(name)) [[unlikely]]
      known = {std::string{bytes_of_text(name)}, author_of(utf8_of(name))};
    return known.author;
  }

  /// Valid until the next call.
  std::string_view label_of(const forebay_frame& frame) {
    KnownSite& known = sites_[slot_of(frame.code, frame.offset, site_bits)];
    if (!describes(known, frame)) known = describe_site(frame);
    return known.label;
  }

 private:
  static constexpr unsigned file_bits = 9;
  static constexpr unsigned site_bits = 10;

  static std::size_t slot_of(const void* object, int offset, unsigned bits) noexcept {
    const std::uint64_t key = reinterpret_cast<std::uintptr_t>(object) + offset;
    return key * 0x9e3779b97f4a7c15 >> (64 - bits);
  }

  std::vector<KnownFile> files_{std::size_t{1} << file_bits};
  std::vector<KnownSite> sites_{std::size_t{1} << site_bits};
};

/// For threads that run no Python, such as those of PyTorch's backward pass on a GPU.
std::string_view thread_label() noexcept {
  constexpr std::string_view opening = "thread ";
  thread_local std::array<char, opening.size() + 16> label{};
  if (label[0] == 0) prctl(PR_GET_NAME, label.data() + opening.copy(label.data(), opening.size()));
  return label.data();
}

std::string_view innermost_line() {
  void* cursor = forebay_frames_begin();
  if (cursor == nullptr) return thread_label();
  thread_local KnownPlaces known;
  forebay_frame in_library{};
  // The frames keep their files' names alive, so within one walk an address is enough.
  const PyObject* passed_file = nullptr;
  for (forebay_frame frame{}; forebay_frames_next(&cursor, &frame) != 0;) {
    PyObject* const file = frame.code->co_filename;
    if (std::exchange(passed_file, file) == file) continue;
    const Author author = known.author_of_file(file);
    if (author == Author::user) return known.label_of(frame);
    if (author == Author::library && in_library.code == nullptr) in_library = frame;
  }
  return in_library.code != nullptr ? known.label_of(in_library) : thread_label();
}

std::string_view locate_in_python() {
  std::string_view label;
  ++frame_readers;
  if (locator.load() != nullptr) succeeds([&] { label = innermost_line(); });
  --frame_readers;
  hash_of_last_line = std::hash<std::string_view>{}(label);
  return label;
}

}  // namespace

// The interpreter's own conversion allocates, and so needs the GIL.
std::string utf8_of(PyObject* string) {
  std::string text;
  for (Py_ssize_t index = 0; index < PyUnicode_GET_LENGTH(string); ++index) {
    const Py_UCS4 letter = PyUnicode_READ_CHAR(string, index);
    utf8::unchecked::append(Py_UNICODE_IS_SURROGATE(letter) ? '?' : letter, std::back_inserter(text));
  }
  return text;
}

Author author_of(std::string_view file) {
  if (detail::is_generated(file)) return Author::hidden;
  for (const Rule& rule : *file_rules) {
    if (file.starts_with(rule.prefix)) return rule.author;
  }
  return Author::user;
}

std::string place_of(const forebay_frame& frame) {
  return place_in(utf8_of(frame.code->co_filename), frame);
}

std::string short_place_of(const forebay_frame& frame) {
  const std::string file = utf8_of(frame.code->co_filename);
  return place_in(file.substr(file.rfind('/') + 1), frame);
}

bool is_source_line(std::string_view label) noexcept {
  return label.empty() || std::hash<std::string_view>{}(label) == hash_of_last_line;
}

}  // namespace forebay::plugins

using namespace forebay::plugins;

bool forebay_plugin_start_labels(unsigned long python_version, const char* rules) {
  if (forebay_frames_are_readable() == 0 || python_version >> 16 != PY_VERSION_HEX >> 16) return false;
  return succeeds([&] {
    if (file_rules == nullptr) {
      std::vector<Rule> parsed;
      std::istringstream lines{rules};
      for (std::string line; std::getline(lines, line);)
        parsed.push_back({line.substr(1), line[0] == '-' ? Author::hidden : Author::library});
      file_rules = new std::vector<Rule>{std::move(parsed)};
      pthread_atfork(nullptr, nullptr, [] { frame_readers = 0; });
    }
    locator = locate_in_python;
    forebay::detail::set_origin_source(&python_origins());
  });
}

void forebay_plugin_stop_labels() {
  locator = nullptr;
  succeeds([] { forebay::detail::set_origin_source(nullptr); });
  while (frame_readers != 0) std::this_thread::yield();
}
