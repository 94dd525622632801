#pragma once

#include <forebay/export.h>

// The Python package uses this too. It is not installed.
namespace forebay::detail {

/// While it lives, label texts that this thread obtains are valid only until it ends, and are not pinned for
/// the life of the process. It is for callers that copy or ignore labels. Scopes nest. No user code may run
/// inside one.
class FOREBAY_API BorrowedLabels {
 public:
  BorrowedLabels() noexcept;
  BorrowedLabels(const BorrowedLabels&) = delete;
  BorrowedLabels& operator=(const BorrowedLabels&) = delete;
  ~BorrowedLabels();

 private:
  bool outermost_;
};

}  // namespace forebay::detail
