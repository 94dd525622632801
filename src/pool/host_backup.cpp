#include "pool/host_backup.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "pool/pool_state.hpp"

namespace forebay::detail {
namespace {

// Copying this much takes about a millisecond. That hides a driver call, and hardly delays the first unmap.
constexpr std::size_t store_bytes = 64 * mib;

}  // namespace

Transfers::~Transfers() {
  succeeds_with_retries([&] { finish(); });
  for (NativeStream each : streams_) {
    if (each != nullptr) backend().destroy_stream(each);
  }
}

Backend& Transfers::backend() const noexcept {
  ++pool_.storage().driver_calls;
  return pool_.device().backend();
}

NativeStream Transfers::stream() {
  NativeStream& current = streams_[turn_ % max_streams];
  if (current == nullptr) current = backend().create_stream();
  finished_ = false;
  return current;
}

Operand Transfers::on_device(Span span) const noexcept {
  return {pointer_to(span.begin), &pool_.device().backend(), pool_.settings().memory};
}

void Transfers::download(std::byte* to, Span from) {
  backend().copy(stream(), {to, &pool_.device().backend(), MemoryKind::pinned}, on_device(from),
                 from.bytes());
}

void Transfers::upload(Span to, const std::byte* from) {
  backend().copy(stream(), on_device(to),
                 {pointer_to(address_of(from)), &pool_.device().backend(), MemoryKind::pinned}, to.bytes());
}

void Transfers::zero(Span span) {
  backend().fill(stream(), on_device(span), 0, span.bytes());
}

std::shared_ptr<BackendEvent> Transfers::record() {
  return backend().record(stream());
}

void Transfers::finish() {
  for (NativeStream each : streams_) {
    if (each != nullptr && !finished_) backend().synchronize(each);
  }
  finished_ = true;
}

MemorySource& HostBackup::source() const noexcept {
  ++pool_.storage().driver_calls;
  return pool_.device().backend().memory(MemoryKind::pinned);
}

bool HostBackup::provide(std::size_t index, std::size_t bytes) {
  Store& store = stores_[index];
  if (store.bytes == bytes) return true;
  release(store);
  store.data = static_cast<std::byte*>(source().allocate(bytes, cache_line_bytes));
  if (store.data == nullptr) return false;
  pool_.kept_bytes += store.bytes = bytes;
  return true;
}

void HostBackup::release(Store& store) noexcept {
  if (store.data != nullptr) succeeds_with_retries([&] { source().release(store.data, store.bytes); });
  pool_.kept_bytes -= std::exchange(store, {}).bytes;
}

bool HostBackup::save(const std::vector<Span>& spans, Transfers& transfers, std::vector<Progress>& progress) {
  std::size_t left = 0;
  for (const Span& each : spans) left += each.bytes();
  const std::size_t count = (left + store_bytes - 1) / store_bytes;
  for (; stores_.size() > count; stores_.pop_back()) release(stores_.back());
  stores_.resize(count);
  std::size_t spare = 0;
  for (const Store& each : stores_) spare += each.bytes;
  // The system would grant more than it has, and kill the process during the copy.
  if (left > spare && left - spare > source().info().free_bytes) return false;

  auto next = spans.begin();
  Span rest;
  for (std::size_t index = 0; index < count; ++index, transfers.rotate()) {
    if (!provide(index, std::min(left, store_bytes))) return false;
    const Store& store = stores_[index];
    for (std::size_t used = 0; used < store.bytes;) {
      if (rest.bytes() == 0) rest = *next++;
      const Span part{rest.begin, rest.begin + std::min(rest.bytes(), store.bytes - used)};
      pieces_.push_back({part, store.data + used, store.data});
      transfers.download(store.data + used, part);
      used += part.bytes();
      rest.begin = part.end;
    }
    left -= store.bytes;
    progress.push_back({transfers.record(), rest.begin});
  }
  return true;
}

template <class Visit>
void HostBackup::for_each_part(Span pages, const Visit& visit) const {
  const auto before = [&](const Piece& each) { return each.span.end <= pages.begin; };
  for (auto each = std::partition_point(pieces_.begin(), pieces_.end(), before);
       each != pieces_.end() && each->span.begin < pages.end; ++each) {
    const Span part = each->span.within(pages);
    visit(part, each->copy + (part.begin - each->span.begin));
  }
}

void HostBackup::restore(Span pages, Transfers& transfers) const {
  for_each_part(pages, [&](Span part, const std::byte* copy) { transfers.upload(part, copy); });
}

std::size_t HostBackup::bytes_in(Span pages) const noexcept {
  std::size_t bytes = 0;
  for_each_part(pages, [&](Span part, const std::byte* /*copy*/) { bytes += part.bytes(); });
  return bytes;
}

void HostBackup::narrow_to(const std::vector<Span>& spans) noexcept {
  std::erase_if(pieces_, [&](const Piece& piece) {
    const auto next = std::partition_point(spans.begin(), spans.end(),
                                           [&](const Span& each) { return each.end <= piece.span.begin; });
    return next == spans.end() || next->begin >= piece.span.end;
  });
}

void HostBackup::trim() noexcept {
  auto piece = pieces_.begin();
  for (Store& store : stores_) {
    const auto first = piece;
    while (piece != pieces_.end() && piece->store == store.data) ++piece;
    if (piece == first) release(store);
  }
}

}  // namespace forebay::detail
