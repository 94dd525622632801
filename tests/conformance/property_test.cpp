#include "support/fixtures.hpp"
#include "support/model.hpp"

namespace forebay::test {
namespace {

class Properties : public Conformance {
 protected:
  void expect_model_matches(const Model::Settings& settings) const {
    Model::Settings targeted = settings;
    targeted.pool = with_target(settings.pool);
    for (std::uint64_t run = 0; run < seed_count(2) && !HasFailure(); ++run) {
      SCOPED_TRACE("FOREBAY_TEST_SEED=" + std::to_string(first_seed() + run));
      Model{device, targeted, first_seed() + run}.run(300);
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, Properties, testing::ValuesIn(pool_targets()), target_name);

TEST_P(Properties, RandomCallsMatchTheModelWithRoomToGrow) {
  expect_model_matches({.pool = {}, .max_size_bits = 21});
}

TEST_P(Properties, RandomCallsMatchTheModelWithFewSizes) {
  expect_model_matches({.pool = {}, .min_size_bits = 14, .max_size_bits = 16});
}

TEST_P(Properties, RandomCallsMatchTheModelUnderATightLimit) {
  expect_model_matches({.pool = {.limit = 12 * mib}, .min_size_bits = 14});
}

TEST_P(Properties, RandomCallsMatchTheModelWhenLittleMayBeIdleOrPending) {
  expect_model_matches(
      {.pool = {.release_threshold = page, .pending_limit = 256 * kib}, .max_size_bits = 20});
}

}  // namespace
}  // namespace forebay::test
