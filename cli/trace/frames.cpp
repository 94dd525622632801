#include "trace/frames.hpp"

#include <algorithm>
#include <initializer_list>

#include "output/format.hpp"

namespace forebay::cli {
namespace {

bool mentions_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [&](auto part) { return text.find(part) != std::string_view::npos; });
}

bool is_python(std::string_view file) {
  return file.ends_with(".py") || file.ends_with(".ipynb") || file.starts_with('<');
}

/// `path` has forward slashes, one of them in front. A user's own folder may be called torch too, so outside
/// site-packages only PyTorch's known subfolders count.
bool is_pytorch(std::string_view path) {
  return path.find("torch/") != std::string_view::npos &&
         mentions_any(
             path, {"-packages/torch/", "/torch/_", "/torch/amp/", "/torch/autograd/", "/torch/cuda/",
                    "/torch/distributed/", "/torch/functional.py", "/torch/fx/", "/torch/jit/", "/torch/nn/",
                    "/torch/optim/", "/torch/overrides.py", "/torch/profiler/", "/torch/serialization.py",
                    "/torch/storage.py", "/torch/utils/"});
}

/// MeanBackward0, of torch::autograd::generated::MeanBackward0::apply(...); empty for any other function.
std::string_view backward_node(std::string_view function) {
  if (!function.starts_with("torch::autograd::")) return {};
  const std::size_t end = function.find("::apply(");
  if (end == std::string_view::npos) return {};
  function = function.substr(0, end);
  return function.substr(function.rfind(':') + 1);
}

}  // namespace

Frame::Worth Frame::worth() const {
  if (!is_python(file)) return backward_node(function).empty() ? Worth::none : Worth::backward;
  std::string path = std::string{"/"}.append(file);
  std::replace(path.begin(), path.end(), '\\', '/');
  if (is_pytorch(path) || mentions_any(path, {"<frozen ", "<eval_with_key>", "/torchinductor_"}))
    return Worth::framework;
  if (mentions_any(path, {"/site-packages/", "/dist-packages/"})) return Worth::package;
  return mentions_any(path, {"/lib/python3", "/lib64/python3"}) ? Worth::framework : Worth::own;
}

std::string Frame::label() const {
  if (!is_python(file)) return text_of("backward: {}", backward_node(function));
  std::size_t start = file.find_last_of("/\\") + 1;
  // Every package has files of these names.
  if (file.substr(start).starts_with("__") && start > 1) start = file.find_last_of("/\\", start - 2) + 1;
  return text_of("{}:{} ({})", file.substr(start), line, function);
}

}  // namespace forebay::cli
