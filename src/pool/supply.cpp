#include "pool/supply.hpp"

#include "base/fail.hpp"

namespace forebay::detail {

void Supply::release_all() noexcept {
  std::vector<std::unique_ptr<Region>> regions;
  {
    const std::lock_guard guard{storage_.lock};
    if (!succeeds([&] { regions.reserve(storage_.regions.all().size()); })) return;
    while (!storage_.regions.all().empty()) {
      regions.push_back(storage_.regions.remove(*storage_.regions.all().begin()->second));
    }
    storage_.remove_reserved(storage_.reserved_bytes);
  }
  wait_for_readers();
  for (const auto& region : regions) {
    if (region->holds_slabs()) region->for_each<Slab>([](Slab& slab) { SlabDeleter{}(&slab); });
    release_region(*region);
  }
}

}  // namespace forebay::detail
