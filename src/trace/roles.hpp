#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

// What a block is for in a PyTorch program, and what a frame tells of that. All inline, so that the plug-ins
// and the command's reader of snapshots judge alike.
namespace forebay::detail {

enum class Role : std::uint8_t {
  none,
  parameter,
  gradient,
  optimizer_state,
  activation,
  temporary,
  buffer,
  workspace
};

/// As the column `role` has them.
inline constexpr std::array<std::string_view, 8> role_words{
    "", "parameter", "gradient", "optimizer_state", "activation", "temporary", "buffer", "workspace"};

[[nodiscard]] inline std::string_view word_of(Role role) noexcept {
  return role_words[static_cast<std::size_t>(role)];
}

/// The likely role of whatever is allocated below this frame. The innermost frame that gives a role decides.
[[nodiscard]] inline Role role_by_frame(std::string_view file, std::string_view function) noexcept {
  struct Rule {
    std::string_view in_file;
    std::string_view function;
    Role role;
  };
  using enum Role;
  static constexpr auto rules = std::to_array<Rule>({
      {"torch/nn/modules/module.py", "_call_impl", activation},
      {"torch/utils/checkpoint.py", "recompute_fn", activation},
      {"torch/distributed/utils.py", "_recursive_to", activation},
      {"torch/nn/modules/module.py", "_apply", parameter},
      {"torch/nn/modules/", "__init__", parameter},
      {"torch/nn/parameter.py", "__deepcopy__", parameter},
      {"torch/distributed/", "_alloc_storage", parameter},
      {"torch/distributed/", "alloc_storage", parameter},
      {"torch/distributed/", "init_all_gather_outputs", parameter},
      {"transformers/modeling_utils.py", "from_pretrained", parameter},
      {"torch/nn/parallel/distributed.py", "_ddp_init_helper", gradient},
      {"torch/nn/parallel/distributed.py", "_pre_forward", gradient},
      {"torch/optim/", "_init_group", optimizer_state},
      {"torch/optim/optimizer.py", "wrapper", temporary},
      {"torch/nn/utils/clip_grad.py", "clip_grad_norm_", temporary},
      {"torch/autograd/__init__.py", "backward", temporary},
      {"torch/autograd/__init__.py", "grad", temporary},
  });
  for (const Rule& rule : rules) {
    if (function == rule.function && file.find(rule.in_file) != std::string_view::npos) return rule.role;
  }
  return none;
}

/// Stands for the frames of generated files, whose names change from run to run.
inline constexpr std::string_view compiled_frame = "compiled code";
/// Begins the frame of a node of the backward pass.
inline constexpr std::string_view backward_frame = "backward: ";

/// A graph of torch.fx, or a file of Inductor's cache, which is named by its hash wherever that cache is.
[[nodiscard]] inline bool is_generated(std::string_view file) noexcept {
  constexpr std::size_t hash_letters = 52;
  const std::string_view name = file.substr(file.rfind('/') + 1);
  const bool hashed = name.size() == hash_letters + 3 && name.starts_with('c') && name.ends_with(".py") &&
                      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz234567") == hash_letters;
  return hashed || file.starts_with("<eval_with_key>");
}

/// "forward", of the "torch_dynamo_resume_in_forward_at_12" that follows a graph break.
[[nodiscard]] inline std::string_view name_as_written(std::string_view function) noexcept {
  constexpr std::string_view resumed = "torch_dynamo_resume_in_";
  while (function.starts_with(resumed)) {
    function.remove_prefix(resumed.size());
    function = function.substr(0, function.rfind("_at_"));
  }
  return function;
}

}  // namespace forebay::detail
