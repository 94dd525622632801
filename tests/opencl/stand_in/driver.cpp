#include "driver.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

namespace stand_in {
namespace {

bool find_memory(Memory& buffer) {
  if (buffer.pages != nullptr) return true;
  if (buffer.bytes > driver().room) return false;
  void* pages = mmap(nullptr, Memory::skew + buffer.bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) return false;
  buffer.pages = static_cast<std::byte*>(pages);
  driver().room -= buffer.bytes;
  return true;
}

bool conflict(const Use& one, const Use& other) {
  return (one.writes || other.writes) && one.memory->overlaps(*other.memory);
}

void count_conflicts(const Queue& running, const Use& use) {
  for (const auto& queue : driver().busy_queues) {
    if (queue.get() == &running) continue;
    for (const Command& command : queue->commands) {
      driver().conflicts +=
          std::ranges::count_if(command.uses, [&](auto& other) { return conflict(use, other); });
    }
  }
}

bool run_first(Queue& queue) {
  if (queue.commands.empty()) return false;
  Command& command = queue.commands.front();
  if (command.event->status != CL_SUBMITTED) return false;
  for (const auto& event : command.awaited) {
    if (event->status > CL_COMPLETE) return false;
    if (event->status < CL_COMPLETE) command.outcome = CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
  }
  for (const Use& use : command.uses) count_conflicts(queue, use);
  if (command.outcome == CL_COMPLETE && command.work) command.work();
  command.event->status = command.outcome;
  // A failure takes with it what is queued behind.
  if (command.outcome != CL_COMPLETE && queue.commands.size() > 1)
    queue.commands[1].outcome = command.outcome;
  queue.commands.pop_front();
  return true;
}

}  // namespace

void broken_rule(const char* rule) {
  std::fprintf(stderr, "OpenCL stand-in: %s\n", rule);
  std::abort();
}

Memory::~Memory() {
  if (mappings != 0) broken_rule("a buffer was released while mapped");
  if (pages == nullptr) return;
  munmap(pages, skew + bytes);
  driver().room += bytes;
}

void Memory::check_range(std::size_t offset, std::size_t count) const {
  if (count == 0 || offset > bytes || count > bytes - offset) throw Failure{CL_INVALID_VALUE};
}

Driver::Held& Driver::held(void* handle) {
  const auto found = handles.find(handle);
  if (found == handles.end()) broken_rule("a dead handle was used");
  return found->second;
}

void Driver::release(void* handle) {
  if (torn_down) broken_rule("a release after the driver's exit handler");
  if (--held(handle).references == 0) handles.erase(handle);
}

std::shared_ptr<Event> Driver::enqueue(const std::shared_ptr<Queue>& queue, Command command) {
  for (const auto& event : command.awaited) {
    if (event->context != queue->context) throw Failure{CL_INVALID_CONTEXT};
  }
  for (const Use& use : command.uses) {
    if (use.memory->context != queue->context) throw Failure{CL_INVALID_CONTEXT};
    if (find_memory(use.memory->root())) continue;
    if (refusal == Refusal::by_the_call) throw Failure{CL_MEM_OBJECT_ALLOCATION_FAILURE};
    command.outcome = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  }
  command.event = std::make_shared<Event>();
  command.event->context = queue->context;
  command.event->queue = queue.get();
  if (queue->commands.empty()) busy_queues.push_back(queue);
  return queue->commands.emplace_back(std::move(command)).event;
}

void Driver::flush(Queue& queue) {
  for (auto each = queue.commands.rbegin(); each != queue.commands.rend(); ++each) {
    if (std::exchange(each->event->status, CL_SUBMITTED) == CL_SUBMITTED) break;
  }
  run_ready_commands();
}

void Driver::run_ready_commands() {
  for (bool ran = true; std::exchange(ran, false);) {
    for (const auto& queue : busy_queues) ran |= run_first(*queue);
    if (ran) progress.notify_all();
  }
  busy_queues.remove_if([](const auto& queue) { return queue->commands.empty(); });
}

Driver& driver() {
  static auto* const instance = new Driver{};
  return *instance;
}

void set_platforms(std::vector<PlatformModel> platforms) {
  const std::lock_guard lock{driver().mutex};
  driver().platforms = std::move(platforms);
}

void set_room(std::size_t bytes, Refusal refusal) {
  const std::lock_guard lock{driver().mutex};
  driver().room = bytes;
  driver().refusal = refusal;
}

void fail_call(std::size_t n, cl_int status) {
  const std::lock_guard lock{driver().mutex};
  driver().calls_to_failure = n;
  driver().planned_failure = status;
  driver().failed_call.clear();
}

std::string failed_call() {
  const std::lock_guard lock{driver().mutex};
  return driver().failed_call;
}

Counts counts() {
  const std::lock_guard lock{driver().mutex};
  Counts counts{.calls = driver().calls, .conflicts = driver().conflicts};
  for (const auto& [handle, held] : driver().handles) {
    if (const auto* memory = dynamic_cast<Memory*>(held.object.get())) {
      ++(memory->parent ? counts.sub_buffers : counts.buffers);
    }
    if (dynamic_cast<Queue*>(held.object.get()) != nullptr) ++counts.queues;
    if (dynamic_cast<Event*>(held.object.get()) != nullptr) ++counts.events;
  }
  return counts;
}

}  // namespace stand_in
