#include "device/registry.hpp"

#include <forebay/device.hpp>

#include <array>
#include <charconv>
#include <mutex>
#include <new>
#include <optional>
#include <utility>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "base/strings.hpp"

namespace forebay {
namespace detail {
namespace {

struct Family {
  std::string_view name;
  Discovery (*discover)();
  /// Its discovery runs a vendor's code, which may take seconds and may itself fork: `cuInit` does, to load
  /// a kernel module. So forks cannot wait for it, as they do for the others.
  bool opens_driver{};
};

constexpr std::array families{
    Family{"host", discover_host},
    Family{"sim", discover_sim},
    Family{"cuda", discover_cuda, true},
    Family{"opencl", discover_opencl, true},
};

struct OpenedFamily {
  BackendStatus status;
  std::vector<DeviceState*> devices;
};

std::optional<std::size_t> family_index(std::string_view name) noexcept {
  for (std::size_t index = 0; index < families.size(); ++index) {
    if (families[index].name == name) return index;
  }
  return std::nullopt;
}

class Registry final : ForkParticipant {
 public:
  Registry() { register_for_fork(ForkStage::devices); }

  OpenedFamily open(std::size_t family) {
    const std::lock_guard turn{openings_[family].turn};
    std::unique_lock lock{mutex_};
    if (opened_[family]) return *opened_[family];
    // A malformed FOREBAY_OPTIONS is reported here, whichever device comes first.
    static_cast<void>(process_options());
    Discovery found = families[family].opens_driver ? open_driver(family, lock) : families[family].discover();
    OpenedFamily opened{{std::string{families[family].name}, found.state, std::move(found.reason), 0}, {}};
    for (Backend* each : found.devices) append(opened, *each);
    return opened_[family].emplace(std::move(opened));
  }

  DeviceState& add(Backend& backend) {
    const std::size_t index = family_index(backend.family()).value();
    static_cast<void>(open(index));
    const std::lock_guard guard{mutex_};
    OpenedFamily& family = opened_[index].value();
    for (DeviceState* each : family.devices) {
      if (&each->backend() == &backend) return *each;
    }
    return append(family, backend);
  }

  std::vector<DeviceState*> opened_devices() {
    std::vector<DeviceState*> all;
    const std::lock_guard guard{mutex_};
    for (const auto& each : opened_) {
      if (each) all.insert(all.end(), each->devices.begin(), each->devices.end());
    }
    return all;
  }

 private:
  struct Opening {
    std::mutex turn;  ///< Taken before `mutex_`, and never by a fork.
    bool in_driver{};
  };

  Discovery open_driver(std::size_t family, std::unique_lock<std::mutex>& lock) {
    bool& in_driver = openings_[family].in_driver;
    // It is this thread's turn, so the one that is in the driver was left behind by a fork.
    if (std::exchange(in_driver, true)) {
      return {
          .state = BackendStatus::State::no_driver,
          .reason = "this process was forked while its parent opened the driver; start it with exec or spawn",
          .devices = {}};
    }
    const auto leave = [&] {
      lock.lock();
      in_driver = false;
    };
    lock.unlock();
    try {
      Discovery found = families[family].discover();
      leave();
      return found;
    } catch (...) {
      leave();
      throw;
    }
  }

  static DeviceState& append(OpenedFamily& family, Backend& backend) {
    const std::string& prefix = family.status.name;
    std::string name = prefix == "host" ? prefix : text("{}:{}", prefix, family.devices.size());
    family.devices.push_back(new DeviceState{std::move(name), backend});
    family.status.devices = family.devices.size();
    return *family.devices.back();
  }

  void before_fork() noexcept override { mutex_.lock(); }
  void after_fork(bool in_child) noexcept override {
    if (in_child) {
      for (Opening& each : openings_) new (&each.turn) std::mutex;
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::array<std::optional<OpenedFamily>, families.size()> opened_;
  std::array<Opening, families.size()> openings_;
};

std::optional<std::size_t> parse_number(std::string_view digits) noexcept {
  std::size_t number = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  return error == std::errc{} && stop == end ? std::optional{number} : std::nullopt;
}

[[noreturn]] void unknown_device(std::string_view name) {
  std::string known;
  for (const Family& each : families) {
    append_to_list(known, each.name == "host" ? std::string{each.name} : text("{}:N", each.name));
  }
  fail(ErrorCode::invalid_argument,
       "unknown device \"{}\"; devices are named {}, and `forebay info` lists them", name, known);
}

DeviceState& device_named(std::string_view name) {
  const std::size_t colon = name.find(':');
  const auto family = family_index(name.substr(0, colon));
  const auto number = colon == std::string_view::npos ? 0 : parse_number(name.substr(colon + 1));
  if (!family || !number) unknown_device(name);

  const OpenedFamily opened = immortal<Registry>().open(*family);
  if (*number < opened.devices.size()) return *opened.devices[*number];
  if (opened.status.state != BackendStatus::State::present) {
    fail(ErrorCode::unavailable, "cannot use {}: {}", name, opened.status.reason);
  }
  std::string existing;
  for (const DeviceState* each : opened.devices) append_to_list(existing, each->name());
  fail(ErrorCode::invalid_argument, "unknown device \"{}\"; {} has {}{}", name, opened.status.name,
       existing.empty() ? "no devices" : existing,
       opened.status.name == "sim" ? ", and FOREBAY_OPTIONS=sim.devices=N gives more" : "");
}

DeviceState& choose_default_device() {
  if (const std::string& named = process_options().device; !named.empty()) return device_named(named);
  for (std::size_t family = 0; family < families.size(); ++family) {
    for (DeviceState* each : immortal<Registry>().open(family).devices) {
      if (each->backend().is_gpu()) return *each;
    }
  }
  return device_named("host");
}

DeviceState& default_device() {
  static std::atomic<DeviceState*> chosen;
  if (chosen.load() == nullptr) chosen = &choose_default_device();
  return *chosen.load();
}

}  // namespace

DeviceState& add_device(Backend& backend) {
  return immortal<Registry>().add(backend);
}

std::vector<DeviceState*> opened_devices() {
  return immortal<Registry>().opened_devices();
}

}  // namespace detail

Device::Device() : state_{&detail::default_device()} {}

Device::Device(std::string_view name) : state_{&detail::device_named(name)} {}

std::vector<Device> Device::all() {
  static_cast<void>(backends());
  std::vector<Device> devices;
  for (detail::DeviceState* each : detail::opened_devices()) devices.emplace_back(*each);
  return devices;
}

std::vector<BackendStatus> backends() {
  std::vector<BackendStatus> statuses;
  statuses.reserve(detail::families.size());
  for (std::size_t family = 0; family < detail::families.size(); ++family) {
    statuses.push_back(detail::immortal<detail::Registry>().open(family).status);
  }
  return statuses;
}

}  // namespace forebay
