#include "base/options.hpp"

#include <forebay/size.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <vector>

#include "base/fail.hpp"
#include "base/option_syntax.hpp"
#include "base/words.hpp"

namespace forebay {
namespace detail {
namespace {

constexpr std::size_t most_sim_devices = 64;
constexpr std::size_t largest_exit_status = 255;

/// Up to the first comma that is outside quotes.
std::size_t length_of_first_pair(std::string_view pairs) noexcept {
  bool quoted = false;
  for (std::size_t index = 0; index < pairs.size(); ++index) {
    if (pairs[index] == '"') quoted = !quoted;
    if (pairs[index] == ',' && !quoted) return index;
  }
  return pairs.size();
}

/// In double quotes a path may hold commas, and a quote is written twice.
std::string parse_path(std::string_view word) {
  if (word.find('"') == std::string_view::npos) return std::string{word};
  bool well_quoted = word.size() >= 2 && word.front() == '"' && word.back() == '"';
  std::string path;
  for (std::size_t index = 1; well_quoted && index + 1 < word.size(); ++index) {
    if (word[index] == '"') well_quoted = ++index + 1 < word.size() && word[index] == '"';
    path += word[index];
  }
  if (!well_quoted) {
    fail(ErrorCode::invalid_argument,
         "{} has a stray quote; put the whole path in double quotes, and write a quote inside it twice",
         word);
  }
  return path;
}

}  // namespace

bool parse_switch(std::string_view word) {
  return choose<bool>(
      word, {{"on", true}, {"off", false}, {"true", true}, {"false", false}, {"1", true}, {"0", false}});
}

std::size_t parse_count(std::string_view word, std::size_t most) {
  std::size_t count = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), count);
  if (error != std::errc{} || end != word.end() || count > most) {
    fail(ErrorCode::invalid_argument, "'{}' is not a whole number from 0 to {}", word, most);
  }
  return count;
}

namespace {

struct OptionPair {
  std::string_view key;
  std::string_view value;
};

std::vector<OptionPair> split_pairs(std::string_view pairs) {
  std::vector<OptionPair> split;
  while (!pairs.empty()) {
    const std::size_t length = length_of_first_pair(pairs);
    if (const std::string_view pair = trimmed(pairs.substr(0, length)); !pair.empty()) {
      const std::size_t equals = std::min(pair.find('='), pair.size());
      split.push_back(
          {trimmed(pair.substr(0, equals)), trimmed(pair.substr(std::min(equals + 1, pair.size())))});
    }
    pairs.remove_prefix(std::min(length + 1, pairs.size()));
  }
  return split;
}

/// Runs `parse` if the pair has a value, and adds the key to what it throws.
void use_value(const OptionPair& pair, const std::function<void()>& parse) {
  if (pair.value.empty())
    fail(ErrorCode::invalid_argument, "option '{0}' needs a value: write {0}=VALUE", pair.key);
  try {
    parse();
  } catch (const Error& error) {
    fail(error.code(), "option '{}': {}", pair.key, error.what());
  }
}

}  // namespace

void apply_options(std::string_view pairs, std::string_view owner, std::initializer_list<OptionSetter> keys) {
  for (const OptionPair& pair : split_pairs(pairs)) {
    const auto* const found = std::ranges::find(keys, pair.key, &OptionSetter::key);
    if (found == keys.end()) {
      std::string known;
      for (const OptionSetter& each : keys) append_to_list(known, each.key);
      fail(ErrorCode::invalid_argument, "unknown option '{}' for {}; the known ones are {}", pair.key, owner,
           known);
    }
    use_value(pair, [&] { found->set(pair.value); });
  }
}

namespace {

struct Option {
  std::string_view key;
  OptionScope scope;
  void (*set)(Options& to, std::string_view value);
};

using enum OptionScope;
using Word = std::string_view;

constexpr std::array table{
    Option{"limit", pool, [](Options& to, Word value) { to.pool.limit = parse_size(value); }},
    Option{"strategy", pool,
           [](Options& to, Word value) {
             to.pool.strategy =
                 choose<Strategy>(value, {{"heap", Strategy::heap}, {"exact", Strategy::exact}});
           }},
    Option{"step", pool, [](Options& to, Word value) { to.pool.step = parse_size(value); }},
    Option{"memory", pool,
           [](Options& to, Word value) {
             to.pool.memory =
                 choose<MemoryKind>(value, {{"device", MemoryKind::device}, {"pinned", MemoryKind::pinned}});
           }},
    Option{"initial", pool, [](Options& to, Word value) { to.pool.initial = parse_size(value); }},
    Option{"release_threshold", pool,
           [](Options& to, Word value) { to.pool.release_threshold = parse_size(value); }},
    Option{"pending_limit", pool, [](Options& to, Word value) { to.pool.pending_limit = parse_size(value); }},
    Option{"device", process, [](Options& to, Word value) { to.device = value; }},
    Option{"check", process, [](Options& to, Word value) { to.check = parse_switch(value); }},
    Option{"check.abort", process, [](Options& to, Word value) { to.check_abort = parse_switch(value); }},
    Option{"check.delay", process, [](Options& to, Word value) { to.check_delay = parse_size(value); }},
    Option{"check.poison", process, [](Options& to, Word value) { to.check_poison = parse_size(value); }},
    Option{"check.status", process,
           [](Options& to, Word value) { to.check_status = parse_count(value, largest_exit_status); }},
    Option{"trace", process, [](Options& to, Word value) { to.trace = parse_path(value); }},
    Option{"trace.out_of_memory", process,
           [](Options& to, Word value) { to.trace_out_of_memory = parse_path(value); }},
    Option{"cuda.virtual_memory", process,
           [](Options& to, Word value) { to.cuda_virtual_memory = parse_switch(value); }},
    Option{"cuda.peer_access", process,
           [](Options& to, Word value) { to.cuda_peer_access = parse_switch(value); }},
    Option{"cuda.callback_threads", process,
           [](Options& to, Word value) { to.cuda_callback_threads = parse_switch(value); }},
    Option{"textures", process, [](Options& to, Word value) { to.textures = parse_switch(value); }},
    Option{"hip.backend", process,
           [](Options& to, Word value) {
             to.hip_backend = choose<Word>(
                 value, {{"sim", "sim"}, {"host", "host"}, {"cuda", "cuda"}, {"opencl", "opencl"}});
           }},
    Option{"leaks", process, [](Options& to, Word value) { to.leaks = parse_switch(value); }},
    Option{"managed.limit", process, [](Options& to, Word value) { to.managed_limit = parse_size(value); }},
    Option{"managed.trap", process,
           [](Options& to, Word value) {
             using enum managed::Trap;
             to.managed_trap = choose<std::optional<managed::Trap>>(value, {{"auto", std::nullopt},
                                                                            {"userfaultfd", userfaultfd},
                                                                            {"protection", protection},
                                                                            {"none", none}});
           }},
    Option{"managed.warn", process, [](Options& to, Word value) { to.managed_warn = parse_switch(value); }},
    Option{"opencl.library", process, [](Options& to, Word value) { to.opencl_library = parse_path(value); }},
    Option{"opencl.memory", process,
           [](Options& to, Word value) {
             to.opencl_memory = parse_size(value);
             if (to.opencl_memory < 2 * mib)
               fail(ErrorCode::invalid_argument, "'{}' is too small; give at least 2 MiB, one page", value);
           }},
    Option{"pipes.force", process, [](Options& to, Word value) { to.pipes_force = parse_switch(value); }},
    Option{"sim.devices", process,
           [](Options& to, Word value) { to.sim_devices = parse_count(value, most_sim_devices); }},
    Option{"sim.memory", process, [](Options& to, Word value) { to.sim_memory = parse_size(value); }},
    Option{"sim.strict", process, [](Options& to, Word value) { to.sim_strict = parse_switch(value); }},
    Option{"sim.virtual_memory", process,
           [](Options& to, Word value) { to.sim_virtual_memory = parse_switch(value); }},
    Option{"system.membarrier", process,
           [](Options& to, Word value) { to.system_membarrier = parse_switch(value); }},
    Option{"system.mremap", process, [](Options& to, Word value) { to.system_mremap = parse_switch(value); }},
    Option{"system.userfaultfd", process,
           [](Options& to, Word value) { to.system_userfaultfd = parse_switch(value); }},
};

const Option& find_option(std::string_view key, OptionScope scope) {
  std::string known;
  bool belongs_to_process = false;
  for (const Option& option : table) {
    if (option.scope == pool || scope == process) {
      if (option.key == key) return option;
      append_to_list(known, option.key);
    } else if (option.key == key) {
      belongs_to_process = true;
    }
  }
  fail(ErrorCode::invalid_argument, "unknown option '{}'{}; the known ones are {}", key,
       belongs_to_process ? " for a pool (set it in FOREBAY_OPTIONS)" : "", known);
}

}  // namespace

Options parse_options(std::string_view pairs, OptionScope scope) {
  Options options;
  for (const OptionPair& pair : split_pairs(pairs)) {
    const Option& option = find_option(pair.key, scope);
    use_value(pair, [&] { option.set(options, pair.value); });
  }
  return options;
}

const Options& process_options() {
  // Not a guarded static: a fork during its initialisation would leave the guard locked in the child.
  static std::atomic<const Options*> published;
  const Options* options = published.load(std::memory_order_acquire);
  if (options != nullptr) return *options;
  const char* variable = std::getenv("FOREBAY_OPTIONS");  // NOLINT(concurrency-mt-unsafe)
  try {
    auto parsed = std::make_unique<Options>(parse_options(variable != nullptr ? variable : "", process));
    return published.compare_exchange_strong(options, parsed.get()) ? *parsed.release() : *options;
  } catch (const Error& error) {
    fail(error.code(), "FOREBAY_OPTIONS: {}", error.what());
  }
}

}  // namespace detail

PoolOptions PoolOptions::parse(std::string_view text) {
  return detail::parse_options(text, detail::OptionScope::pool).pool;
}

}  // namespace forebay
