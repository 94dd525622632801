#include "source/rewrite.hpp"

namespace forebay::pipes {

std::string_view prelude() {
  return
#include "prelude.inc"
      ;
}

}  // namespace forebay::pipes
