#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

// How a trace names Kokkos's memory spaces. All inline, so that the command's reader agrees with the tool.
namespace forebay::kokkos {

/// `PoolSpace::name()`.
inline constexpr std::string_view pool_space_name = "ForebayPool";

struct SpaceSource {
  std::string
      name;  ///< What `--source` takes, as the reader of Forebay's format derives it from the next two.
  std::string device;
  std::string allocator;
  bool accelerator{};
};

/// Kokkos does not tell a tool which GPU a space is on, so the space stands for the device.
[[nodiscard]] inline SpaceSource source_of_space(std::string_view space) {
  constexpr auto on_accelerators =
      std::to_array<std::string_view>({"Cuda", "CudaUVM", "HIP", "HIPManaged", "SYCLDeviceUSM",
                                       "SYCLSharedUSM", "OpenMPTargetSpace", "OpenACCSpace"});
  if (space == "Host") return {"host", "host", "Kokkos"};
  if (std::find(on_accelerators.begin(), on_accelerators.end(), space) == on_accelerators.end())
    return {std::string{space}, "Kokkos", std::string{space}};
  const std::string device = std::string{"kokkos:"}.append(space);
  return {device, device, "Kokkos", true};
}

}  // namespace forebay::kokkos
