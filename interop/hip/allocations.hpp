#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "gpu.hpp"

// What HIP knows of each address. Everything here is thread-safe.
namespace forebay::hip {

class MemoryPool;
struct Mapping;

[[nodiscard]] inline std::uintptr_t address_of(const void* pointer) noexcept {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

enum class Memory : std::uint8_t { device, pinned, registered, managed, mapped };

struct Allocation {
  std::byte* base{};
  std::size_t bytes{};
  Memory memory{};
  Gpu* gpu{};
  unsigned flags{};
  std::shared_ptr<MemoryPool> pool{};  ///< Of stream-ordered memory.
  std::shared_ptr<Mapping> mapping{};  ///< Of mapped memory.
  std::uint32_t id{};                  ///< Set by `add_allocation`.
  std::size_t imports{};               ///< Each import absorbs one free before the real one.
  bool is_variable{};                  ///< Declared `__managed__`, so a reset leaves it to the program.

  [[nodiscard]] bool on_host() const noexcept {
    return memory == Memory::pinned || memory == Memory::registered;
  }
  /// How many of its bytes lie at and after an address inside it.
  [[nodiscard]] std::size_t bytes_from(const void* inside) const noexcept {
    return bytes - static_cast<std::size_t>(static_cast<const std::byte*>(inside) - base);
  }
};

/// False, adding nothing, if it overlaps another.
[[nodiscard]] bool add_allocation(Allocation allocation);
[[nodiscard]] bool any_allocation_in(const void* start, std::size_t bytes);
/// The one that holds the byte at `pointer`.
[[nodiscard]] std::optional<Allocation> find_allocation(const void* pointer);
/// The same; fails with `status` if there is none.
[[nodiscard]] Allocation allocation_at(const void* pointer, hipError_t status = hipErrorInvalidValue);
/// Removes one import of it and returns false, or removes the allocation itself and returns true. Fails if
/// another thread has removed it.
bool remove_allocation(const Allocation& allocation);
void add_import(const Allocation& allocation);
void mark_as_variable(const Allocation& allocation);
/// All of a device's but the variables.
[[nodiscard]] std::vector<Allocation> remove_allocations(const Gpu& gpu);
[[nodiscard]] std::vector<Allocation> remove_variables();

/// Gives back the memory of one that has been removed, after the work queued on `stream`.
void release(const Allocation& allocation, const Stream& stream);
/// Adds one that was just made, or releases it if that fails. Returns its address.
void* track(const Allocation& allocation, const Stream& stream);

}  // namespace forebay::hip
