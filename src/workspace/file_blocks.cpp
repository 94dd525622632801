#include "workspace/file_blocks.hpp"

#include <sys/mman.h>
#include <forebay/size.hpp>

#include <cerrno>
#include <filesystem>
#include <map>
#include <utility>

#include "base/descriptor.hpp"
#include "base/immortal.hpp"
#include "base/locked.hpp"
#include "device/deferred.hpp"
#include "workspace/settings.hpp"

namespace forebay::detail {
namespace {

/// Every mapped block of the process.
class FileMappings final : ForkParticipant {
 public:
  struct Part {
    std::shared_ptr<const ScratchFile> file;
    std::size_t offset{};
    std::size_t bytes{};
  };

  FileMappings() { register_for_fork(ForkStage::streams); }

  void* add(const Part& part) {
    const Locked guard{lock_};
    void* const block = map(nullptr, part, MAP_SHARED);
    if (block == MAP_FAILED) {
      throw OutOfMemory{{.requested_bytes = part.bytes},
                        text("cannot map {} of a workspace's file: {}", format_size(part.bytes),
                             describe_system_error(errno))};
    }
    try {
      parts_.emplace(block, part);
    } catch (...) {
      munmap(block, part.bytes);
      throw;
    }
    return block;
  }

  void remove(void* block) noexcept {
    // Dropped after the lock, since deleting a large file takes long.
    std::map<void*, Part>::node_type removed;
    const Locked guard{lock_};
    removed = parts_.extract(block);
    munmap(block, removed.mapped().bytes);
  }

 private:
  static void* map(void* at, const Part& part, int flags) noexcept {
    return mmap(at, part.bytes, PROT_READ | PROT_WRITE, flags, part.file->descriptor(),
                static_cast<off_t>(ScratchFile::header_bytes + part.offset));
  }

  void before_fork() noexcept override FOREBAY_ACQUIRE(lock_) { lock_.lock(); }

  // A child hands out the same offsets as its parent, so its writes must not reach the file.
  void after_fork(bool in_child) noexcept override FOREBAY_RELEASE(lock_) {
    for (const auto& [block, part] : parts_) {
      if (in_child && map(block, part, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE) == MAP_FAILED) {
        mprotect(block, part.bytes, PROT_READ);
      }
    }
    lock_.unlock();
  }

  Mutex lock_;
  std::map<void*, Part> parts_ FOREBAY_GUARDED_BY(lock_);
};

}  // namespace

FileBlocks::FileBlocks(std::string path, std::size_t bytes, std::size_t slots)
    : path_{std::move(path)},
      file_{std::make_shared<ScratchFile>(path_, bytes, slots == 1 ? 1 : slots * ScratchFile::header_bytes)},
      // The program may change its directory or remove this one. The dot keeps a file from taking its name.
      directory_{file_->temporary() ? (std::filesystem::absolute(path_) / ".").string() : ""},
      slots_{slots},
      block_bytes_{slot_bytes(file_->bytes(), slots, ScratchFile::header_bytes)} {}

void* FileBlocks::allocate() {
  auto& mappings = immortal<FileMappings>();
  if (!file_) return mappings.add({std::make_shared<ScratchFile>(directory_, block_bytes_), 0, block_bytes_});
  void* const block = mappings.add({file_, taken_ * block_bytes_, block_bytes_});
  if (++taken_ == slots_) file_.reset();
  return block;
}

void FileBlocks::free(void* block, const Stream& stream) noexcept {
  succeeds([&] { run_after(state_of(stream), [block] { immortal<FileMappings>().remove(block); }); });
}

}  // namespace forebay::detail
