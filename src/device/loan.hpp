#pragma once

#include "backend/backend.hpp"

namespace forebay::detail {

/// Why queued work wants a range.
struct Purpose {
  bool writes{};
  bool launch{};  ///< A function will use the range's own addresses; otherwise a back end takes the operand.
};

/// Holds memory whose pages move in one place, for the work that is queued on one stream while it lives.
class Loan {
 public:
  virtual ~Loan() = default;

  /// Where that work finds the first byte.
  [[nodiscard]] virtual Operand operand() const noexcept = 0;
};

}  // namespace forebay::detail
