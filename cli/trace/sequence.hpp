#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <type_traits>
#include <utility>

namespace forebay::cli {

/// A vector of plain values that grows by `realloc`. The C library moves a large array's pages instead of
/// copying them, so growing never needs the old and the new array at once, as `std::vector` does.
template <class Value>
class Sequence {
  static_assert(std::is_trivially_copyable_v<Value>);

 public:
  Sequence() = default;
  Sequence(const Sequence& other) {
    resize(other.size_);
    std::copy(other.begin(), other.end(), values_);
  }
  Sequence(Sequence&& other) noexcept { swap(other); }
  Sequence& operator=(Sequence other) noexcept {
    swap(other);
    return *this;
  }
  ~Sequence() { std::free(values_); }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] Value* begin() { return values_; }
  [[nodiscard]] Value* end() { return values_ + size_; }
  [[nodiscard]] const Value* begin() const { return values_; }
  [[nodiscard]] const Value* end() const { return values_ + size_; }
  [[nodiscard]] Value& operator[](std::size_t index) { return values_[index]; }
  [[nodiscard]] const Value& operator[](std::size_t index) const { return values_[index]; }
  [[nodiscard]] const Value& front() const { return values_[0]; }
  [[nodiscard]] Value& back() { return values_[size_ - 1]; }
  [[nodiscard]] const Value& back() const { return values_[size_ - 1]; }

  void push_back(Value value) {
    if (size_ == capacity_) grow(size_ + 1);
    values_[size_++] = value;
  }

  void resize(std::size_t size) {
    if (size > capacity_) grow(size);
    if (size > size_) std::fill(values_ + size_, values_ + size, Value{});
    size_ = size;
  }

 private:
  void grow(std::size_t least) {
    const std::size_t capacity = std::max({least, 2 * capacity_, std::size_t{16}});
    void* const grown = std::realloc(values_, capacity * sizeof(Value));
    if (grown == nullptr) throw std::bad_alloc{};
    values_ = static_cast<Value*>(grown);
    capacity_ = capacity;
  }

  void swap(Sequence& other) noexcept {
    std::swap(values_, other.values_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  Value* values_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace forebay::cli
