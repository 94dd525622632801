#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "status.hpp"

namespace forebay::hip {

/// Above the small numbers that HIP gives a meaning, such as `hipStreamPerThread`.
inline std::atomic<std::uintptr_t> next_handle{0x10000};

/// The live objects of one kind. A handle is a number that is never used again, so a stale one is always
/// caught, as `Object::unknown_handle`. Thread-safe.
template <class Handle, class Object>
class Handles {
 public:
  using Pointer = std::shared_ptr<Object>;

  [[nodiscard]] Handle add(const Pointer& object) {
    const auto handle = reinterpret_cast<Handle>(next_handle += alignof(std::max_align_t));
    const std::scoped_lock lock{mutex_};
    objects_.emplace(handle, object);
    return handle;
  }

  [[nodiscard]] Pointer at(Handle handle, hipError_t unknown = Object::unknown_handle) {
    const std::scoped_lock lock{mutex_};
    return find(handle, unknown)->second;
  }

  Pointer take(Handle handle) {
    const std::scoped_lock lock{mutex_};
    return std::move(objects_.extract(find(handle, Object::unknown_handle)).mapped());
  }

  template <class Predicate>
  std::vector<Pointer> take_if(const Predicate& wanted) {
    std::vector<Pointer> taken;
    const std::scoped_lock lock{mutex_};
    std::erase_if(objects_, [&](const auto& entry) {
      if (!wanted(*entry.second)) return false;
      taken.push_back(entry.second);
      return true;
    });
    return taken;
  }

  [[nodiscard]] std::vector<Pointer> all() {
    std::vector<Pointer> objects;
    const std::scoped_lock lock{mutex_};
    objects.reserve(objects_.size());
    for (const auto& entry : objects_) objects.push_back(entry.second);
    return objects;
  }

 private:
  auto find(Handle handle, hipError_t unknown) {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), "the handle was destroyed, or never was one", unknown);
    return found;
  }

  std::mutex mutex_;
  std::map<Handle, Pointer> objects_;
};

}  // namespace forebay::hip
