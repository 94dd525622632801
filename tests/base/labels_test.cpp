#include "base/labels.hpp"

#include <forebay/forebay.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "base/borrowed_labels.hpp"
#include "base/sanitizers.hpp"
#include "pool/pool_state.hpp"
#include "support/checks.hpp"

namespace forebay::test {
namespace {

using detail::HeldLabel;

constexpr detail::LabelId max_label_ids = 10'000;

/// Makes enough labels for several sweeps, and gives the highest id, which is the size of the table.
detail::LabelId churn_labels() {
  static std::atomic<int> serial;
  detail::LabelId highest = 0;
  for (int each = 0; each < 20'000; ++each) {
    highest = std::max(highest, HeldLabel{"churn " + std::to_string(++serial)}.id());
  }
  return highest;
}

void* allocate_labelled_as(const Pool& pool, std::size_t bytes, std::string_view label) {
  const LabelScope scope{label};
  return pool.allocate(bytes);
}

std::string label_of_block(const void* block) {
  const detail::BorrowedLabels borrowed;
  return std::string{find(block)->label};
}

// Enough of each length that many share a place among the recent labels.
TEST(Labels, ThoseThatDifferInOneByteAreKeptApart) {
  for (std::size_t bytes = 1; bytes <= 18; ++bytes) {
    for (std::size_t at = 0; at < bytes; ++at) {
      for (char letter = '0'; letter <= 'z'; ++letter) {
        std::string label(bytes, 'a');
        label[at] = letter;
        const HeldLabel held{label};
        ASSERT_EQ(detail::peek_label(held.id()), label);
        ASSERT_EQ(HeldLabel{label}.id(), held.id());
      }
    }
  }
}

TEST(Labels, ThoseInUseOutlastSweeps) {
  const Device host{"host"};
  const Pool pool{host};
  const Stream stream = host.default_stream();
  int value = 0;
  void* const small = allocate_labelled_as(pool, 100, "small");
  void* const large = allocate_labelled_as(pool, mib, "large");
  const Buffer empty = pool.buffer(0, "empty");
  Buffer::adopt(&value, sizeof value, "locked", stream).lock();
  const Workspace workspace{stream, {.name = "scratch"}};
  void* const paged = [&] {
    const LabelScope scope{"managed"};
    return managed::allocate(kib, host);
  }();
  for (int each = 0; each < 100; ++each) pool.buffer(1, "takes that record").reset();
  {
    const LabelScope outer{"outer"};
    std::thread{[] { EXPECT_LT(churn_labels(), max_label_ids); }}.join();
    {
      const LabelScope inner{"inner"};
      churn_labels();
    }
    EXPECT_EQ(current_label(), "outer");
  }
  EXPECT_EQ(label_of_block(small), "small");
  EXPECT_EQ(label_of_block(large), "large");
  EXPECT_EQ(empty.label(), "empty");
  EXPECT_EQ(label_of_block(&value), "locked");
  EXPECT_EQ(label_of_block(workspace.allocate_device(8)), "scratch");
  EXPECT_EQ(label_of_block(paged), "managed");
  unlock(&value);
  managed::free(paged);
}

TEST(Labels, ASnapshotOfAPoolHoldsThem) {
  const Pool pool{Device{"host"}};
  void* const block = allocate_labelled_as(pool, 100, "saved");
  const detail::PoolContents saved = detail::state_of(pool).contents();
  pool.free(block);
  churn_labels();
  EXPECT_EQ(detail::peek_label(saved.blocks.at(0).label), "saved");
}

TEST(Labels, AViewThatWasHandedOutOutlastsItsBlock) {
  const Pool pool{Device{"host"}};
  std::vector<std::string_view> views;
  const auto hand_out = [&](const std::function<std::string_view(void*)>& give) {
    const LabelScope scope{"view " + std::to_string(views.size())};
    void* const block = pool.allocate(100);
    views.push_back(give(block));
    pool.free(block);
  };
  hand_out([](void*) { return current_label(); });
  hand_out([](void*) { return forebay_current_label(); });
  hand_out([](void* block) { return find(block)->label; });
  hand_out([&](void*) { return pool.blocks().at(0).label; });
  hand_out([&](void*) { return pool.labels().at(0).label; });
  hand_out([&](void*) { return pool.buffer(0).label(); });
  pool.buffer(0, "takes that record").reset();
  churn_labels();
  for (std::size_t each = 0; each < views.size(); ++each)
    EXPECT_EQ(views[each], "view " + std::to_string(each));
}

TEST(Labels, ABorrowedViewLastsAsLongAsItsScopeAndNoLonger) {
  const Pool pool{Device{"host"}};
  void* const block = allocate_labelled_as(pool, 100, "borrowed");
  const detail::LabelId id = HeldLabel{"borrowed"}.id();
  {
    const detail::BorrowedLabels borrowed;
    const std::string_view view = find(block)->label;
    pool.free(block);
    std::thread{churn_labels}.join();
    EXPECT_EQ(view, "borrowed");
  }
  for (int round = 0; round < 3; ++round) churn_labels();
  EXPECT_NE(detail::peek_label(id), "borrowed");
}

TEST(Labels, ABlockGetsTheLabelOfItsRequestWhateverTheHandlerDoes) {
  const Pool pool{Device{"sim:0"}, {.limit = page}};
  void* const in_the_way = pool.allocate(page);
  pool.set_out_of_memory_handler([&](std::size_t) {
    forebay_set_label(nullptr);
    churn_labels();
    pool.free(in_the_way);
    return true;
  });
  EXPECT_EQ(label_of_block(allocate_labelled_as(pool, page, "asked")), "asked");
}

TEST(Labels, EachBlockKeepsItsOwnWhileThreadsChurnAndList) {
  const Pool pool{Device{"host"}};
  std::atomic<int> working{3};
  const auto work = [&](int number) {
    struct Live {
      std::string label;
      Buffer buffer;
      void* block{};
    };
    std::array<Live, 61> ring;
    for (std::size_t step = 0; step < 20'000; ++step) {
      Live& live = ring[step % ring.size()];
      if (live.block != nullptr) {
        EXPECT_EQ(label_of_block(live.block), live.label);
        EXPECT_EQ(label_of_block(live.buffer.data()), live.label + " buffer");
        pool.free(live.block);
      }
      // A label starts with its blocks' size. Some are shared with other threads, and come back after a
      // while.
      const std::size_t bytes = step % 7 == 0 ? 40 * kib + step : 1 + step % 1000;
      live.label =
          std::to_string(bytes) + (step % 3 == 0 ? " shared" : " " + std::to_string(3 * step + number));
      live.block = allocate_labelled_as(pool, bytes, live.label);
      live.buffer = pool.buffer(bytes, live.label + " buffer");
    }
    --working;
  };
  std::array<std::thread, 3> threads{std::thread{work, 0}, std::thread{work, 1}, std::thread{work, 2}};
  while (working != 0) {
    const detail::BorrowedLabels borrowed;
    const std::vector<BlockInfo> blocks = pool.blocks();
    std::this_thread::yield();
    for (const BlockInfo& each : blocks) {
      // A buffer's block may be listed just before it gets its label.
      EXPECT_TRUE(each.label.empty() || each.label.starts_with(std::to_string(each.bytes) + " "))
          << each.label;
    }
  }
  for (std::thread& each : threads) each.join();
}

TEST(Labels, AChildThatIsForkedDuringASweepGoesOnSweeping) {
  if (detail::under_thread_sanitizer()) GTEST_SKIP() << "it cannot follow a child of a process with threads";
  const Pool pool{Device{"host"}};
  void* const block = allocate_labelled_as(pool, 100, "inherited");
  static std::atomic<int> stage;
  // The sweeper stops among the roots, and is a borrower besides.
  const detail::LabelRoots usual = detail::set_label_roots([](std::vector<detail::LabelId>&) {
    if (stage == 0) stage = 1;
    while (stage != 2) std::this_thread::yield();
    throw std::bad_alloc{};
  });
  std::thread sweeper{[] {
    const detail::BorrowedLabels borrowed;
    churn_labels();
  }};
  while (stage != 1) std::this_thread::yield();
  detail::set_label_roots(usual);
  const pid_t child = fork();
  if (child == 0) _exit(churn_labels() < max_label_ids && label_of_block(block) == "inherited" ? 0 : 1);
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  stage = 2;
  sweeper.join();
  EXPECT_EQ(label_of_block(block), "inherited");
}

}  // namespace
}  // namespace forebay::test
