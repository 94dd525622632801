#pragma once

#include "output/progress.hpp"
#include "replay/rig.hpp"

namespace forebay::cli {

/// Runs the script on a fresh pool, stamping each block and checking the stamps at its free. Throws
/// `WorkFailed` for a wrong byte, and for a block that is misaligned or overlaps a live one.
void verify(const Script& script, const Setting& setting, Progress& progress);

}  // namespace forebay::cli
