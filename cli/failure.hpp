#pragma once

#include <stdexcept>

namespace forebay::cli {

/// The user's file or arguments are wrong. The command exits with 2.
class BadInput : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// A trace that is sound, but has no block and no failed request.
class IdleTrace : public BadInput {
 public:
  using BadInput::BadInput;
};

/// The input was sound but the work could not be done. The command exits with 1.
class WorkFailed : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// An allocator refused a request for lack of memory.
class Exhausted : public WorkFailed {
 public:
  using WorkFailed::WorkFailed;
};

}  // namespace forebay::cli
