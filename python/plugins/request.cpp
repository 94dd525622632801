#include "request.hpp"

#include <forebay/error.hpp>

#include <array>
#include <cstdio>
#include <mutex>
#include <new>

#include "device/embedder.hpp"
#include "plugins.h"

namespace forebay::plugins {
namespace {

// It has no destructor, since libraries allocate while threads and the process end.
struct Failure {
  ErrorCode code;
  std::array<char, 2048> message;
};

thread_local Failure failure_of_thread;
Failure last_failure;
// Only ever tried, so that a fork cannot leave a child waiting for it.
std::mutex last_failure_mutex;
std::atomic<std::uint64_t> failure_count;

ErrorCode code_of(const std::exception& error) noexcept {
  if (const auto* ours = dynamic_cast<const Error*>(&error)) return ours->code();
  return dynamic_cast<const std::bad_alloc*>(&error) ? ErrorCode::out_of_memory : ErrorCode::callback;
}

}  // namespace

void note_failure(const std::exception& error) noexcept {
  Failure& failure = failure_of_thread;
  failure.code = code_of(error);
  std::snprintf(failure.message.data(), failure.message.size(), "%s", error.what());
  ++failure_count;
  if (const std::unique_lock lock{last_failure_mutex, std::try_to_lock}) last_failure = failure_of_thread;
}

void suppress(const std::exception& error, std::optional<ErrorCode> expected, const char* function) noexcept {
  if (code_of(error) != expected) detail::suppress_embedders_error(function);
}

}  // namespace forebay::plugins

using namespace forebay::plugins;

const char* forebay_plugin_error() {
  return failure_of_thread.message.data();
}

bool forebay_plugin_ran_out_of_memory() {
  return failure_of_thread.code == forebay::ErrorCode::out_of_memory;
}

uint64_t forebay_plugin_failures(char* message, size_t capacity) {
  const std::unique_lock lock{last_failure_mutex, std::try_to_lock};
  std::snprintf(message, capacity, "%s", lock ? last_failure.message.data() : "");
  return failure_count;
}
