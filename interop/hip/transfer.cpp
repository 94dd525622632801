#include "transfer.hpp"

#include <forebay/copy.hpp>

#include <algorithm>

#include "allocations.hpp"
#include "mapping.hpp"

namespace forebay::hip {
namespace {

// Large enough that queueing a copy of it costs little beside the copy.
constexpr std::size_t largest_pattern_bytes = std::size_t{1} << 20;

std::size_t multiply_add(std::size_t first, std::size_t second, std::size_t addend) {
  std::size_t result = 0;
  require(!__builtin_mul_overflow(first, second, &result) && !__builtin_add_overflow(result, addend, &result),
          "the range runs past the end of memory");
  return result;
}

bool is_empty(const hipExtent& extent) noexcept {
  return extent.width == 0 || extent.height == 0 || extent.depth == 0;
}

/// One side of a transfer, whose bounds and rights have been checked.
class Side {
 public:
  Side(const Box& box, const hipExtent& extent, hipMemAccessFlags need)
      : box_{box}, allocation_{find_allocation(box.base)} {
    require(box.base != nullptr, "a pointer is null");
    check_shape(extent);
    const std::size_t end = multiply_add(1, offset_of(extent.height - 1, extent.depth - 1), extent.width);
    static_cast<void>(multiply_add(1, address_of(box.base), end));
    if (!allocation_) {
      require(!is_reserved(box.base), "nothing is mapped at that reserved address");
    } else if (allocation_->memory == Memory::mapped) {
      gather_mappings(end, need);
    } else if (end > allocation_->bytes_from(box.base)) {
      // What lies beyond a registered range may well be the caller's too.
      require(allocation_->memory == Memory::registered, "the range runs past its allocation");
      allocation_.reset();
    }
  }

  [[nodiscard]] bool pageable() const noexcept { return !allocation_; }
  /// Null for memory that the host can touch.
  [[nodiscard]] Gpu* gpu() const noexcept {
    const bool on_device = allocation_ && !allocation_->on_host() && allocation_->memory != Memory::managed;
    return on_device ? allocation_->gpu : nullptr;
  }

  [[nodiscard]] std::size_t offset_of(std::size_t row, std::size_t plane) const {
    const std::size_t in_plane = multiply_add(1, box_.corner.y, row);
    const std::size_t rows = multiply_add(multiply_add(1, box_.corner.z, plane), box_.rows, in_plane);
    return multiply_add(rows, box_.pitch, box_.corner.x);
  }

  /// The longest run of bytes at an offset that is contiguous in Forebay's memory.
  [[nodiscard]] std::span<std::byte> run_at(std::size_t offset, std::size_t bytes) const {
    auto* const at = reinterpret_cast<std::byte*>(address_of(box_.base) + offset);
    if (mappings_.empty()) return {at, bytes};
    const Allocation& mapped = *std::prev(std::ranges::upper_bound(mappings_, at, {}, &Allocation::base));
    return {mapped.mapping->physical->data + (at - mapped.base), std::min(bytes, mapped.bytes_from(at))};
  }

  [[nodiscard]] bool rows_adjoin(const hipExtent& extent) const noexcept {
    return box_.pitch == extent.width;
  }
  [[nodiscard]] bool planes_adjoin(const hipExtent& extent) const noexcept {
    return box_.rows == extent.height;
  }

 private:
  void check_shape(const hipExtent& extent) const {
    if (extent.height == 1 && extent.depth == 1 && box_.pitch == 0) return;
    require(multiply_add(1, box_.corner.x, extent.width) <= box_.pitch, "a row is wider than the pitch");
    require(extent.depth == 1 || multiply_add(1, box_.corner.y, extent.height) <= box_.rows,
            "a plane has more rows than its pitched pointer");
  }

  void gather_mappings(std::size_t bytes, hipMemAccessFlags need) {
    for (std::size_t offset = 0; offset < bytes;) {
      const void* const at = reinterpret_cast<const void*>(address_of(box_.base) + offset);
      const Allocation& next = mappings_.emplace_back(allocation_at(at));
      require(next.mapping && next.mapping->access.any_device_may(need),
              "the mapping does not allow this; call hipMemSetAccess");
      offset += next.bytes_from(at);
    }
  }

  Box box_;
  std::optional<Allocation> allocation_;
  std::vector<Allocation> mappings_;
};

/// Calls `action(row, plane, bytes)` for each stretch that has no gap on either side.
template <class Action>
void for_each_stretch(const Side& first, const Side& second, hipExtent extent, const Action& action) {
  if (first.rows_adjoin(extent) && second.rows_adjoin(extent)) {
    const bool whole = first.planes_adjoin(extent) && second.planes_adjoin(extent);
    extent = whole ? hipExtent{extent.width * extent.height * extent.depth, 1, 1}
                   : hipExtent{extent.width * extent.height, 1, extent.depth};
  }
  for (std::size_t plane = 0; plane < extent.depth; ++plane) {
    for (std::size_t row = 0; row < extent.height; ++row) action(row, plane, extent.width);
  }
}

void copy_stretch(const Side& to, std::size_t to_offset, const Side& from, std::size_t from_offset,
                  std::size_t bytes, const Stream& stream) {
  for (std::size_t done = 0; done < bytes;) {
    const auto target = to.run_at(to_offset + done, bytes - done);
    const auto source = from.run_at(from_offset + done, target.size());
    if (target.data() != source.data()) copy(target.data(), source.data(), source.size(), stream);
    done += source.size();
  }
}

void check_direction(const Side& to, const Side& from, hipMemcpyKind kind) {
  const bool to_device = kind == hipMemcpyHostToDevice || kind == hipMemcpyDeviceToDevice;
  const bool from_device = kind == hipMemcpyDeviceToHost || kind == hipMemcpyDeviceToDevice;
  // Freed device memory would otherwise be taken for the host's.
  require(!(to_device && to.pageable()) && !(from_device && from.pageable()),
          "a side that the kind calls the device's is in no live HIP allocation");
}

bool must_wait(const Side& side, Call call, const Queue& queue) noexcept {
  return side.pageable() || call == Call::complete || (call == Call::blocking && side.gpu() != &queue.gpu());
}

/// A fill's source: one byte, or host memory that repeats a longer pattern until the stream has used it.
class Pattern {
 public:
  Pattern(std::span<const std::byte> unit, std::size_t bytes)
      : first_{std::to_integer<std::uint8_t>(unit[0])} {
    if (std::ranges::count(unit, unit[0]) == std::ssize(unit)) return;
    repeats_ = std::make_shared<std::vector<std::byte>>(std::min(bytes, largest_pattern_bytes));
    for (std::size_t i = 0; i < repeats_->size(); i += unit.size()) std::ranges::copy(unit, &(*repeats_)[i]);
  }

  /// Queues the start of the run, and returns how many bytes that was.
  [[nodiscard]] std::size_t write(std::span<std::byte> run, const Stream& stream) const {
    if (!repeats_) {
      fill(run.data(), first_, run.size(), stream);
      return run.size();
    }
    const std::size_t bytes = std::min(run.size(), repeats_->size());
    copy(run.data(), repeats_->data(), bytes, stream);
    try {
      stream.call([keep = repeats_] {});
    } catch (...) {
      stream.synchronize();
      throw;
    }
    return bytes;
  }

 private:
  std::uint8_t first_;
  std::shared_ptr<std::vector<std::byte>> repeats_;
};

}  // namespace

void copy_box(const Box& to, const Box& from, const hipExtent& extent, hipMemcpyKind kind, Queue& queue,
              Call call) {
#if FOREBAY_HIP_SINCE(6, 1)
  if (kind == hipMemcpyDeviceToDeviceNoCU) kind = hipMemcpyDeviceToDevice;
#endif
  require(static_cast<unsigned>(kind) <= hipMemcpyDefault, "unknown kind of copy",
          hipErrorInvalidMemcpyDirection);
  if (is_empty(extent)) return;
  const Side target{to, extent, hipMemAccessFlagsProtReadWrite};
  const Side source{from, extent, hipMemAccessFlagsProtRead};
  check_direction(target, source, kind);
  if (call != Call::async) {
    for (const Gpu* owner : {target.gpu(), source.gpu()}) {
      if (owner != nullptr && owner != &queue.gpu()) owner->null_queue->synchronize();
    }
  }
  queue.submit([&](const Stream& stream) {
    for_each_stretch(target, source, extent, [&](std::size_t row, std::size_t plane, std::size_t bytes) {
      copy_stretch(target, target.offset_of(row, plane), source, source.offset_of(row, plane), bytes, stream);
    });
  });
  if (must_wait(target, call, queue) || must_wait(source, call, queue)) queue.synchronize();
}

void fill_box(const Box& to, std::span<const std::byte> pattern, const hipExtent& extent, Queue& queue,
              Call call) {
  if (is_empty(extent)) return;
  const Side target{to, extent, hipMemAccessFlagsProtReadWrite};
  require(!target.pageable(), "the range is not inside a live HIP allocation");
  require(address_of(to.base) % pattern.size() == 0, "the pointer is not aligned to the value's size");
  const Pattern source{pattern, extent.width};
  queue.submit([&](const Stream& stream) {
    for_each_stretch(target, target, extent, [&](std::size_t row, std::size_t plane, std::size_t bytes) {
      const std::size_t offset = target.offset_of(row, plane);
      for (std::size_t done = 0; done < bytes;) {
        done += source.write(target.run_at(offset + done, bytes - done), stream);
      }
    });
  });
  if (must_wait(target, call, queue)) queue.synchronize();
}

}  // namespace forebay::hip
