#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "controls.hpp"

// The objects behind the stand-in's handles. One lock guards them all, and there are no threads: a command
// runs inside the call that makes it ready.
namespace stand_in {

/// Thrown to return a status from an entry point.
struct Failure {
  cl_int status;
};

[[noreturn]] void broken_rule(const char* rule);

struct Object {
  virtual ~Object() = default;
};

struct Context : Object {
  DeviceModel* device{};
};

struct Memory : Object {
  ~Memory() override;

  [[nodiscard]] Memory& root() { return parent ? *parent : *this; }
  [[nodiscard]] bool overlaps(Memory& other) {
    return &root() == &other.root() && origin < other.origin + other.bytes && other.origin < origin + bytes;
  }
  /// Throws unless the range is inside.
  void check_range(std::size_t offset, std::size_t count) const;
  [[nodiscard]] std::byte* at(std::size_t offset) { return root().pages + skew + origin + offset; }

  /// Drivers promise no alignment for a mapping beyond the device's own.
  static constexpr std::size_t skew = 4096;

  Context* context{};
  std::shared_ptr<Memory> parent;
  std::size_t origin{};
  std::size_t bytes{};
  std::byte* pages{};
  int mappings{};
};

struct Queue;

struct Event : Object {
  Context* context{};
  Queue* queue{};
  cl_int status = CL_QUEUED;
};

struct Use {
  std::shared_ptr<Memory> memory;
  bool writes{};
};

struct Command {
  std::vector<Use> uses{};
  std::function<void()> work{};
  std::vector<std::shared_ptr<Event>> awaited{};
  std::shared_ptr<Event> event{};
  cl_int outcome = CL_COMPLETE;
};

struct Queue : Object {
  Context* context{};
  cl_command_queue_properties properties{};
  std::deque<Command> commands;
};

struct Driver {
  template <class Handle>
  Handle hand_out(const std::shared_ptr<Object>& object) {
    handles[object.get()] = {object, 1};
    return reinterpret_cast<Handle>(object.get());
  }

  template <class Kind>
  std::shared_ptr<Kind> find(void* handle) {
    auto object = std::dynamic_pointer_cast<Kind>(held(handle).object);
    if (!object) broken_rule("a handle of the wrong kind");
    return object;
  }

  struct Held {
    std::shared_ptr<Object> object;
    int references{};
  };

  Held& held(void* handle);
  void release(void* handle);
  std::shared_ptr<Event> enqueue(const std::shared_ptr<Queue>& queue, Command command);
  void flush(Queue& queue);
  void run_ready_commands();

  std::mutex mutex;
  std::condition_variable_any progress;
  std::vector<PlatformModel> platforms{{.devices = {{}, {}}}};
  std::map<void*, Held> handles;
  std::list<std::shared_ptr<Queue>> busy_queues;
  std::size_t room = SIZE_MAX / 2;
  Refusal refusal{};
  std::size_t calls{};
  std::size_t calls_to_failure{};
  cl_int planned_failure{};
  std::string failed_call;
  std::size_t conflicts{};
  bool torn_down{};
};

[[nodiscard]] Driver& driver();

}  // namespace stand_in
