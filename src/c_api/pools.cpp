#include <forebay/pool.hpp>

#include <array>
#include <string>
#include <utility>

#include "base/fail.hpp"
#include "base/words.hpp"
#include "c_api/arguments.hpp"

using forebay::Pool;
using forebay::PoolStats;
using namespace forebay::detail;

namespace {

constexpr std::array<std::pair<std::string_view, std::uint64_t PoolStats::*>, 10> counters{{
    {"in_use_bytes", &PoolStats::in_use_bytes},
    {"in_use_blocks", &PoolStats::in_use_blocks},
    {"reserved_bytes", &PoolStats::reserved_bytes},
    {"reserved_blocks", &PoolStats::reserved_blocks},
    {"locked_bytes", &PoolStats::locked_bytes},
    {"locked_blocks", &PoolStats::locked_blocks},
    {"peak_in_use_bytes", &PoolStats::peak_in_use_bytes},
    {"peak_reserved_bytes", &PoolStats::peak_reserved_bytes},
    {"driver_calls", &PoolStats::driver_calls},
    {"metadata_bytes", &PoolStats::metadata_bytes},
}};

Pool pool_of(forebay_pool* pool) {
  return Pool{required(pool, "pool")};
}

std::uint64_t stat_named(const Pool& pool, std::string_view name) {
  if (name == "limit") return pool.limit().value_or(SIZE_MAX);
  if (name == "step") return pool.step();
  for (const auto& [known, counter] : counters) {
    if (known == name) return pool.stats().*counter;
  }
  std::string names;
  for (const auto& each : counters) append_to_list(names, each.first);
  fail(forebay::ErrorCode::invalid_argument, "unknown counter \"{}\"; the known ones are {}, limit, step",
       name, names);
}

}  // namespace

forebay_status forebay_pool_create(const char* device, const char* options, forebay_pool** out) {
  return produce(out, [&] {
    return hand_over(
        Pool{device_or_default(device), forebay::PoolOptions::parse(options != nullptr ? options : "")});
  });
}

forebay_status forebay_pool_default(const char* device, const char* memory, forebay_pool** out) {
  return produce(out, [&] { return hand_over(device_or_default(device).default_pool(kind_named(memory))); });
}

void forebay_pool_destroy(forebay_pool* pool) {
  if (pool != nullptr) release(pool);
}

forebay_status forebay_pool_collect(forebay_pool* pool) {
  return guarded([&] { pool_of(pool).collect(); });
}

forebay_status forebay_pool_stat(forebay_pool* pool, const char* name, uint64_t* out) {
  return produce(out, [&] { return stat_named(pool_of(pool), required(name, "name")); });
}

forebay_status forebay_pool_reset_peaks(forebay_pool* pool) {
  return guarded([&] { pool_of(pool).reset_peaks(); });
}

forebay_status forebay_pool_set_step(forebay_pool* pool, size_t bytes) {
  return guarded([&] { pool_of(pool).set_step(bytes); });
}

forebay_status forebay_pool_set_out_of_memory_handler(forebay_pool* pool,
                                                      int (*handler)(size_t bytes, void* arg), void* arg) {
  return guarded([&] {
    std::function<bool(std::size_t)> wrapped;
    if (handler != nullptr) wrapped = [handler, arg](std::size_t bytes) { return handler(bytes, arg) != 0; };
    pool_of(pool).set_out_of_memory_handler(std::move(wrapped));
  });
}
