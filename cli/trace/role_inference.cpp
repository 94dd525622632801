#include "trace/role_inference.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "trace/frames.hpp"

namespace forebay::cli {
namespace {

enum class Phase : std::uint8_t { other, backward, optimizer };

/// The role and phase that a frame or a whole stack suggests.
struct Clue {
  Role role{};
  Phase phase{};
};

Clue clue_in(const Frame& frame) {
  std::string file{frame.file};
  std::replace(file.begin(), file.end(), '\\', '/');
  const Role role = detail::role_by_frame(file, frame.function);
  if (frame.function == "recompute_fn") return {role, Phase::backward};
  const bool backward = frame.function == "backward" || frame.function == "_engine_run_backward" ||
                        frame.function.starts_with("torch::autograd::Engine::") ||
                        (frame.worth() == Frame::Worth::backward && frame.function != detail::compiled_frame);
  if (backward) return {Role::temporary, Phase::backward};
  if (role == Role::temporary && file.find("/optim/") != std::string::npos) return {role, Phase::optimizer};
  return {frame.in_python() && frame.function == "forward" ? Role::activation : role};
}

std::vector<Clue> clues_by_stack(const Trace& trace) {
  std::vector<Clue> of_frames;
  of_frames.reserve(trace.frames.size());
  for (const std::string& text : trace.frames) of_frames.push_back(clue_in(Frame::of(text)));
  std::vector<Clue> clues(trace.stacks.size());
  for (std::size_t stack = 1; stack < clues.size(); ++stack) {
    const Clue own = of_frames[trace.stacks[stack].frame];
    Clue& clue = clues[stack] = clues[trace.stacks[stack].caller];
    if (own.role != Role::none) clue.role = own.role;
    if (own.phase != Phase::other) clue.phase = own.phase;
    // An optimizer may be given a closure that runs the model.
    if (own.role == Role::activation && clue.phase == Phase::optimizer) clue.phase = Phase::other;
  }
  return clues;
}

/// What outlasts a backward pass is a gradient, and what outlasts an optimizer's step is its state. What a
/// forward pass makes, and frees before the backward pass begins, is temporary.
class RoleInference {
 public:
  explicit RoleInference(Trace& trace) : trace_{trace}, freed_(trace.allocations.size()) {}

  /// False if no block has been given a role.
  bool run() {
    using Kind = Trace::Event::Kind;
    for (const Trace::Event& event : trace_.events) {
      if (event.kind == Kind::hold || event.kind == Kind::allocate)
        add(event.index, event.kind == Kind::hold);
      if (event.kind == Kind::free) freed_[event.index] = true;
      if (event.kind == Kind::free && event.index < held_.size()) held_[event.index] = phase_;
      if (event.kind == Kind::step) enter(Phase::other);
      // The pass did not end, so the file cannot tell what would have outlasted it.
      if (event.kind == Kind::fail) of_phase_.clear();
    }
    enter(Phase::other);
    match_held_to_gradients();
    return inferred_;
  }

 private:
  static Role survivor_of(Phase phase) {
    return phase == Phase::backward ? Role::gradient : Role::optimizer_state;
  }

  void add(std::uint32_t index, bool held) {
    Trace::Allocation& block = trace_.allocations[index];
    if (held) held_.emplace_back();
    // Where only Python's frames are recorded, the threads of the backward pass have none.
    const Clue clue =
        block.stack == 0 && !held ? Clue{Role::temporary, Phase::backward} : clues_[block.stack];
    const bool may_survive = clue.role == Role::temporary && clue.phase != Phase::other;
    block.role = held && may_survive ? survivor_of(clue.phase) : clue.role;
    inferred_ |= block.role != Role::none;
    if (held) return;
    enter(clue.phase);
    if (may_survive) of_phase_.push_back(index);
    if (clue.role == Role::activation && clue.phase == Phase::other) of_forward_.push_back(index);
  }

  void enter(Phase phase) {
    if (phase == phase_) return;
    std::map<std::uint64_t, std::size_t> survivors;
    for (const std::uint32_t index : of_phase_) {
      if (freed_[index]) continue;
      trace_.allocations[index].role = survivor_of(phase_);
      ++survivors[trace_.allocations[index].bytes];
    }
    if (phase_ == Phase::backward) {
      for (const auto& [bytes, count] : survivors) gradients_[bytes] = std::max(gradients_[bytes], count);
    }
    of_phase_.clear();
    phase_ = phase;
    if (phase != Phase::backward) return;
    for (const std::uint32_t index : of_forward_) {
      if (freed_[index]) trace_.allocations[index].role = Role::temporary;
    }
    of_forward_.clear();
  }

  /// Blocks from before the recording have no stack. But each gradient has a parameter of its size, which
  /// stays, and any further blocks of that size are the optimizer's, or the gradients of the step before.
  void match_held_to_gradients() {
    for (std::size_t index = 0; index < held_.size(); ++index) {
      Trace::Allocation& block = trace_.allocations[index];
      const auto unmatched = gradients_.find(block.bytes);
      if (block.stack != 0 || unmatched == gradients_.end()) continue;
      if (freed_[index]) {
        block.role = held_[index] == Phase::optimizer ? Role::optimizer_state : Role::gradient;
      } else if (unmatched->second != 0) {
        block.role = Role::parameter;
        --unmatched->second;
      } else {
        block.role = Role::optimizer_state;
      }
    }
  }

  Trace& trace_;
  const std::vector<Clue> clues_ = clues_by_stack(trace_);
  std::vector<bool> freed_;
  std::vector<Phase> held_;  ///< In which each block from before the recording was freed.
  std::map<std::uint64_t, std::size_t> gradients_;  ///< How many a pass leaves, by size.
  Phase phase_{};
  std::vector<std::uint32_t> of_phase_;
  std::vector<std::uint32_t> of_forward_;
  bool inferred_ = false;
};

void find_other_temporaries(Trace& trace) {
  using Kind = Trace::Event::Kind;
  // Everything is freed when a program ends, so a free counts only if a forward pass follows it.
  std::vector<std::uint32_t> freed;
  // A batch is freed when the next one comes, after its step has ended.
  std::size_t made = 0;
  std::size_t first_of_step = 0;
  std::size_t first_of_step_before = 0;
  for (const Trace::Event& event : trace.events) {
    if (event.kind == Kind::step) first_of_step_before = std::exchange(first_of_step, made);
    if (!event.names_block()) continue;
    const Trace::Allocation& block = trace.allocations[event.index];
    if (event.kind == Kind::free && block.role == Role::none && block.stack != 0 &&
        event.index >= first_of_step_before)
      freed.push_back(event.index);
    if (event.kind != Kind::allocate) continue;
    made = event.index + std::size_t{1};
    if (block.role != Role::activation) continue;
    for (const std::uint32_t index : freed) trace.allocations[index].role = Role::temporary;
    freed.clear();
  }
}

/// Finds the blocks that the first step allocates and the last still holds. If later steps keep similar
/// blocks, it is a leak and not a workspace.
void find_workspaces(Trace& trace) {
  using Kind = Trace::Event::Kind;
  const auto is_step = [](const Trace::Event& event) { return event.kind == Kind::step; };
  if (std::count_if(trace.events.begin(), trace.events.end(), is_step) < 2) return;
  const Trace::Event* const first_step = std::find_if(trace.events.begin(), trace.events.end(), is_step);
  const Trace::Event* last_step = trace.events.end() - 1;
  while (!is_step(*last_step)) --last_step;

  const bool inferred = trace.sources.front().facts.roles_inferred != 0;
  std::set<std::uint64_t> weights;
  for (const Trace::Allocation& block : trace.allocations) {
    if (block.role == Role::parameter) weights.insert(block.bytes);
  }
  std::vector<bool> freed(trace.allocations.size());
  std::set<std::pair<std::uint32_t, std::uint64_t>> kept_later;
  for (const Trace::Event* event = last_step; event != trace.events.begin();) {
    --event;
    if (event->kind == Kind::free) freed[event->index] = true;
    if (event->kind != Kind::allocate || freed[event->index]) continue;
    Trace::Allocation& block = trace.allocations[event->index];
    // A snapshot's inference takes all that outlasts a backward pass for a gradient.
    const bool no_gradient =
        inferred && block.role == Role::gradient && !weights.empty() && !weights.contains(block.bytes);
    if (block.role != Role::activation && block.role != Role::temporary && !no_gradient) continue;
    if (event > first_step) {
      kept_later.emplace(block.stack, block.bytes);
    } else if (!kept_later.contains({block.stack, block.bytes})) {
      block.role = Role::workspace;
    }
  }
}

}  // namespace

void infer_roles(Trace& trace) {
  const bool has_roles = std::any_of(trace.allocations.begin(), trace.allocations.end(),
                                     [](const Trace::Allocation& block) { return block.role != Role::none; });
  const auto tells = [](const std::string& text) { return clue_in(Frame::of(text)).role != Role::none; };
  const bool inferred = !has_roles && std::any_of(trace.frames.begin(), trace.frames.end(), tells) &&
                        RoleInference{trace}.run();
  if (!inferred && !has_roles) return;
  for (Trace::Source& source : trace.sources) source.facts.roles_inferred = 1;
  settle_roles(trace);
}

void settle_roles(Trace& trace) {
  if (trace.stacks.size() == 1) return;
  find_other_temporaries(trace);
  find_workspaces(trace);
}

}  // namespace forebay::cli
