#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "managed/allocation.hpp"
#include "managed/claims.hpp"
#include "managed/deadlocks.hpp"
#include "managed/pages.hpp"

namespace forebay::detail::paging {

[[nodiscard]] DeviceState& host_device();

/// An allocation whose pages Forebay moves. Its policy is in three files: paged_allocation.cpp for advice and
/// prefetch, scopes.cpp for queued work, and host_access.cpp for faults. Private members need the pager's
/// lock.
class PagedAllocation final : public Allocation {
 public:
  [[nodiscard]] static std::unique_ptr<Allocation> create(DeviceState& home, std::size_t bytes, Trap trap,
                                                          const managed::Options& options);
  PagedAllocation(DeviceState& home, std::size_t bytes, std::unique_ptr<HostView> view,
                  const managed::Options& options);

  [[nodiscard]] Trap trap() const noexcept override { return pages_.view().trap(); }
  void advise(Span span, Advice advice, DeviceState* named) override;
  void prefetch(Span span, DeviceState& target, const Stream& stream) override;
  [[nodiscard]] std::vector<managed::Residence> residence(Span span) override;
  [[nodiscard]] managed::Stats stats() override;

  [[nodiscard]] std::unique_ptr<Loan> acquire(Span bytes, Access access, const Stream& stream) override;
  [[nodiscard]] std::unique_ptr<Loan> lend(Range range, Purpose purpose, const Stream& stream) override;

  /// As `serve_fault`.
  [[nodiscard]] bool serve(Fault fault);

 private:
  class Scope;

  /// A host access, as scopes see it.
  struct HostAccess {
    Span page;
    bool may_share{};  ///< It reads a read-mostly page.

    [[nodiscard]] bool waits_for(const Claim& claim) const noexcept;
  };

  struct WaitingFault final : HeldFault {
    WaitingFault(PagedAllocation& in, Fault held) : allocation{in}, fault{std::move(held)} {}

    [[nodiscard]] Waiter waiter() const override;
    [[nodiscard]] std::string describe() const override;
    [[nodiscard]] bool is_current() const override;
    void dismiss() override;

    PagedAllocation& allocation;
    const Fault fault;
  };

  enum class Keeping : std::uint8_t { read_mostly_copies, nothing };
  enum class Turn : std::uint8_t { after_scopes, now };

  [[nodiscard]] std::shared_ptr<PagedAllocation> shared() {
    return std::static_pointer_cast<PagedAllocation>(shared_from_this());
  }
  [[nodiscard]] bool traps() const noexcept { return trap() != Trap::none; }
  /// Whether pages stay on a device after their scopes.
  [[nodiscard]] bool migrates() const { return serves_system_calls(trap()); }
  /// The parts that no running work uses.
  [[nodiscard]] std::vector<Span> idle_parts(Span span) const;

  /// Moves as much as fits and is idle, without waiting.
  void migrate(Span span, DeviceState& target, Keeping keeping, Counted counted);
  [[nodiscard]] Window* room_on(DeviceState& target, Span& span);
  void collapse_copies(Span span);

  [[nodiscard]] bool wait_for_open_conflict(const Claim& claim, std::unique_lock<std::mutex>& held);
  [[nodiscard]] Window& find_window(Claim claim, DeviceState& target, std::unique_lock<std::mutex>& held);
  [[nodiscard]] std::unique_ptr<Loan> open_scope(const Claim& claim, const Stream& stream,
                                                 std::unique_lock<std::mutex>& held);
  void wait_for_earlier_functions(Claims::iterator claim, const Stream& stream,
                                  std::unique_lock<std::mutex>& held);
  void start(Claims::iterator claim, std::unique_lock<std::mutex>& held);
  void copy_in(const Claim& claim);
  void bring(Claim& claim, Span span, const PageAttributes& advice, const Copies& copies);
  void end(Claims::iterator claim);
  void return_to_host(Span span);
  void send_back(const Claim& claim);
  void follow_launch(const Claim& claim);
  void remove(Claims::iterator claim) noexcept;

  void revoke_host_access(Span span, Access access);
  void fetch_unclaimed(Span span, bool keep_other_copies, Counted counted);
  /// Opens the view wherever no scope stands in the way.
  void open_unclaimed(Span span);
  /// Opens the whole span, but only for reading where a scope holds it.
  void open_for_reader(Span span);
  [[nodiscard]] HostAccess host_access_of(const Fault& fault);
  [[nodiscard]] Turn turn_of(const Fault& fault);
  // These two are false if it has to wait.
  [[nodiscard]] bool serve_or_abort(const Fault& fault, Turn turn) noexcept;
  [[nodiscard]] bool try_to_serve(const Fault& fault, Turn turn);
  [[nodiscard]] Span read_ahead(std::size_t offset);
  void fetch(Span span, const Fault& fault, bool keep_other_copies);
  void serve_waiting_faults() noexcept;

  Pages pages_;
  Claims claims_;
  std::list<WaitingFault> waiting_faults_;
  const std::size_t largest_fault_;
  Span last_fetched_;
};

}  // namespace forebay::detail::paging
