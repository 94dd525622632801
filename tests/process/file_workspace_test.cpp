// Workspaces whose host arena is a mapped file.
#include <sys/resource.h>
#include <sys/stat.h>

#include <cstring>

#include "process/folder.hpp"

namespace forebay::test {
namespace {

constexpr std::size_t file_header = 4096;

Workspace in_file(const std::string& path, std::size_t bytes, std::size_t slots = 1) {
  return Workspace{Device{"host"}.default_stream(), {.host_bytes = bytes, .slots = slots, .file = path}};
}

void* stamp(const Workspace& workspace, std::size_t bytes, int value) {
  return std::memset(workspace.allocate_host(bytes), value, bytes);
}

std::size_t mapped_files() {
  std::istringstream maps{file_text("/proc/self/maps")};
  std::size_t count = 0;
  for (std::string line; std::getline(maps, line);) count += mentions(line, {"forebay-workspace"}) ? 1 : 0;
  return count;
}

TEST(FileWorkspace, ANamedFileHasItsDiskSpaceKeepsItsContentsAndNeverShrinks) {
  in_empty_folder("", [] {
    const std::string path = "a,b.bin";
    stamp(Workspace{Device{"host"}.default_stream(),
                    WorkspaceOptions::parse("host_bytes=1MiB,file=\"a,b.bin\"")},
          100, 7);
    struct stat status{};
    ASSERT_EQ(stat(path.c_str(), &status), 0);
    EXPECT_GE(static_cast<std::size_t>(status.st_blocks) * S_BLKSIZE, mib);
    EXPECT_EQ(file_text(path).substr(file_header, 101), std::string(100, 7) + '\0');
    for (const std::size_t bytes : {4 * kib, 0UL, 2 * mib}) {
      const Workspace again = in_file(path, bytes);
      EXPECT_TRUE(all_equal(again.allocate_host(100), 100, 7));
      EXPECT_EQ(again.stats().host.capacity_bytes, bytes != 0 ? bytes : mib);
      EXPECT_EQ(std::filesystem::file_size(path), file_header + std::max(bytes, mib));
      EXPECT_ERROR(invalid_state, in_file(path, bytes), path, "another workspace");
      EXPECT_ERROR(out_of_memory, again.allocate_host(3 * mib), "host_bytes");
    }
  });
}

TEST(FileWorkspace, WhatIsNotAWorkspacesFileIsRefusedAndLeftAsItWas) {
  in_empty_folder("", [] {
    std::ofstream{"thesis.tex"} << "precious";
    std::filesystem::create_symlink("thesis.tex", "link");
    std::filesystem::create_symlink("nowhere", "dangling");
    ASSERT_EQ(mkfifo("fifo", 0600), 0);
    const std::set<std::string> before = files_here();
    for (const char* path : {"thesis.tex", "link", "dangling", "fifo", "/dev/null", "no/folder"}) {
      EXPECT_ERROR(invalid_argument, in_file(path, mib), path);
    }
    EXPECT_ERROR(invalid_argument, in_file("new", 0), "host_bytes");
    EXPECT_ERROR(invalid_argument, in_file("new", 4 * kib, 2), "8 KiB");
    EXPECT_EQ(file_text("thesis.tex"), "precious");
    EXPECT_EQ(files_here(), before);
  });
}

TEST(FileWorkspace, NoRoomOnTheDiskIsAnErrorThatChangesNoFile) {
  in_empty_folder("", [] {
    stamp(in_file("old", mib), 100, 7);
    const std::string before = file_text("old");
    for (const char* path : {"old", "new", "."}) {
      EXPECT_ERROR(out_of_memory, in_file(path, std::size_t{1} << 62), "disk");
      EXPECT_ERROR(out_of_memory, in_file(path, SIZE_MAX), "host_bytes");
    }
    const rlimit limit{2 * mib, 2 * mib};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    for (const char* path : {"old", "new", "."})
      EXPECT_ERROR(out_of_memory, in_file(path, 2 * mib), "ulimit -f");
    EXPECT_EQ(files_here(), std::set<std::string>{"old"});
    EXPECT_EQ(file_text("old"), before);
  });
}

TEST(FileWorkspace, KeptMemoryIsNeverHandedOutAgain) {
  in_empty_folder("", [] {
    for (const std::string path : {".", "named"}) {
      std::optional<Workspace> workspace = in_file(path, mib);
      void* const first = stamp(*workspace, 100, 1);
      std::shared_ptr<void> token = workspace->keep(first);
      workspace->reset();
      if (path == ".") {
        stamp(*workspace, 100, 2);
        EXPECT_EQ(mapped_files(), 2U);
        workspace.reset();
        EXPECT_TRUE(all_equal(first, 100, 1));
        token.reset();
        EXPECT_EQ(mapped_files(), 0U);
        EXPECT_TRUE(files_here().empty());
      } else {
        EXPECT_ERROR(invalid_state, stamp(*workspace, 100, 2), "named", "directory");
        token.reset();
        EXPECT_EQ(stamp(*workspace, 100, 2), first);
      }
    }
  });
}

TEST(FileWorkspace, AGraphKeepsEveryFileThatItsCycleUsed) {
  in_empty_folder("", [] {
    const Stream stream{Device{"sim:0"}};
    const GraphMemory graph;
    void* first = nullptr;
    {
      const Workspace ring{stream, {.host_bytes = 8 * kib, .slots = 2, .file = "."}};
      std::optional<CaptureScope> capture;
      const auto cycle = ring.open();
      first = stamp(ring, 100, 1);
      std::shared_ptr<void> token;
      {
        const auto inner = ring.open();
        token = ring.keep(stamp(ring, 100, 2));
      }
      stamp(ring, 100, 3);  // In a second file, since the token keeps part of the first.
      token.reset();
      capture.emplace(stream, graph);
    }
    stream.synchronize();
    EXPECT_EQ(mapped_files(), 2U);
    EXPECT_TRUE(all_equal(first, 100, 1));
    graph.release();
    stream.synchronize();
    EXPECT_EQ(mapped_files(), 0U);
  });
}

TEST(FileWorkspace, QueuedCopiesFinishBeforeTheFileIsReusedOrUnmapped) {
  in_empty_folder("", [] {
    const Stream stream{Device{"sim:0"}};
    const Buffer target = stream.device().default_pool().buffer(5 * kib);
    {
      const Workspace workspace{stream, {.host_bytes = 8 * kib, .slots = 2, .file = "staging"}};
      for (std::size_t cycle = 0; cycle < 5; ++cycle) {
        const auto scope = workspace.open();
        lag(stream);
        copy(offset(target.data(), cycle * kib), stamp(workspace, kib, static_cast<int>(cycle)), kib, stream);
      }
    }
    for (std::uint8_t cycle = 0; cycle < 5; ++cycle)
      EXPECT_TRUE(holds(offset(target.data(), cycle * kib), kib, cycle, stream));
  });
}

TEST(FileWorkspace, OnTheHostAnArrayIsOnePieceOfTheFileAndTakesNothingFromAPool) {
  in_empty_folder("", [] {
    const Workspace workspace = in_file(".", mib);
    const auto outer = workspace.open();
    auto inner = workspace.open();
    const Array<int> array{{3}, {1, 2, 3}};
    array.move_to_outer_scope();
    inner.close();
    stamp(workspace, 1000, 9);
    EXPECT_EQ(array.read_device().data(), array.read_host().data());
    EXPECT_EQ(array.at(2), 3);
    EXPECT_EQ(workspace.stats().device.peak_bytes, 0U);
  });
}

TEST(FileWorkspace, AForkedChildReadsTheArenaButItsWritesAreItsOwn) {
  in_empty_folder("", [] {
    const Workspace workspace = in_file("shared", mib);
    void* const data = stamp(workspace, 100, 1);
    in_fork([&] {
      EXPECT_TRUE(all_equal(data, 100, 1));
      workspace.reset();
      EXPECT_TRUE(all_equal(stamp(workspace, 100, 2), 100, 2));
    });
    EXPECT_TRUE(all_equal(data, 100, 1));
    EXPECT_ERROR(invalid_state, in_file("shared", mib), "another workspace");
  });
}

}  // namespace
}  // namespace forebay::test
