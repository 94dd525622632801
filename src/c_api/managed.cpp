#include <forebay/managed.hpp>
#include <forebay/size.hpp>

#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "base/option_syntax.hpp"
#include "c_api/arguments.hpp"
#include "managed/attribute_map.hpp"

namespace managed = forebay::managed;
using forebay::Device;
using forebay::ErrorCode;
using forebay::Stream;
using namespace forebay::detail;

struct forebay_managed_scope {
  forebay_managed_scope(const void* pointer, size_t bytes, forebay::Access access, const Stream& stream)
      : scope{pointer, bytes, access, stream} {}

  managed::Scope scope;
};

namespace {

/// A number that would wrap must not become a valid one.
template <class Enum>
Enum as_enum(std::int64_t number, std::string_view name) {
  if (!std::in_range<std::underlying_type_t<Enum>>(number)) {
    fail(ErrorCode::invalid_argument, "unknown {} {}; <forebay/c/managed.h> lists the known ones", name,
         number);
  }
  return static_cast<Enum>(number);
}

managed::Options managed_options_of(const char* pairs) {
  using managed::Attach;
  using managed::Trap;
  managed::Options to;
  const auto set_attach = [&](std::string_view value) {
    to.attach = choose<Attach>(value, {{"global", Attach::global}, {"host", Attach::host}});
  };
  const auto set_trap = [&](std::string_view value) {
    to.trap = choose<Trap>(
        value, {{"userfaultfd", Trap::userfaultfd}, {"protection", Trap::protection}, {"none", Trap::none}});
  };
  const auto set_largest_fault = [&](std::string_view value) {
    to.largest_fault = forebay::parse_size(value);
  };
  apply_options(text_or_empty(pairs), "managed memory",
                {{"attach", set_attach}, {"trap", set_trap}, {"largest_fault", set_largest_fault}});
  return to;
}

}  // namespace

forebay_status forebay_managed_support(const char* device, const char* name, uint64_t* out) {
  return produce(out, [&] {
    const managed::Support support = managed::support(device_or_default(device));
    return value_named(name, "ability",
                       {{"available", support.available},
                        {"migrates", support.migrates},
                        {"concurrent_access", support.concurrent_access},
                        {"observable", support.observable}});
  });
}

forebay_status forebay_managed_allocate(const char* device, size_t bytes, const char* options, void** out) {
  return produce(
      out, [&] { return managed::allocate(bytes, device_or_default(device), managed_options_of(options)); });
}

forebay_status forebay_managed_buffer(size_t bytes, const char* label, forebay_stream* stream,
                                      const char* options, forebay_buffer** out) {
  return produce(out, [&] {
    return hand_over(
        managed::buffer(bytes, text_or_empty(label), stream_or_default(stream), managed_options_of(options)));
  });
}

forebay_status forebay_managed_free(void* ptr, forebay_stream* stream) {
  return guarded([&] { stream != nullptr ? managed::free(ptr, Stream{stream}) : managed::free(ptr); });
}

forebay_status forebay_managed_advise(const void* ptr, size_t bytes, int advice, const char* device) {
  return guarded([&] {
    const bool named = advice == FOREBAY_ADVICE_SET_PREFERRED_LOCATION ||
                       advice == FOREBAY_ADVICE_SET_ACCESSED_BY || advice == FOREBAY_ADVICE_UNSET_ACCESSED_BY;
    managed::advise(ptr, bytes, as_enum<managed::Advice>(advice, "advice"),
                    named ? std::optional{device_or_default(device)} : std::nullopt);
  });
}

forebay_status forebay_managed_prefetch(const void* ptr, size_t bytes, const char* device,
                                        forebay_stream* stream) {
  return guarded([&] {
    const Device target = device_or_default(device);
    stream != nullptr ? managed::prefetch(ptr, bytes, target, Stream{stream})
                      : managed::prefetch(ptr, bytes, target);
  });
}

forebay_status forebay_managed_query(const void* ptr, size_t bytes, int attribute, void* result,
                                     size_t result_bytes) {
  return forebay_managed_query_many(ptr, bytes, &attribute, &result, &result_bytes, 1);
}

forebay_status forebay_managed_query_many(const void* ptr, size_t bytes, const int* attributes,
                                          void* const* results, const size_t* result_bytes, size_t count) {
  return guarded([&] {
    std::vector<managed::Query> queries;
    for (size_t index = 0; index < count; ++index) {
      // No reserve: a wild count should fail at its first bad entry.
      // NOLINTNEXTLINE(performance-inefficient-vector-operation)
      queries.push_back({as_enum<managed::Attribute>(required(attributes, "attributes")[index], "attribute"),
                         required(results, "results")[index], required(result_bytes, "result_bytes")[index]});
    }
    managed::query(ptr, bytes, queries);
  });
}

forebay_status forebay_managed_open(const void* ptr, size_t bytes, forebay_access access,
                                    forebay_stream* stream, void** data, forebay_managed_scope** out) {
  return produce(out, [&] {
    *required(data, "data") = nullptr;
    const auto found = managed::find(ptr);
    const Device home = found ? found->device : Device{"host"};
    const Stream on = stream != nullptr ? Stream{stream} : home.default_stream();
    auto* opened = new forebay_managed_scope{ptr, bytes, access_of(access), on};
    *data = opened->scope.data();
    return opened;
  });
}

void forebay_managed_scope_close(forebay_managed_scope* scope) {
  delete scope;
}

forebay_status forebay_managed_set_limit(const char* device, size_t bytes) {
  return guarded([&] {
    managed::set_limit(device_or_default(device), bytes == SIZE_MAX ? std::nullopt : std::optional{bytes});
  });
}

forebay_status forebay_managed_residence(const void* ptr, int32_t* ids, size_t count) {
  return guarded([&] {
    const std::vector<Device> copies = managed::residence(ptr, 1).front().copies;
    if (count == 0) fail(ErrorCode::invalid_argument, "cannot locate {}: the result has no slots", ptr);
    for (size_t slot = 0; slot < count; ++slot) {
      required(ids, "ids")[slot] = slot < copies.size() ? paging::id_of(copies[slot]) : managed::no_id;
    }
  });
}

forebay_status forebay_managed_stat(const void* ptr, const char* name, uint64_t* out) {
  return produce(out, [&] {
    const managed::Stats counts = managed::stats(ptr);
    return value_named(name, "counter",
                       {{"faults", counts.faults},
                        {"migrations", counts.migrations},
                        {"bytes_to_device", counts.bytes_to_device},
                        {"bytes_to_host", counts.bytes_to_host},
                        {"evictions", counts.evictions},
                        {"thrashing", counts.thrashing}});
  });
}
