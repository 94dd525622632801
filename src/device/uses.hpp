#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "device/timeline.hpp"

namespace forebay::detail {

/// The further streams that use one block.
class Uses {
 public:
  struct Use {
    Timeline* timeline{};
    std::uint32_t generation{};
  };

  void add(Timeline& timeline) {
    // A long-lived block may be used by any number of short-lived streams.
    std::erase_if(uses_, [&](const Use& each) {
      return each.timeline == &timeline || each.generation != each.timeline->generation();
    });
    uses_.push_back({&timeline, timeline.generation()});
  }

  [[nodiscard]] bool includes(const Timeline* timeline) const noexcept {
    return std::any_of(uses_.begin(), uses_.end(),
                       [&](const Use& each) { return each.timeline == timeline; });
  }

  /// Adds the work that each has been given so far.
  void add_marks(std::vector<Mark>& marks) const {
    for (const Use& each : uses_) {
      // The mark is read first: if the generation is still the same after that, it was this stream's.
      const Mark mark = Mark::now(*each.timeline);
      if (each.generation == each.timeline->generation()) marks.push_back(mark);
    }
  }

 private:
  std::vector<Use> uses_;
};

}  // namespace forebay::detail
