// The buffers of the whole process.
#include <forebay/buffer.hpp>

#include <algorithm>

#include "buffer/record.hpp"

namespace forebay {

std::vector<Buffer> Buffer::all(const MemoryFilter& filter) {
  std::vector<Buffer> buffers = detail::share_all_records();
  std::erase_if(buffers, [&](const Buffer& each) {
    return !detail::matches(filter, each.device().state(), each.memory());
  });
  std::sort(buffers.begin(), buffers.end(),
            [](const Buffer& a, const Buffer& b) { return std::less{}(a.data(), b.data()); });
  return buffers;
}

}  // namespace forebay
