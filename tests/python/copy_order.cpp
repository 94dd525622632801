// Prints what the copies of order_test.py give in C++, and how many driver calls they make. That file has the
// same steps in Python.
#include <forebay/forebay.hpp>
#include <forebay/sim.hpp>

#include <array>
#include <cstdint>
#include <functional>
#include <iostream>
#include <optional>

namespace {

using namespace forebay;

struct Scene {
  Device device = sim::add_device({});
  Pool pool{device};
  Stream third{device};
  Stream first{device};
  Buffer source = pool.buffer(1, "source", first);
  Buffer target = pool.buffer(1, "target", Stream{device});
};

/// Queues `work` while `held` is stopped. Only the library's own order can then give the right byte.
void show(const char* name, const std::function<Stream(Scene&)>& held,
          const std::function<void(Scene&)>& work) {
  Scene scene;
  fill(scene.source, 1);
  fill(scene.target, 2);
  scene.device.synchronize();
  std::optional<sim::Hold> hold{std::in_place, held(scene)};
  const std::uint64_t before = sim::driver_calls(scene.device);
  work(scene);
  const std::uint64_t calls = sim::driver_calls(scene.device) - before;
  hold.reset();
  std::array<std::uint8_t, 1> byte{};
  copy(byte, scene.target);
  std::cout << name << ": " << int{byte[0]} << " after " << calls << " driver calls\n";
}

}  // namespace

int main() try {
  const auto source = [](Scene& scene) { return scene.source.stream(); };
  const auto target = [](Scene& scene) { return scene.target.stream(); };
  const auto third = [](Scene& scene) { return scene.third; };
  show("after the source's stream", source, [](Scene& scene) {
    fill(scene.source, 3);
    copy(scene.target, scene.source);
  });
  show("before the source's later work", target, [](Scene& scene) {
    copy(scene.target, scene.source);
    fill(scene.source, 4);
  });
  show("after a third stream", third, [](Scene& scene) {
    fill(scene.source, 5, scene.third);
    copy(scene.target, scene.source);
  });
  show("on a named stream, before reuse", third, [](Scene& scene) {
    copy(scene.target, scene.source, scene.third);
    scene.source.reset();
    fill(scene.pool.buffer(1, "next", scene.first), 6);
    scene.first.synchronize();
  });
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
