#include "backend/opencl/queue_ids.hpp"

#include <algorithm>

namespace forebay::detail::opencl {
namespace {

// Some drivers count a queue's events among its references, so not every abandoned queue can be recognised.
constexpr std::size_t max_known_queues = 64;

bool is_abandoned(cl_command_queue queue) {
  return query<cl_uint>(cl().queue_info, queue, CL_QUEUE_REFERENCE_COUNT) == 1;
}

}  // namespace

std::uint64_t QueueIds::of(cl_command_queue queue) {
  const Api& api = cl();
  // Releasing a queue may wait for its work, so that happens after the unlock.
  std::list<Known> forgotten;
  const std::lock_guard lock{mutex_};
  const auto found = std::ranges::find(known_, queue, [](const Known& each) { return each.queue.get(); });
  if (found != known_.end()) {
    known_.splice(known_.begin(), known_, found);
    return found->id;
  }
  for (auto next = known_.begin(); next != known_.end();) {
    const auto each = next++;
    const bool surplus = next == known_.end() && known_.size() == max_known_queues;
    if (surplus || is_abandoned(each->queue.get())) forgotten.splice(forgotten.end(), known_, each);
  }
  api.retain_queue(queue);
  return known_.emplace_front(Known{Owned<cl_command_queue>{queue}, ++last_id_}).id;
}

}  // namespace forebay::detail::opencl
