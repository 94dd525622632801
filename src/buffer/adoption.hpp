#pragma once

#include <vector>

#include "buffer/record.hpp"

// Buffers over memory that something else allocated. Foreign memory joins the address map, and so works
// wherever a pool's block does. A part of a tracked block cannot join, since the map's ranges never overlap.
// So only `Buffer::find` sees such a part, and every other lookup finds the enclosing block.
namespace forebay::detail {

/// After the last handle.
void end_adoption(BufferRecord& record) noexcept;

/// The adopted part of a tracked block that holds the address. It takes no lock while there is no such part.
[[nodiscard]] Buffer find_adopted_part(Address address) noexcept;

/// The adopted memory that lies in no tracked block.
[[nodiscard]] std::vector<BlockInfo> foreign_blocks();

}  // namespace forebay::detail
