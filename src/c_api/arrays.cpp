#include <forebay/array.hpp>

#include "c_api/arguments.hpp"
#include "workspace/element.hpp"

using forebay::AnyArray;
using forebay::ArrayPlace;
using forebay::ErrorCode;
using forebay::Pool;
using forebay::Shape;
using namespace forebay::detail;

namespace {

static_assert(FOREBAY_MAX_RANK == Shape::max_rank);

Shape shape_of(const forebay_layout* layout) {
  if (required(layout, "layout")->rank > Shape::max_rank) {
    fail(ErrorCode::invalid_argument, "a layout's rank of {} is more than FOREBAY_MAX_RANK, which is {}",
         layout->rank, Shape::max_rank);
  }
  return Shape{{layout->extents, layout->rank},
               enum_of(layout->order, forebay::Order::fortran, "forebay_order")};
}

ArrayPlace place_of(const forebay_array_options& options) {
  if (options.workspace != nullptr) {
    if (options.pool == nullptr && options.stream == nullptr) return forebay::Workspace{options.workspace};
    fail(ErrorCode::invalid_argument,
         "an array in a workspace uses that workspace's memory and stream; leave pool and stream null");
  }
  if (options.stream == nullptr)
    return options.pool != nullptr ? ArrayPlace{Pool{options.pool}} : ArrayPlace{};
  const forebay::Stream stream{options.stream};
  return {options.pool != nullptr ? Pool{options.pool} : stream.device().default_pool(), stream};
}

}  // namespace

forebay_status forebay_array_create(const forebay_layout* layout, const void* data, size_t data_bytes,
                                    const forebay_array_options* options, forebay_array** out) {
  return produce(out, [&] {
    const Shape shape = shape_of(layout);
    const forebay::ElementType type = type_of(layout->type);
    const forebay_array_options given = options != nullptr ? *options : forebay_array_options{};
    const forebay::ArrayOptions chosen{given.upload != 0, pool_if_given(given.host_pool)};
    if (data == nullptr && data_bytes == 0) return hand_over(AnyArray{type, shape, place_of(given), chosen});
    const std::span bytes{static_cast<const std::byte*>(required(data, "data")), data_bytes};
    return hand_over(AnyArray{type, shape, bytes, place_of(given), chosen});
  });
}

void forebay_array_destroy(forebay_array* array) {
  if (array != nullptr) release(array);
}

forebay_status forebay_array_workspace_bytes(const forebay_layout* layout, size_t* out) {
  return produce(out, [&] {
    const Shape shape = shape_of(layout);
    return AnyArray::workspace_bytes(type_of(layout->type), shape);
  });
}

forebay_status forebay_array_layout(forebay_array* array, forebay_layout* out) {
  return produce(out, [&] {
    const AnyArray held = array_of(array);
    const Shape& shape = held.shape();
    forebay_layout layout{code_of(held.type()), shape.rank(), {}, static_cast<forebay_order>(shape.order())};
    for (std::size_t axis = 0; axis < shape.rank(); ++axis) {
      layout.extents[axis] = static_cast<std::int64_t>(shape.extent(axis));
    }
    return layout;
  });
}

forebay_status forebay_array_data(forebay_array* array, forebay_side side, forebay_access access,
                                  void** out) {
  return produce(out, [&] { return array_of(array).data(side_of(side), access_of(access)); });
}

forebay_status forebay_array_stream(forebay_array* array, forebay_stream** out) {
  return produce(out, [&] { return array_of(array).stream().c_handle(); });
}

forebay_status forebay_array_device_shape(forebay_array* array, const int64_t** out) {
  return produce(out, [&] { return array_of(array).device_shape(); });
}

forebay_status forebay_array_flat_index(forebay_array* array, const int64_t* indices, size_t count,
                                        size_t* out) {
  return produce(out, [&] {
    return array_of(array).shape().flat_index(count != 0 ? required(indices, "indices") : indices, count);
  });
}

forebay_status forebay_array_element(forebay_array* array, size_t flat_index, forebay_type type, void* out) {
  return guarded([&] { array_of(array).read_element(flat_index, type_of(type), required(out, "out")); });
}

forebay_status forebay_array_read_range(forebay_array* array, size_t first, size_t count, void* out) {
  return guarded([&] { array_of(array).read_range(first, count, out); });
}

forebay_status forebay_array_write_range(forebay_array* array, size_t first, size_t count,
                                         const void* values) {
  return guarded([&] { array_of(array).write_range(first, count, values); });
}

forebay_status forebay_array_move_to(forebay_array* array, forebay_pool* pool, forebay_pool* host_pool) {
  return guarded([&] { array_of(array).move_to(pool_of(pool), {.host_pool = pool_if_given(host_pool)}); });
}

forebay_status forebay_array_move_to_workspace(forebay_array* array, forebay_workspace* workspace) {
  return guarded([&] { array_of(array).move_to(forebay::Workspace{required(workspace, "workspace")}); });
}

forebay_status forebay_array_move_to_outer_scope(forebay_array* array) {
  return guarded([&] { array_of(array).move_to_outer_scope(); });
}

forebay_status forebay_array_lock(forebay_array* array, void** block) {
  void* unwanted = nullptr;
  return produce(block != nullptr ? block : &unwanted, [&] { return array_of(array).lock(); });
}

forebay_status forebay_array_unlock(forebay_array* array) {
  return guarded([&] { array_of(array).unlock(); });
}

forebay_status forebay_array_stat(forebay_array* array, const char* name, uint64_t* out) {
  return produce(out, [&] {
    const AnyArray held = array_of(array);
    return value_named(name, "counter",
                       {{"uploads", held.stats().uploads},
                        {"downloads", held.stats().downloads},
                        {"bytes", held.bytes()},
                        {"valid", held.valid()},
                        {"locked", held.locked()}});
  });
}
