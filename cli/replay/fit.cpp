#include "replay/fit.hpp"

#include <forebay/error.hpp>

#include <algorithm>

#include "failure.hpp"

namespace forebay::cli {
namespace {

// Most pools hold whole pages, so the search goes by pages before it looks between them.
constexpr std::size_t page = std::size_t{2} << 20;
constexpr std::size_t long_stride = 4 * page;

class LimitSearch {
 public:
  LimitSearch(const Script& script, const Setting& setting, Progress& progress)
      : script_{script}, setting_{setting}, progress_{progress} {}

  /// Tries a limit, and narrows the range.
  bool attempt(std::size_t limit) {
    progress_.update(1 - 4.0 / ++attempts_);
    const bool worked = runs_under(limit);
    (worked ? works_ : fails_) = limit;
    return worked;
  }

  void bisect(std::size_t unit) {
    while (works_ - fails_ > unit)
      attempt(fails_ + std::max<std::size_t>((works_ - fails_) / unit / 2, 1) * unit);
  }

  std::size_t find(const PoolStats& roomy) {
    const std::size_t least = std::max<std::size_t>(roomy.peak_in_use_bytes, 1);
    fails_ = (least - 1) / page * page;
    // The answer is usually within a few pages of the bytes in use, so the strides start short.
    const std::size_t hopeless = 4 * std::max<std::size_t>(roomy.peak_reserved_bytes, page);
    for (std::size_t stride = page; !attempt(fails_ + stride); stride *= 2) {
      if (fails_ > hopeless) throw Exhausted{"no limit was found under which the trace runs again"};
      if (stride == long_stride && needs_all_of(roomy.peak_reserved_bytes)) break;
    }
    bisect(page);
    if (!attempt(works_ - 1)) return works_;
    if (least > fails_ && least < works_ && attempt(least)) attempt(least - 1);
    bisect(1);
    return works_;
  }

 private:
  /// Where no page ever becomes idle, as with small blocks, a limit saves nothing. Searching upwards there
  /// would take more runs the longer the trace is.
  bool needs_all_of(std::size_t reserved) {
    if (reserved <= fails_ + long_stride || runs_under(reserved - page) || !runs_under(reserved))
      return false;
    fails_ = reserved - page;
    works_ = reserved;
    return true;
  }

  [[nodiscard]] bool runs_under(std::size_t limit) const { return runs_within(script_, setting_, limit); }

  const Script& script_;
  const Setting& setting_;
  Progress& progress_;
  std::size_t fails_ = 0;
  std::size_t works_ = 0;
  int attempts_ = 3;
};

}  // namespace

bool has_room(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Exhausted&) {
    return false;
  } catch (const Error& error) {
    // The pool refuses a limit below one page or below its initial size.
    if (error.code() == ErrorCode::invalid_argument || error.code() == ErrorCode::out_of_memory) return false;
    throw;
  }
}

bool runs_within(const Script& script, Setting setting, std::size_t limit) {
  setting.options.limit = limit;
  return has_room([&] { Rig{setting, script.streams}.run(script); });
}

PoolStats stats_after(const Script& script, const Setting& setting) {
  const Rig rig{setting, script.streams};
  rig.run(script);
  return rig.pool().stats();
}

std::size_t smallest_limit(const Script& script, const Setting& setting, const PoolStats& roomy,
                           Progress& progress) {
  return LimitSearch{script, setting, progress}.find(roomy);
}

}  // namespace forebay::cli
