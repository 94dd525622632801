#pragma once

#include <forebay/c/texture.h>

#include <forebay/buffer.hpp>
#include <forebay/error.hpp>
#include <forebay/view.hpp>

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#ifdef __CUDACC__
#include <forebay/cuda/texture.cuh>
#endif

namespace forebay {

/// A pointer that no texture can view. Its code is `invalid_argument`.
class FOREBAY_API TextureError : public Error {
 public:
  enum class Reason : std::uint8_t {
    untracked,      ///< No buffer was given, and none holds it.
    out_of_bounds,  ///< It is outside the buffer's whole elements, aligned or not.
    misaligned,     ///< It is not a whole number of elements from the buffer's start.
  };

  TextureError(Reason reason, const std::string& message)
      : Error{ErrorCode::invalid_argument, message}, reason_{reason} {}

  [[nodiscard]] Reason reason() const noexcept { return reason_; }

 private:
  Reason reason_;
};

namespace detail {
[[nodiscard]] FOREBAY_API forebay_texture make_texture(const void* pointer, std::size_t element_bytes,
                                                       const Buffer& buffer);
}

/// A read-only view from one element of a buffer to its last, which kernels read through the device's texture
/// unit where they can, and with plain loads elsewhere. Pass it to a kernel by value. It does not keep the
/// buffer alive, and a kernel must not write the elements that it reads through one. Thread-safe.
template <class T>
class Texture {
  static_assert(std::is_trivially_copyable_v<T>, "a texture's elements are read as raw words");

 public:
  constexpr Texture() noexcept = default;
  /// Finds the buffer. Null gives an empty view. Throws `TextureError`, or `Error` if the driver fails.
  /// Inside a CUDA kernel it checks nothing, uses plain loads, and has a `size` of 0.
  FOREBAY_HOST_DEVICE explicit Texture(const T* pointer) {
#ifdef __CUDA_ARCH__
    view_.data = pointer;
#else
    view_ = detail::make_texture(pointer, sizeof(T), {});
#endif
  }
  /// The same, with no search unless `buffer` is invalid.
  Texture(const T* pointer, const Buffer& buffer) : view_{detail::make_texture(pointer, sizeof(T), buffer)} {}
  /// All of a buffer's whole elements, which may be none.
  explicit Texture(const Buffer& buffer)
      : Texture{buffer.bytes() >= sizeof(T) ? buffer.data<const T>() : nullptr, buffer} {}
  /// Plain loads of any memory, unchecked.
  FOREBAY_HOST_DEVICE constexpr explicit Texture(View<const T> elements) noexcept
      : view_{elements.data(), elements.size(), 0, 0} {}

  /// Unchecked. The CPU may call it wherever it may read `data()`.
  FOREBAY_HOST_DEVICE std::remove_const_t<T> operator[](std::size_t index) const noexcept {
#ifdef __CUDA_ARCH__
    return detail::fetch<std::remove_const_t<T>>(view_, index);
#else
    return data()[index];
#endif
  }

  [[nodiscard]] FOREBAY_HOST_DEVICE const T* data() const noexcept {
    return static_cast<const T*>(view_.data);
  }
  [[nodiscard]] FOREBAY_HOST_DEVICE std::size_t size() const noexcept { return view_.size; }
  [[nodiscard]] FOREBAY_HOST_DEVICE bool empty() const noexcept { return view_.size == 0; }
  /// All of it, for `Stream::launch`.
  [[nodiscard]] Range range() const noexcept { return {data(), size() * sizeof(T)}; }
  /// The driver's object (`cudaTextureObject_t`, an `image1d_buffer_t`'s `cl_mem`); 0 for plain loads.
  [[nodiscard]] FOREBAY_HOST_DEVICE std::uint64_t native_handle() const noexcept {
    return view_.native_handle;
  }
  /// The same view for the C API, and for `opencl::set_texture`.
  [[nodiscard]] const forebay_texture& c_view() const noexcept { return view_; }

 private:
  forebay_texture view_{};
};

}  // namespace forebay
