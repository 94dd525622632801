#pragma once

#include <cstdint>
#include <list>
#include <mutex>

#include "backend/opencl/api.hpp"

namespace forebay::detail::opencl {

/// Numbers queues, which OpenCL does not. It keeps a reference to each, so that no later queue can get the
/// same handle. A queue that is forgotten while alive gets a new number, which only costs it some reuse.
class QueueIds {
 public:
  [[nodiscard]] std::uint64_t of(cl_command_queue queue);

 private:
  struct Known {
    Owned<cl_command_queue> queue;
    std::uint64_t id{};
  };

  std::mutex mutex_;
  std::list<Known> known_;  // Most recently used first.
  std::uint64_t last_id_{};
};

}  // namespace forebay::detail::opencl
