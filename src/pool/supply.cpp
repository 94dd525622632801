#include "pool/supply.hpp"

namespace forebay::detail {

void Supply::release_all() noexcept {
  Regions::ByBase regions;
  {
    const std::lock_guard guard{storage_.lock};
    regions = storage_.regions.remove_all();
    storage_.remove_reserved(storage_.reserved_bytes);
  }
  wait_for_readers();
  for (const auto& [base, region] : regions) {
    if (region->holds_slabs()) region->for_each<Slab>([](Slab& slab) { SlabDeleter{}(&slab); });
    release_region(*region);
  }
}

}  // namespace forebay::detail
