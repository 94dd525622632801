#include "backend/backend.hpp"

#include "backend/shared_pages.hpp"
#include "base/fail.hpp"

namespace forebay::detail {
namespace {

[[noreturn]] void no_virtual_memory() {
  fail(ErrorCode::unsupported, "this kind of memory cannot be mapped by pages");
}

}  // namespace

void* MemorySource::reserve(std::size_t /*bytes*/) {
  no_virtual_memory();
}

void MemorySource::unreserve(void* /*base*/, std::size_t /*bytes*/) {
  no_virtual_memory();
}

bool MemorySource::map(void* /*at*/, std::span<PageHandle> /*handles*/) {
  no_virtual_memory();
}

void MemorySource::move(void* /*from*/, void* /*to*/, std::span<const PageHandle> /*handles*/) {
  no_virtual_memory();
}

void MemorySource::unmap(void* /*at*/, std::span<const PageHandle> /*handles*/) {
  no_virtual_memory();
}

std::string MemorySource::lacks(PageKind /*kind*/) {
  return "this kind of memory has pages of one kind only; use a pool of device memory";
}

SharedPages MemorySource::export_pages(const Span& /*wanted*/, void* /*at*/, const PageHandle& /*first*/) {
  no_virtual_memory();
}

PageHandle MemorySource::import_pages(void* /*at*/, const SharedPages& /*pages*/) {
  no_virtual_memory();
}

// NOLINTBEGIN(performance-unnecessary-value-param): overrides keep both
void Backend::launch(NativeStream /*stream*/, std::function<void()> /*function*/,
                     std::vector<Range> /*ranges*/) {
  fail(ErrorCode::unsupported,
       "launch runs host functions on host and sim only; on {}, queue a kernel on the stream's native handle",
       family());
}
// NOLINTEND(performance-unnecessary-value-param)

std::shared_ptr<BackendEvent> Backend::record_barrier() {
  fail(ErrorCode::unsupported, "{} has no barrier over a whole device", family());
}

void Backend::synchronize_device() {
  record_barrier()->synchronize();
}

bool Backend::reaches(const Operand& operand) const noexcept {
  return operand.owner == nullptr || operand.owner == this ||
         operand.owner->memory(operand.memory).abilities().host_accessible;
}

}  // namespace forebay::detail
