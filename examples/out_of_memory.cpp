// Running out of memory: a handler gives up what the program can spare, and labels say what holds the rest.
#include <forebay/forebay.hpp>

#include <cstdlib>
#include <iostream>
#include <string_view>
#include <vector>

namespace {

constexpr std::size_t mebibyte = 1 << 20;

void* allocate_labelled(const forebay::Pool& pool, std::size_t bytes, std::string_view label) {
  const forebay::LabelScope scope{label};  // Labels all that this thread allocates while it lives.
  return pool.allocate(bytes);
}

}  // namespace

int main() {
  const forebay::Pool pool{forebay::Device{"sim:0"}, {.limit = 64 * mebibyte}};
  void* weights = allocate_labelled(pool, 24 * mebibyte, "weights");
  std::vector<void*> cache(4);
  for (void*& entry : cache) entry = allocate_labelled(pool, 8 * mebibyte, "cache");

  // The pool calls this once it has tried all else, and again for as long as it returns true.
  // It captures the pool by reference: a copy of the handle would keep the pool alive for ever.
  pool.set_out_of_memory_handler([&](std::size_t /*bytes*/) {
    if (cache.empty()) return false;
    pool.free(cache.back());
    cache.pop_back();
    return true;
  });

  void* activations = allocate_labelled(pool, 20 * mebibyte, "activations");
  std::cout << "the activations fit, with " << cache.size() << " of 4 cache entries left\n";

  try {
    pool.free(allocate_labelled(pool, 32 * mebibyte, "gradients"));
    return EXIT_FAILURE;
  } catch (const forebay::OutOfMemory& error) {
    std::cout << error.what() << '\n';
  }
  for (const forebay::LabelTotal& total : pool.labels()) {
    std::cout << total.label << ": " << forebay::format_size(total.bytes) << '\n';
  }

  // The failure lost nothing: with room made, the same request succeeds.
  pool.free(activations);
  pool.free(allocate_labelled(pool, 32 * mebibyte, "gradients"));
  pool.free(weights);
  return pool.stats().in_use_bytes == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
