#pragma once

#include <cstdint>

// The binary layout of DLPack 1.0's tensors. Debian's header is of 0.6, which has no versioned form.
namespace forebay::python::dlpack {

struct Layout {
  void* data{};
  std::int32_t device_type{};
  std::int32_t device_number{};
  std::int32_t rank{};
  std::uint8_t type_code{};
  std::uint8_t type_bits{};
  std::uint16_t type_lanes = 1;
  std::int64_t* shape{};
  std::int64_t* strides{};  ///< In elements.
  std::uint64_t byte_offset{};
};

struct Tensor {
  static constexpr const char* capsule_name = "dltensor";

  Layout layout{};
  void* context{};
  void (*deleter)(Tensor* self){};
};

struct VersionedTensor {
  static constexpr const char* capsule_name = "dltensor_versioned";

  std::uint32_t major = 1;
  std::uint32_t minor = 0;
  void* context{};
  void (*deleter)(VersionedTensor* self){};
  std::uint64_t flags{};
  Layout layout{};
};

}  // namespace forebay::python::dlpack
