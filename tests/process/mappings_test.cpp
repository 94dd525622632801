// A page can be closed behind its user's back: by the kernel's reclaim, or to stay under vm.max_map_count.
#include <sys/mman.h>

#include "process/child.hpp"
#include "support/managed.hpp"

namespace forebay::test {
namespace {

// More than 16,384 runs of one protection.
constexpr std::size_t scattered_islands = 8300;

void read_beside_a_scope(managed::Trap trap, std::size_t bytes,
                         const std::function<void(const Managed&)>& close_first_page) {
  const Device device = sim::add_device({.memory = gib});
  const Stream stream{device};
  const Managed memory{bytes, device, {.trap = trap, .largest_fault = small_page}};
  memory.write(0, 5);
  managed::prefetch(memory.data, bytes, device, stream);
  const managed::Scope on_device{memory.data, 1, Access::read, stream};
  int seen = 0;
  const auto read = [&] {
    close_first_page(memory);
    const std::uint64_t faults = memory.stats().faults;
    seen = memory.read(0);
    EXPECT_GT(memory.stats().faults, faults);
  };
  stream.launch(read, {{memory.data, 1}}, {});
  stream.synchronize();
  EXPECT_EQ(seen, 5);
}

TEST(ClosedPage, ALaunchInAScopeGetsBackWhatACrowdedViewTook) {
  in_new_process("", [] {
    read_beside_a_scope(managed::Trap::protection, 2 * (scattered_islands + 1) * small_page,
                        [](const Managed& memory) {
                          for (std::size_t each = 1; each <= scattered_islands; ++each) {
                            memory.write(2 * each * small_page, 1);
                          }
                        });
  });
}

TEST(ClosedPage, ALaunchInAScopeGetsBackWhatTheKernelUnmapped) {
  try {
    managed::free(managed::allocate(1, Device{"sim:0"}, {.trap = managed::Trap::userfaultfd}));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    GTEST_SKIP() << error.what();
  }
  read_beside_a_scope(managed::Trap::userfaultfd, small_page, [](const Managed& memory) {
    ASSERT_EQ(madvise(memory.data, small_page, MADV_DONTNEED), 0);
  });
}

}  // namespace
}  // namespace forebay::test
