#include "pool/settings.hpp"

#include <forebay/size.hpp>

#include "base/fail.hpp"
#include "base/options.hpp"
#include "base/sanitizers.hpp"
#include "pool/free_lists.hpp"

namespace forebay::detail {
namespace {

// A thread's cache can pin a few pages, which a lower threshold could not allow for.
constexpr std::size_t smallest_threshold_with_caches = 16 * mib;

template <class T>
std::optional<T> first_of(const std::optional<T>& chosen, const std::optional<T>& fallback) {
  return chosen ? chosen : fallback;
}

Traits traits_of(const Backend& backend, const MemoryAbilities& memory, Strategy strategy) noexcept {
  const bool exact = strategy == Strategy::exact;
  return {.paged = memory.virtual_memory && !exact,
          .exact = exact,
          .stream_bound = memory.ordered_by_allocation && !memory.cpu_written,
          .cpu_written = memory.cpu_written,
          .process_memory = memory.process_memory,
          .poisoned = under_address_sanitizer() && process_options().asan_poison &&
                      (memory.host_accessible || backend.stream_abilities().launch),
          .alignment = memory.alignment};
}

Mode mode_of(const Settings& settings) {
  if (settings.traits.exact || settings.traits.stream_bound || process_options().check ||
      settings.release_threshold.value_or(SIZE_MAX) < smallest_threshold_with_caches) {
    return Mode::uncached;
  }
  return settings.trims_eagerly() || !process_options().trace.empty() ? Mode::instrumented : Mode::fast;
}

}  // namespace

void check_limit(std::size_t bytes, const Traits& traits) {
  if (const std::size_t smallest = traits.exact ? traits.alignment : page_bytes; bytes < smallest) {
    fail(ErrorCode::invalid_argument, "a limit of {} is too small to hold a block: the smallest is {}{}",
         format_size(bytes), format_size(smallest),
         traits.exact ? "" : ", one page; strategy=exact takes smaller limits");
  }
}

void check_pages(DeviceState& device, const Settings& settings, PageKind kind, std::string_view action) {
  device.require_driver(action);
  std::string obstacle;
  if (settings.traits.exact) {
    obstacle = "that needs virtual memory, which strategy=exact does not use; use strategy=heap";
  } else if (!settings.traits.paged) {
    obstacle =
        text("that needs virtual memory, which {} lacks; `forebay info` shows the devices that have it",
             settings.memory == MemoryKind::pinned ? "its pinned memory" : "the device");
  } else if (kind != PageKind::device) {
    obstacle = settings.source->lacks(kind);
  }
  if (!obstacle.empty()) fail(ErrorCode::unsupported, "cannot {} on {}: {}", action, device.name(), obstacle);
}

void check_step(std::size_t bytes) {
  if (bytes == 0 || bytes > gib) {
    fail(ErrorCode::invalid_argument, "a step of {} bytes cannot be used; give one from 1 byte to 1 GiB",
         bytes);
  }
}

Settings resolve_options(DeviceState& device, const PoolOptions& options) {
  const PoolOptions& defaults = process_options().pool;
  Settings settings;
  settings.memory = first_of(options.memory, defaults.memory).value_or(MemoryKind::device);
  settings.source = &device.backend().memory(settings.memory);
  settings.source->probe();
  const MemoryAbilities abilities = settings.source->abilities();
  settings.traits = traits_of(device.backend(), abilities,
                              first_of(options.strategy, defaults.strategy).value_or(Strategy::heap));
  settings.first_limit = first_of(options.limit, defaults.limit);
  settings.step = first_of(options.step, defaults.step).value_or(abilities.alignment);
  settings.initial = first_of(options.initial, defaults.initial).value_or(0);
  settings.release_threshold = first_of(options.release_threshold, defaults.release_threshold);
  settings.pending_limit = first_of(options.pending_limit, defaults.pending_limit);
  check_step(settings.step);
  const std::size_t limit = settings.first_limit.value_or(SIZE_MAX);
  check_limit(limit, settings.traits);
  if (settings.initial > limit) {
    fail(ErrorCode::invalid_argument,
         "initial is {}, more than the limit of {}; lower it, or raise the limit",
         format_size(settings.initial), format_size(limit));
  }
  settings.capacity = std::min(settings.source->info().total_bytes, block_size_bound / 4);
  settings.largest_block = std::min(abilities.largest_allocation, block_size_bound / 4);
  settings.mode = mode_of(settings);
  return settings;
}

}  // namespace forebay::detail
