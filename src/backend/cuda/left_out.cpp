#include "backend/backend.hpp"

namespace forebay::detail {

Discovery discover_cuda() {
  return {.state = BackendStatus::State::left_out,
          .reason = "this build was configured with -DFOREBAY_CUDA=OFF; build again without it",
          .devices = {}};
}

}  // namespace forebay::detail
