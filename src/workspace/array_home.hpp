#pragma once

#include <forebay/array.hpp>

#include <array>
#include <cstddef>
#include <optional>

#include "workspace/source.hpp"
#include "workspace/workspace_state.hpp"

namespace forebay::detail {

/// An array's memory, in a workspace or in pools: a shape record and the data, on each side.
class ArrayHome {
 public:
  enum class Part : std::uint8_t { record, data };
  struct Sizes {
    std::size_t record{};
    std::size_t data{};
  };

  /// A cache line, which also suits any vector load. Only the start of a part is aligned.
  static constexpr std::size_t alignment = Cursor::largest_alignment;

  /// Takes both records and the device's data, and the host's data if asked: all or nothing. The scope is
  /// open.
  ArrayHome(const WorkspaceScope& place, Sizes sizes, bool with_host_data);
  /// Takes nothing yet.
  ArrayHome(const BlockSource& device, const std::optional<Pool>& host_pool, Sizes sizes);
  ArrayHome(const ArrayHome&) = delete;
  ArrayHome& operator=(const ArrayHome&) = delete;
  ~ArrayHome();

  void swap(ArrayHome& other) noexcept;

  /// Allocates it on first use.
  [[nodiscard]] void* get(Side side, Part part);
  /// Null if it has not been used.
  [[nodiscard]] void* peek(Side side, Part part) const noexcept { return parts_[index_of(side, part)]; }
  /// Both sides are the same memory.
  [[nodiscard]] bool shared() const noexcept { return shared_; }
  /// Says that queued work uses the host side until `mark`.
  void note_copy(const Mark& mark) noexcept;

  [[nodiscard]] const std::optional<Workspace>& workspace() const noexcept { return workspace_; }
  [[nodiscard]] bool valid() const noexcept { return !workspace_ || state_of(*workspace_).is_live(scope_); }
  [[nodiscard]] const ScopeId& scope() const noexcept { return scope_; }

 private:
  [[nodiscard]] std::size_t index_of(Side side, Part part) const noexcept {
    return (side == Side::host && !shared() ? 2 : 0) + static_cast<std::size_t>(part);
  }

  Sizes sizes_;
  std::optional<Workspace> workspace_;
  ScopeId scope_;
  std::optional<BlockSource> device_;
  std::optional<BlockSource> host_;
  bool shared_{};
  std::array<void*, 4> parts_{};  // The device's two first.
};

}  // namespace forebay::detail
