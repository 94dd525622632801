#include "replay/verify.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "failure.hpp"
#include "output/format.hpp"
#include "replay/stamper.hpp"

namespace forebay::cli {
namespace {

// Bounds the queued work and the delay before a fault shows, yet leaves the streams time to run apart.
constexpr std::size_t calls_between_waits = 8192;
constexpr std::size_t largest_batch = 1024;

class Verifier {
 public:
  Verifier(const Script& script, const Setting& setting)
      : rig_{setting, script.streams}, abilities_{setting.device.abilities()}, slots_(script.slots) {
    const std::size_t staging_bytes = std::max<std::size_t>((8 << 20) / script.streams, 256 << 10);
    for (const Stream& stream : rig_.streams()) {
      stampers_.push_back(abilities_.launch ? make_launch_stamper(stream)
                                            : make_copy_stamper(stream, staging_bytes));
    }
  }

  void allocate(std::span<const Call> calls) {
    Batches batches;
    for (const Call& call : calls) {
      void* data = nullptr;
      rig_.allocator().allocate(call.bytes, call.stream, data);
      const StampedBlock block{static_cast<std::byte*>(data), call.bytes, ++allocations_};
      slots_[call.slot] = {block, call.stream};
      if (call.bytes == 0) continue;
      check_place(block);
      batches[call.stream].push_back(block);
    }
    for (auto& [stream, blocks] : batches) stampers_[stream]->stamp(std::move(blocks));
  }

  void free(std::span<const Call> calls) {
    check(calls);
    for (const Call& call : calls) {
      const StampedBlock& block = slots_[call.slot].block;
      live_.erase(block.data);
      rig_.allocator().free(block.data, call.stream);
    }
  }

  /// Each stream reads its block, which the pool must therefore not give away until it has.
  void use(std::span<const Call> calls) {
    check(calls);
    for (const Call& call : calls) rig_.allocator().use(slots_[call.slot].block.data, call.stream);
  }

  void settle() {
    for (const auto& stamper : stampers_) stamper->settle();
  }

  void finish() {
    settle();
    rig_.pool().validate();
  }

 private:
  using Batches = std::map<std::uint16_t, Stamper::Blocks>;

  struct Slot {
    StampedBlock block;
    std::uint16_t stream{};
  };

  void check(std::span<const Call> calls) {
    Batches batches;
    for (const Call& call : calls) {
      const auto& [block, stamped_on] = slots_[call.slot];
      if (block.bytes == 0) continue;
      // A program that goes on with a block on another stream must have ordered the two, which its trace does
      // not show.
      if (stamped_on != call.stream) rig_.streams()[call.stream].wait(rig_.streams()[stamped_on].record());
      batches[call.stream].push_back(block);
    }
    for (auto& [stream, blocks] : batches) stampers_[stream]->check(std::move(blocks));
  }

  // Stamps alone would miss a small block that lies between two stamps of a large one.
  void check_place(const StampedBlock& block) {
    if (reinterpret_cast<std::uintptr_t>(block.data) % abilities_.alignment != 0) {
      throw WorkFailed{
          text_of("allocation {} is not aligned to {} bytes", block.serial, abilities_.alignment)};
    }
    const auto after = live_.lower_bound(block.data + block.bytes);
    if (after != live_.begin()) {
      const StampedBlock& before = std::prev(after)->second;
      if (before.data + before.bytes > block.data) {
        throw WorkFailed{text_of("allocation {} overlaps allocation {}", block.serial, before.serial)};
      }
    }
    live_.emplace_hint(after, block.data, block);
  }

  Rig rig_;
  Abilities abilities_;
  std::vector<std::unique_ptr<Stamper>> stampers_;
  std::vector<Slot> slots_;
  std::map<const std::byte*, StampedBlock> live_;
  std::size_t allocations_ = 0;
};

/// The leading calls that all allocate, all free or all use. They share one launch on each stream.
std::span<const Call> first_batch(std::span<const Call> calls) {
  std::size_t count = 1;
  const auto like_first = [&](const Call& call) {
    return call.frees == calls[0].frees && call.uses == calls[0].uses;
  };
  while (count < std::min(calls.size(), largest_batch) && like_first(calls[count])) ++count;
  return calls.first(count);
}

}  // namespace

void verify(const Script& script, const Setting& setting, Progress& progress) {
  Verifier verifier{script, setting};
  std::size_t settled = 0;
  for (std::size_t done = 0; done < script.calls.size();) {
    const auto batch = first_batch(std::span{script.calls}.subspan(done));
    if (batch[0].frees) {
      verifier.free(batch);
    } else if (batch[0].uses) {
      verifier.use(batch);
    } else {
      verifier.allocate(batch);
    }
    done += batch.size();
    if (done - settled >= calls_between_waits) {
      verifier.settle();
      settled = done;
    }
    progress.update(static_cast<double>(done) / static_cast<double>(script.calls.size()));
  }
  verifier.finish();
}

}  // namespace forebay::cli
