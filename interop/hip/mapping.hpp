#pragma once

#include "access.hpp"

namespace forebay::hip {

/// What `hipMemCreate` makes: a block of the device, which lasts while a handle or a mapping does.
struct PhysicalMemory {
  static constexpr hipError_t unknown_handle = hipErrorInvalidValue;

  PhysicalMemory(const hipMemAllocationProp& asked, std::size_t size);
  PhysicalMemory(const PhysicalMemory&) = delete;
  PhysicalMemory& operator=(const PhysicalMemory&) = delete;
  ~PhysicalMemory();

  const hipMemAllocationProp properties;
  Gpu& gpu;
  const std::size_t bytes;
  std::byte* const data;
  hipMemGenericAllocationHandle_t handle{};
  std::size_t references = 1;  ///< To `handle`.
};

/// Only copies and fills can use device memory here, so mapped addresses stay inaccessible, and those calls
/// translate them. That gives aliases, and data that outlives a mapping, on every back end.
struct Mapping {
  std::shared_ptr<PhysicalMemory> physical;
  AccessList access;
};

/// Whether `hipMemAddressReserve` gave the address, mapped or not.
[[nodiscard]] bool is_reserved(const void* pointer);

}  // namespace forebay::hip
