#include "backend/handle_memory.hpp"

#include "base/bytes.hpp"
#include "base/fail.hpp"

namespace forebay::detail {
namespace {

void* page_at(void* base, std::size_t index) noexcept {
  return pointer_to(address_of(base) + index * page_bytes);
}

}  // namespace

void HandleMemory::unreserve(void* base, std::size_t bytes) {
  retry_clean_up();
  clear_stale_mappings(base, bytes);
  free_addresses(base, bytes);
}

bool HandleMemory::map(void* at, std::span<PageHandle> pages) {
  if (pages.empty()) return true;
  retry_clean_up();
  std::size_t created = 0;
  try {
    while (created < pages.size()) {
      const std::size_t count = create_pages(pages.subspan(created));
      if (count == 0) {
        discard_pages(pages.first(created));
        return false;
      }
      created += count;
    }
    attach(at, pages);
    return true;
  } catch (const Error& error) {
    discard_pages(pages.first(created));
    if (error.code() == ErrorCode::out_of_memory) return false;
    throw;
  } catch (...) {
    discard_pages(pages.first(created));
    throw;
  }
}

void HandleMemory::move(void* from, void* to, std::span<const PageHandle> pages) {
  if (pages.empty()) return;
  attach(to, pages);
  try {
    detach(from, pages);
  } catch (...) {
    discard_mappings(to, pages);
    throw;
  }
}

void HandleMemory::unmap(void* at, std::span<const PageHandle> pages) {
  if (pages.empty()) return;
  detach(at, pages);
  discard_pages(pages);
}

void HandleMemory::retry_clean_up() noexcept {
  const std::scoped_lock lock{mutex_};
  std::erase_if(stale_mappings_, [this](const Mapping& stale) {
    return succeeds([&] { static_cast<void>(unmap_pages(stale.at, {&stale.page, 1})); });
  });
  std::erase_if(unreleased_, [this](const PageHandle& page) {
    return succeeds([&] { static_cast<void>(release_pages({&page, 1})); });
  });
}

void HandleMemory::attach(void* at, std::span<const PageHandle> pages) {
  clear_stale_mappings(at, pages.size() * page_bytes);
  std::size_t mapped = 0;
  try {
    while (mapped < pages.size()) mapped += map_pages(page_at(at, mapped), pages.subspan(mapped));
    grant_access(at, pages.size() * page_bytes);
  } catch (...) {
    discard_mappings(at, pages.first(mapped));
    throw;
  }
}

// Only the first call can fail the operation. After it, going back would take calls that can fail too,
// whereas a mapping that is left over harms nothing until its address is needed.
void HandleMemory::detach(void* at, std::span<const PageHandle> pages) {
  const std::size_t count = unmap_pages(at, pages);
  discard_mappings(page_at(at, count), pages.subspan(count));
}

void HandleMemory::discard_mappings(void* at, std::span<const PageHandle> pages) noexcept {
  std::size_t done = 0;
  if (!succeeds([&] {
        while (done < pages.size()) done += unmap_pages(page_at(at, done), pages.subspan(done));
      })) {
    succeeds([&] {
      const std::scoped_lock lock{mutex_};
      for (; done < pages.size(); ++done) stale_mappings_.push_back({page_at(at, done), pages[done]});
    });
    retry_clean_up();
  }
}

void HandleMemory::discard_pages(std::span<const PageHandle> pages) noexcept {
  if (!succeeds([&] {
        while (!pages.empty()) pages = pages.subspan(release_pages(pages));
      })) {
    succeeds([&] {
      const std::scoped_lock lock{mutex_};
      unreleased_.insert(unreleased_.end(), pages.begin(), pages.end());
    });
    retry_clean_up();
  }
}

void HandleMemory::clear_stale_mappings(void* at, std::size_t bytes) {
  const std::scoped_lock lock{mutex_};
  for (auto stale = stale_mappings_.begin(); stale != stale_mappings_.end();) {
    if (address_of(stale->at) - address_of(at) < bytes) {
      static_cast<void>(unmap_pages(stale->at, {&stale->page, 1}));
      stale = stale_mappings_.erase(stale);
    } else {
      ++stale;
    }
  }
}

}  // namespace forebay::detail
