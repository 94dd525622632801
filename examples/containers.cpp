// Standard containers in a pool: std::pmr on ordinary memory, and an allocator on pinned memory.
#include <forebay/forebay.hpp>

#include <cstdlib>
#include <iostream>
#include <map>
#include <string>
#include <vector>

namespace {

// The map passes its resource on to its strings, so the pool's limit and counters cover all of it.
bool index_in_a_pool() {
  const forebay::Pool pool{forebay::Device{"host"}, {.limit = 64 << 20}};
  forebay::MemoryResource resource{pool};

  std::pmr::map<int, std::pmr::string> index{&resource};
  for (int key = 0; key < 1000; ++key) index[key].assign(100, 'x');

  const forebay::PoolStats stats = pool.stats();
  std::cout << "the index holds " << stats.in_use_blocks << " blocks, "
            << forebay::format_size(stats.in_use_bytes) << '\n';
  return stats.in_use_blocks == 2 * index.size();
}

// A vector may go while a copy still reads it: its memory is freed in the order of the allocator's stream.
bool upload_from_pinned_memory() {
  const forebay::Device device{"sim:0"};
  const forebay::Stream stream{device};
  const forebay::Allocator<float> pinned{device.default_pool(forebay::MemoryKind::pinned), stream};
  const forebay::Pool pool = device.default_pool();

  std::vector<float> result(1024);
  const std::size_t bytes = result.size() * sizeof(float);
  void* block = pool.allocate(bytes, stream);
  {
    const std::vector<float, forebay::Allocator<float>> staging(result.size(), 2.5F, pinned);
    forebay::copy(block, staging.data(), bytes, stream);
  }
  forebay::copy(result.data(), block, bytes, stream);
  pool.free(block, stream);
  stream.synchronize();

  std::cout << "the device received " << result.back() << '\n';
  return result.back() == 2.5F;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an error may end an example
int main() {
  return index_in_a_pool() && upload_from_pinned_memory() ? EXIT_SUCCESS : EXIT_FAILURE;
}
