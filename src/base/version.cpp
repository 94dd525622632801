#include <forebay/version.hpp>

std::string_view forebay::version() noexcept {
  return FOREBAY_VERSION;
}
