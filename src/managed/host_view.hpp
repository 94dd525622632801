#pragma once

#include <forebay/managed.hpp>

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "backend/backend.hpp"
#include "base/run_map.hpp"
#include "managed/faults.hpp"

namespace forebay::detail::paging {

/// An allocation's host memory, mapped twice. The program uses the *view*, whose pages can be *closed* so
/// that an access faults. The pager and drivers use the *alias*, which is always accessible. The whole view
/// is open until the first `restrict`. Spans are whole pages. Call it under the pager's lock. Failures throw
/// `Error`.
class HostView {
 public:
  /// Null if the system refuses.
  [[nodiscard]] static std::unique_ptr<HostView> create(std::size_t bytes, managed::Trap trap);
  HostView(const HostView&) = delete;
  HostView& operator=(const HostView&) = delete;
  ~HostView();

  [[nodiscard]] Address base() const noexcept { return view_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  /// The bytes of virtual address space from `base`. It is whole 2 MiB pages, so that a signal handler can
  /// look them up. The surplus is never accessible.
  [[nodiscard]] std::size_t addresses() const noexcept;
  [[nodiscard]] managed::Trap trap() const noexcept { return trap_; }
  [[nodiscard]] void* alias(std::size_t offset) const noexcept { return pointer_to(alias_ + offset); }

  /// Lowers the rights of the pages to at most `most`.
  void restrict(Span span, Rights most);
  void grant(Span span, Rights rights);
  // The next two change each piece's rights while another piece is copied. They are for a view that
  // `changes_in_pieces`, and memory that the CPU can reach.
  [[nodiscard]] bool changes_in_pieces(Span span) const;
  /// Restricts the pages, and then copies them out.
  void send(Span span, Rights most, void* to);
  /// Copies closed pages in, and then opens them if it can.
  void receive(Span span, const void* from, Rights rights) noexcept;
  /// Restores the rights of a page that faulted, since the system may have swapped it out.
  void map_again(Span page);

  /// Whether the fault's page has been closed to it ever since its thread was seen stopped.
  [[nodiscard]] bool has_kept_out(const Fault& fault) const;

  /// The runs of pages that have memory behind them and that overlap `span`, not cut at its end.
  [[nodiscard]] std::vector<Span> touched(Span span) const;

 private:
  HostView(std::size_t bytes, managed::Trap trap)
      : bytes_{bytes}, trap_{trap}, rights_{bytes, Rights::write} {}

  /// The spare page keeps `touched` from running on into the next allocation.
  [[nodiscard]] std::size_t file_bytes() const noexcept { return addresses() + page_bytes; }
  [[nodiscard]] bool map();
  void start_watching();
  void change(Span span, Rights from, Rights to);

  const std::size_t bytes_;
  const managed::Trap trap_;
  std::optional<std::size_t> file_offset_;
  Address view_{};
  Address alias_{};
  bool mapped_{};
  bool watched_{};  ///< As a whole, by a userfaultfd that serves the kernel.
  std::uint64_t last_change_{};
  RunMap<Rights> rights_;
};

}  // namespace forebay::detail::paging
