#pragma once

#include <forebay/workspace.hpp>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "workspace/kept_blocks.hpp"
#include "workspace/source.hpp"

namespace forebay::detail {

/// One side of a workspace's slot: a bump allocator over a block.
///
/// The block can be exchanged at any time: to grow, or because the part that was rewound is kept or a queued
/// copy may still read it. Offsets carry on in the new block, and the old one lasts while anything in it is
/// live.
class ScratchArena {
 public:
  struct Settings {
    Side side{};
    std::string workspace_name;
    std::size_t capacity{};
    void* callers_memory{};
    bool spill{};
  };

  /// What a scope rewinds to.
  struct Position {
    std::size_t offset{};
    std::size_t excess{};
    std::size_t spills{};
    bool unwatched{};
  };

  ScratchArena(BlockSource source, Settings settings);
  ScratchArena(const ScratchArena&) = delete;
  ScratchArena& operator=(const ScratchArena&) = delete;
  ~ScratchArena();

  /// Keeps its offset in the workspace's cursor, for the inline fast path, or with null in its own again.
  void use_cursor(Cursor* cursor) noexcept;
  [[nodiscard]] const BlockSource& source() const noexcept { return source_; }
  [[nodiscard]] bool may_spill() const noexcept { return settings_.spill; }

  /// For memory that no user sees, whose copies all go to `note_copy`. A failure leaves the position as it
  /// was.
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment);
  /// For memory that a user may hold. Any work on the stream, native or a callback, may use it unseen.
  [[nodiscard]] void* allocate_unwatched(std::size_t bytes, std::size_t alignment);
  /// A block of its own, which lasts until a rewind to an earlier position. Throws if it may not spill.
  [[nodiscard]] void* spill(std::size_t bytes, std::size_t alignment);
  /// Moves the last `count` spills to `position` among them, for an outer scope to own.
  void move_spills(std::size_t count, std::size_t position) noexcept;
  void note_copy(const Mark& mark) noexcept { last_use_ = mark; }
  /// As `Workspace::keep`. `block` is the pool's block that holds `memory`, or 0. Null unless it is this
  /// arena's.
  [[nodiscard]] std::shared_ptr<void> keep(Address block, Address memory);

  [[nodiscard]] Position position() const noexcept { return {offset(), excess_, spills_.size(), unwatched_}; }
  void rewind(const Position& to) noexcept;
  /// In a capture, has the graph keep all that is allocated, and the arena use another block from now on.
  void leave_all_to_graph() noexcept;

  /// Grows to what the cycles so far needed. `previous` served the last one, and may be this arena. Where the
  /// pool has no room for that, it stays as it is.
  void learn(const ScratchArena& previous, double headroom, std::size_t max_bytes);
  void begin_cycle() noexcept;
  [[nodiscard]] ArenaStats stats() const noexcept;

 private:
  struct Retired {
    Address base{};
    std::size_t floor{};
  };

  [[nodiscard]] std::size_t offset() const noexcept { return cursor_->next - base_; }
  [[nodiscard]] std::size_t peak() const noexcept;
  [[nodiscard]] bool owns_memory() const noexcept { return settings_.callers_memory == nullptr; }
  [[nodiscard]] bool in_pool() const noexcept { return owns_memory() && !source_.file; }
  /// Where a request would start, if it fits.
  [[nodiscard]] std::optional<std::size_t> fit(std::size_t bytes, std::size_t alignment) const noexcept;
  /// Makes the part after the offset safe to hand out. False if it is better to spill.
  [[nodiscard]] bool make_ready();
  void exchange_block(std::size_t capacity);
  void free_block(Address block) noexcept;
  void set_base(Address base) noexcept;
  /// In checked mode. Null if the arena's own memory must do.
  [[nodiscard]] void* allocate_apart(std::size_t bytes, std::size_t alignment);
  void hold_for_graph(Address block, std::size_t from_offset) noexcept;
  void update_cursor() noexcept;

  Cursor own_cursor_;
  Cursor* cursor_ = &own_cursor_;
  const BlockSource source_;
  const Settings settings_;
  /// The CPU writes this side while the stream runs, so stream order does not protect its reuse.
  const bool races_with_stream_;
  const bool poisoned_;
  const bool checked_;

  Address base_{};  // 0 while it has no block.
  std::size_t capacity_{};
  std::size_t floor_{};  // The bytes before this are in retired blocks.
  std::vector<Retired> retired_;
  std::vector<void*> spills_;
  KeptBlocks kept_;
  bool kept_ahead_{};  // A token or a graph keeps something after the offset.

  // What to add to the offset, modulo 2^64, for the offset in an endless arena at `block_alignment_`.
  std::size_t excess_{};
  std::size_t block_alignment_ = Cursor::largest_alignment;

  bool unwatched_{};  // A user holds some of what is allocated.
  Mark last_use_;     // Follows the stream's last use of the block.
  Mark hazard_;       // Follows its last use of what lies after the offset.

  ArenaStats counts_;
};

}  // namespace forebay::detail
