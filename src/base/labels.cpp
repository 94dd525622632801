#include "base/labels.hpp"

#include <forebay/label.hpp>

#include <array>
#include <bit>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>

#include "base/fork.hpp"
#include "base/immortal.hpp"
#include "base/spin_lock.hpp"
#include "base/thread_state.hpp"

namespace forebay {
namespace detail {
namespace {

class Labels final : ForkParticipant {
 public:
  Labels() { join_forks(ForkStage::labels); }

  LabelId intern(std::string_view label) {
    const std::lock_guard guard{lock_};
    if (const auto known = ids_.find(label); known != ids_.end()) return known->second;
    const auto id = static_cast<LabelId>(ids_.size() + 1);
    std::string*& row = rows_[std::bit_width(id) - 1];
    if (row == nullptr) row = new std::string[std::bit_floor(id)];
    ids_.emplace(text_of(id) = label, id);
    return id;
  }

  // Needs no lock: whoever holds an id got it after its text was written, and texts never move.
  std::string& text_of(LabelId id) noexcept { return rows_[std::bit_width(id) - 1][id - std::bit_floor(id)]; }

 private:
  void before_fork() noexcept override { lock_.lock(); }
  void after_fork(bool /*in_child*/) noexcept override { lock_.unlock(); }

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
    : outer_{std::exchange(detail::this_thread().label, detail::intern_label(label))} {}

LabelScope::~LabelScope() {
  detail::this_thread().label = outer_;
}

}  // namespace forebay
