// The store of records. Each thread keeps a few spare ones, so that making a buffer takes no lock.
#include "buffer/record.hpp"

#include <array>

#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "base/locked.hpp"
#include "base/spin_lock.hpp"

namespace forebay::detail {
namespace {

class RecordStore final : ForkParticipant {
 public:
  struct Chunk {
    std::array<BufferRecord, batch_records> records;
    Chunk* next;
  };

  RecordStore() { register_for_fork(ForkStage::innermost); }

  void refill(ThreadState& thread) {
    const Locked guard{lock_};
    if (spare_ == nullptr) {
      auto* const fresh = new Chunk{{}, chunks_.load()};
      for (BufferRecord& each : fresh->records) push_record(spare_, each);
      chunks_ = fresh;
    }
    move_batch(spare_, thread.spare_buffers);
    thread.spare_buffer_count += batch_records;
  }

  void drain(ThreadState& thread) noexcept {
    const Locked guard{lock_};
    move_batch(thread.spare_buffers, spare_);
    thread.spare_buffer_count -= batch_records;
  }

  [[nodiscard]] Chunk* chunks() const noexcept { return chunks_.load(); }

 private:
  static void move_batch(void*& from, void*& to) noexcept {
    for (std::uint32_t moved = 0; moved < batch_records; ++moved) push_record(to, pop_record(from));
  }

  void before_fork() noexcept override FOREBAY_ACQUIRE(lock_) { lock_.lock(); }
  void after_fork(bool /*in_child*/) noexcept override FOREBAY_RELEASE(lock_) { lock_.unlock(); }

  SpinLock lock_;
  void* spare_ FOREBAY_GUARDED_BY(lock_){};  // Whole batches.
  std::atomic<Chunk*> chunks_{};
};

}  // namespace

void take_batch_of_records(ThreadState& thread) {
  immortal<RecordStore>().refill(thread);
}

void return_batch_of_records(ThreadState& thread) noexcept {
  immortal<RecordStore>().drain(thread);
}

Buffer try_share(BufferRecord& record) noexcept {
  std::size_t seen = record.count.load(std::memory_order_relaxed);
  while (seen != 0 && !record.count.compare_exchange_weak(seen, seen + 1, std::memory_order_acquire)) {
  }
  return Buffer{Counted<forebay_buffer>{seen != 0 ? &record : nullptr}};
}

void add_labels_of_records(std::vector<LabelId>& labels) {
  for (auto* chunk = immortal<RecordStore>().chunks(); chunk != nullptr; chunk = chunk->next) {
    for (BufferRecord& each : chunk->records) labels.push_back(read_root(each.label));
  }
}

std::vector<Buffer> share_all_records() {
  std::vector<Buffer> live;
  for (auto* chunk = immortal<RecordStore>().chunks(); chunk != nullptr; chunk = chunk->next) {
    for (BufferRecord& each : chunk->records) {
      if (Buffer buffer = try_share(each)) live.push_back(std::move(buffer));
    }
  }
  return live;
}

}  // namespace forebay::detail
