#include "buffer/adoption.hpp"

#include <map>
#include <mutex>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "device/deferred.hpp"
#include "device/lasting.hpp"
#include "device/lookup.hpp"
#include "device/operand.hpp"
#include "device/uses.hpp"

namespace forebay::detail {

/// One adopted range. It lasts until its last handle has gone and it is not locked.
class Adoption final : public AddressOwner,
                       public BlockKeeper,
                       public std::enable_shared_from_this<Adoption> {
 public:
  Adoption(BufferRecord& of, bool in_block, Buffer::Deleter deleter)
      : AddressOwner{*of.device, of.memory, nullptr},
        base{address_of(of.data)},
        bytes{of.bytes},
        label{of.label},
        is_part{in_block},
        record{of},
        enclosing_{in_block ? Buffer::find(of.data) : Buffer{}},
        deleter_{std::move(deleter)} {}

  [[nodiscard]] FoundBlock find(Address /*address*/) const noexcept override {
    return {base, bytes, label.id(), locked_.load(), &record};
  }
  [[nodiscard]] std::shared_ptr<BlockKeeper> keeper() const noexcept override {
    return std::const_pointer_cast<Adoption>(weak_from_this().lock());
  }
  void record_use(Address address, StreamState& stream) override;
  void set_locked(Address address, bool locked) override;
  void add_marks_of_uses(Address address, std::vector<Mark>& marks) override;
  /// After the last handle.
  void drop(StreamState& stream);

  const Address base;
  const std::size_t bytes;
  const HeldLabel label;
  const bool is_part;
  /// Once this buffer is dropped, the record may be reused for another.
  BufferRecord& record;

 private:
  void finish();

  /// The buffer that owns the enclosing block, if there is one.
  const Buffer enclosing_;
  Buffer::Deleter deleter_;

  // The table's lock guards changes.
  std::atomic<bool> locked_{};
  bool dropped_{};
  Uses uses_;
  std::vector<Mark> marks_at_drop_;
};

namespace {

/// Each adoption of at least a byte.
class Table final : ForkParticipant {
 public:
  Table() { register_for_fork(ForkStage::streams); }

  void add(const std::shared_ptr<Adoption>& adoption) {
    const std::lock_guard guard{lock};
    const Address end = adoption->base + adoption->bytes;
    if (const Adoption* const other = first_past(adoption->base); other != nullptr && other->base < end) {
      fail(ErrorCode::invalid_argument,
           "cannot adopt {} bytes at {:#x}: they overlap \"{}\", the {} bytes adopted at {:#x}; share that "
           "buffer instead, as Buffer::find gives it",
           adoption->bytes, adoption->base, peek_label(other->label.id()), other->bytes, other->base);
    }
    if (!adoption->is_part && any_claimed(adoption->base, adoption->bytes)) {
      fail(ErrorCode::invalid_argument,
           "cannot adopt {} bytes at {:#x}: they run into a pool's addresses; check the size",
           adoption->bytes, adoption->base);
    }
    const auto added = by_end_.emplace(end, adoption).first;
    try {
      if (!adoption->is_part) claim_addresses(adoption->base, adoption->bytes, *adoption);
    } catch (...) {
      by_end_.erase(added);
      throw;
    }
    if (adoption->is_part) ++parts;
  }

  /// The caller holds a share of it.
  void remove(const Adoption& adoption) noexcept {
    const std::lock_guard guard{lock};
    by_end_.erase(adoption.base + adoption.bytes);
    if (adoption.is_part) {
      --parts;
    } else {
      disclaim_addresses(adoption.base, adoption.bytes);
    }
  }

  Buffer find_part(Address address) noexcept {
    const std::lock_guard guard{lock};
    const Adoption* const next = first_past(address);
    return next != nullptr && next->is_part && next->base <= address ? try_share(next->record) : Buffer{};
  }

  std::vector<BlockInfo> foreign() {
    std::vector<BlockInfo> blocks;
    const std::lock_guard guard{lock};
    for (const auto& [end, each] : by_end_) {
      if (each->is_part) continue;
      blocks.push_back({pointer_to(each->base), each->bytes, label_text(each->label.id()),
                        Device{each->device}, each->memory, each->find(each->base).locked});
    }
    return blocks;
  }

  SpinLock lock;
  static inline std::atomic<std::size_t> parts;

 private:
  [[nodiscard]] const Adoption* first_past(Address address) const noexcept {
    const auto next = by_end_.upper_bound(address);
    return next != by_end_.end() ? next->second.get() : nullptr;
  }

  void before_fork() noexcept override FOREBAY_ACQUIRE(lock) { lock.lock(); }
  void after_fork(bool /*in_child*/) noexcept override FOREBAY_RELEASE(lock) { lock.unlock(); }

  std::map<Address, std::shared_ptr<Adoption>> by_end_;
};

/// Checks the range, and settles whose memory it is. True if it is a part of a tracked block.
bool locate(BufferRecord& record) {
  if (record.bytes == 0) return false;
  const Place place = resolve(record.data, record.bytes, "adopt");
  if (place.device != nullptr) {
    record.device = place.device;
    record.memory = place.operand.memory;
    return true;
  }
  if (record.device->backend().memory(record.memory).abilities().own_addresses_only) {
    fail(ErrorCode::unsupported,
         "cannot adopt {} as memory of {}, where only Forebay's own blocks have addresses; adopt host memory "
         "as MemoryKind::pinned, or copy it to a pool's buffer",
         record.data, record.device->name());
  }
  return false;
}

}  // namespace

void Adoption::record_use(Address /*address*/, StreamState& stream) {
  if (stream.device().lost_in_fork()) return;
  CallCounter calls;
  const Position position = stream.position_after_work(calls);
  const std::lock_guard guard{immortal<Table>().lock};
  uses_.add(position.capturing() ? *position.graph_inputs : *position.timeline);
}

void Adoption::set_locked(Address /*address*/, bool locked) {
  std::unique_lock guard{immortal<Table>().lock};
  if (dropped_ && (locked || !locked_.load())) return;
  locked_ = locked;
  const bool ends = dropped_;
  guard.unlock();
  if (ends) finish();
}

void Adoption::add_marks_of_uses(Address /*address*/, std::vector<Mark>& marks) {
  const std::lock_guard guard{immortal<Table>().lock};
  uses_.add_marks(marks);
}

void Adoption::drop(StreamState& stream) {
  std::vector<Mark> marks;
  add_marks_of_stream(stream, marks);
  // The block may have been freed under its part, and then has no uses left to wait for.
  if (is_part) succeeds([&] { detail::add_marks_of_uses(base, marks); });
  // The enclosing buffer is freed on its own stream, which knows nothing of this stream's work.
  if (enclosing_ && record_of(enclosing_.c_handle()).stream != &stream) {
    succeeds([&] { keeper_of(base, "release")->record_use(base, stream); });
  }
  std::unique_lock guard{immortal<Table>().lock};
  marks_at_drop_ = std::move(marks);
  dropped_ = true;
  const bool ends = !locked_.load();
  guard.unlock();
  if (ends) finish();
}

void Adoption::finish() {
  const std::shared_ptr<Adoption> self = shared_from_this();
  if (bytes != 0) immortal<Table>().remove(*this);
  if (bytes != 0 && !is_part) rcu_synchronize();
  if (!deleter_) return;
  std::vector<Mark> marks = std::move(marks_at_drop_);
  add_marks_of_uses(base, marks);
  run_after(device, std::move(marks), [self] { self->deleter_(pointer_to(self->base)); });
}

void end_adoption(BufferRecord& record) noexcept {
  const std::shared_ptr<Adoption> adoption = std::move(record.adoption);
  try {
    adoption->drop(*record.stream);
  } catch (const std::exception& error) {
    warn_not_freed(record, error);
  }
}

Buffer find_adopted_part(Address address) noexcept {
  return Table::parts.load() != 0 ? immortal<Table>().find_part(address) : Buffer{};
}

std::vector<BlockInfo> foreign_blocks() {
  return immortal<Table>().foreign();
}

}  // namespace forebay::detail

forebay::Buffer forebay::Buffer::adopt(void* data, std::size_t bytes, std::string_view label,
                                       const Stream& stream, Deleter deleter, MemoryKind memory) {
  using namespace detail;
  StreamState& ordering = state_of(stream);
  require_lasting(ordering, "a buffer");
  ordering.device().require_present("adopt memory");
  ThreadState& thread = this_thread_or_throw();
  BufferRecord& record = take_record(thread);
  record.data = data;
  record.bytes = bytes;
  record.pool = nullptr;
  record.stream = &ordering;
  record.memory = memory;
  record.device = &ordering.device();
  try {
    label_record(record, label, thread);
    const bool is_part = locate(record);
    auto adoption = std::make_shared<Adoption>(record, is_part, std::move(deleter));
    if (bytes != 0) immortal<Table>().add(adoption);
    record.adoption = std::move(adoption);
  } catch (...) {
    return_record(thread, record);
    throw;
  }
  record.stream_local_count = ordering.references.retain_biased(thread, LocalRefCount::Kind::stream);
  record.count.store(1, std::memory_order_release);
  return Buffer{Counted<forebay_buffer>{&record}};
}
