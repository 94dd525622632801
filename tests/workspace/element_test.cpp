// Shapes, indices and conversions, which are the same on every device.
#include <forebay/forebay.h>

#include <cmath>
#include <complex>
#include <limits>
#include <vector>

#include "support/checks.hpp"

namespace forebay::test {
namespace {

using Kind = ElementType::Kind;

Pool host() {
  return Device{"host"}.default_pool();
}

template <class T>
AnyArray holding(T value, ElementType type = ElementType::of<T>()) {
  return {type, {}, std::as_bytes(std::span{&value, 1}), host()};
}

TEST(Shapes, IndicesFollowTheOrder) {
  const std::vector<int> values{0, 1, 2, 3, 4, 5};
  const Array<int> by_rows{{2, 3}, values, host()};
  const Array<int> by_columns{Shape{2, 3}.with_order(Order::fortran), values, host()};
  EXPECT_EQ(by_rows.at(1, 0), 3);
  EXPECT_EQ(by_columns.at(1, 0), 1);
  EXPECT_EQ(by_columns.read_host()(0, 2), 4);
  EXPECT_EQ(by_columns.element<double>(4), 4);
  EXPECT_EQ(by_rows.shape().stride(0), 3U);
  EXPECT_EQ(by_columns.shape().stride(1), 2U);
  EXPECT_EQ((Array<int>{{}, {8}, host()}.at()), 8);
}

TEST(Shapes, AnIndexOutOfRangeIsExplained) {
  const Array<int> array{{2, 3}, host()};
  EXPECT_ERROR(invalid_argument, array.at(0, 3), "(0, 3)", "out of range", "(2, 3)");
  EXPECT_ERROR(invalid_argument, array.write_host()(-1, 0), "(-1, 0)");
  EXPECT_ERROR(invalid_argument, array.at(1), "2 and not 1");
  EXPECT_ERROR(invalid_argument, array.read_host()[6], "flat index 6");
  EXPECT_ERROR(invalid_argument, array.element<int>(SIZE_MAX), "flat index -1");
}

TEST(Shapes, ABadShapeOrLengthIsExplained) {
  constexpr std::size_t large = std::size_t{1} << 32;
  EXPECT_ERROR(invalid_argument, (Shape{large, large}), "overflows");
  EXPECT_ERROR(invalid_argument, (Shape{0, large, large}), "overflows");
  EXPECT_ERROR(invalid_argument, Shape{SIZE_MAX}, "overflows");
  EXPECT_ERROR(invalid_argument, (Shape{2, -3}), "negative");
  EXPECT_ERROR(invalid_argument, (Shape{1, 1, 1, 1, 1, 1, 1, 1, 1}), "rank 9");
  EXPECT_ERROR(invalid_argument, (Array<double>{{large, large / 8}, host()}), "overflows");
  EXPECT_ERROR(invalid_argument, (Array<int>{{2, 2}, {1, 2, 3}, host()}), "needs 4", "has 3");
  EXPECT_ERROR(invalid_argument, (Array<int>{{2}, std::vector<int>{}, host()}), "needs 2", "has 0");
}

TEST(Elements, AConversionKeepsTheValueOrRefuses) {
  EXPECT_EQ(holding(-2.75F).element<int>(0), -2);
  EXPECT_EQ(holding(-0.5).element<unsigned>(0), 0U);
  EXPECT_EQ(holding(INT64_MIN).element<long long>(0), INT64_MIN);
  EXPECT_EQ(holding(INT64_MAX).element<std::uint64_t>(0), std::uint64_t{INT64_MAX});
  EXPECT_EQ(holding(std::int8_t{-128}).element<std::int16_t>(0), -128);
  EXPECT_EQ(holding(std::uint16_t{65535}).element<float>(0), 65535);
  EXPECT_TRUE(holding(0.25).element<bool>(0));
  EXPECT_TRUE(std::isinf(holding(HUGE_VAL).element<float>(0)));
  EXPECT_EQ(holding(true).element<std::complex<float>>(0), std::complex<float>(1, 0));
  EXPECT_EQ(holding(std::complex<float>{1, 2}).element<std::complex<double>>(0), std::complex<double>(1, 2));

  EXPECT_ERROR(invalid_argument, holding(256).element<std::uint8_t>(0), "256", "uint8");
  EXPECT_ERROR(invalid_argument, holding(-1).element<std::uint64_t>(0), "-1");
  EXPECT_ERROR(invalid_argument, holding(0x1p63).element<std::int64_t>(0), "int64");
  EXPECT_ERROR(invalid_argument, holding(NAN).element<int>(0), "nan");
  EXPECT_ERROR(invalid_argument, holding(1e300).element<float>(0), "float32");
  EXPECT_ERROR(invalid_argument, holding(std::complex<float>{}).element<float>(0), "complex64");
}

TEST(Elements, HalfPrecisionIsRead) {
  const auto half = [](std::uint16_t bits) { return holding(bits, {Kind::floating, 2}).element<double>(0); };
  EXPECT_EQ(half(0x3c00), 1);
  EXPECT_EQ(half(0xfbff), -65504);
  EXPECT_EQ(half(0x0001), 0x1p-24);
  EXPECT_EQ(half(0x7c00), HUGE_VAL);
  EXPECT_TRUE(std::isnan(half(0x7e00)));
  EXPECT_EQ(holding(std::uint16_t{0xc020}, {Kind::bfloat, 2}).element<float>(0), -2.5F);
}

TEST(Elements, AStructIsStoredButNotConverted) {
  struct Point {
    float x, y, z;
  };
  const Array<Point> points{{1}, {Point{1, 2, 3}}, host()};
  EXPECT_EQ(points.element<Point>(0).z, 3);
  EXPECT_ERROR(invalid_argument, points.element<float>(0), "12-byte opaque");
  EXPECT_ERROR(invalid_argument, (AnyArray{{Kind::floating, 3}, {}, host()}), "no element type");
}

TEST(Elements, TheConstantsOfCNameTheSameTypes) {
  const std::pair<forebay_type, ElementType> types[]{
      {FOREBAY_BOOL, ElementType::of<bool>()},
      {FOREBAY_INT16, ElementType::of<short>()},
      {FOREBAY_UINT64, ElementType::of<std::size_t>()},
      {FOREBAY_FLOAT64, ElementType::of<double>()},
      {FOREBAY_BFLOAT16, {Kind::bfloat, 2}},
      {FOREBAY_COMPLEX128, ElementType::of<std::complex<double>>()}};
  for (const auto& [constant, type] : types) {
    forebay_layout layout{};
    ASSERT_EQ(forebay_array_layout(AnyArray{type, {}, host()}.c_handle(), &layout), FOREBAY_OK);
    EXPECT_EQ(layout.type, constant);
  }
}

}  // namespace
}  // namespace forebay::test
