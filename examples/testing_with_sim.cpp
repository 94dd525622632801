// Testing memory logic with no GPU: a held stream makes a race happen every time, and a driver fails on cue.
#include <forebay/forebay.hpp>

#include <array>
#include <cstdlib>
#include <iostream>

namespace {

using Page = std::array<unsigned char, 4096>;

enum class Code { forgets_record_use, correct };

// The code under test: `reader` downloads a block that `owner` then frees.
void download_and_free(Page& to, void* block, const forebay::Pool& pool, const forebay::Stream& owner,
                       const forebay::Stream& reader, Code code) {
  reader.wait(owner.record());
  forebay::copy(to.data(), block, to.size(), reader);
  if (code == Code::correct) forebay::record_use(block, reader);
  pool.free(block, owner);
}

bool survives_a_slow_reader(Code code) {
  const forebay::Device device = forebay::sim::add_device();  // No other test shares it.
  const forebay::Pool pool{device};
  const forebay::Stream owner{device};
  const forebay::Stream reader{device};

  Page page{};
  void* block = pool.allocate(page.size(), owner);
  forebay::fill(block, 1, page.size(), owner);

  forebay::sim::Hold hold{reader};
  download_and_free(page, block, pool, owner, reader, code);

  // Before the reader has begun, the owner overwrites enough new blocks to use up what the pool had cached.
  for (int i = 0; i < 256; ++i) forebay::fill(pool.allocate(page.size(), owner), 2, page.size(), owner);
  owner.synchronize();

  hold.release();
  reader.synchronize();
  return page.front() == 1;  // The blocks go with the pool.
}

bool reports_a_driver_failure() {
  const forebay::Device device = forebay::sim::add_device();
  const forebay::Stream stream{device};
  forebay::sim::fail_call(device, 1);
  try {
    stream.call([] {});
    stream.synchronize();
    return false;
  } catch (const forebay::Error& error) {
    std::cout << "with a failing driver: " << error.what() << '\n';
    return error.code() == forebay::ErrorCode::driver;
  }
}

}  // namespace

int main() {
  const bool buggy_survives = survives_a_slow_reader(Code::forgets_record_use);
  const bool correct_survives = survives_a_slow_reader(Code::correct);
  std::cout << "without record_use: " << (buggy_survives ? "intact" : "overwritten") << '\n'
            << "with record_use: " << (correct_survives ? "intact" : "overwritten") << '\n';
  return !buggy_survives && correct_survives && reports_a_driver_failure() ? EXIT_SUCCESS : EXIT_FAILURE;
}
