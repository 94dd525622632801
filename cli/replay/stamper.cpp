#include "replay/stamper.hpp"

#include <forebay/forebay.h>
#include <forebay/copy.hpp>
#include <forebay/pool.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <string>
#include <utility>

#include "failure.hpp"
#include "output/format.hpp"

namespace forebay::cli {
namespace {

constexpr std::size_t stamp_gap = 4096;
using Stamp = std::array<std::byte, 8>;

/// Visits the offset and length of each stamp in a range: the first word, the first word of every page of
/// addresses, and the last word. Blocks that wrongly share a page therefore write over each other.
template <class Visit>
void for_each_stamp(const std::byte* data, std::size_t bytes, const Visit& visit) {
  const std::size_t last = (bytes - 1) / sizeof(Stamp) * sizeof(Stamp);
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  for (std::size_t offset = 0; offset < last; offset += stamp_gap - (address + offset) % stamp_gap) {
    visit(offset, sizeof(Stamp));
  }
  visit(last, bytes - last);
}

/// Keeps the first wrong byte. The stream writes it, and the host reads it only after synchronising.
class Verdict {
 public:
  void compare(const StampedBlock& block, std::size_t offset, const std::byte* found, const Stamp& expected,
               std::size_t length) {
    if (std::memcmp(found, expected.data(), length) == 0 || !fault_.empty()) return;
    std::size_t at = 0;
    while (at < length - 1 && found[at] == expected.at(at)) ++at;
    fault_ = text_of("wrong byte at offset {} of allocation {} ({} bytes): wrote {:#04x}, read {:#04x}",
                     offset + at, block.serial, block.bytes, std::to_integer<int>(expected.at(at)),
                     std::to_integer<int>(found[at]));
  }

  void report() const {
    if (!fault_.empty()) throw WorkFailed{fault_};
  }

 private:
  std::string fault_;
};

class LaunchStamper final : public Stamper {
 public:
  explicit LaunchStamper(const Stream& stream) : stream_{stream} {}

  void stamp(Blocks blocks) override {
    const std::vector<Range> writes = ranges_of(blocks);
    stream_.launch(
        [blocks = std::move(blocks)] {
          for (const StampedBlock& block : blocks) write_stamps(block);
        },
        {}, writes);
  }

  void check(Blocks blocks) override {
    const std::vector<Range> reads = ranges_of(blocks);
    stream_.launch(
        [blocks = std::move(blocks), verdict = verdict_] {
          for (const StampedBlock& block : blocks) check_stamps(block, *verdict);
        },
        reads, {});
  }

  void settle() override {
    stream_.synchronize();
    verdict_->report();
  }

 private:
  static std::vector<Range> ranges_of(const Blocks& blocks) {
    std::vector<Range> ranges;
    for (const StampedBlock& block : blocks) ranges.push_back({block.data, block.bytes});
    return ranges;
  }

  // Odd multipliers make it differ between blocks, and between pages of one block, in its first byte too.
  static Stamp stamp_at(const StampedBlock& block, std::size_t offset) {
    const std::uint64_t mixed = block.serial * 0x9E3779B97F4A7C15 + offset * 0xD1B54A32D192ED03;
    return std::bit_cast<Stamp>(mixed ^ (mixed >> 32));
  }

  static void write_stamps(const StampedBlock& block) {
    for_each_stamp(block.data, block.bytes, [&](std::size_t offset, std::size_t length) {
      std::memcpy(block.data + offset, stamp_at(block, offset).data(), length);
    });
  }

  static void check_stamps(const StampedBlock& block, Verdict& verdict) {
    for_each_stamp(block.data, block.bytes, [&](std::size_t offset, std::size_t length) {
      verdict.compare(block, offset, block.data + offset, stamp_at(block, offset), length);
    });
  }

  Stream stream_;
  std::shared_ptr<Verdict> verdict_ = std::make_shared<Verdict>();  // Queued work may outlive the stamper.
};

class CopyStamper final : public Stamper {
 public:
  CopyStamper(const Stream& stream, std::size_t staging_bytes)
      : stream_{stream},
        pinned_{stream.device().default_pool(MemoryKind::pinned)},
        capacity_{staging_bytes},
        staging_{static_cast<std::byte*>(pinned_.allocate(staging_bytes, stream))} {}
  CopyStamper(const CopyStamper&) = delete;
  CopyStamper& operator=(const CopyStamper&) = delete;
  ~CopyStamper() override { forebay_free(pinned_.c_handle(), staging_, stream_.c_handle()); }

  void stamp(Blocks blocks) override {
    for (const StampedBlock& block : blocks) fill(block.data, value_of(block), block.bytes, stream_);
  }

  void check(Blocks blocks) override {
    for (const StampedBlock& block : blocks) {
      for (std::size_t offset = 0; offset < block.bytes; offset += capacity_) {
        const std::size_t bytes = std::min(capacity_, block.bytes - offset);
        if (bytes > capacity_ - used_) empty_staging();
        copy(staging_ + used_, block.data + offset, bytes, stream_);
        pieces_.push_back({block, offset, bytes, staging_ + used_});
        used_ += bytes;
      }
    }
  }

  void settle() override {
    empty_staging();
    verdict_.report();
  }

 private:
  struct Piece {
    StampedBlock block;
    std::size_t offset;
    std::size_t bytes;
    const std::byte* copy;
  };

  void empty_staging() {
    stream_.synchronize();
    for (const Piece& piece : std::exchange(pieces_, {})) {
      Stamp expected;
      expected.fill(std::byte{value_of(piece.block)});
      for_each_stamp(
          piece.block.data + piece.offset, piece.bytes, [&](std::size_t offset, std::size_t length) {
            verdict_.compare(piece.block, piece.offset + offset, piece.copy + offset, expected, length);
          });
    }
    used_ = 0;
  }

  // Never 0, which is what fresh memory holds; a prime period does not fall into step with a program's loops.
  static std::uint8_t value_of(const StampedBlock& block) {
    return static_cast<std::uint8_t>(1 + block.serial % 251);
  }

  Stream stream_;
  Pool pinned_;
  std::size_t capacity_;
  std::byte* staging_;
  std::size_t used_ = 0;
  std::vector<Piece> pieces_;
  Verdict verdict_;
};

}  // namespace

std::unique_ptr<Stamper> make_launch_stamper(const Stream& stream) {
  return std::make_unique<LaunchStamper>(stream);
}

std::unique_ptr<Stamper> make_copy_stamper(const Stream& stream, std::size_t staging_bytes) {
  return std::make_unique<CopyStamper>(stream, (staging_bytes + stamp_gap - 1) / stamp_gap * stamp_gap);
}

}  // namespace forebay::cli
