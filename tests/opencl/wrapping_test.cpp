#include <array>

#include "opencl/sequences.hpp"
#include "support/streams.hpp"

// A program that already has a context, with both devices in it, and queues and events of its own.
namespace forebay::test {
namespace {

class Wrapping : public testing::Test {
 public:
  void TearDown() override {
    for (cl_command_queue queue : queues_) {
      check(clFinish(queue));
      check(clReleaseCommandQueue(queue));
    }
    check(clReleaseContext(context));
  }

  cl_command_queue new_queue(std::size_t device, cl_command_queue_properties properties = 0) {
    return queues_.emplace_back(make(clCreateCommandQueue, context, ids.at(device), properties));
  }

  std::array<cl_device_id, 2> ids{opencl::device_id(Device{"opencl:0"}),
                                  opencl::device_id(Device{"opencl:1"})};
  cl_context context = make(clCreateContext, nullptr, 2U, ids.data(), nullptr, nullptr);

 private:
  std::vector<cl_command_queue> queues_;
};

TEST_F(Wrapping, EachPairOfContextAndDeviceIsOneDevice) {
  const Device first = opencl::wrap(context, ids[0]);
  EXPECT_EQ(opencl::wrap(context, ids[0]), first);
  EXPECT_EQ(Device{first.name()}, first);
  EXPECT_EQ(opencl::context(first), context);
  EXPECT_NE(opencl::wrap(context, ids[1]), first);
  const Device ours{"opencl:0"};
  EXPECT_NE(first, ours);
  EXPECT_EQ(opencl::wrap(opencl::context(ours), ids[0]), ours);
  EXPECT_EQ(opencl::wrap(opencl::queue(ours.default_stream())).device(), ours);
}

TEST_F(Wrapping, AWrappedQueueRunsKernelsOnPoolMemory) {
  cl_command_queue queue = new_queue(1);
  const Stream stream = opencl::wrap(queue);
  EXPECT_EQ(opencl::queue(stream), queue);
  EXPECT_EQ(opencl::device_id(stream.device()), ids[1]);
  const Pool pool{stream.device()};
  const Sequences sequences{stream.device()};
  void* block = pool.allocate(4000, stream);
  sequences.write(block, 1000, 9, stream);
  EXPECT_EQ(sequences.count_wrong(block, 1000, 9, stream), 0U);
  pool.free(block, stream);
  EXPECT_TRUE(lost_nothing(pool));
}

TEST_F(Wrapping, ContextsOfOneDeviceShareItsCapacity) {
  const Device ours{"opencl:0"};
  const std::size_t before = ours.memory_info().free_bytes;
  const Pool pool{opencl::wrap(context, ids[0]), {.initial = 4 * mib}};
  EXPECT_EQ(before - ours.memory_info().free_bytes, pool.stats().reserved_bytes);
}

TEST_F(Wrapping, AnOutOfOrderQueueIsRefusedByName) {
  cl_command_queue queue = new_queue(0, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  const Device device = opencl::wrap(context, ids[0]);
  EXPECT_ERROR(unsupported, opencl::wrap(queue), "CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE", "events");
  EXPECT_ERROR(unsupported, Stream::wrap(device, queue), "out-of-order");
  EXPECT_ERROR(unsupported, Stream::borrow(device, queue), "out-of-order");
}

TEST_F(Wrapping, AnOutOfOrderQueueUsesABlockThroughEvents) {
  cl_command_queue unordered = new_queue(0, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  const Stream stream{opencl::wrap(context, ids[0])};
  const Pool pool{stream.device()};
  const Sequences sequences{stream.device()};
  lag(stream);
  void* block = allocate_filled(pool, 4000, 0, stream);

  const Event ready = stream.record();
  cl_event awaited = opencl::event(ready);
  check(clEnqueueBarrierWithWaitList(unordered, 1, &awaited, nullptr));
  opencl::set_argument(sequences.writer.get(), 0, block);
  cl_event written = nullptr;
  sequences.run_writer(0, 1000, 3, unordered, &written);
  stream.wait(opencl::wrap(written));
  check(clReleaseEvent(written));
  EXPECT_EQ(sequences.count_wrong(block, 1000, 3, stream), 0U);
}

TEST_F(Wrapping, AUserEventHoldsStreamsOfAnyContextOrBackEnd) {
  cl_event gate = make(clCreateUserEvent, context);
  const Event wrapped = opencl::wrap(gate);
  EXPECT_EQ(opencl::event(wrapped), gate);
  std::vector<Event> behind;
  for (const Device& device : {opencl::wrap(context, ids[1]), Device{"opencl:0"}, Device{"sim:0"}}) {
    const Stream stream{device};
    stream.wait(wrapped);
    let_run(stream);
    behind.push_back(stream.record());
  }
  EXPECT_FALSE(wrapped.done());
  for (const Event& event : behind) EXPECT_FALSE(event.done());
  check(clSetUserEventStatus(gate, CL_COMPLETE));
  check(clReleaseEvent(gate));
  for (const Event& event : behind) event.synchronize();
  EXPECT_TRUE(wrapped.done());
}

TEST_F(Wrapping, AFailedEventGivesItsOwnCode) {
  cl_event failed = make(clCreateUserEvent, context);
  const Event wrapped = opencl::wrap(failed);
  check(clSetUserEventStatus(failed, CL_OUT_OF_RESOURCES));
  check(clReleaseEvent(failed));
  EXPECT_ERROR(driver, wrapped.done(), "-5", "CL_OUT_OF_RESOURCES");
  EXPECT_ERROR(driver, wrapped.synchronize(), "-5", "CL_OUT_OF_RESOURCES");
}

TEST_F(Wrapping, HandlesThatDoNotBelongAreRefused) {
  const Device ours{"opencl:0"};
  EXPECT_ERROR(invalid_argument, Stream::wrap(ours, new_queue(0)), "context", "opencl::wrap");
  EXPECT_ERROR(invalid_argument, Stream::wrap(opencl::wrap(context, ids[1]), new_queue(0)), "device");
  EXPECT_ERROR(invalid_argument, Stream::wrap(ours, nullptr), "null");
  EXPECT_ERROR(invalid_argument, opencl::wrap(nullptr, ids[0]), "null");
  EXPECT_ERROR(invalid_argument, opencl::wrap(context, nullptr), "null");
  EXPECT_ERROR(invalid_argument, opencl::wrap(cl_command_queue{}), "null");
  EXPECT_ERROR(invalid_argument, opencl::wrap(cl_event{}), "null");
  EXPECT_ERROR(driver, opencl::wrap(opencl::context(ours), ids[1]), "CL_INVALID_DEVICE");
}

}  // namespace
}  // namespace forebay::test
