#include "trace/frames.hpp"

#include <algorithm>
#include <initializer_list>

#include "../../src/trace/roles.hpp"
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

Frame Frame::of(std::string_view text) {
  constexpr std::string_view between = " in ";
  for (std::size_t colon = text.find(':'); colon != std::string_view::npos;
       colon = text.find(':', colon + 1)) {
    const std::size_t end = std::min(text.find_first_not_of("0123456789", colon + 1), text.size());
    const std::string_view rest = text.substr(end);
    if (end == colon + 1 || !(rest.empty() || rest.starts_with(between))) continue;
    return {text.substr(0, colon), text.substr(colon + 1, end - colon - 1),
            rest.substr(rest.empty() ? 0 : between.size())};
  }
  return {.file = {}, .line = {}, .function = text};
}

std::string Frame::text() const {
  if (file.empty()) return std::string{function};
  return text_of("{}:{}{}{}", file, line, function.empty() ? "" : " in ", function);
}

std::string Frame::short_text() const {
  constexpr std::string_view unnamed = "(anonymous namespace)::";
  const std::string_view name = function.substr(function.starts_with(unnamed) ? unnamed.size() : 0);
  const std::size_t scope = name.rfind(unnamed, name.find('('));
  const std::size_t end = name.find('(', scope == std::string_view::npos ? 1 : scope + 1);
  return Frame{file.substr(file.find_last_of("/\\") + 1), line, name.substr(0, end)}.text();
}

bool Frame::in_python() const {
  return is_python(file);
}

bool Frame::in_native_program() const {
  const std::string_view name = function.substr(0, function.find_first_of("<("));
  return !mentions_any(file, {"/usr/include/", "/usr/lib/", "include/forebay/", "interop/kokkos/", "sysdeps/",
                              "nptl/", "csu/"}) &&
         !mentions_any(
             name, {"std::", "__gnu_cxx::", "thrust::", "forebay::", "Kokkos::", "kokkosp_", "__libc_"}) &&
         !name.starts_with("hip") && name != "?" && name != "_start" && name != "start_thread";
}

Frame::Worth Frame::worth() const {
  if (file.empty() && (function.starts_with(detail::backward_frame) || function == detail::compiled_frame))
    return Worth::backward;
  if (!is_python(file)) return backward_node(function).empty() ? Worth::none : Worth::backward;
  std::string path = std::string{"/"}.append(file);
  std::replace(path.begin(), path.end(), '\\', '/');
  if (is_pytorch(path) || detail::is_generated(file) || mentions_any(path, {"<frozen ", "/torchinductor_"}))
    return Worth::framework;
  if (mentions_any(path, {"/site-packages/", "/dist-packages/"})) return Worth::package;
  return mentions_any(path, {"/lib/python3", "/lib64/python3"}) ? Worth::framework : Worth::own;
}

std::string Frame::label() const {
  if (!is_python(file)) return text_of("{}{}", detail::backward_frame, backward_node(function));
  std::size_t start = file.find_last_of("/\\") + 1;
  // Every package has files of these names.
  if (file.substr(start).starts_with("__") && start > 1) start = file.find_last_of("/\\", start - 2) + 1;
  return text_of("{}:{} ({})", file.substr(start), line, function);
}

}  // namespace forebay::cli
