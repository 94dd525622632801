#include "workspace/array_state.hpp"

#include <forebay/block.hpp>
#include <forebay/copy.hpp>

#include <cstring>

#include "base/fail.hpp"
#include "device/embedder.hpp"
#include "device/lasting.hpp"
#include "device/lookup.hpp"
#include "device/stream_state.hpp"
#include "workspace/element.hpp"
#include "workspace/shape.hpp"

namespace forebay::detail {
namespace {

void* advanced(const void* memory, std::size_t bytes) noexcept {
  return pointer_to(address_of(memory) + bytes);
}

}  // namespace

ArrayState::ArrayState(ElementType type, const Shape& shape, const Workspace& workspace, bool with_host_data)
    : type_{type},
      shape_{shape},
      bytes_{data_bytes(type, shape)},
      stream_{workspace.stream()},
      home_{{workspace, state_of(workspace).innermost()}, sizes(), with_host_data} {}

ArrayState::ArrayState(ElementType type, const Shape& shape, const Pool& pool, const Stream& stream,
                       const ArrayOptions& options)
    : type_{type},
      shape_{shape},
      bytes_{data_bytes(type, shape)},
      stream_{lasting(stream, "an array")},
      home_{{pool, stream, label_}, options.host_pool, sizes()} {}

// A locked block outlives the array, so it must get what the host has written since.
ArrayState::~ArrayState() {
  if (mirror_.device_current) return;
  try {
    if (locked()) data(Side::device, Access::read);
  } catch (const std::exception& error) {
    succeeds([&] { warn(text("a locked array's last changes did not reach the device: {}", error.what())); });
  }
}

ArrayHome::Sizes ArrayState::sizes() const noexcept {
  return {record_bytes(shape_), bytes_};
}

void ArrayState::require_usable(std::string_view action) const {
  state_of(stream_).device().require_present("use an array");
  if (home_.valid()) return;
  const WorkspaceState& workspace = state_of(home_.workspace().value());
  const bool scoped = !workspace.lasts_for_cycle(home_.scope());
  const std::string_view unscoped = workspace.cyclic() ? "a later cycle reused its slot" : "it was reset";
  fail(ErrorCode::invalid_state,
       "cannot {} the {} array of shape {}: workspace \"{}\" took its memory back when {}; to keep an array, "
       "call move_to(pool) before that, or make it in {}",
       action, describe(type_), describe(shape_), workspace.name(), scoped ? "its scope closed" : unscoped,
       scoped ? "an outer scope or a pool" : "a pool");
}

void* ArrayState::data(Side side, Access access) {
  require_usable(access == Access::read ? "read" : "write");
  if (bytes_ == 0) return nullptr;
  return home_.shared() ? shared_data(side, access) : mirrored_data(side, access);
}

void* ArrayState::shared_data(Side side, Access access) {
  void* const memory = home_.get(side, Part::data);
  const bool writes = access != Access::read;
  if (mirror_.zeros) {
    if (access != Access::overwrite) std::memset(memory, 0, bytes_);
    mirror_ = {.zeros = false,
               .host_current = true,
               .device_current = true,
               .record_uploaded = mirror_.record_uploaded,
               .host_in_use = {},
               .upload_end = {}};
  }
  if (side == Side::device) {
    mirror_.kernel_may_read = true;
    mirror_.kernel_may_write |= writes;
  } else if (writes ? mirror_.kernel_may_read : mirror_.kernel_may_write) {
    stream_.synchronize();
    mirror_.kernel_may_read = mirror_.kernel_may_write = false;
  }
  return memory;
}

void* ArrayState::mirrored_data(Side side, Access access) {
  void* const memory = home_.get(side, Part::data);
  if (!mirror_.current(side) && access != Access::overwrite) refresh(side, memory);
  if (access == Access::read) return memory;
  if (side == Side::host) wait_to_write_host();
  mirror_.zeros = false;
  mirror_.host_current = side == Side::host;
  mirror_.device_current = side == Side::device;
  return memory;
}

void ArrayState::refresh(Side side, void* memory) {
  if (mirror_.zeros && side == Side::host) {
    std::memset(memory, 0, bytes_);
  } else if (mirror_.zeros) {
    zero_device(memory);
  } else if (side == Side::host) {
    mirror_.host_in_use = transfer(memory, home_.peek(Side::device, Part::data), bytes_);
    ++stats_.downloads;
    stream_.synchronize();
  } else {
    mirror_.host_in_use = transfer(memory, home_.peek(Side::host, Part::data), bytes_);
    mirror_.upload_end = observed_end_of(state_of(stream_));
    ++stats_.uploads;
  }
  mirror_.current(side) = true;
}

// A graph stands for the code that was captured, so only an array that this code made starts anew each time.
void ArrayState::zero_device(void* memory) {
  if (state_of(stream_).in_capture_scope() && end_of_work(stream_).timeline != made_on_) {
    fail(ErrorCode::invalid_state,
         "cannot zero an array during a capture that did not make it, since each launch of the graph would "
         "zero it again; ask for its device side before the capture begins");
  }
  fill(memory, 0, bytes_, stream_);
}

void ArrayState::wait_to_write_host() {
  wait_for(mirror_.host_in_use, stream_, "write an array on the host");
  report_host_wait(mirror_.upload_end);
}

Mark ArrayState::transfer(void* to, const void* from, std::size_t bytes) {
  if (state_of(stream_).in_capture_scope()) {
    fail(ErrorCode::invalid_state,
         "cannot copy an array or its shape during a capture, where the copy would not run now; ask for that "
         "side before the capture begins");
  }
  copy(to, from, bytes, stream_);
  const Mark mark = end_of_work(stream_);
  home_.note_copy(mark);
  return mark;
}

const std::int64_t* ArrayState::device_shape() {
  require_usable("read the shape of");
  void* const record = home_.get(Side::device, Part::record);
  if (!mirror_.record_uploaded) {
    void* const staged = home_.get(Side::host, Part::record);
    write_record(staged, type_, shape_);
    if (!home_.shared()) transfer(record, staged, record_bytes(shape_));
    mirror_.record_uploaded = true;
  }
  return static_cast<const std::int64_t*>(record);
}

void ArrayState::transfer_range(void* to, const void* from, std::size_t bytes) {
  // Once the caller's memory is in a copy, no signal may end the wait.
  if (embedder().interruptible() && !state_of(stream_).in_capture_scope()) stream_.synchronize();
  transfer(to, from, bytes);
  try {
    stream_.synchronize();
  } catch (...) {
    // The caller's memory may go once this returns.
    succeeds([&] { stream_.synchronize(); });
    throw;
  }
}

void ArrayState::read_range(std::size_t first, std::size_t count, void* out) {
  require_usable("read");
  shape_.check_range(first, count);
  if (count == 0) return;
  const std::size_t bytes = count * type_.bytes;
  if (mirror_.zeros) {
    std::memset(out, 0, bytes);
  } else if (only_on_device()) {
    transfer_range(out, advanced(home_.peek(Side::device, Part::data), first * type_.bytes), bytes);
    ++stats_.downloads;
  } else {
    std::memmove(out, advanced(data(Side::host, Access::read), first * type_.bytes), bytes);
  }
}

void ArrayState::write_range(std::size_t first, std::size_t count, const void* values) {
  require_usable("write");
  shape_.check_range(first, count);
  if (count == 0) return;
  const std::size_t bytes = count * type_.bytes;
  if (only_on_device() && bytes != bytes_) {
    transfer_range(advanced(home_.peek(Side::device, Part::data), first * type_.bytes), values, bytes);
    ++stats_.uploads;
  } else {
    void* const memory = data(Side::host, bytes == bytes_ ? Access::overwrite : Access::write);
    std::memmove(advanced(memory, first * type_.bytes), values, bytes);
  }
}

// Each side that is up to date goes to the same side, so that a move causes no later copy.
ArrayState::Mirror ArrayState::copy_into(ArrayHome& target, const Stream& stream) {
  Mirror moved;
  if (mirror_.zeros || bytes_ == 0) return moved;
  moved.zeros = false;
  moved.host_current = mirror_.host_current && !mirror_.kernel_may_write;
  moved.device_current = mirror_.device_current && !(target.shared() && moved.host_current);
  // Both are allocated before anything is queued.
  void* const host = moved.host_current ? target.get(Side::host, Part::data) : nullptr;
  void* const device = moved.device_current ? target.get(Side::device, Part::data) : nullptr;
  if (host != nullptr) std::memcpy(host, home_.peek(Side::host, Part::data), bytes_);
  if (device != nullptr) {
    if (stream != stream_) stream.wait(stream_.record());
    copy(device, home_.peek(Side::device, Part::data), bytes_, stream);
    // The old stream orders the reuse of the old memory.
    if (stream != stream_) stream_.wait(stream.record());
  }
  if (target.shared()) {
    moved.kernel_may_read = moved.kernel_may_write = moved.device_current;
    moved.host_current = moved.device_current = true;
  }
  return moved;
}

void ArrayState::require_movable() const {
  require_usable("move");
  if (locked()) {
    fail(ErrorCode::invalid_state,
         "cannot move a locked array, whose block must stay where it is; unlock it first");
  }
}

void ArrayState::move_to(const Pool& pool, const ArrayOptions& options) {
  require_movable();
  ArrayHome target{{pool, stream_, label_}, options.host_pool, sizes()};
  mirror_ = copy_into(target, stream_);
  home_.swap(target);
  if (options.upload) data(Side::device, Access::read);
}

void ArrayState::move_to(const WorkspaceScope& place) {
  require_movable();
  if (home_.workspace() == place.workspace && home_.scope() == place.scope) return;
  ArrayHome target{place, sizes(), mirror_.host_current && !mirror_.zeros};
  mirror_ = copy_into(target, place.workspace.stream());
  home_.swap(target);
  stream_ = place.workspace.stream();
}

void ArrayState::move_to_outer_scope() {
  require_usable("move");
  const std::optional<Workspace> workspace = home_.workspace();
  if (!workspace) return;
  WorkspaceState& state = state_of(*workspace);
  if (const std::optional<WorkspaceScope> outer = state.enclosing(home_.scope())) return move_to(*outer);
  move_to(state.arena(Side::device).source().pool, {.host_pool = state.arena(Side::host).source().pool});
}

void* ArrayState::lock() {
  require_usable("lock");
  if (home_.workspace()) {
    fail(ErrorCode::invalid_state,
         "cannot lock an array in workspace \"{}\", which takes its memory back all at once; call "
         "move_to(pool) first",
         home_.workspace()->name());
  }
  void* const memory = data(Side::device, Access::read);
  forebay::lock(memory);
  return memory;
}

void ArrayState::unlock() {
  if (!home_.workspace()) forebay::unlock(home_.peek(Side::device, Part::data));
}

bool ArrayState::locked() const {
  const void* const memory = home_.workspace() ? nullptr : home_.peek(Side::device, Part::data);
  return memory != nullptr && look_up(address_of(memory)).block.locked;
}

}  // namespace forebay::detail
