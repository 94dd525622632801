#include "source/built_ins.hpp"

#include <algorithm>
#include <array>

#include "source/tokens.hpp"

namespace forebay::pipes {

const BuiltIn* find_built_in(std::string_view name) {
  using enum BuiltIn::End;
  static constexpr auto built_ins = std::to_array<BuiltIn>({
      {"read_pipe", read, 2, true},
      {"write_pipe", write, 2, true},
      {"reserve_read_pipe", read, 2},
      {"reserve_write_pipe", write, 2},
      {"commit_read_pipe", read, 2},
      {"commit_write_pipe", write, 2},
      {"work_group_reserve_read_pipe", read, 2},
      {"work_group_reserve_write_pipe", write, 2},
      {"work_group_commit_read_pipe", read, 2},
      {"work_group_commit_write_pipe", write, 2},
      {"sub_group_reserve_read_pipe", read, 2},
      {"sub_group_reserve_write_pipe", write, 2},
      {"sub_group_commit_read_pipe", read, 2},
      {"sub_group_commit_write_pipe", write, 2},
      {"get_pipe_num_packets", either, 1},
      {"get_pipe_max_packets", either, 1},
  });
  const auto* const found =
      std::find_if(built_ins.begin(), built_ins.end(), [&](const BuiltIn& one) { return one.name == name; });
  return found != built_ins.end() ? found : nullptr;
}

bool is_reservation_word(std::string_view name) {
  return is_one_of(name, {"reserve_id_t", "is_valid_reserve_id", "CLK_NULL_RESERVE_ID"});
}

}  // namespace forebay::pipes
