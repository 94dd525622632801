#include "check/fixture.hpp"

#include <dlfcn.h>

#include <cstring>

namespace forebay::test {
namespace {

constexpr std::uint8_t stray_value = 7;

/// The driver is the one that Forebay has opened, a card's or a stand-in. Each of these calls returns 0.
template <class... Arguments>
void call_driver(const char* library, const char* name, Arguments... arguments) {
  void* const driver = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
  ASSERT_NE(driver, nullptr) << library;
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, name));
  ASSERT_NE(function, nullptr) << name;
  EXPECT_EQ(function(arguments...), 0) << name;
}

template <class... Arguments>
void call_cuda(const char* name, Arguments... arguments) {
  constexpr const char* library = "libcuda.so.1";
  void* context = nullptr;
  call_driver(library, "cuDevicePrimaryCtxRetain", &context, 0);
  call_driver(library, "cuCtxPushCurrent_v2", context);
  call_driver(library, name, arguments...);
  call_driver(library, "cuCtxPopCurrent_v2", &context);
}

bool is_opencl_buffer(const BlockInfo& block) {
  return block.memory == MemoryKind::device && block.device.name().starts_with("opencl");
}

testing::AssertionResult unexpected(const std::vector<Finding>& findings) {
  testing::AssertionResult result = testing::AssertionFailure() << findings.size() << " findings";
  for (const Finding& each : findings) result << '\n' << each.report;
  return result;
}

}  // namespace

testing::AssertionResult found(Kind kind, Words words) {
  const std::vector<Finding> findings = take_findings();
  if (findings.size() != 1 || findings[0].kind != kind) return unexpected(findings);
  return mentions(findings[0].report, words);
}

testing::AssertionResult found_nothing() {
  const std::vector<Finding> findings = take_findings();
  return findings.empty() ? testing::AssertionSuccess() : unexpected(findings);
}

StrayKernel::StrayKernel(void* block, Range declared)
    : block_{block}, declared_{declared}, info_{forebay::find(block).value()} {
  if (is_opencl_buffer(info_)) location_ = opencl::locate(block);
}

void StrayKernel::write(std::ptrdiff_t offset, std::size_t bytes, const Stream& stream) const {
  void* const target = test::offset(block_, static_cast<std::size_t>(offset));
  const auto on_cpu = [=] { std::memset(target, stray_value, bytes); };
  if (stream.device().abilities().launch) {
    stream.launch(on_cpu, {declared_}, {});
  } else if (info_.memory == MemoryKind::pinned) {
    stream.call(on_cpu);
  } else if (is_opencl_buffer(info_)) {
    call_driver("libOpenCL.so.1", "clEnqueueFillBuffer", opencl::queue(stream), location_.buffer,
                &stray_value, sizeof stray_value, location_.offset + static_cast<std::size_t>(offset), bytes,
                0U, nullptr, nullptr);
  } else {
    call_cuda("cuMemsetD8Async", target, stray_value, bytes, stream.native_handle());
  }
}

void capture_and_run(const Stream& stream, const GraphMemory& memory, const std::function<void()>& body) {
  const bool graphs = stream.device().abilities().graphs;
  void* const native = stream.native_handle();
  void* graph = nullptr;
  {
    const CaptureScope scope{stream, memory};
    constexpr int strictest_mode = 0;
    if (graphs) call_cuda("cuStreamBeginCapture_v2", native, strictest_mode);
    body();
    if (graphs) call_cuda("cuStreamEndCapture", native, &graph);
  }
  void* instance = nullptr;
  if (graphs) {
    call_cuda("cuGraphInstantiateWithFlags", &instance, graph, 0ULL);
    call_cuda("cuGraphLaunch", instance, native);
  }
  stream.synchronize();
  if (graphs) {
    call_cuda("cuGraphExecDestroy", instance);
    call_cuda("cuGraphDestroy", graph);
  }
}

void Checked::SetUp() {
  ASSERT_TRUE(checking()) << "set FOREBAY_OPTIONS=check=on";
}

void Checked::TearDown() {
  free_all(neighbours_, stream);
  Conformance::TearDown();
  EXPECT_TRUE(lost_nothing(pool));
  EXPECT_TRUE(found_nothing());
}

void* Checked::labelled(std::string_view label, std::size_t bytes) const {
  const LabelScope scope{label};
  return pool.allocate(bytes, stream);
}

StrayKernel Checked::outliving(void* block) {
  constexpr std::size_t system_page = 4 * kib;
  const std::size_t bytes = forebay::find(block).value().bytes;
  const bool needs_window = GetParam().device == "sim_strict" && !cpu_written();
  while (needs_window && neighbours_.size() < 200) {
    void* const neighbour = neighbours_.emplace_back(pool.allocate(bytes, stream));
    if (address(neighbour) / system_page == address(block) / system_page) return {block, {neighbour, 1}};
  }
  EXPECT_FALSE(needs_window) << "no block shares its page";
  return {block, {}};
}

}  // namespace forebay::test
