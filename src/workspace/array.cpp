#include <forebay/array.hpp>

#include <cstring>
#include <memory>

#include "base/fail.hpp"
#include "device/lookup.hpp"
#include "workspace/array_state.hpp"
#include "workspace/element.hpp"
#include "workspace/shape.hpp"

namespace forebay {
namespace {

using detail::ArrayState;
using detail::describe;
using detail::fail;
using detail::state_of;

forebay_array* not_null(forebay_array* c_handle) {
  if (c_handle == nullptr) {
    fail(ErrorCode::invalid_argument, "cannot use a null array; check the call that made it");
  }
  return c_handle;
}

void check_length(ElementType type, const Shape& shape, std::size_t given) {
  const std::size_t needed = detail::data_bytes(type, shape);
  if (given == needed) return;
  fail(ErrorCode::invalid_argument,
       "a {} array of shape {} needs {} elements ({} bytes), but the data has {} ({} bytes)", describe(type),
       describe(shape), shape.size(), needed, given / type.bytes, given);
}

/// The CPU is about to use it. The likeliest slip is to pass another array's device side.
void check_host_pointer(const void* pointer, std::size_t count) {
  if (count == 0) return;
  if (pointer == nullptr)
    fail(ErrorCode::invalid_argument, "cannot copy an array's elements to or from null");
  const auto [block, device, memory] = detail::look_up(detail::address_of(pointer));
  if (block.base != 0 && memory == MemoryKind::device && !Device{*device}.abilities().host_accessible) {
    fail(ErrorCode::invalid_argument,
         "cannot copy an array's elements to or from {} on the host: it is device memory of {}; queue a copy "
         "with the array's device side instead",
         pointer, Device{*device}.name());
  }
}

}  // namespace

void detail::retain(forebay_array* array) noexcept {
  array->references.retain();
}

void detail::release(forebay_array* array) noexcept {
  if (array->references.release()) delete static_cast<ArrayState*>(array);
}

detail::Counted<forebay_array> AnyArray::create(ElementType type, const Shape& shape,
                                                const std::span<const std::byte>* data,
                                                const ArrayPlace& place, const ArrayOptions& options) {
  if (data != nullptr) {
    check_length(type, shape, data->size());
    check_host_pointer(data->data(), data->size());
  }
  const auto in_workspace = [&](const Workspace& workspace) {
    return std::make_unique<ArrayState>(type, shape, workspace, data != nullptr);
  };
  const auto in_pool = [&](const Pool& pool) {
    const Stream stream = place.stream_ ? *place.stream_ : pool.device().default_stream();
    return std::make_unique<ArrayState>(type, shape, pool, stream, options);
  };
  const auto make = [&] {
    if (place.workspace_) return in_workspace(*place.workspace_);
    if (place.pool_) return in_pool(*place.pool_);
    const std::optional<Workspace> current = Workspace::current();
    if (current) return in_workspace(*current);
    return in_pool(Device{}.default_pool());
  };
  std::unique_ptr<ArrayState> array = make();
  if (data != nullptr) array->write_range(0, shape.size(), data->data());
  if (options.upload) array->data(Side::device, Access::read);
  return {array.release()};
}

AnyArray::AnyArray(ElementType type, const Shape& shape, const ArrayPlace& place, const ArrayOptions& options)
    : Handle{create(type, shape, nullptr, place, options)} {}

AnyArray::AnyArray(ElementType type, const Shape& shape, std::span<const std::byte> data,
                   const ArrayPlace& place, const ArrayOptions& options)
    : Handle{create(type, shape, &data, place, options)} {}

AnyArray::AnyArray(forebay_array* c_handle) : Handle{not_null(c_handle)} {}

AnyArray::AnyArray(const AnyArray& array, ElementType expected) : Handle{array} {
  if (type() == expected) return;
  fail(ErrorCode::invalid_argument,
       "cannot use an array of {} as one of {}; use its own type, or AnyArray, whose element() converts",
       describe(type()), describe(expected));
}

AnyArray AnyArray::adopt(forebay_array* c_handle) {
  AnyArray array{c_handle};
  detail::release(c_handle);
  return array;
}

std::size_t AnyArray::workspace_bytes(ElementType type, const Shape& shape) {
  constexpr std::size_t unit = detail::ArrayHome::alignment;
  return detail::align_up(detail::record_bytes(shape), unit) +
         detail::align_up(detail::data_bytes(type, shape), unit);
}

ElementType AnyArray::type() const noexcept {
  return state_of(*this).type();
}

const Shape& AnyArray::shape() const noexcept {
  return state_of(*this).shape();
}

const Stream& AnyArray::stream() const noexcept {
  return state_of(*this).stream();
}

std::optional<Workspace> AnyArray::workspace() const noexcept {
  return state_of(*this).workspace();
}

bool AnyArray::valid() const noexcept {
  return state_of(*this).valid();
}

ArrayStats AnyArray::stats() const noexcept {
  return state_of(*this).stats();
}

void* AnyArray::data(Side side, Access access) const {
  return state_of(*this).data(side, access);
}

const std::int64_t* AnyArray::device_shape() const {
  return state_of(*this).device_shape();
}

void AnyArray::read_element(std::size_t flat_index, ElementType as, void* out) const {
  detail::check_type(as);
  shape().check_range(flat_index, 1);
  check_host_pointer(out, 1);
  const auto* elements = static_cast<const std::byte*>(data(Side::host, Access::read));
  detail::convert(elements + flat_index * type().bytes, type(), out, as);
}

void AnyArray::read_range(std::size_t first, std::size_t count, void* out) const {
  check_host_pointer(out, count);
  state_of(*this).read_range(first, count, out);
}

void AnyArray::write_range(std::size_t first, std::size_t count, const void* values) const {
  check_host_pointer(values, count);
  state_of(*this).write_range(first, count, values);
}

void AnyArray::move_to(const Pool& pool, const ArrayOptions& options) const {
  state_of(*this).move_to(pool, options);
}

void AnyArray::move_to(const Workspace& workspace) const {
  state_of(*this).move_to({workspace, state_of(workspace).innermost()});
}

void AnyArray::move_to_outer_scope() const {
  state_of(*this).move_to_outer_scope();
}

void* AnyArray::lock() const {
  return state_of(*this).lock();
}

void AnyArray::unlock() const {
  state_of(*this).unlock();
}

bool AnyArray::locked() const {
  return state_of(*this).locked();
}

}  // namespace forebay
