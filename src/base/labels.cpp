#include "base/labels.hpp"

#include <forebay/label.hpp>

#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>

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

/// Of the length and both ends of a label that is not empty.
std::uint64_t quick_key(std::string_view label) noexcept {
  const auto of_ends = [&]<class Word>(Word) {
    const std::uint64_t front = word_at<Word>(label.data()) + label.size();
    return scrambled(front) + word_at<Word>(label.data() + label.size() - sizeof(Word));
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

class Labels final : ForkParticipant {
 public:
  Labels() { join_forks(ForkStage::labels); }

  LabelId intern(std::string_view label) {
    std::atomic<LabelId>& recent = recent_[hashed_index(quick_key(label), recent_bits)];
    LabelId id = recent.load(std::memory_order_acquire);
    if (id == 0 || !same_text(text_of(id), label)) {
      id = find_or_add(label);
      recent.store(id, std::memory_order_release);
    }
    return id;
  }

  // Needs no lock: whoever holds an id got it after its text was written, and texts never move.
  std::string& text_of(LabelId id) noexcept { return rows_[std::bit_width(id) - 1][id - std::bit_floor(id)]; }

 private:
  static constexpr unsigned recent_bits = 10;

  [[gnu::noinline]] LabelId find_or_add(std::string_view label) {
    const std::lock_guard guard{lock_};
    if (const auto known = ids_.find(label); known != ids_.end()) return known->second;
    const auto id = static_cast<LabelId>(ids_.size() + 1);
    std::string*& row = rows_[std::bit_width(id) - 1];
    if (row == nullptr) row = new std::string[std::bit_floor(id)];
    ids_.emplace(text_of(id) = label, id);
    return id;
  }

  void before_fork() noexcept override { lock_.lock(); }
  void after_fork(bool /*in_child*/) noexcept override { lock_.unlock(); }

  // By hash, so that a label in use needs no lock. Labels that share a place only cost each other the lock.
  std::array<std::atomic<LabelId>, 1U << recent_bits> recent_{};
  SpinLock lock_;
  std::unordered_map<std::string_view, LabelId> ids_;
  std::array<std::string*, 32> rows_{};  // Row n holds the ids from 2^n to 2^(n+1) - 1.
};

}  // namespace

LabelId intern_label(std::string_view label) {
  return label.empty() ? 0 : immortal<Labels>().intern(label);
}

std::string_view label_text(LabelId id) noexcept {
  return id == 0 ? std::string_view{""} : std::string_view{immortal<Labels>().text_of(id)};
}

}  // namespace detail

LabelScope::LabelScope(std::string_view label)
    : outer_{std::exchange(detail::this_thread_or_throw().label, detail::intern_label(label))} {}

LabelScope::~LabelScope() {
  detail::this_thread().label = outer_;
}

std::string_view current_label() {
  return detail::label_text(detail::this_thread().label);
}

}  // namespace forebay
