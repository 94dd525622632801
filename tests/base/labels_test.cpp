#include "base/labels.hpp"

#include <gtest/gtest.h>

#include <string>

namespace forebay::test {
namespace {

// Enough of each length that many share a place among the recent labels.
TEST(Labels, ThoseThatDifferInOneByteAreKeptApart) {
  for (std::size_t bytes = 1; bytes <= 18; ++bytes) {
    for (std::size_t at = 0; at < bytes; ++at) {
      for (char letter = '0'; letter <= 'z'; ++letter) {
        std::string label(bytes, 'a');
        label[at] = letter;
        const detail::LabelId id = detail::intern_label(label);
        ASSERT_EQ(detail::label_text(id), label);
        ASSERT_EQ(detail::intern_label(label), id);
      }
    }
  }
}

}  // namespace
}  // namespace forebay::test
