#pragma once

#include <forebay/access.hpp>
#include <forebay/handle.hpp>
#include <forebay/pool.hpp>
#include <forebay/shape.hpp>
#include <forebay/stream.hpp>
#include <forebay/workspace.hpp>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

namespace forebay {

/// Where an array lives, and the stream that orders its work.
class ArrayPlace {
 public:
  // NOLINTBEGIN(google-explicit-constructor): a workspace or a pool is a place
  /// The thread's current workspace, else the default pool of the default device.
  ArrayPlace() = default;
  ArrayPlace(const Workspace& workspace) : workspace_{workspace} {}
  /// With the default stream of the pool's device.
  ArrayPlace(const Pool& pool) : pool_{pool} {}
  ArrayPlace(const Pool& pool, const Stream& stream) : pool_{pool}, stream_{stream} {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class AnyArray;

  std::optional<Workspace> workspace_;
  std::optional<Pool> pool_;
  std::optional<Stream> stream_;
};

struct ArrayOptions {
  bool upload = false;  ///< Bring the device side up to date at once.
  /// For the host side of an array in a pool. By default, the default pinned pool of that pool's device.
  std::optional<Pool> host_pool{};
};

/// Copies of its elements; the shape record and zeroing are not counted.
struct ArrayStats {
  std::uint64_t uploads{};
  std::uint64_t downloads{};
};

/// An array whose element type is known only at run time; `Array<T>` adds the type. Its data is mirrored
/// between host and device, and copied only when a stale side is asked for.
///
/// A counted handle: copies share the data. One thread at a time may use an array, or any number that only
/// read a host side that is up to date. Members that reach the data throw `OutOfMemory`, and `Error` if the
/// driver fails or the array's scope has closed.
class FOREBAY_API AnyArray : public detail::Handle<forebay_array> {
 public:
  /// All zeros. Throws `Error` for a size that overflows, a type that does not exist or a borrowed stream.
  AnyArray(ElementType type, const Shape& shape, const ArrayPlace& place = {},
           const ArrayOptions& options = {});
  /// Copies `data`, which is in the shape's order, before it returns. Also throws for a wrong length.
  AnyArray(ElementType type, const Shape& shape, std::span<const std::byte> data,
           const ArrayPlace& place = {}, const ArrayOptions& options = {});
  /// Shares an array of the C API, whose handle is still the caller's to destroy. Throws `Error` for null.
  explicit AnyArray(forebay_array* c_handle);
  /// Takes over a handle of the C API, which the caller then must not destroy. Throws `Error` for null.
  [[nodiscard]] static AnyArray adopt(forebay_array* c_handle);

  /// The most that such an array takes of each arena. The figures of several arrays add up.
  [[nodiscard]] static std::size_t workspace_bytes(ElementType type, const Shape& shape);

  [[nodiscard]] ElementType type() const noexcept;
  [[nodiscard]] const Shape& shape() const noexcept;
  [[nodiscard]] std::size_t size() const noexcept { return shape().size(); }
  [[nodiscard]] std::size_t bytes() const noexcept { return size() * type().bytes; }
  [[nodiscard]] const Stream& stream() const noexcept;
  /// Empty for an array in a pool.
  [[nodiscard]] std::optional<Workspace> workspace() const noexcept;
  /// False once its scope has closed.
  [[nodiscard]] bool valid() const noexcept;
  [[nodiscard]] ArrayStats stats() const noexcept;

  /// One side's elements; null if there are none. The host side is ready on return, which may mean waiting
  /// for the stream; the device side is ready for work queued on the stream. Finish with the pointer, or
  /// queue the work, before asking for the other side.
  [[nodiscard]] void* data(Side side, Access access) const;
  /// The shape record of <forebay/shape.h>, in device memory, for work queued on the stream.
  [[nodiscard]] const std::int64_t* device_shape() const;

  /// Reads one element by its position in storage, as any arithmetic or complex type. A fraction is cut off
  /// for an integer. Throws `Error` for a value that the type cannot hold, or an index out of range.
  template <class U>
  [[nodiscard]] U element(std::size_t flat_index) const {
    U value{};
    read_element(flat_index, ElementType::of<U>(), &value);
    return value;
  }
  void read_element(std::size_t flat_index, ElementType as, void* out) const;
  /// These copy `count` elements from or to the position `first`, and finish before they return. Where the
  /// host side is stale, only those elements travel. Throws `Error` for a range that runs past the end.
  void read_range(std::size_t first, std::size_t count, void* out) const;
  void write_range(std::size_t first, std::size_t count, const void* values) const;

  /// Moves the data to a pool, for every handle, so that it outlives its scope. It keeps its stream, and does
  /// not wait. Earlier pointers become invalid. Throws `Error` for a locked array.
  void move_to(const Pool& pool, const ArrayOptions& options = {}) const;
  /// The same into a workspace's innermost open scope. The array takes that workspace's stream, and each of
  /// the two streams waits for the other.
  void move_to(const Workspace& workspace) const;
  /// The same into the scope that this thread had open when it opened the array's scope, whichever workspace
  /// that belongs to. If there is none, the array goes to its workspace's pools. One in a pool stays there.
  void move_to_outer_scope() const;

  /// Brings the device side up to date and locks its block, which then outlives the array until
  /// `forebay::unlock` of the pointer that is returned. Throws `Error` for an array in a workspace.
  void* lock() const;  // NOLINT(modernize-use-nodiscard): `unlock` needs no pointer
  void unlock() const;
  [[nodiscard]] bool locked() const;

 protected:
  /// Throws `Error` unless the array holds that type.
  AnyArray(const AnyArray& array, ElementType expected);

 private:
  [[gnu::visibility("hidden")]] static detail::Counted<forebay_array> create(
      ElementType type, const Shape& shape, const std::span<const std::byte>* data, const ArrayPlace& place,
      const ArrayOptions& options);
};

/// Storage for elements of any trivially copyable type. See `AnyArray`, whose members it has.
template <class T>
class Array : public AnyArray {
 public:
  explicit Array(const Shape& shape, const ArrayPlace& place = {}, const ArrayOptions& options = {})
      : AnyArray{element_type, shape, place, options} {}
  Array(const Shape& shape, std::span<const T> data, const ArrayPlace& place = {},
        const ArrayOptions& options = {})
      : AnyArray{element_type, shape, std::as_bytes(data), place, options} {}
  Array(const Shape& shape, std::initializer_list<T> data, const ArrayPlace& place = {},
        const ArrayOptions& options = {})
      : Array{shape, std::span<const T>{data.begin(), data.size()}, place, options} {}

  // These three throw `Error`, and take nothing over, for an array of another type. The templates keep a
  // shape such as {0} from being read as a null handle.
  template <std::same_as<AnyArray> Any>
  explicit Array(const Any& array) : AnyArray{array, element_type} {}
  template <std::same_as<forebay_array> State>
  explicit Array(State* c_handle) : Array{AnyArray{c_handle}} {}
  [[nodiscard]] static Array adopt(forebay_array* c_handle) {
    Array array{c_handle};
    detail::release(c_handle);
    return array;
  }

  [[nodiscard]] static std::size_t workspace_bytes(const Shape& shape) {
    return AnyArray::workspace_bytes(element_type, shape);
  }

  [[nodiscard]] ArrayView<const T> read_host() const { return view(Side::host, Access::read); }
  [[nodiscard]] ArrayView<T> write_host() const { return view(Side::host, Access::write); }
  [[nodiscard]] ArrayView<T> overwrite_host() const { return view(Side::host, Access::overwrite); }
  [[nodiscard]] ArrayView<const T> read_device() const { return view(Side::device, Access::read); }
  [[nodiscard]] ArrayView<T> write_device() const { return view(Side::device, Access::write); }
  [[nodiscard]] ArrayView<T> overwrite_device() const { return view(Side::device, Access::overwrite); }

  /// Reads one element on the host. Throws `Error` for indices out of range.
  template <std::integral... Indices>
  [[nodiscard]] T at(Indices... indices) const {
    const std::size_t flat_index = shape().flat_index(indices...);
    return static_cast<const T*>(data(Side::host, Access::read))[flat_index];
  }

 private:
  static constexpr ElementType element_type = ElementType::of<T>();

  [[nodiscard]] ArrayView<T> view(Side side, Access access) const {
    return {static_cast<T*>(data(side, access)), shape()};
  }
};

}  // namespace forebay
