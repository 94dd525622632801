#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <thread>

#include "objects.hpp"

namespace forebay::test::cl {

using testing::ElementsAre;
using testing::HasSubstr;

inline std::string kernel_file(const std::string& name) {
  return read_file(FOREBAY_KERNELS "/" + name);
}

inline std::vector<int> numbers(int first, std::size_t count) {
  std::vector<int> result(count);
  std::iota(result.begin(), result.end(), first);
  return result;
}

/// The packets among what kernels stored, in order of value.
inline std::vector<int> packets_in(std::vector<int> stored) {
  std::erase_if(stored, [](int value) { return value <= 0; });
  std::sort(stored.begin(), stored.end());
  return stored;
}

/// Checks after each test that nothing stays allocated: every object of the driver's, the layer's own among
/// them, holds a reference to the context.
class Layered : public testing::Test {
 protected:
  /// One size for all, since PoCL compiles a kernel again for each.
  static constexpr std::size_t group = 8;

  void SetUp() override { references_before_ = references(); }

  void TearDown() override {
    queue = {};
    // The driver's threads let go of a command's objects a little after it ends.
    for (int i = 0; i < 20'000 && references() >= references_before_; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    EXPECT_EQ(references(), references_before_ - 1) << "objects are left, besides the queue";
  }

  /// Runs a kernel of queue.cl, in groups unless there is one work-item.
  void run(const char* name, std::size_t items, const auto&... arguments) {
    run_on(queue, name, items, arguments...);
  }

  void run_on(cl_command_queue on, const char* name, std::size_t items, const auto&... arguments) {
    enqueue(on, kernel_of(program, name, arguments...), items, std::min(items, group));
  }

  std::vector<int> put(cl_mem pipe, std::size_t items, int first, const char* name = "put_one") {
    const Memory sent = machine.buffer(items);
    run(name, items, pipe, sent, first);
    return packets_in(read(queue, sent));
  }

  std::vector<int> get(cl_mem pipe, std::size_t items, const char* name = "get_one") {
    const Memory got = machine.buffer(items);
    run(name, items, pipe, got);
    return read(queue, got);
  }

  /// The packets held, and the capacity.
  std::vector<int> query(cl_mem pipe) {
    const Memory answers = machine.buffer(2);
    run("query", 1, pipe, answers);
    return read(queue, answers);
  }

  const Machine& machine = shared().machine;
  const Program& program = shared().program;
  Queue queue = machine.queue();

 private:
  struct Shared {
    Machine machine;
    Program program = machine.build(kernel_file("queue.cl"));
  };

  static const Shared& shared() {
    static const Shared* const instance = new Shared;
    return *instance;
  }

  [[nodiscard]] cl_uint references() const {
    return info<cl_uint>(clGetContextInfo, machine.context, CL_CONTEXT_REFERENCE_COUNT);
  }

  cl_uint references_before_ = 0;
};

}  // namespace forebay::test::cl
