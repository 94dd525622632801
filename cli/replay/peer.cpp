#include "replay/peer.hpp"

#include <dlfcn.h>
#include <malloc.h>

#include <cstdint>
#include <cstdlib>
#include <initializer_list>

#include "failure.hpp"
#include "output/format.hpp"

// NOLINTBEGIN(readability-identifier-naming): LeakSanitizer's, and null without it
extern "C" [[gnu::weak]] void __lsan_disable();
extern "C" [[gnu::weak]] void __lsan_enable();
// NOLINTEND(readability-identifier-naming)

namespace forebay::cli {
namespace {

// tcmalloc leaks an object as it loads, which must not count against the command.
void* open_library(const std::string& path) {
  if (__lsan_disable != nullptr) __lsan_disable();
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (__lsan_enable != nullptr) __lsan_enable();
  return handle;
}

class Library {
 public:
  Library(const std::string& folder, std::initializer_list<const char*> files) {
    std::string first_error;
    for (const char* file : files) {
      const std::string path = folder.empty() ? file : text_of("{}/{}", folder, file);
      handle_ = open_library(path);
      if (handle_ != nullptr) return;
      if (first_error.empty()) first_error = dlerror();  // NOLINT(concurrency-mt-unsafe): thread-local
    }
    throw PeerMissing{first_error};
  }

  template <class Signature>
  [[nodiscard]] Signature* function(const char* name) const {
    void* const address = dlsym(handle_, name);
    if (address == nullptr) throw PeerMissing{text_of("its library has no function {}", name)};
    return reinterpret_cast<Signature*>(address);
  }

  [[nodiscard]] PeerAllocator allocator(const char* memalign, const char* free, std::size_t alignment) const {
    return {function<void*(std::size_t, std::size_t)>(memalign), function<void(void*)>(free), alignment};
  }

 private:
  void* handle_ = nullptr;
};

Peer load_system(std::size_t alignment) {
  const Library library{"", {"libc.so.6"}};
  const auto information = library.function<struct mallinfo2()>("mallinfo2");
  // The command's own memory comes from this allocator too, and is left out.
  const auto start = information();
  return {library.allocator("memalign", "free", alignment),
          [information, own = start.uordblks + start.hblkhd] {
            const auto now = information();
            return now.arena + now.hblkhd - own;
          }};
}

Peer load_tcmalloc(const std::string& folder, std::size_t alignment) {
  // It then keeps its pages as a pool does, which is its fastest setting.
  setenv("TCMALLOC_RELEASE_RATE", "0", 1);  // NOLINT(concurrency-mt-unsafe): no thread has started
  const Library library{folder, {"libtcmalloc_minimal.so.4", "libtcmalloc.so.4"}};
  const auto property =
      library.function<int(const char*, std::size_t*)>("MallocExtension_GetNumericProperty");
  return {library.allocator("tc_memalign", "tc_free", alignment), [property] {
            std::size_t heap = 0;
            std::size_t unmapped = 0;
            property("generic.heap_size", &heap);
            property("tcmalloc.pageheap_unmapped_bytes", &unmapped);
            return heap - unmapped;
          }};
}

Peer load_jemalloc(const std::string& folder, std::size_t alignment) {
  const Library library{folder, {"libjemalloc.so.2"}};
  const auto control = library.function<int(const char*, void*, std::size_t*, void*, std::size_t)>("mallctl");
  return {library.allocator("memalign", "free", alignment), [control] {
            std::uint64_t epoch = 1;  // Writing it refreshes the statistics.
            control("epoch", nullptr, nullptr, &epoch, sizeof epoch);
            std::size_t mapped = 0;
            std::size_t length = sizeof mapped;
            control("stats.mapped", &mapped, &length, nullptr, 0);
            return mapped;
          }};
}

Peer load_mimalloc(const std::string& folder, std::size_t alignment) {
  const Library library{folder, {"libmimalloc.so.2", "libmimalloc.so.3"}};
  using Out = std::size_t*;
  const auto information = library.function<void(Out, Out, Out, Out, Out, Out, Out, Out)>("mi_process_info");
  return {library.allocator("mi_memalign", "mi_free", alignment), [information] {
            std::size_t committed = 0;
            information(nullptr, nullptr, nullptr, nullptr, nullptr, &committed, nullptr, nullptr);
            return committed;
          }};
}

}  // namespace

void throw_peer_exhausted(std::size_t bytes) {
  throw Exhausted{text_of("the allocator under comparison refused a request for {} bytes", bytes)};
}

Peer load_peer(std::string_view name, const std::string& folder, std::size_t alignment) {
  if (name == "system") return load_system(alignment);
  if (name == "tcmalloc") return load_tcmalloc(folder, alignment);
  if (name == "jemalloc") return load_jemalloc(folder, alignment);
  if (name == "mimalloc") return load_mimalloc(folder, alignment);
  throw BadInput{text_of("no peer is named '{}'", name)};
}

}  // namespace forebay::cli
