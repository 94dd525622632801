#include "base/labels.hpp"

#include <forebay/label.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/borrowed_labels.hpp"
#include "base/fail.hpp"
#include "base/fork.hpp"
#include "base/hash.hpp"
#include "base/immortal.hpp"
#include "base/spin_lock.hpp"
#include "base/thread_state.hpp"

namespace forebay {
namespace detail {
namespace {

template <class Word>
std::uint64_t word_at(const char* bytes) noexcept {
  Word word{};
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

/// A cheap hash of a label's length and of its first and last bytes. The label must not be empty.
std::uint64_t quick_key(std::string_view label) noexcept {
  const auto of_ends = [&]<class Word>(Word) {
    const std::uint64_t front = word_at<Word>(label.data()) + label.size();
    return fibonacci_hash(front) + word_at<Word>(label.data() + label.size() - sizeof(Word));
  };
  if (label.size() >= sizeof(std::uint64_t)) return of_ends(std::uint64_t{});
  return label.size() >= sizeof(std::uint32_t) ? of_ends(std::uint32_t{}) : of_ends(std::uint8_t{});
}

/// Most labels are short, and for those a call to `memcmp` would be a tenth of a buffer's cost.
bool same_text(std::string_view first, std::string_view second) noexcept {
  const std::size_t bytes = first.size();
  if (bytes != second.size()) return false;
  const auto by_ends = [&]<class Word>(Word) {
    const std::size_t last = bytes - sizeof(Word);
    return word_at<Word>(first.data()) == word_at<Word>(second.data()) &&
           word_at<Word>(first.data() + last) == word_at<Word>(second.data() + last);
  };
  if (bytes < sizeof(std::uint32_t) || bytes > 2 * sizeof(std::uint64_t)) return first == second;
  return bytes >= sizeof(std::uint64_t) ? by_ends(std::uint64_t{}) : by_ends(std::uint32_t{});
}

// No sweep runs below this many labels, which take about 400 KiB. A sweep reads every root, so the next
// threshold also rises with the number of roots, to amortise that cost.
constexpr std::size_t labels_before_first_sweep = 4096;
constexpr std::size_t roots_per_label = 16;

std::atomic<LabelRoots> higher_roots;

/// Entries are reused but never freed, so `state` may be touched through any id that has ever existed.
struct LabelEntry {
  static constexpr std::uint64_t vacant = 1;
  static constexpr std::uint64_t marked = 2;  ///< In use at some time since the last sweep began.
  static constexpr std::uint64_t kept = 4;    ///< For the life of the process.
  static constexpr std::uint64_t one_hold = 8;

  void set(std::uint64_t flag) noexcept {
    if ((state.load() & flag) == 0) state.fetch_or(flag);
  }

  std::string text;
  std::atomic<std::uint64_t> state{vacant};
  /// The epoch in which its id became unreachable, or 0. Borrowers of earlier epochs may still read the text.
  std::uint32_t retired_in{};
  LabelId next_vacant{};
};

class Labels final : ForkParticipant {
 public:
  Labels() { register_for_fork(ForkStage::innermost); }

  void intern(std::string_view label, LabelId& root) {
    std::atomic<LabelId>& recent = recent_[hashed_index(quick_key(label), recent_bits)];
    {
      const RcuReadLock rcu{this_thread_or_throw()};
      const LabelId id = recent.load(std::memory_order_acquire);
      if (id != 0 && same_text(entry(id).text, label)) return set_root(root, id);
    }
    find_or_add(label, root, recent);
  }

  // Needs no lock: whoever has an id got it after its text was written, and entries never move.
  LabelEntry& entry(LabelId id) noexcept { return rows_[std::bit_width(id) - 1][id - std::bit_floor(id)]; }

  [[nodiscard]] std::uint32_t epoch() const noexcept { return epoch_.load(); }

 private:
  static constexpr unsigned recent_bits = 10;

  [[gnu::noinline]] void find_or_add(std::string_view label, LabelId& root, std::atomic<LabelId>& recent) {
    for (BackOff back_off;;) {
      std::unique_lock guard{lock_};
      const auto known = ids_.find(label);
      if (known != ids_.end() || first_vacant_ != 0 || last_id_ < limit_) {
        const LabelId id = known != ids_.end() ? known->second : add(label);
        entry(id).set(LabelEntry::marked);
        set_root(root, id);
        recent.store(id, std::memory_order_release);
        return;
      }
      // Other threads wait, or the table could grow without bound while the sweeping thread is descheduled.
      const bool is_sweeper = !std::exchange(sweeping_, true);
      guard.unlock();
      is_sweeper ? sweep() : back_off.pause();
    }
  }

  LabelId add(std::string_view label) {
    if (first_vacant_ == 0) {
      const LabelId fresh = last_id_ + 1;
      if (std::has_single_bit(fresh)) rows_[std::bit_width(fresh) - 1] = new LabelEntry[fresh];
      first_vacant_ = last_id_ = fresh;
    }
    const LabelId id = first_vacant_;
    LabelEntry& added = entry(id);
    ids_.emplace(added.text = label, id);
    added.state &= ~LabelEntry::vacant;
    first_vacant_ = added.next_vacant;
    return id;
  }

  // It takes pools' locks, so it holds none of its own between its steps.
  void sweep() noexcept {
    std::vector<LabelId> in_use;
    clear_marks();
    if (const LabelRoots add_roots = higher_roots.load(); add_roots != nullptr) {
      rcu_synchronize();
      const bool complete = succeeds([&] {
        for (ThreadState* each = first_thread(); each != nullptr; each = each->next) {
          in_use.push_back(read_root(each->label));
        }
        add_roots(in_use);
      });
      if (complete) retire_all_but(in_use);
    }
    rcu_synchronize();
    const std::uint32_t oldest = oldest_borrowing();
    const std::lock_guard guard{lock_};
    const std::size_t left = last_id_ - vacate_retired(oldest);
    limit_ = std::max({labels_before_first_sweep, 2 * left, left + in_use.size() / roots_per_label});
    sweeping_ = false;
  }

  /// Empties the cache of recent labels too, so that a label must be marked under the lock before it is used
  /// again.
  void clear_marks() noexcept {
    const std::lock_guard guard{lock_};
    for (auto& each : recent_) each.store(0, std::memory_order_release);
    for (LabelId id = 1; id <= last_id_; ++id) entry(id).state &= ~LabelEntry::marked;
  }

  void retire_all_but(const std::vector<LabelId>& in_use) noexcept {
    for (const LabelId id : in_use) {
      if (id != 0) entry(id).set(LabelEntry::marked);
    }
    const std::lock_guard guard{lock_};
    for (LabelId id = 1; id <= last_id_; ++id) {
      LabelEntry& each = entry(id);
      if (each.state.load() != 0 || each.retired_in != 0) continue;
      ids_.erase(each.text);
      each.retired_in = epoch() + 1;
    }
    ++epoch_;
  }

  [[nodiscard]] std::uint32_t oldest_borrowing() const noexcept {
    std::uint32_t oldest = epoch();
    for (const ThreadState* each = first_thread(); each != nullptr; each = each->next) {
      if (const std::uint32_t since = each->borrows_labels_since.load(); since != 0)
        oldest = std::min(oldest, since);
    }
    return oldest;
  }

  /// Frees the retired labels that no borrower can still see, and returns how many. It skips any that a
  /// reader has held or pinned in a race with the block's free.
  std::size_t vacate_retired(std::uint32_t oldest_borrowing) noexcept {
    std::size_t vacated = 0;
    for (LabelId id = 1; id <= last_id_; ++id) {
      LabelEntry& each = entry(id);
      if (each.retired_in == 0 || each.retired_in > oldest_borrowing) continue;
      if (std::uint64_t unused = 0; !each.state.compare_exchange_strong(unused, LabelEntry::vacant)) continue;
      std::string{}.swap(each.text);
      each.retired_in = 0;
      each.next_vacant = std::exchange(first_vacant_, id);
      ++vacated;
    }
    return vacated;
  }

  void before_fork() noexcept override FOREBAY_NO_ANALYSIS { lock_.lock(); }
  void after_fork(bool in_child) noexcept override FOREBAY_NO_ANALYSIS {
    if (in_child) {
      sweeping_ = false;
      for (ThreadState* each = first_thread(); each != nullptr; each = each->next) {
        if (each != current_thread) each->borrows_labels_since = 0;
      }
    }
    lock_.unlock();
  }

  // A direct-mapped cache, so that interning a label in use takes no lock. A collision only costs the lock.
  std::array<std::atomic<LabelId>, 1U << recent_bits> recent_{};
  std::array<LabelEntry*, 32> rows_{};  // Row n holds the ids from 2^n to 2^(n+1) - 1.
  std::atomic<std::uint32_t> epoch_{1};

  alignas(cache_line_bytes) SpinLock lock_;
  std::unordered_map<std::string_view, LabelId> ids_;
  LabelId last_id_{};
  LabelId first_vacant_{};
  std::size_t limit_ = labels_before_first_sweep;
  bool sweeping_{};
};

LabelEntry& label_entry(LabelId id) noexcept {
  return immortal<Labels>().entry(id);
}

}  // namespace

void intern_label(std::string_view label, LabelId& root) {
  label.empty() ? set_root(root, 0) : immortal<Labels>().intern(label, root);
}

LabelRoots set_label_roots(LabelRoots roots) noexcept {
  return higher_roots.exchange(roots);
}

std::string_view label_text(LabelId id) noexcept {
  if (id == 0) return "";
  LabelEntry& entry = label_entry(id);
  if (current_thread == nullptr || current_thread->borrows_labels_since.load() == 0)
    entry.set(LabelEntry::kept);
  return entry.text;
}

std::string_view peek_label(LabelId id) noexcept {
  return id == 0 ? std::string_view{""} : std::string_view{label_entry(id).text};
}

LabelId hold_label(LabelId id) noexcept {
  std::atomic<std::uint64_t>& state = label_entry(id).state;
  if ((state.fetch_add(LabelEntry::one_hold) & LabelEntry::vacant) == 0) return id;
  state -= LabelEntry::one_hold;
  return 0;
}

void release_label(LabelId id) noexcept {
  LabelEntry& entry = label_entry(id);
  // The label may have moved to a root that the current sweep has already scanned.
  entry.set(LabelEntry::marked);
  entry.state -= LabelEntry::one_hold;
}

HeldLabel::HeldLabel(std::string_view label) {
  const LabelScope scope{label};
  *this = HeldLabel{this_thread().label};
}

BorrowedLabels::BorrowedLabels() noexcept : outermost_{this_thread().borrows_labels_since.load() == 0} {
  if (outermost_) current_thread->borrows_labels_since = immortal<Labels>().epoch();
}

BorrowedLabels::~BorrowedLabels() {
  if (outermost_) current_thread->borrows_labels_since.store(0, std::memory_order_release);
}

}  // namespace detail

LabelScope::LabelScope(std::string_view label) {
  detail::LabelId& root = detail::this_thread_or_throw().label;
  detail::HeldLabel outer{root};
  detail::intern_label(label, root);
  outer_ = outer.detach();
}

LabelScope::~LabelScope() {
  detail::set_root(detail::this_thread().label, outer_);
  if (outer_ != 0) detail::release_label(outer_);
}

std::string_view current_label() {
  return detail::label_text(detail::this_thread().label);
}

}  // namespace forebay
