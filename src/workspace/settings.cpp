#include "workspace/settings.hpp"

#include <forebay/size.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/fail.hpp"
#include "base/option_syntax.hpp"
#include "device/operand.hpp"

namespace forebay {
namespace detail {
namespace {

using Word = std::string_view;

double parse_fraction(Word word) {
  double value = 0;
  const auto [end, error] = std::from_chars(word.begin(), word.end(), value);
  if (error != std::errc{} || end != word.end()) {
    fail(ErrorCode::invalid_argument, "'{}' is not a number such as 0.25", word);
  }
  return value;
}

/// `side` is "device" or "host".
Place place_of_callers_memory(const void* memory, std::size_t bytes, Word side) {
  if (bytes == 0)
    fail(ErrorCode::invalid_argument, "{0}_memory was given without its size; set {0}_bytes", side);
  return resolve(memory, bytes, "make a workspace in");
}

void check_device_memory(const WorkspaceOptions& options, const Device& device) {
  const Place place = place_of_callers_memory(options.device_memory, options.device_bytes, "device");
  if (place.device == nullptr && !device.abilities().host_accessible) {
    fail(ErrorCode::invalid_argument,
         "cannot use {} as the device_memory of a workspace on {}: Forebay does not know where it lies; give "
         "a pool's block, or adopt the memory as a Buffer first",
         options.device_memory, device.name());
  }
}

void check_host_memory(const WorkspaceOptions& options) {
  const Place place = place_of_callers_memory(options.host_memory, options.host_bytes, "host");
  if (place.device != nullptr &&
      !place.device->backend().memory(place.operand.memory).abilities().cpu_written) {
    fail(
        ErrorCode::invalid_argument,
        "cannot use {} as the host_memory of a workspace: it is device memory of {}; give ordinary or pinned "
        "memory",
        options.host_memory, place.device->name());
  }
}

}  // namespace

const WorkspaceOptions& checked(const WorkspaceOptions& options, const Device& device) {
  if (!std::isfinite(options.headroom) || options.headroom < 0) {
    fail(ErrorCode::invalid_argument,
         "a headroom of {} cannot be used; give a fraction from 0 up, such as 0.25", options.headroom);
  }
  const std::size_t larger = std::max(options.device_bytes, options.host_bytes);
  if (larger > options.max_bytes.value_or(SIZE_MAX)) {
    fail(ErrorCode::invalid_argument,
         "an arena of {} is larger than max_bytes, {}; start it smaller, or raise max_bytes",
         format_size(larger), format_size(*options.max_bytes));
  }
  if (options.slots < 1 || options.slots > max_slots) {
    fail(ErrorCode::invalid_argument, "a workspace cannot have {} slots; give from 1 to {}", options.slots,
         max_slots);
  }
  if (!options.file.empty() && options.host_memory != nullptr) {
    fail(ErrorCode::invalid_argument, "file and host_memory would both be the host arena; give one of them");
  }
  if (options.device_memory != nullptr) check_device_memory(options, device);
  if (options.host_memory != nullptr) check_host_memory(options);
  return options;  // NOLINT(bugprone-return-const-ref-from-parameter): for a constructor's initialiser
}

}  // namespace detail

WorkspaceOptions WorkspaceOptions::parse(std::string_view text) {
  using detail::Word;
  WorkspaceOptions to;
  detail::apply_options(
      text, "a workspace",
      {{"device_bytes", [&](Word value) { to.device_bytes = parse_size(value); }},
       {"host_bytes", [&](Word value) { to.host_bytes = parse_size(value); }},
       {"name", [&](Word value) { to.name = value; }},
       {"spill", [&](Word value) { to.spill = detail::parse_switch(value); }},
       {"learning_cycles", [&](Word value) { to.learning_cycles = detail::parse_count(value, SIZE_MAX); }},
       {"headroom", [&](Word value) { to.headroom = detail::parse_fraction(value); }},
       {"max_bytes", [&](Word value) { to.max_bytes = parse_size(value); }},
       {"slots", [&](Word value) { to.slots = detail::parse_count(value, detail::max_slots); }},
       {"file", [&](Word value) { to.file = detail::parse_path(value); }}});
  return to;
}

}  // namespace forebay
