#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "pool/block.hpp"

namespace forebay::detail {

/// Recycles `Block` records. They last as long as the store, so a lookup that races a free reads a record.
class BlockStore {
 public:
  /// Every operation leaves this many records spare, so that adding pages which the driver has already mapped
  /// cannot fail.
  static constexpr std::size_t max_per_cut = 2;

  /// Preallocates the records for a whole operation, before it changes anything.
  void top_up(std::size_t records = max_per_operation + max_per_cut) {
    if (spare_count_ < records) [[unlikely]] {
      add_chunks(records);
    }
  }

  [[nodiscard]] Block* make() noexcept {
    FOREBAY_ASSERT(spare_count_ != 0);
    Block* const block = spare_;
    spare_ = block->next;
    --spare_count_;
    return block;
  }

  void recycle(Block* block) noexcept {
    block->next = spare_;
    spare_ = block;
    ++spare_count_;
  }

  [[nodiscard]] std::size_t in_use() const noexcept {
    return chunks_.size() * std::tuple_size_v<Chunk> - spare_count_;
  }
  [[nodiscard]] std::size_t metadata_bytes() const noexcept { return chunks_.size() * sizeof(Chunk); }

 private:
  using Chunk = std::array<Block, 64>;
  static constexpr std::size_t max_per_operation = 3;

  [[gnu::noinline]] void add_chunks(std::size_t records) {
    while (spare_count_ < records) {
      for (Block& each : *chunks_.emplace_back(std::make_unique<Chunk>())) recycle(&each);
    }
  }

  Block* spare_{};
  std::size_t spare_count_{};
  std::vector<std::unique_ptr<Chunk>> chunks_;
};

}  // namespace forebay::detail
