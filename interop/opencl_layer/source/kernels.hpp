#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

// What the host must know of a rewritten program. Binaries carry it, so a change needs a new `binary_magic`.
namespace forebay::pipes {

struct PipeParameter {
  std::uint32_t index = 0;
  std::string name;
  std::string packet_type;
  std::string spelling;           ///< of that type in the rewritten source
  std::uint32_t packet_size = 0;  ///< 0 unless the type is a built-in one
  bool writes = false;

  static auto fields(auto& self) {
    return std::tie(self.index, self.name, self.packet_type, self.spelling, self.packet_size, self.writes);
  }
};

struct PipeKernel {
  std::string name;
  std::vector<PipeParameter> pipes;
  bool may_watch = true;  ///< it may wait for the other end of a pipe, or count packets

  static auto fields(auto& self) { return std::tie(self.name, self.pipes, self.may_watch); }
};

}  // namespace forebay::pipes
