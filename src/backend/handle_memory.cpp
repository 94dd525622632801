#include "backend/handle_memory.hpp"

#include "base/bytes.hpp"
#include "base/fail.hpp"

namespace forebay::detail {
namespace {

void* past(void* at, const PageHandle& handle) noexcept {
  return pointer_to(address_of(at) + handle.bytes);
}

}  // namespace

void HandleMemory::unreserve(void* base, std::size_t bytes) {
  free_addresses(base, bytes);
}

bool HandleMemory::map(void* at, std::span<PageHandle> handles) {
  if (handles.empty()) return true;
  std::size_t created = 0;
  try {
    while (created < handles.size() && create_handle(handles[created])) ++created;
    if (created == handles.size()) {
      attach(at, handles);
      return true;
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) {
      discard_handles(handles.first(created));
      throw;
    }
  } catch (...) {
    discard_handles(handles.first(created));
    throw;
  }
  discard_handles(handles.first(created));
  return false;
}

void HandleMemory::move(void* from, void* to, std::span<const PageHandle> handles) {
  if (handles.empty()) return;
  attach(to, handles);
  try {
    detach(from, handles);
  } catch (...) {
    discard_mappings(to, handles);
    throw;
  }
}

void HandleMemory::unmap(void* at, std::span<const PageHandle> handles) {
  if (handles.empty()) return;
  detach(at, handles);
  discard_handles(handles);
}

void HandleMemory::attach_or_discard(void* at, std::span<const PageHandle> handles) {
  try {
    attach(at, handles);
  } catch (...) {
    discard_handles(handles);
    throw;
  }
}

void HandleMemory::attach(void* at, std::span<const PageHandle> handles) {
  std::size_t mapped = 0;
  try {
    for (void* next = at; mapped < handles.size(); next = past(next, handles[mapped++])) {
      map_handle(next, handles[mapped]);
    }
    grant_access(at, bytes_of(handles));
  } catch (...) {
    discard_mappings(at, handles.first(mapped));
    throw;
  }
}

// Only the first call can fail the operation. After that, rolling back would need calls that can fail too.
void HandleMemory::detach(void* at, std::span<const PageHandle> handles) {
  unmap_handle(at, handles.front());
  discard_mappings(past(at, handles.front()), handles.subspan(1));
}

void HandleMemory::discard_mappings(void* at, std::span<const PageHandle> handles) noexcept {
  for (const PageHandle& each : handles) {
    succeeds_with_retries([&] { unmap_handle(at, each); });
    at = past(at, each);
  }
}

void HandleMemory::discard_handles(std::span<const PageHandle> handles) noexcept {
  for (const PageHandle& each : handles) succeeds_with_retries([&] { release_handle(each); });
}

}  // namespace forebay::detail
