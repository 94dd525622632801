#pragma once

#include <forebay/block.hpp>

#include <string_view>
#include <vector>

namespace forebay::detail {

/// Prints blocks by label, if there are any. In checked mode it adds where they were allocated, and each
/// label is a finding. `when` completes "3 blocks are live ...".
void list_leaks(const std::vector<BlockInfo>& blocks, std::string_view when);

}  // namespace forebay::detail
