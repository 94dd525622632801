#include "check/findings.hpp"

#include <array>
#include <cstdlib>
#include <set>
#include <tuple>
#include <utility>

#include "base/fail.hpp"
#include "base/fork_safe_mutex.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "device/device_state.hpp"

namespace forebay::detail {
namespace {

// Past this many, findings are only counted.
constexpr std::size_t max_findings = 1000;

constexpr std::array kind_names{"overrun", "underrun", "use after free", "double free", "race", "leak"};

using Signature = std::tuple<Finding::Kind, std::string, std::vector<const Stack*>>;

Signature signature_of(const Misuse& fault) {
  std::vector<const Stack*> stacks{fault.block.allocated, fault.block.freed};
  for (const Site& each : fault.sites) stacks.push_back(each.stack);
  return {fault.kind, std::string{peek_label(fault.block.held_label.id())}, std::move(stacks)};
}

/// A stored finding copies its label, since handing out the interned text would pin it permanently.
struct KeptFinding {
  Finding finding;
  std::string label;
};

class Reported {
 public:
  /// Counts it, and says whether it should be shown.
  bool is_first_report(const Misuse& fault) {
    Signature signature = signature_of(fault);
    const std::lock_guard guard{lock_};
    ++own().failures;
    return own().seen.size() < max_findings && own().seen.insert(std::move(signature)).second;
  }

  void keep(Finding finding, bool counts) {
    std::string label{std::exchange(finding.label, {})};
    const std::lock_guard guard{lock_};
    if (counts) ++own().failures;
    if (finding.kind != Finding::Kind::leak || own().findings.size() < max_findings) {
      own().findings.push_back({std::move(finding), std::move(label)});
    }
  }

  std::vector<KeptFinding> take() {
    const std::lock_guard guard{lock_};
    return std::exchange(own(), {}).findings;
  }

  std::size_t failures() {
    const std::lock_guard guard{lock_};
    return own().failures;
  }

 private:
  struct Untaken {
    std::vector<KeptFinding> findings;
    std::set<Signature> seen;
    std::size_t failures{};
    std::uint32_t depth = fork_depth();
  };

  /// A forked child starts with none of its parent's findings.
  Untaken& own() {
    if (untaken_.depth != fork_depth()) untaken_ = {};
    return untaken_;
  }

  ForkSafeMutex lock_{ForkStage::innermost};
  Untaken untaken_;
};

}  // namespace

std::string describe(const BlockFacts& block) {
  const std::string_view label = peek_label(block.held_label.id());
  return text("{} ({} byte{} at {:#x} on {}{})",
              label.empty() ? "a block with no label" : text("\"{}\"", label), block.data.bytes(),
              block.data.bytes() == 1 ? "" : "s", block.data.begin, block.device->name(),
              block.pinned ? ", pinned" : "");
}

void report(const Misuse& fault) noexcept {
  succeeds([&] {
    if (!immortal<Reported>().is_first_report(fault)) return;
    std::string lines = text("{}: {}", kind_names.at(static_cast<std::size_t>(fault.kind)), fault.what);
    for (const Site& each : fault.sites) lines += describe(each);
    lines += describe(Site{"allocated", fault.block.allocated});
    lines += fault.block.freed != nullptr ? describe(Site{"freed", fault.block.freed}) : "\n  not freed yet";
    warn(lines);
    if (process_options().check_abort) std::abort();
    immortal<Reported>().keep(
        {fault.kind, peek_label(fault.block.held_label.id()), fault.block.data.bytes(), std::move(lines)},
        false);
  });
}

void report(const std::vector<Misuse>& faults) noexcept {
  for (const Misuse& each : faults) report(each);
}

void keep_leak(Finding leak) {
  immortal<Reported>().keep(std::move(leak), process_options().leaks);
}

std::vector<Finding> take_reported() {
  std::vector<Finding> findings;
  for (auto& [finding, label] : immortal<Reported>().take()) {
    finding.label = label_text(HeldLabel{label}.id());
    findings.push_back(std::move(finding));
  }
  return findings;
}

std::size_t count_failures() noexcept {
  return immortal<Reported>().failures();
}

}  // namespace forebay::detail
