#include "dry_run.hpp"

#include <forebay/error.hpp>
#include <forebay/size.hpp>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <string_view>

#include "failure.hpp"
#include "install_paths.hpp"
#include "output/format.hpp"
#include "output/words.hpp"

namespace forebay::cli {
namespace {

struct Card {
  std::string_view name;
  std::size_t bytes;
  int capability;  ///< 86 for 8.6. PyTorch chooses its attention kernels by it.
};

constexpr std::size_t gibibytes(double count) {
  return static_cast<std::size_t>(count * (1 << 30));
}

// CUDA offers less than the size that a card is sold as. Each figure is rounded down.
constexpr std::array<Card, 21> known_cards{{
    {"T4", gibibytes(14.5), 75},         {"V100-16GB", gibibytes(15.5), 70},
    {"V100-32GB", gibibytes(31.5), 70},  {"A10", gibibytes(21.75), 86},
    {"A10G", gibibytes(21.75), 86},      {"A40", gibibytes(44.25), 86},
    {"A100-40GB", gibibytes(39.25), 80}, {"A100-80GB", gibibytes(79), 80},
    {"L4", gibibytes(21.75), 89},        {"L40S", gibibytes(44.25), 89},
    {"H100", gibibytes(79), 90},         {"H200", gibibytes(139), 90},
    {"B200", gibibytes(178), 100},       {"RTX-3060", gibibytes(11.5), 86},
    {"RTX-3090", gibibytes(23.5), 86},   {"RTX-4080", gibibytes(15.5), 89},
    {"RTX-4090", gibibytes(23.5), 89},   {"RTX-5090", gibibytes(31.25), 120},
    {"RTX-A4000", gibibytes(15.5), 86},  {"RTX-A5000", gibibytes(23.5), 86},
    {"RTX-A6000", gibibytes(47.25), 86},
}};
constexpr int usual_capability = 90;
// Even an address space must hold the card, several times over.
constexpr std::size_t largest_card_bytes = std::size_t{1} << 40;

/// "NVIDIA GeForce RTX 4090" and "rtx4090" are the same.
std::string plain_card_name(std::string_view name) {
  std::string plain;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) plain += static_cast<char>(std::tolower(letter));
  }
  for (const std::string_view brand : {"nvidia", "geforce", "tesla", "rtx"}) {
    if (plain.starts_with(brand)) plain.erase(0, brand.size());
  }
  return plain;
}

Card card_named(const std::string& text) {
  std::string names;
  for (const Card& card : known_cards) {
    if (plain_card_name(card.name) == plain_card_name(text)) return card;
    names += text_of("{}{}", names.empty() ? "" : ", ", card.name);
  }
  try {
    return {"", parse_size(text), usual_capability};
  } catch (const Error&) {
    throw BadInput{text_of("--dry-gpu: {} is neither a size, such as 24GiB, nor one of these GPU models: {}",
                           in_quotes(text), names)};
  }
}

/// A context with its kernels takes several hundred MiB, and libraries' workspaces grow with the job.
std::size_t margin_for(const DryRunRequest& request, const Card& card) {
  if (card.bytes > largest_card_bytes) throw BadInput{"--dry-gpu: the size must be at most 1 TiB"};
  const std::size_t margin =
      request.margin ? parse_size(*request.margin) : (std::size_t{768} << 20) + (card.bytes / 100 * 3);
  if (margin >= card.bytes) {
    throw BadInput{text_of("a margin of {} leaves nothing of {}; give a larger size, or a smaller --margin",
                           format_size(margin), format_size(card.bytes))};
  }
  return margin;
}

std::array<std::size_t, 2> search_bounds(std::string_view text) {
  const auto read = [](std::string_view word, std::size_t& value) {
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    return error == std::errc{} && end == word.data() + word.size();
  };
  std::array<std::size_t, 2> bounds{};
  const std::size_t dots = text.find("..");
  if (dots == std::string_view::npos || !read(text.substr(0, dots), bounds[0]) ||
      !read(text.substr(dots + 2), bounds[1]) || bounds[0] > bounds[1]) {
    throw BadInput{text_of("--search: {} is not a range of whole numbers, such as 1..512", in_quotes(text))};
  }
  return bounds;
}

/// The libraries to replace are those of the PyTorch that this one imports.
std::string python_of(const std::filesystem::path& program) {
  if (program.filename().string().starts_with("python")) return program;
  const std::filesystem::path beside = program.parent_path() / "python3";
  std::error_code missing;
  return program.has_parent_path() && std::filesystem::exists(beside, missing) ? beside : "python3";
}

// The working directory leaves the path, since a module of the user's must not run outside the sandbox.
constexpr const char* start_of_dry_run = R"(import sys
if sys.version_info < (3, 10):
    sys.stderr.write("forebay: a dry run needs Python 3.10 or later\n")
    sys.exit(2)
sys.path[:] = [sys.argv.pop(1)] + [folder for folder in sys.path if folder]
from forebay_dry_run.main import main
main())";

}  // namespace

std::vector<std::string> dry_run_command(const DryRunRequest& request,
                                         const std::vector<std::string>& program) {
  if (program.empty())
    throw BadInput{"name a program, as in: forebay run --dry-gpu 24GiB -- python train.py"};
  const Card card = card_named(request.gpu.value_or(""));
  const std::string folder = interop_folder() + "/cuda";
  std::vector<std::string> words{python_of(program.front()), "-c", start_of_dry_run, folder + "/python"};
  const auto pass = [&](std::string_view name, const auto& value) {
    words.push_back(text_of("{}={}", name, value));
  };
  pass("forebay", own_executable());
  pass("driver", folder);
  pass("card", card.name);
  pass("bytes", card.bytes);
  pass("capability", card.capability);
  pass("margin", margin_for(request, card));
  pass("steps", request.steps);
  pass("timeout", request.timeout_seconds);
  if (request.search) {
    const auto [low, high] = search_bounds(*request.search);
    const auto has_blank = [](const std::string& word) { return word.find("{}") != std::string::npos; };
    if (std::none_of(program.begin(), program.end(), has_blank)) {
      throw BadInput{"--search needs {} in the command, as in: -- python train.py --batch-size {}"};
    }
    pass("low", low);
    pass("high", high);
  }
  if (request.page) pass("page", *request.page);
  if (request.force) pass("force", "on");
  if (request.json) pass("json", "on");
  if (!request.no_sandbox) pass("sandbox", "on");
  words.emplace_back("--");
  words.insert(words.end(), program.begin(), program.end());

  std::error_code missing;
  if (!std::filesystem::exists(folder + "/libcuda.so.1", missing)) {
    throw BadInput{
        text_of("the mock CUDA driver is not in {}; build with -DFOREBAY_CUDA=ON and the headers of CUDA "
                "12.5 or later",
                folder)};
  }
  return words;
}

}  // namespace forebay::cli
