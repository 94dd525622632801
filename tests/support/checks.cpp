#include "support/checks.hpp"

#include <cstring>
#include <memory>

namespace forebay::test {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

AssertionResult mentions(std::string_view message, Words words) {
  if (message.empty()) return AssertionFailure() << "the message is empty";
  for (const std::string_view word : words) {
    if (message.find(word) == std::string_view::npos) {
      return AssertionFailure() << "'" << word << "' is not in: " << message;
    }
  }
  return AssertionSuccess();
}

AssertionResult fails_with(ErrorCode code, const std::function<void()>& action, Words words) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == code) return mentions(error.what(), words);
    return AssertionFailure() << "the code is " << static_cast<int>(error.code()) << ", not "
                              << static_cast<int>(code) << ": " << error.what();
  }
  return AssertionFailure() << "nothing was thrown";
}

AssertionResult all_equal(const void* host, std::size_t bytes, std::uint8_t value) {
  const auto* data = static_cast<const std::uint8_t*>(host);
  if (bytes == 0 || (data[0] == value && std::memcmp(data, data + 1, bytes - 1) == 0)) {
    return AssertionSuccess();
  }
  std::size_t at = 0;
  while (at + 1 < bytes && data[at] == value) ++at;
  return AssertionFailure() << "byte " << at << " of " << bytes << " is " << int{data[at]} << ", not "
                            << int{value};
}

AssertionResult holds(const void* data, std::size_t bytes, std::uint8_t value, const Stream& stream) {
  const auto host = std::make_unique_for_overwrite<std::uint8_t[]>(bytes);
  std::memset(host.get(), ~value, bytes);
  copy(host.get(), data, bytes, stream);
  stream.synchronize();
  return all_equal(host.get(), bytes, value);
}

AssertionResult lost_nothing(const Pool& pool) {
  pool.validate();
  pool.collect();
  pool.validate();
  const PoolStats stats = pool.stats();
  if ((stats.in_use_bytes | stats.in_use_blocks | stats.reserved_bytes | stats.reserved_blocks |
       stats.locked_bytes | stats.locked_blocks) == 0) {
    return AssertionSuccess();
  }
  return AssertionFailure() << "bytes/blocks after a collect: in use " << stats.in_use_bytes << '/'
                            << stats.in_use_blocks << ", reserved " << stats.reserved_bytes << '/'
                            << stats.reserved_blocks << ", locked " << stats.locked_bytes << '/'
                            << stats.locked_blocks;
}

void* allocate_filled(const Pool& pool, std::size_t bytes, std::uint8_t value, const Stream& stream) {
  void* block = pool.allocate(bytes, stream);
  fill(block, value, bytes, stream);
  return block;
}

}  // namespace forebay::test
