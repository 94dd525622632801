#pragma once

#include <forebay/export.h>

#include <cstdint>
#include <string_view>

namespace forebay {

/// Labels every block that this thread allocates while it lives. Scopes nest; end each on the thread that
/// began it. Each distinct label is kept for the life of the process.
class FOREBAY_API LabelScope {
 public:
  explicit LabelScope(std::string_view label);
  LabelScope(const LabelScope&) = delete;
  LabelScope& operator=(const LabelScope&) = delete;
  ~LabelScope();

 private:
  std::uint32_t outer_;
};

}  // namespace forebay
