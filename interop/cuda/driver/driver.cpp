#include "driver/driver.hpp"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "driver/streams.hpp"

namespace cuda_stand_in {
namespace {

struct Failure {
  std::string function;
  CUresult result{};
  std::size_t countdown{};
};

struct State {
  std::mutex mutex;
  std::condition_variable_any changed;
  std::array<Device, max_devices> devices;
  bool initialised{};
  bool shut_down{};
  bool collecting{};
  std::vector<Rule> violations;
  std::unordered_map<const char*, std::size_t> calls;
  Failure failure;
};

State& state() {
  static auto* const instance = new State;
  return *instance;
}

thread_local const char* running_call = "queued work";
thread_local bool in_host_function;
thread_local bool exiting;
bool forked;

bool only_restores(std::string_view name) {
  return name == "cuCtxPopCurrent" || name == "cuThreadExchangeStreamCaptureMode";
}

void inject_failure(const char* name) {
  Failure& failure = state().failure;
  const bool counts = failure.function.empty() ? !only_restores(name) : failure.function == name;
  if (counts && failure.countdown != 0 && --failure.countdown == 0) refuse(failure.result);
}

void check_entry(const char* name, Needs needs) {
  if (in_host_function) {
    violate(Rule::call_from_host_function, CUDA_ERROR_NOT_PERMITTED, "was called from a host function");
  }
  if (needs == Needs::nothing) return;
  if (exiting) violate(Rule::call_after_exit, CUDA_ERROR_DEINITIALIZED, "was called after the driver's exit");
  if (state().shut_down) refuse(CUDA_ERROR_DEINITIALIZED);
  // Programs ask this to learn whether CUDA has started.
  if (!state().initialised && std::string_view{name} == "cuCtxGetCurrent") refuse(CUDA_ERROR_NOT_INITIALIZED);
  if (!state().initialised) violate(Rule::no_context, CUDA_ERROR_NOT_INITIALIZED, "was called before cuInit");
  inject_failure(name);
  if (needs == Needs::no_capture) return check_capture_mode();
  if (needs == Needs::init) return;
  if (const CUresult fault = device_at(current_device()).fault; fault != CUDA_SUCCESS) refuse(fault);
  if (needs == Needs::safety) check_capture_mode();
}

Settings settings_from_environment() {
  const auto read = []<class Value>(const char* variable, Value& value) {
    if (const char* text = std::getenv(variable)) value = static_cast<Value>(std::stoull(text));
  };
  Settings chosen;
  if (const char* folder = std::getenv("CUDA_STAND_IN_USERS")) chosen.users_folder = folder;
  read("CUDA_STAND_IN_CAPABILITY", chosen.capability);
  read("CUDA_STAND_IN_CONTEXT", chosen.context_bytes);
  read("CUDA_STAND_IN_DEVICES", chosen.devices);
  read("CUDA_STAND_IN_DRY", chosen.dry);
  read("CUDA_STAND_IN_MEMORY", chosen.memory_bytes);
  read("CUDA_STAND_IN_PAGES", chosen.virtual_memory);
  read("CUDA_STAND_IN_VERSION", chosen.driver_version);
  return chosen;
}

void initialise() {
  if (settings().init_result != CUDA_SUCCESS) refuse(settings().init_result);
  if (std::exchange(state().initialised, true)) return;
  if (settings().during_init) settings().during_init();
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  std::atexit([] {
    exiting = true;
    if (!forked) shut_down();
  });
}

}  // namespace

Device& device_at(int ordinal) {
  require(ordinal >= 0 && ordinal < settings().devices, "a device that exists");
  return state().devices.at(static_cast<std::size_t>(ordinal));
}

CUresult enter(const char* name, Needs needs, const std::function<void()>& body) {
  running_call = name;
  try {
    // The lock may belong to a thread that the fork left behind.
    if (forked) violate(Rule::call_after_fork, CUDA_ERROR_NOT_INITIALIZED, "was called in a forked child");
    const std::scoped_lock lock{state().mutex};
    ++state().calls[name];
    check_entry(name, needs);
    body();
    return CUDA_SUCCESS;
  } catch (const CUresult result) {
    return result;
  }
}

void locked(const std::function<void()>& body) {
  const std::scoped_lock lock{state().mutex};
  body();
}

void run_host_function(const std::function<void()>& function) {
  state().mutex.unlock();
  in_host_function = true;
  function();
  in_host_function = false;
  state().mutex.lock();
}

void wait_until(const std::function<bool()>& ready) {
  state().changed.wait(state().mutex, ready);
}

void pause(int microseconds) {
  state().changed.wait_for(state().mutex, std::chrono::microseconds{microseconds});
}

void wake() {
  state().changed.notify_all();
}

void refuse(CUresult result) {
  throw result;
}

void violate(Rule rule, CUresult result, const std::string& what) {
  const bool is_an_error = rule == Rule::forbidden_during_capture || rule == Rule::call_after_fork ||
                           rule == Rule::call_after_exit;
  if (in_runtime_call && is_an_error) refuse(result);
  if (!state().collecting) {
    std::fprintf(stderr, "CUDA stand-in: a rule was broken: %s %s\n", running_call, what.c_str());
    std::abort();
  }
  state().violations.push_back(rule);
  refuse(result);
}

void require(bool condition, const char* what) {
  if (!condition) violate(Rule::bad_argument, CUDA_ERROR_INVALID_VALUE, std::string{"needs "} + what);
}

Settings& settings() {
  static auto* const instance = new Settings{settings_from_environment()};
  return *instance;
}

Violations::Violations() {
  locked([] { state().collecting = true; });
}

Violations::~Violations() {
  locked([] { state().collecting = false; });
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): there are none unless an object lives
std::vector<Rule> Violations::take() {
  const std::scoped_lock lock{state().mutex};
  return std::exchange(state().violations, {});
}

Calls take_calls() {
  const std::scoped_lock lock{state().mutex};
  Calls calls;
  for (const auto& [name, count] : std::exchange(state().calls, {})) calls[name] += count;
  return calls;
}

bool fail_call(const std::string& function, CUresult result, std::size_t n) {
  const std::scoped_lock lock{state().mutex};
  return std::exchange(state().failure, {function, result, n}).countdown == 0;
}

void kill_device(int device, CUresult result) {
  const std::scoped_lock lock{state().mutex};
  device_at(device).fault = result;
  wake();
}

void shut_down() {
  locked([] { state().shut_down = true; });
}

std::size_t device_bytes_used(int device) {
  const std::scoped_lock lock{state().mutex};
  return device_at(device).used_bytes;
}

int context_references(int device) {
  const std::scoped_lock lock{state().mutex};
  return device_at(device).references;
}

}  // namespace cuda_stand_in

using namespace cuda_stand_in;

CUresult cuInit(unsigned flags) {
  return enter("cuInit", Needs::nothing, [&] {
    require(flags == 0, "flags of 0");
    initialise();
  });
}

CUresult cuDriverGetVersion(int* version) {
  return enter("cuDriverGetVersion", Needs::nothing, [&] { *version = settings().driver_version; });
}
