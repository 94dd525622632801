#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

namespace forebay::cli {

inline std::string recorded(const std::string& name) {
  return FOREBAY_TRACES "/" + name + ".csv.gz";
}

/// A temporary folder in which a test writes files and runs commands.
class Scratch {
 public:
  struct Outcome {
    int status;
    std::string out;
    std::string err;
  };

  Scratch() {
    if (mkdtemp(folder_.data()) == nullptr) throw std::runtime_error{"cannot make " + folder_};
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder_); }

  [[nodiscard]] std::string path(const std::string& name) const { return folder_ + "/" + name; }

  void write(const std::string& name, const std::string& text) const { std::ofstream{path(name)} << text; }

  [[nodiscard]] std::string read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream{path(name)}.rdbuf();
    return text.str();
  }

  /// Runs a shell line in the folder, with `forebay` on the path.
  [[nodiscard]] Outcome run(const std::string& line) const {
    const std::string bin = std::filesystem::path{FOREBAY_COMMAND}.parent_path();
    const std::string script = "cd '" + folder_ + "'; PATH='" + bin + "':$PATH; unset FOREBAY_OPTIONS; (" +
                               line + ") >out 2>err </dev/null";
    const int status = std::system(script.c_str());  // NOLINT(concurrency-mt-unsafe): one thread
    return {WEXITSTATUS(status), read("out"), read("err")};
  }

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "forebay-XXXXXX";
};

}  // namespace forebay::cli
