#include <gmock/gmock.h>
#include <Kokkos_DualView.hpp>
#include <forebay/forebay.hpp>
#include <forebay/kokkos.hpp>

#include <functional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

/// Stands for a kernel on an asynchronous execution space: it runs at the next fence.
std::function<void()> queued_kernel;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the linker names them
#if KOKKOS_VERSION >= 40400
#define FENCE(prefix) prefix##_ZN6Kokkos5fenceERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE
#else
#define FENCE(prefix) prefix##_ZN6Kokkos5fenceEv
#endif
extern "C" void FENCE(__real_)(const std::string* name);
extern "C" void FENCE(__wrap_)(const std::string* name) {
  if (queued_kernel) std::exchange(queued_kernel, nullptr)();
  FENCE(__real_)(name);
}
// NOLINTEND(readability-identifier-naming)

namespace forebay::kokkos {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::size_t mebibyte = 1 << 20;

Pool limited_pool() {
  return Pool{Device{"host"}, {.limit = 8 * mebibyte}};
}
Pool pinned_pool() {
  return Device{"sim:0"}.default_pool(MemoryKind::pinned);
}
Pool device_pool() {
  return Device{"sim:0"}.default_pool();
}

using Limited = PoolSpace<limited_pool>;
template <class Space = Limited>
using Vector = Kokkos::View<int*, Space>;

static_assert(Kokkos::is_memory_space<Limited>::value);
static_assert(Kokkos::SpaceAccessibility<Kokkos::DefaultHostExecutionSpace, Limited>::accessible);
static_assert(Kokkos::SpaceAccessibility<Kokkos::HostSpace, Limited>::assignable);
static_assert(Kokkos::SpaceAccessibility<Kokkos::AnonymousSpace, Limited>::assignable);
static_assert(!Kokkos::SpaceAccessibility<Limited, Kokkos::HostSpace>::assignable);
static_assert(!Kokkos::SpaceAccessibility<Limited, PoolSpace<>>::assignable);

std::vector<std::string> labels_in(const Pool& pool) {
  std::vector<std::string> labels;
  for (const LabelTotal& each : pool.labels()) labels.emplace_back(each.label);
  return labels;
}

template <class View>
std::vector<int> values_of(const View& view) {
  return {view.data(), view.data() + view.span()};
}

/// A scan, a strided copy, a resize and a mirror.
template <class Space>
std::vector<int> compute() {
  constexpr int count = 1000;
  const Vector<Space> sums{"sums", count};
  Kokkos::parallel_scan(Kokkos::RangePolicy<typename Space::execution_space>{0, count},
                        [=](int i, int& sum, bool is_final) {
                          sum += i * 7 % 13;
                          if (is_final) sums(i) = sum;
                        });
  Kokkos::View<int**, Space> grid{"grid", count, 3};
  Kokkos::deep_copy(Kokkos::subview(grid, Kokkos::ALL, 1), sums);
  Kokkos::resize(grid, count / 2, 5);
  return values_of(Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace{}, grid));
}

class KokkosSpace : public testing::Test {
 public:
  static void SetUpTestSuite() { Kokkos::initialize(); }
  static void TearDownTestSuite() { Kokkos::finalize(); }
  void TearDown() override {
    EXPECT_THAT(labels_in(Limited::pool()), testing::IsEmpty());
    Limited::pool().validate();
  }
};

TEST_F(KokkosSpace, AViewLivesInItsPoolWithItsLabelUntilItsLastCopyGoes) {
  Kokkos::View<int*, Kokkos::HostSpace> part;
  {
    const Vector<> view{"halo cells", 1000};
    EXPECT_EQ(view.label(), "halo cells");
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(view.data()) % Kokkos::Impl::MEMORY_ALIGNMENT, 0U);
    part = Kokkos::subview(view, std::pair{10, 20});
    EXPECT_EQ(view.use_count(), 2);
  }
  EXPECT_EQ(find(part.data()).value().label, "halo cells");
  EXPECT_THAT(labels_in(Limited::pool()), testing::ElementsAre("halo cells"));
  EXPECT_EQ(current_label(), "");
}

TEST_F(KokkosSpace, ResultsEqualThoseInHostSpace) {
  const std::vector<int> expected = compute<Kokkos::HostSpace>();
  ASSERT_EQ(expected.at(2 * 5 + 1), 7 + 1);
  EXPECT_EQ(compute<Limited>(), expected);
}

TEST_F(KokkosSpace, AReusedBlockIsZeroed) {
  Kokkos::deep_copy(Vector<>{"dirty", 100'000}, -1);
  const Vector<> fresh{"fresh", 100'000};
  EXPECT_EQ(values_of(fresh), std::vector<int>(100'000));
}

TEST_F(KokkosSpace, DeepCopyGoesToAndFromHostSpaceAndOtherPools) {
  const Vector<Kokkos::HostSpace> first{"first", 3};
  const Vector<> second{"second", 3};
  const Vector<PoolSpace<pinned_pool>> third{"third", 3};
  const Vector<Kokkos::HostSpace> last{"last", 3};
  first(1) = 42;
  Kokkos::deep_copy(second, first);
  Kokkos::deep_copy(Kokkos::DefaultHostExecutionSpace{}, third, second);
  Kokkos::deep_copy(last, third);
  EXPECT_THAT(values_of(last), testing::ElementsAre(0, 42, 0));
  EXPECT_EQ(find(third.data()).value().memory, MemoryKind::pinned);
}

TEST_F(KokkosSpace, MirrorsResizesAndContainersStayInTheSamePool) {
  Vector<> view{"view", 10};
  view(3) = 3;
  EXPECT_EQ(Kokkos::create_mirror_view(view).data(), view.data());
  const auto mirror = Kokkos::create_mirror(view);
  Kokkos::resize(view, 1000);
  EXPECT_EQ(view(3), 3);
  Kokkos::realloc(view, 2000);
  const Kokkos::DualView<int*, Limited> dual{"dual", 100};
  EXPECT_THAT(labels_in(Limited::pool()), testing::IsSupersetOf({"view", "view_mirror", "dual"}));
}

TEST_F(KokkosSpace, KokkosMallocReallocAndFreeWork) {
  auto* block = static_cast<int*>(Kokkos::kokkos_malloc<Limited>("raw", 4 * sizeof(int)));
  block[3] = 3;
  block = static_cast<int*>(Kokkos::kokkos_realloc<Limited>(block, mebibyte));
  EXPECT_EQ(block[3], 3);
  EXPECT_EQ(find(block).value().label, "raw");
  Kokkos::kokkos_free<Limited>(block);
  EXPECT_EQ(Kokkos::kokkos_malloc<Limited>(0), nullptr);
}

TEST_F(KokkosSpace, EmptyViewsAndUntrackedBlocksWork) {
  EXPECT_EQ(Vector<>("empty", 0).size(), 0U);
  const Limited space;
  EXPECT_EQ(space.allocate(0), nullptr);
  space.deallocate(nullptr, 0);
  void* const block = space.allocate(Kokkos::DefaultHostExecutionSpace{}, "untracked", std::size_t{100});
  EXPECT_EQ(find(block).value().bytes, 100U);
  space.deallocate(block, 100);
}

TEST_F(KokkosSpace, TheLimitThrowsKokkossOwnErrorAndTheProgramGoesOn) {
  constexpr std::size_t count = 5 * mebibyte / sizeof(int);
  Vector<> view{"first", count};
  view(7) = 7;
  const auto is_kokkos_error = ThrowsMessage<std::runtime_error>(
      testing::AllOf(testing::StartsWith("Kokkos"), HasSubstr("failed to allocate"), HasSubstr("\"first\"")));
  EXPECT_THAT([&] { Kokkos::resize(view, count + 1); }, is_kokkos_error);
  EXPECT_THAT([&] { static_cast<void>(Kokkos::kokkos_malloc<Limited>("first", SIZE_MAX / 2)); },
              is_kokkos_error);
  EXPECT_EQ(view(7), 7);
  view = {};
  EXPECT_EQ(Vector<>("second", count).size(), count);
}

TEST_F(KokkosSpace, AFreeWaitsForQueuedKernels) {
  bool was_live = false;
  {
    const Vector<> view{Kokkos::view_alloc(Kokkos::WithoutInitializing, "in use"), 10};
    queued_kernel = [&was_live, data = view.data()] { was_live = find(data).has_value(); };
  }
  EXPECT_TRUE(was_live);
  queued_kernel = nullptr;
}

TEST_F(KokkosSpace, AnotherThreadMayDropAView) {
  Vector<> view{"passed on", 10};
  std::thread{[&] { view = {}; }}.join();
  EXPECT_EQ(Limited::pool().stats().in_use_blocks, 0U);
}

TEST_F(KokkosSpace, APoolThatTheCpuCannotUseIsRefused) {
  EXPECT_THAT([] { static_cast<void>(PoolSpace<device_pool>{}.allocate(1)); },
              ThrowsMessage<Error>(HasSubstr("memory=pinned")));
}

}  // namespace
}  // namespace forebay::kokkos
