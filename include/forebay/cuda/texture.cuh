#pragma once

#include <forebay/c/texture.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

// What `Texture::operator[]` does in a kernel. <forebay/texture.hpp> includes this under nvcc.
// That compiler includes the CUDA runtime in every file by itself.
namespace forebay::detail {

/// An element as words. `T` need not have a default constructor.
template <class T, class Word>
union Words {
  __device__ Words() {}

  static constexpr std::size_t count = sizeof(T) / sizeof(Word);
  Word words[count];
  T value;
};

template <class T, class Word>
__device__ T load_words(const T* element) {
  Words<T, Word> read;
  for (std::size_t word = 0; word < read.count; ++word) {
    read.words[word] = __ldg(reinterpret_cast<const Word*>(element) + word);
  }
  return read.value;
}

/// Through the read-only cache, in the widest words that the type's alignment allows.
template <class T>
__device__ T load(const T* element) {
  if constexpr (alignof(T) >= 16) {
    return load_words<T, uint4>(element);
  } else if constexpr (alignof(T) == 8) {
    return load_words<T, uint2>(element);
  } else if constexpr (alignof(T) == 4) {
    return load_words<T, unsigned>(element);
  } else {
    return load_words<T, std::conditional_t<alignof(T) == 2, unsigned short, unsigned char>>(element);
  }
}

template <class T>
__device__ T fetch(const forebay_texture& view, std::size_t index) {
  if constexpr (sizeof(T) == 4 || sizeof(T) == 8 || sizeof(T) == 16 || sizeof(T) == 32) {
    if (view.native_handle != 0) {
      using Texel =
          std::conditional_t<sizeof(T) == 4, unsigned, std::conditional_t<sizeof(T) == 8, uint2, uint4>>;
      Words<T, Texel> read;
      const std::size_t first = view.first_texel + index * read.count;
      for (std::size_t texel = 0; texel < read.count; ++texel) {
        read.words[texel] = tex1Dfetch<Texel>(view.native_handle, static_cast<int>(first + texel));
      }
      return read.value;
    }
  }
  return load(static_cast<const T*>(view.data) + index);
}

}  // namespace forebay::detail
