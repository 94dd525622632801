#pragma once

#include <cstddef>
#include <type_traits>

#if __cplusplus >= 202002L
#include <span>
#endif

/// Marks what CUDA kernels may call too.
#ifdef __CUDACC__
#define FOREBAY_HOST_DEVICE __host__ __device__
#else
#define FOREBAY_HOST_DEVICE
#endif

namespace forebay {

/// Elements that something else keeps alive: a pointer and a length, for kernels and hot loops. It counts
/// nothing and checks nothing, and converts to `std::span`.
template <class T>
class View {
 public:
  constexpr View() noexcept = default;
  FOREBAY_HOST_DEVICE constexpr View(T* data, std::size_t size) noexcept : data_{data}, size_{size} {}
  // NOLINTNEXTLINE(modernize-use-constraints): kernels may be compiled as C++17
  template <class Writable, class = std::enable_if_t<std::is_same_v<const Writable, T>>>
  // NOLINTNEXTLINE(google-explicit-constructor): it adds const, as a pointer does
  FOREBAY_HOST_DEVICE constexpr View(View<Writable> other) noexcept : View{other.data(), other.size()} {}

  [[nodiscard]] FOREBAY_HOST_DEVICE constexpr T* data() const noexcept { return data_; }
  [[nodiscard]] FOREBAY_HOST_DEVICE constexpr std::size_t size() const noexcept { return size_; }
  [[nodiscard]] FOREBAY_HOST_DEVICE constexpr bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] FOREBAY_HOST_DEVICE constexpr T* begin() const noexcept { return data_; }
  [[nodiscard]] FOREBAY_HOST_DEVICE constexpr T* end() const noexcept { return data_ + size_; }
  FOREBAY_HOST_DEVICE constexpr T& operator[](std::size_t index) const noexcept { return data_[index]; }

 private:
  T* data_{};
  std::size_t size_{};
};

}  // namespace forebay

#if __cplusplus >= 202002L
// So that a temporary one converts to `std::span` too.
template <class T>
inline constexpr bool std::ranges::enable_borrowed_range<forebay::View<T>> = true;
#endif
