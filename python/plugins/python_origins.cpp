// Where a block comes from, learnt with no hook in the program's calls. A module is the first argument of a
// frame, and a role follows from the frames. What only Python can tell, such as a module's name or which
// blocks became gradients, `_torch_roles.py` adds later, when the interpreter comes to a pending call.
#include "python_stacks.hpp"
// Python's header comes first.
#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <memory_resource>
#include <utility>

#include "plugins.h"
#include "python_origins.hpp"
#include "request.hpp"

namespace forebay::plugins {
namespace {

using detail::Origin;
using detail::OriginRows;
using detail::Role;

constexpr std::size_t deepest_stack = 512;
// The nodes of several passes of the largest models.
constexpr std::size_t nodes_to_remember = std::size_t{1} << 18;
constexpr std::size_t threads_to_remember = 64;

// As `_torch_roles.py` has them.
constexpr unsigned wish_for_names = 1;
constexpr unsigned wish_for_gradients = 2;
constexpr unsigned wish_for_all = 4;

std::atomic<void (*)(forebay_autograd_place*)> autograd_reader;
std::atomic<const void*> code_of_module_call;
// The GIL guards these two.
PyObject* inspector;
PyObject* compiler_setter;
std::atomic<unsigned> wishes;
std::atomic<bool> call_is_pending;

/// torch.compile would take the inspector's frames for the program's.
int run_inspector(void* /*unused*/) {
  call_is_pending = false;
  const unsigned taken = wishes.exchange(0);
  if (taken == 0) return 0;
  PyObject* const compiler = PyObject_CallOneArg(compiler_setter, Py_None);
  if (compiler == nullptr) return -1;
  PyObject* const result = PyObject_CallFunction(inspector, "I", taken);
  // A KeyboardInterrupt is the program's.
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  Py_DecRef(PyObject_CallOneArg(compiler_setter, compiler));
  Py_DecRef(compiler);
  Py_DecRef(result);
  PyErr_Restore(type, value, traceback);
  return result != nullptr ? 0 : -1;
}

void wish(unsigned what) noexcept {
  if ((wishes.load(std::memory_order_relaxed) & what) != what) wishes |= what;
  if (call_is_pending.load(std::memory_order_relaxed) || call_is_pending.exchange(true)) return;
  if (Py_AddPendingCall(run_inspector, nullptr) != 0) call_is_pending = false;
}

forebay_autograd_place autograd_place() {
  forebay_autograd_place place{};
  if (const auto read = autograd_reader.load()) read(&place);
  return place;
}

/// "backward: MmBackward0", of the type torch::autograd::generated::MmBackward0.
std::string frame_of_node(const char* type) {
  const std::unique_ptr<char, void (*)(void*)> plain{abi::__cxa_demangle(type, nullptr, nullptr, nullptr),
                                                     std::free};
  std::string_view name = plain ? plain.get() : type;
  name.remove_prefix(name.rfind(':', name.find('<')) + 1);
  return std::string{detail::backward_frame}.append(name == "PyNode" ? "custom function" : name);
}

/// Where each of one thread's recent nodes was made.
struct ForwardCalls {
  std::uint64_t next_node{};
  std::deque<Origin> origins;

  /// A node is made before its kernel allocates. One whose kernel allocates nothing is given the next block's
  /// origin. False if there is no new node.
  bool advance(std::uint64_t to, const Origin& origin) {
    if (to <= next_node) return false;
    origins.insert(origins.end(), std::min<std::uint64_t>(to - next_node, nodes_to_remember), origin);
    while (origins.size() > nodes_to_remember) origins.pop_front();
    next_node = to;
    return true;
  }

  [[nodiscard]] const Origin* find(std::uint64_t node) const {
    if (origins.empty() || node == UINT64_MAX) return nullptr;
    const std::uint64_t age = node < next_node ? next_node - node : 1;
    return age <= origins.size() ? &origins[origins.size() - age] : nullptr;
  }
};

/// All that holds for one file.
class Origins {
 public:
  Origin of_request(OriginRows& rows, std::string_view label) {
    read_frames();
    const PythonStacks::Stack stack = stacks_.of(frames_, rows);
    if (module_call_ == nullptr) return {.stack = stack.number, .label = label};

    Origin origin{stack.number, called_.empty() ? 0 : number_called(rows, 0), stack.role, stack.line};
    const forebay_autograd_place place = autograd_place();
    // With gradients on, a backward pass is running a forward pass again, as for a checkpoint.
    const bool backward =
        place.node_type != nullptr && (!place.grad_enabled || stack.role != Role::activation);
    backward ? tie_to_forward(origin, place, rows) : note_forward(origin, place);
    if (place.node_type != nullptr || (stack.role == Role::temporary && place.thread == 0))
      wish(wish_for_gradients);
    if (stack.role == Role::parameter && called_.empty() && place.node_type == nullptr)
      models_changed_ = true;
    if (!called_.empty() && std::exchange(models_changed_, false)) wish(wish_for_all);
    // Under a framework's training loop the program has one line for everything, so a model's own are better.
    if ((origin.module == 0 && !backward) || origin.label.empty() || !is_source_line(label))
      origin.label = label;
    return origin;
  }

  void forget_block(std::uint64_t address) { tags_.erase(address); }

  /// False if the file has that already.
  bool tag(OriginRows& rows, std::uint64_t address, Role role, const void* module) {
    const auto known = modules_.find(module);
    const std::pair tag{role, known != modules_.end() ? known->second.number : 0};
    if (std::exchange(tags_[address], tag) == tag) return false;
    rows.add({.op = "tag", .address = address, .module = tag.second, .role = word_of(role)});
    return true;
  }

  /// A module keeps its number, so a new name also holds for its earlier blocks.
  std::uint32_t name_module(OriginRows& rows, const PyObject* module, std::string name) {
    Module& known = modules_[module];
    if (known.type != module->ob_type) known = {module->ob_type, ++modules_numbered_};
    if (known.name == name) return known.number;
    known.name = std::move(name);
    rows.add({.op = "module", .name = std::to_string(known.number), .label = known.name});
    return known.number;
  }

  void forget_module(const void* module) { modules_.erase(module); }

 private:
  struct Module {
    const PyTypeObject* type{};
    std::uint32_t number{};
    std::string name{};
  };

  void read_frames() {
    frames_.clear();
    called_.clear();
    module_call_ = code_of_module_call.load();
    void* cursor = forebay_frames_begin();
    for (forebay_frame frame{};
         frames_.size() < deepest_stack && forebay_frames_next(&cursor, &frame) != 0;) {
      frames_.push_back(frame);
      if (frame.code != module_call_) continue;
      if (const PyObject* const module = forebay_frames_first_argument(&frame)) called_.push_back(module);
    }
  }

  /// Until Python has named a module, it goes by its class, under the module that called it.
  std::uint32_t number_called(OriginRows& rows, std::size_t depth) {
    const PyObject* const module = called_[depth];
    const auto known = modules_.find(module);
    if (known != modules_.end() && known->second.type == module->ob_type) return known->second.number;
    wish(wish_for_names);
    std::string name;
    if (depth + 1 < called_.size()) {
      number_called(rows, depth + 1);
      name = modules_[called_[depth + 1]].name + '.';
    }
    return name_module(rows, module, name + module->ob_type->tp_name);
  }

  void note_forward(Origin& origin, const forebay_autograd_place& place) {
    if (place.thread == 0) return;
    if (forward_calls_.size() >= threads_to_remember && !forward_calls_.contains(place.thread))
      forward_calls_.erase(std::next(forward_calls_.begin()));
    const auto [calls, is_new] = forward_calls_.try_emplace(place.thread);
    // The nodes from before the recording were made elsewhere.
    if (is_new) calls->second.next_node = std::max<std::uint64_t>(place.next_node, 1) - 1;
    // Outside any module, as in a loss function, a forward pass is known by the nodes that it makes.
    if (calls->second.advance(place.next_node, origin) && !is_new) stack_of_last_node_ = origin.stack;
    if (origin.role == Role::none && origin.stack == stack_of_last_node_ && origin.stack != 0)
      origin.role = Role::activation;
  }

  void tie_to_forward(Origin& origin, const forebay_autograd_place& place, OriginRows& rows) {
    const Role role = origin.role == Role::parameter ? Role::parameter : Role::temporary;
    if (const auto calls = forward_calls_.find(place.node_thread); calls != forward_calls_.end()) {
      if (const Origin* const forward = calls->second.find(place.node)) origin = *forward;
    }
    std::uint32_t& stack = backward_stacks_[{origin.stack, place.node_type}];
    if (stack == 0) stack = rows.add_frame(origin.stack, frame_of_node(place.node_type));
    origin.stack = stack;
    origin.role = role;
  }

  PythonStacks stacks_;
  std::unordered_map<const void*, Module> modules_;
  std::uint32_t modules_numbered_{};
  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::unordered_map<std::uint64_t, std::pair<Role, std::uint32_t>> tags_{&nodes_};  ///< Of live blocks.
  std::map<std::uint64_t, ForwardCalls> forward_calls_;  ///< By autograd's thread.
  std::map<std::pair<std::uint32_t, const char*>, std::uint32_t> backward_stacks_;
  std::uint32_t stack_of_last_node_{};
  bool models_changed_{};

  // The calling thread's, innermost first.
  std::vector<forebay_frame> frames_;
  std::vector<const PyObject*> called_;
  const void* module_call_{};
};

class PythonOrigins final : public detail::OriginSource {
 public:
  /// Needs the recording's lock.
  Origins& origins() {
    if (!origins_) origins_ = std::make_unique<Origins>();
    return *origins_;
  }

 private:
  void forget() noexcept override { origins_.reset(); }

  Origin of_request(OriginRows& rows, std::string_view label, bool failed) override {
    // The program may end before its next step, with gradients and an optimizer's state half made.
    if (failed && code_of_module_call != nullptr) wish(wish_for_all);
    return origins().of_request(rows, label);
  }

  bool frees_temporary(std::uint64_t address) override {
    const void* const module_call = code_of_module_call.load();
    if (module_call == nullptr) return false;
    origins().forget_block(address);
    void* cursor = forebay_frames_begin();
    // With gradients off there is no pass to outlast, and a cache of keys and values is freed in the next.
    if (cursor == nullptr || !autograd_place().grad_enabled) return false;
    for (forebay_frame frame{}; forebay_frames_next(&cursor, &frame) != 0;) {
      if (frame.code == module_call) return true;
    }
    return false;
  }

  std::unique_ptr<Origins> origins_;
};

PythonOrigins& the_python_origins() {
  // Libraries allocate while the process ends.
  static auto* const source = new PythonOrigins;
  return *source;
}

template <class Write>
void write_origins(const Write& write) noexcept {
  succeeds([&] {
    detail::with_origin_rows([&](OriginRows& rows) { write(the_python_origins().origins(), rows); });
  });
}

}  // namespace

detail::OriginSource& python_origins() {
  return the_python_origins();
}

}  // namespace forebay::plugins

using namespace forebay::plugins;

void forebay_plugin_use_autograd(void (*read)(forebay_autograd_place* place)) {
  autograd_reader = read;
}

void forebay_plugin_use_modules(void* module_call, void* inspect, void* set_compiler) {
  inspector = static_cast<PyObject*>(inspect);
  compiler_setter = static_cast<PyObject*>(set_compiler);
  code_of_module_call = module_call;
}

unsigned forebay_plugin_take_wishes() {
  return wishes.exchange(0);
}

void forebay_plugin_name_module(void* module, const char* name) {
  write_origins([&](Origins& origins, OriginRows& rows) {
    if (name == nullptr) return origins.forget_module(module);
    origins.name_module(rows, static_cast<PyObject*>(module), name);
  });
}

size_t forebay_plugin_tag(uint64_t* tags, size_t count) {
  std::vector<std::array<std::uint64_t, 3>> in_pools;
  succeeds([&] {
    in_pools.reserve(count);
    for (std::uint64_t* tag = tags; tag != tags + 3 * count; tag += 3) {
      const auto block = find_unlabelled(reinterpret_cast<void*>(tag[0]));
      if (!block) continue;
      in_pools.push_back({reinterpret_cast<std::uintptr_t>(block->base), tag[1], tag[2]});
      tag[0] = 0;
    }
  });
  std::size_t news = 0;
  write_origins([&](Origins& origins, OriginRows& rows) {
    for (const auto& [address, role, module] : in_pools)
      news += origins.tag(rows, address, static_cast<Role>(role), reinterpret_cast<void*>(module)) ? 1 : 0;
  });
  return news;
}

void forebay_plugin_note_outside(const char* device, int role, uint64_t bytes, const char* file) {
  write_origins([&](Origins& /*origins*/, OriginRows& rows) {
    rows.add({.op = "outside",
              .name = device,
              .size = bytes,
              .label = file,
              .role = word_of(static_cast<Role>(role))});
  });
}
