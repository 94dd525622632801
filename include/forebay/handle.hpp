#pragma once

#include <forebay/export.h>

#include <utility>

struct forebay_array;
struct forebay_event;
struct forebay_graph_memory;
struct forebay_group;
struct forebay_pipe;
struct forebay_pool;
struct forebay_stream;
struct forebay_workspace;

namespace forebay::detail {

FOREBAY_API void retain(forebay_array* array) noexcept;
FOREBAY_API void release(forebay_array* array) noexcept;
FOREBAY_API void retain(forebay_event* event) noexcept;
FOREBAY_API void release(forebay_event* event) noexcept;
FOREBAY_API void retain(forebay_graph_memory* memory) noexcept;
FOREBAY_API void release(forebay_graph_memory* memory) noexcept;
FOREBAY_API void retain(forebay_group* group) noexcept;
FOREBAY_API void release(forebay_group* group) noexcept;
FOREBAY_API void retain(forebay_pipe* pipe) noexcept;
FOREBAY_API void release(forebay_pipe* pipe) noexcept;
FOREBAY_API void retain(forebay_pool* pool) noexcept;
FOREBAY_API void release(forebay_pool* pool) noexcept;
FOREBAY_API void retain(forebay_stream* stream) noexcept;
FOREBAY_API void release(forebay_stream* stream) noexcept;
FOREBAY_API void retain(forebay_workspace* workspace) noexcept;
FOREBAY_API void release(forebay_workspace* workspace) noexcept;

/// Passes a reference that the caller already counted to a `Handle`.
template <class State>
struct Counted {
  State* state;
};

/// A counted reference to an object that C and C++ share. Moving copies, so a handle is never empty.
template <class State>
class Handle {
 public:
  explicit Handle(Counted<State> counted) noexcept : state_{counted.state} {}
  /// Shares an object of the C API, which must not be null. The C handle is still the caller's to destroy.
  explicit Handle(State* c_handle) noexcept : state_{c_handle} { retain(state_); }
  Handle(const Handle& other) noexcept : Handle{other.state_} {}
  Handle& operator=(Handle other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~Handle() { release(state_); }

  /// The same object for the C API, valid while this handle is. Do not destroy it.
  [[nodiscard]] State* c_handle() const noexcept { return state_; }

  friend bool operator==(const Handle&, const Handle&) = default;

 private:
  State* state_;
};

}  // namespace forebay::detail
