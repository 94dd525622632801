// Turns managed allocations into rows. Those of one device are shown as a pool.
#include <forebay/managed.hpp>

#include <atomic>
#include <map>

#include "base/immortal.hpp"
#include "managed/registry.hpp"
#include "trace/recorder.hpp"

namespace forebay::detail {
namespace {

using paging::Registered;
using paging::RegisteredByBase;

std::size_t whole_pages_of(const Registered& block) noexcept {
  return align_up(block.bytes, managed::page_bytes);
}

/// The registry's lock guards it.
class ManagedRows {
 public:
  void add_allocation(std::string& out, std::uint64_t time, const Registered& block,
                      const RegisteredByBase& live) {
    const Origin origin = immortal<Recorder>().origin_of(peek_label(block.label));
    Source& source = declare(out, time, *block.device, live, block.base);
    source.reserved += whole_pages_of(block);
    append_reserved(out, time, source);
    trace_format::append_row(out, {.op = "alloc",
                                   .address = block.base,
                                   .size = block.bytes,
                                   .time = time,
                                   .thread = thread_number(),
                                   .pool = source.number,
                                   .label = origin.label,
                                   .stack = origin.stack});
  }

  void add_free(std::string& out, std::uint64_t time, const Registered& block, const RegisteredByBase& live) {
    Source& source = declare(out, time, *block.device, live, 0);
    trace_format::append_row(out, {.op = "free",
                                   .address = block.base,
                                   .size = block.bytes,
                                   .time = time,
                                   .thread = thread_number(),
                                   .pool = source.number});
    source.reserved -= whole_pages_of(block);
    append_reserved(out, time, source);
  }

 private:
  struct Source {
    std::uint64_t number{};
    std::uint32_t generation{};
    std::size_t reserved{};
  };

  static void append_reserved(std::string& out, std::uint64_t time, const Source& source) {
    trace_format::append_row(
        out, {.op = "reserved", .size = source.reserved, .time = time, .pool = source.number});
  }

  /// A forked child's file begins with what the child inherited, which `newcomer` is not.
  Source& declare(std::string& out, std::uint64_t time, const DeviceState& device,
                  const RegisteredByBase& live, Address newcomer) {
    const auto [entry, is_new] = sources_.try_emplace(&device);
    Source& source = entry->second;
    const std::uint32_t generation = immortal<Recorder>().generation();
    if (!is_new && source.generation == generation) return source;
    source = {take_pool_number(), generation};
    trace_format::append_row(
        out, {.op = "pool", .name = device.name(), .time = time, .pool = source.number, .label = "managed"});
    for (const auto& [base, each] : live) {
      if (each.device != &device || base == newcomer) continue;
      source.reserved += whole_pages_of(each);
      trace_format::append_row(out, {.op = "held",
                                     .address = base,
                                     .size = each.bytes,
                                     .time = time,
                                     .pool = source.number,
                                     .label = peek_label(each.label)});
    }
    if (source.reserved != 0) append_reserved(out, time, source);
    return source;
  }

  std::map<const DeviceState*, Source> sources_;
};

class ManagedObserver final : public paging::RegistryObserver {
  void before_allocation() override {
    Recorder* const recorder = Recorder::for_new_pool();
    if (recorder == nullptr) return;
    static_cast<void>(immortal<ManagedRows>());
    recorder_ = recorder;
  }

  void on_allocation(const Registered& block, const RegisteredByBase& live) noexcept override {
    write([&](std::string& out, std::uint64_t time) {
      immortal<ManagedRows>().add_allocation(out, time, block, live);
    });
  }

  void on_free(const Registered& block, const RegisteredByBase& live) noexcept override {
    write([&](std::string& out, std::uint64_t time) {
      immortal<ManagedRows>().add_free(out, time, block, live);
    });
  }

  template <class Fill>
  void write(const Fill& fill) noexcept {
    if (Recorder* const recorder = recorder_) recorder->write_rows(fill);
  }

  std::atomic<Recorder*> recorder_{};
};

constinit ManagedObserver managed_observer;

// Ahead of other initialisers, as for pools.
[[gnu::constructor(101)]] void observe_managed_memory() {
  paging::set_registry_observer(managed_observer);
}

}  // namespace
}  // namespace forebay::detail
