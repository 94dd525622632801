#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "backend/opencl/cl_backend.hpp"
#include "backend/opencl/event.hpp"
#include "base/fail.hpp"
#include "base/immortal.hpp"

// Finding the drivers' devices, and wrapping a user's objects.
namespace forebay::detail::opencl {
namespace {

constexpr cl_int platform_not_found = -1001;  // CL_PLATFORM_NOT_FOUND_KHR

/// Every back end of this family, found or wrapped.
class Backends {
 public:
  ClBackend& add(DeviceFacts facts) {
    const std::lock_guard lock{mutex_};
    return emplace(std::move(facts), nullptr);
  }

  ClBackend& find_or_wrap(cl_context context, cl_device_id device) {
    const Api& api = cl();
    const std::lock_guard lock{mutex_};
    if (ClBackend* known = find(context, device)) {
      // It has two users now, so neither may replace its context.
      static_cast<void>(known->context());
      return *known;
    }
    DeviceFacts facts = facts_within(context, device);
    // Only the driver knows which sub-devices a context takes.
    const Owned<cl_command_queue> proof{api.create_queue(context, device, cl_command_queue_properties{})};
    api.retain_device(device);
    api.retain_context(context);
    watch_for_exit();
    return emplace(std::move(facts), context);
  }

  bool replace(ClBackend& backend, cl_context context, const AdoptQueue& adopt) {
    const std::size_t needed = facts_within(context, backend.device_id()).base_alignment;
    if (needed > backend.memory(MemoryKind::device).abilities().alignment) return false;
    const std::lock_guard lock{mutex_};
    return find(context, backend.device_id()) == nullptr && backend.move_to(context, adopt);
  }

 private:
  ClBackend* find(cl_context context, cl_device_id device) {
    const auto found = std::ranges::find_if(backends_, [&](auto& each) { return each.is(context, device); });
    return found != backends_.end() ? &*found : nullptr;
  }

  // A driver may hold a sub-buffer to the alignment of any device of its context.
  static DeviceFacts facts_within(cl_context context, cl_device_id device) {
    DeviceFacts facts = read_facts(device);
    std::size_t bytes = 0;
    cl().context_info(context, cl_context_info{CL_CONTEXT_DEVICES}, 0U, nullptr, &bytes);
    std::vector<cl_device_id> members(bytes / sizeof(void*));
    cl().context_info(context, cl_context_info{CL_CONTEXT_DEVICES}, bytes, members.data(), nullptr);
    for (cl_device_id member : members) {
      succeeds(
          [&] { facts.base_alignment = std::max(facts.base_alignment, read_facts(member).base_alignment); });
    }
    return facts;
  }

  ClBackend& emplace(DeviceFacts facts, cl_context wrapped) {
    std::atomic<std::size_t>& held = held_bytes_[facts.id];
    return backends_.emplace_back(std::move(facts), wrapped, held);
  }

  std::mutex mutex_;
  std::deque<ClBackend> backends_;
  std::map<cl_device_id, std::atomic<std::size_t>> held_bytes_;
};

/// The answer of `clGetPlatformIDs` or `clGetDeviceIDs`, which report an empty list as the failure `none`.
template <class Id, class Function, class... Arguments>
std::vector<Id> list(const Entry<Function>& ids, cl_int none, Arguments... arguments) {
  cl_uint count = 0;
  const cl_int status = ids.unchecked(arguments..., 0U, nullptr, &count);
  if (status == none) return {};
  ids.check(status);
  std::vector<Id> found(count);
  if (count != 0) ids(arguments..., count, found.data(), nullptr);
  return found;
}

/// One broken driver or old device must not hide the others, so its failure only joins the reasons.
template <class Action>
void noting_failure(std::string& reasons, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    reasons += reasons.empty() ? "" : "; ";
    reasons += error.what();
  }
}

void add_devices_of(cl_platform_id platform, Discovery& found) {
  const cl_device_type all = CL_DEVICE_TYPE_ALL;
  for (cl_device_id device : list<cl_device_id>(cl().device_ids, CL_DEVICE_NOT_FOUND, platform, all)) {
    noting_failure(found.reason,
                   [&] { found.devices.push_back(&immortal<Backends>().add(read_facts(device))); });
  }
}

void add_devices(Discovery& found) {
  const auto platforms = list<cl_platform_id>(cl().platform_ids, platform_not_found);
  if (platforms.empty()) {
    fail(ErrorCode::unavailable,
         "the OpenCL loader found no platform; install the device's OpenCL driver, or one for the CPU "
         "(Debian: "
         "pocl-opencl-icd)");
  }
  for (cl_platform_id platform : platforms) {
    noting_failure(found.reason, [&] { add_devices_of(platform, found); });
  }
  if (found.devices.empty() && found.reason.empty()) {
    fail(ErrorCode::unavailable, "no OpenCL platform has a device; check that this user may open it");
  }
}

}  // namespace

Backend& backend_of(cl_context context, cl_device_id device) {
  return immortal<Backends>().find_or_wrap(context, device);
}

Backend& backend_of(cl_command_queue queue) {
  require_in_order(queue);
  return backend_of(query<cl_context>(cl().queue_info, queue, CL_QUEUE_CONTEXT),
                    query<cl_device_id>(cl().queue_info, queue, CL_QUEUE_DEVICE));
}

bool replace_context(InteropBackend& backend, cl_context context, const AdoptQueue& adopt) {
  return immortal<Backends>().replace(dynamic_cast<ClBackend&>(backend), context, adopt);
}

std::shared_ptr<BackendEvent> share_event(cl_event event) {
  auto* context = query<cl_context>(cl().event_info, event, CL_EVENT_CONTEXT);
  // A user event has no queue, and that of a finished command may be gone.
  if (query<cl_int>(cl().event_info, event, CL_EVENT_COMMAND_EXECUTION_STATUS) == CL_QUEUED) {
    if (auto* queue = query<cl_command_queue>(cl().event_info, event, CL_EVENT_COMMAND_QUEUE))
      cl().flush(queue);
  }
  cl().retain_event(event);
  return std::make_shared<ClEvent>(context, Owned<cl_event>{event});
}

void set_buffer_argument(cl_kernel kernel, std::uint32_t index, cl_mem buffer) {
  cl().set_kernel_argument(kernel, index, sizeof(void*), &buffer);
}

void set_offset_argument(cl_kernel kernel, std::uint32_t index, std::uint64_t offset) {
  cl().set_kernel_argument(kernel, index, sizeof offset, &offset);
}

}  // namespace forebay::detail::opencl

namespace forebay::detail {

Discovery discover_opencl() {
  Discovery found;
  opencl::noting_failure(found.reason, [&] { opencl::add_devices(found); });
  found.state = found.devices.empty() ? BackendStatus::State::no_driver : BackendStatus::State::present;
  if (!found.devices.empty()) found.reason.clear();
  return found;
}

}  // namespace forebay::detail
