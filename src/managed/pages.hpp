#pragma once

#include <forebay/managed.hpp>

#include <memory>
#include <vector>

#include "managed/allocation.hpp"
#include "managed/device_space.hpp"
#include "managed/host_view.hpp"

namespace forebay::detail::paging {

/// The places in which a page is valid. There is always at least one.
struct Copies {
  bool on_host = true;
  /// The host's copy had no memory behind it when last looked at, so it is zeroes unless touched since.
  bool untouched = true;
  std::vector<Window*> windows{};

  /// Null is the host.
  [[nodiscard]] bool in(const Window* place) const noexcept {
    return place == nullptr ? on_host : std::find(windows.begin(), windows.end(), place) != windows.end();
  }
  /// Any one window of `device`, or null.
  [[nodiscard]] Window* on(const DeviceState* device) const noexcept;
  friend bool operator==(const Copies&, const Copies&) = default;
};

/// Whether a transfer is part of the stats. One that only lends a page for a while is not.
enum class Counted : std::uint8_t { no, yes };

/// Where one allocation's pages are, and the means to change that. It has no policy. A place is a window, or
/// null for the host. The view is writable only where the host has the only copy. A failure leaves every page
/// valid somewhere. Call it under the pager's lock.
class Pages final : public WindowOwner {
 public:
  using Run = RunMap<Copies>::Run;

  Pages(Allocation& allocation, std::unique_ptr<HostView> view);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  /// Takes the pager's lock.
  ~Pages();

  [[nodiscard]] HostView& view() const noexcept { return *view_; }
  [[nodiscard]] Run at(std::size_t offset) const { return copies_.at(offset); }
  /// With `untouched` up to date.
  [[nodiscard]] std::vector<Run> in(Span span);

  /// A window of `device` that covers `span` and is worth pinning for it, or null.
  [[nodiscard]] Window* window_for(const DeviceState& device, Span span) const;
  /// Null if evictions cannot make room.
  [[nodiscard]] Window* open_window(DeviceSpace& space, Span span);

  /// Makes the pages valid in `place` too.
  void copy_to(Window* place, Span span, Counted counted);
  /// Makes them valid there alone.
  void move_to(Window* place, Span span, Counted counted);
  /// A faster way to the host, and into the view, for those of the pages that it suits. The usual calls
  /// follow it for the rest. No scope may hold them.
  void fetch_and_open(Span span, bool keep_other_copies, Counted counted);
  /// Drops the copy in `place` of each page that has another.
  void drop(Window* place, Span span);
  /// Without a trap: copies exactly `bytes` in again, since the host may have written them unseen.
  void refresh(Window& window, Span bytes);
  /// Without a trap: saves exactly `bytes`, since the host may have written the rest of their pages.
  void write_back(Window& window, Span bytes);
  /// Without a trap: takes the host's memory for the only copy.
  void forget_devices(Span span) { copies_.assign(span, {}); }
  /// Lets the program use the host's copies as far as it safely can, and `most` allows.
  void open_view(Span span, Rights most);
  /// Counts a migration to the host that a fault or an eviction forced, and warns once if the pages thrash.
  void note_forced_return(Span span);

  managed::Stats stats;

 private:
  [[nodiscard]] Usage usage_of(const Window& window) const override;
  void vacate(Window& window) override;

  /// Takes the view's rights beyond `most`, and copies those of the pages that can be copied meanwhile.
  void close_and_send(Window& to, Span span, Rights most, Counted counted);
  void count(std::uint64_t& bytes, Span span, Counted counted) noexcept;
  void download(Window& from, Span span, Counted counted);
  void upload(Window& to, const Run& run, Counted counted);

  Allocation& allocation_;
  std::unique_ptr<HostView> view_;
  RunMap<Copies> copies_;
  RunMap<std::uint8_t> forced_returns_;
  std::vector<Window*> windows_;
};

}  // namespace forebay::detail::paging
