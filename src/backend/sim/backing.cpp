#include "backend/sim/backing.hpp"

#include "backend/backend.hpp"
#include "backend/host/shared_files.hpp"
#include "backend/host/system_pages.hpp"
#include "base/immortal.hpp"
#include "base/virtual_memory.hpp"

namespace forebay::detail {
namespace {

// Small pages, since a test may fill a device larger than the machine and touch a few bytes of each block.
class OpenBacking final : public Backing {
 public:
  void* allocate(std::size_t bytes, std::size_t alignment) override {
    return allocate_whole(bytes, alignment, PageSize::small);
  }
  void release(void* base, std::size_t bytes) override { release_whole(base, bytes); }

  void* reserve(std::size_t bytes) override { return reserve_addresses(bytes, page_bytes); }
  void unreserve(void* base, std::size_t bytes) override { release_addresses(base, bytes); }
  bool commit(void* at, std::size_t bytes) override { return commit_pages(at, bytes, PageSize::small); }
  void decommit(void* at, std::size_t bytes) override { decommit_pages(at, bytes); }
  bool attach(Span part, int file, std::size_t offset) override { return map_file(part, file, offset); }
  void detach(Span part) override { decommit_pages(pointer_to(part.begin), part.bytes()); }
};

}  // namespace

Backing& open_backing() {
  return immortal<OpenBacking>();
}

}  // namespace forebay::detail
