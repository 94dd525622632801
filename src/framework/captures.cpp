#include "framework/captures.hpp"

#include <algorithm>
#include <chrono>

#include "base/immortal.hpp"
#include "device/embedder.hpp"

namespace forebay::detail::framework {
namespace {

// The capturing thread may be waiting for this one, as for a backward pass.
constexpr std::chrono::seconds capture_wait_timeout{10};

struct OpenCaptures {
  Mutex mutex;
  std::vector<OpenCapture> list FOREBAY_GUARDED_BY(mutex);
};

}  // namespace

void announce_capture(Home& home, std::weak_ptr<PrivatePools> routes) {
  auto& open = immortal<OpenCaptures>();
  const Locked guard{open.mutex};
  open.list.push_back({home.shared_from_this(), std::move(routes)});
  open.list.back().device().barriers().begin_capture();
}

void withdraw_capture(const Home& home) noexcept {
  auto& open = immortal<OpenCaptures>();
  const Locked guard{open.mutex};
  const auto found = std::find_if(open.list.rbegin(), open.list.rend(),
                                  [&](const OpenCapture& each) { return each.home.get() == &home; });
  if (found == open.list.rend()) return;
  found->device().barriers().end_capture();
  ++captures_ended;
  open.list.erase(std::next(found).base());
}

std::vector<OpenCapture> open_captures() {
  auto& open = immortal<OpenCaptures>();
  const Locked guard{open.mutex};
  return open.list;
}

bool wait_for_other_captures(std::uint64_t ended_before) {
  const std::vector<OpenCapture> now = open_captures();
  const auto is_mine = [](const OpenCapture& each) { return each.thread == std::this_thread::get_id(); };
  if (now.empty()) return captures_ended.load() != ended_before;
  if (std::any_of(now.begin(), now.end(), is_mine)) return false;
  const auto deadline = std::chrono::steady_clock::now() + capture_wait_timeout;
  bool ended = false;
  embedder().unlocked(false, [&]() -> void* {
    for (BackOff back_off; !ended && std::chrono::steady_clock::now() < deadline; back_off.pause()) {
      ended = open_captures().empty();
    }
    return nullptr;
  });
  return ended;
}

}  // namespace forebay::detail::framework
