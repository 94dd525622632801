#include "base/options.hpp"

#include <forebay/size.hpp>

#include <array>
#include <atomic>
#include <cstdlib>
#include <memory>

#include "base/fail.hpp"
#include "base/option_syntax.hpp"
#include "base/strings.hpp"

namespace forebay {
namespace detail {
namespace {

constexpr std::size_t max_sim_devices = 64;
constexpr std::size_t largest_exit_status = 255;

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
    Option{"spill", pool, [](Options& to, Word value) { to.pool.spill = parse_size(value); }},
    Option{"device", process, [](Options& to, Word value) { to.device = value; }},
    Option{"asan.poison", process, [](Options& to, Word value) { to.asan_poison = parse_switch(value); }},
    Option{"check", process, [](Options& to, Word value) { to.check = parse_switch(value); }},
    Option{"check.abort", process, [](Options& to, Word value) { to.check_abort = parse_switch(value); }},
    Option{"check.delay", process, [](Options& to, Word value) { to.check_delay = parse_size(value); }},
    Option{"check.poison", process, [](Options& to, Word value) { to.check_poison = parse_size(value); }},
    Option{"check.status", process,
           [](Options& to, Word value) { to.check_status = parse_count(value, largest_exit_status); }},
    Option{"trace", process, [](Options& to, Word value) { to.trace = parse_path(value); }},
    Option{"trace.force", process, [](Options& to, Word value) { to.trace_force = parse_switch(value); }},
    Option{"trace.out_of_memory", process,
           [](Options& to, Word value) { to.trace_out_of_memory = parse_path(value); }},
    Option{"cuda.virtual_memory", process,
           [](Options& to, Word value) { to.cuda_virtual_memory = parse_switch(value); }},
    Option{"cuda.exportable", process,
           [](Options& to, Word value) { to.cuda_exportable = parse_switch(value); }},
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
    Option{"log_errors", process, [](Options& to, Word value) { to.log_errors = parse_switch(value); }},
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
           [](Options& to, Word value) { to.sim_devices = parse_count(value, max_sim_devices); }},
    Option{"sim.memory", process, [](Options& to, Word value) { to.sim_memory = parse_size(value); }},
    Option{"sim.strict", process, [](Options& to, Word value) { to.sim_strict = parse_switch(value); }},
    Option{"sim.virtual_memory", process,
           [](Options& to, Word value) { to.sim_virtual_memory = parse_switch(value); }},
    Option{"system.huge_pages", process,
           [](Options& to, Word value) { to.system_huge_pages = parse_switch(value); }},
    Option{"system.membarrier", process,
           [](Options& to, Word value) { to.system_membarrier = parse_switch(value); }},
    Option{"system.mremap", process, [](Options& to, Word value) { to.system_mremap = parse_switch(value); }},
    Option{"system.userfaultfd", process,
           [](Options& to, Word value) {
             to.system_kernel_faults = lower_case(value) != "user";
             to.system_userfaultfd = !to.system_kernel_faults || parse_switch(value);
           }},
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
    if (parsed->log_errors) log_suppressed_errors();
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
