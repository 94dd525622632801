#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "backend/backend.hpp"
#include "base/span.hpp"

namespace forebay::detail {

class PoolState;

/// Private streams for the copies of one sleep or wake. There are several, since page faults take as long as
/// the copy itself where the CPU copies. The destructor waits for their work.
class Transfers {
 public:
  explicit Transfers(PoolState& pool) noexcept : pool_{pool} {}
  Transfers(const Transfers&) = delete;
  Transfers& operator=(const Transfers&) = delete;
  ~Transfers();

  /// What follows goes to another stream.
  void rotate() noexcept { ++turn_; }
  void download(std::byte* to, Span from);
  void upload(Span to, const std::byte* from);
  void zero(Span span);
  /// Records an event behind the work that was queued since `rotate`.
  [[nodiscard]] std::shared_ptr<BackendEvent> record();
  void finish();

 private:
  static constexpr std::size_t max_streams = 4;

  [[nodiscard]] Backend& backend() const noexcept;
  [[nodiscard]] NativeStream stream();
  [[nodiscard]] Operand on_device(Span span) const noexcept;

  PoolState& pool_;
  std::array<NativeStream, max_streams> streams_{};
  std::size_t turn_{};
  bool finished_ = true;
};

/// A sleeping group's contents, packed into pinned memory of their own size. One thread at a time.
class HostBackup {
 public:
  /// Once the event is done, no copy reads an address before `end`.
  struct Progress {
    std::shared_ptr<BackendEvent> event;
    Address end{};
  };

  explicit HostBackup(PoolState& pool) noexcept : pool_{pool} {}

  /// Queues a copy of the spans, which are in address order. Returns false if the host has no room. After a
  /// failure, the caller must finish the transfers and then call `clear`.
  [[nodiscard]] bool save(const std::vector<Span>& spans, Transfers& transfers,
                          std::vector<Progress>& progress);
  /// Queues the upload of everything that was saved from `pages`.
  void restore(Span pages, Transfers& transfers) const;
  [[nodiscard]] std::size_t bytes_in(Span pages) const noexcept;

  /// Forgets the contents. Their memory may serve the next `save`.
  void clear() noexcept { pieces_.clear(); }
  /// Forgets everything outside the spans, which are in address order.
  void narrow_to(const std::vector<Span>& spans) noexcept;
  /// Gives back the memory that holds no contents.
  void trim() noexcept;

 private:
  struct Store {
    std::byte* data{};
    std::size_t bytes{};
  };
  struct Piece {
    Span span;
    std::byte* copy{};
    std::byte* store{};
  };

  [[nodiscard]] MemorySource& source() const noexcept;
  /// Ensures that `stores_[index]` has exactly that size. Returns false if the host has no room.
  [[nodiscard]] bool provide(std::size_t index, std::size_t bytes);
  void release(Store& store) noexcept;
  template <class Visit>
  void for_each_part(Span pages, const Visit& visit) const;

  PoolState& pool_;
  std::vector<Store> stores_;
  std::vector<Piece> pieces_;  // By address, and so in the order of their stores.
};

}  // namespace forebay::detail
