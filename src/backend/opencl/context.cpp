#include "backend/opencl/context.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <string_view>

#include "base/fail.hpp"
#include "base/options.hpp"
#include "base/strings.hpp"

namespace forebay::detail::opencl {
namespace {

// What Forebay promises on every accelerator, and the most that a pool can keep to.
constexpr std::size_t min_alignment = 256;
constexpr std::size_t greatest_alignment = 4096;

std::string device_text(cl_device_id device, cl_device_info name) {
  return std::string{trimmed(text_query(cl().device_info, device, name))};
}

// A version reads "OpenCL <major>.<minor> <the vendor's words>".
bool is_before_1_2(std::string_view version) {
  return version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1");
}

}  // namespace

DeviceFacts read_facts(cl_device_id device) {
  const auto& info = cl().device_info;
  const std::string name = device_text(device, CL_DEVICE_NAME);
  if (const std::string version = device_text(device, CL_DEVICE_VERSION); is_before_1_2(version)) {
    fail(ErrorCode::unsupported, "{} offers {}, and Forebay needs OpenCL 1.2 or later", name, version);
  }
  if (query<cl_bool>(info, device, CL_DEVICE_AVAILABLE) == CL_FALSE) {
    fail(ErrorCode::unsupported, "{} is not available, its driver says", name);
  }
  const std::size_t alignment = query<cl_uint>(info, device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / CHAR_BIT;
  if (alignment > greatest_alignment) {
    fail(ErrorCode::unsupported, "{} aligns buffers to {} bytes, and Forebay supports up to {}", name,
         alignment, greatest_alignment);
  }
  const auto memory_bytes = query<cl_ulong>(info, device, CL_DEVICE_GLOBAL_MEM_SIZE);
  return {
      .id = device,
      .description = name,
      .gpu = (query<cl_device_type>(info, device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0,
      .memory_bytes = std::min(memory_bytes, process_options().opencl_memory),
      .largest_buffer = std::min(memory_bytes, query<cl_ulong>(info, device, CL_DEVICE_MAX_MEM_ALLOC_SIZE)),
      .base_alignment = std::bit_ceil(std::max(alignment, min_alignment)),
  };
}

cl_context Context::get() {
  const Api& api = cl();
  if (context_ != nullptr) return context_;
  const std::lock_guard lock{mutex_};
  if (context_ == nullptr) {
    auto* platform = query<cl_platform_id>(api.device_info, facts_.id, CL_DEVICE_PLATFORM);
    const std::array<cl_context_properties, 3> properties{
        CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(platform), 0};
    context_ = api.create_context(properties.data(), 1U, &facts_.id, nullptr, nullptr);
    watch_for_exit();
  }
  return context_;
}

void Context::replace(cl_context context) {
  cl().retain_context(context);
  const std::lock_guard lock{mutex_};
  idle_queues_.clear();
  cl().release_context.unchecked(context_.exchange(context));
}

Owned<cl_command_queue> Context::create_queue() {
  return Owned<cl_command_queue>{cl().create_queue(get(), facts_.id, cl_command_queue_properties{})};
}

void Context::on_idle_queue(const std::function<void(cl_command_queue)>& work) {
  Owned<cl_command_queue> queue = take_idle_queue();
  work(queue.get());
  const std::lock_guard lock{mutex_};
  succeeds([&] { idle_queues_.push_back(std::move(queue)); });
}

Owned<cl_command_queue> Context::take_idle_queue() {
  static_cast<void>(get());
  if (const std::lock_guard lock{mutex_}; !idle_queues_.empty()) {
    Owned<cl_command_queue> queue = std::move(idle_queues_.back());
    idle_queues_.pop_back();
    return queue;
  }
  return create_queue();
}

}  // namespace forebay::detail::opencl
