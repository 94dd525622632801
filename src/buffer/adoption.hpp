#pragma once

#include <vector>

#include "buffer/record.hpp"

// Buffers whose memory something else allocated. Foreign memory joins the address map, and so works wherever
// a pool's block does. A part of a tracked block cannot, since the map's ranges never overlap: it goes on
// being that block's for all but `Buffer::find`.
namespace forebay::detail {

/// After the last handle.
void end_adoption(BufferRecord& record) noexcept;

/// The adopted part of a tracked block that holds the address. It takes no lock while there is no such part.
[[nodiscard]] Buffer find_adopted_part(Address address) noexcept;

/// The adopted memory that lies in no tracked block.
[[nodiscard]] std::vector<BlockInfo> foreign_blocks();

}  // namespace forebay::detail
