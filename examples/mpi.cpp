// A pool for each rank, on the device of its local rank. The ranks pass values round a ring: device memory
// through a pinned buffer, and managed memory as it is.
#include <mpi.h>
#include <forebay/forebay.hpp>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <span>
#include <vector>

namespace {

constexpr std::size_t count = 1 << 20;

struct Ring {
  int rank{};
  int size{};

  [[nodiscard]] int previous() const { return (rank + size - 1) % size; }

  void pass(std::span<const float> out, std::span<float> in) const {
    MPI_Sendrecv(out.data(), static_cast<int>(out.size()), MPI_FLOAT, (rank + 1) % size, 0, in.data(),
                 static_cast<int>(in.size()), MPI_FLOAT, previous(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  [[nodiscard]] bool came_from_previous(std::span<const float> values) const {
    return std::count(values.begin(), values.end(), static_cast<float>(previous())) == std::ssize(values);
  }
};

/// The ranks of one node take the default device's kind in turn: cuda:0, cuda:1 and so on.
forebay::Device device_of_local_rank() {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  int local_rank = 0;
  MPI_Comm_rank(node, &local_rank);
  MPI_Comm_free(&node);

  const auto kind = [](const forebay::Device& each) { return each.name().substr(0, each.name().find(':')); };
  std::vector<forebay::Device> devices = forebay::Device::all();
  std::erase_if(devices, [&](const forebay::Device& each) { return kind(each) != kind(forebay::Device{}); });
  return devices[local_rank % devices.size()];
}

bool pass_device_memory(const Ring& ring, const forebay::Pool& pool, const forebay::Stream& stream) {
  const forebay::Pool pinned = pool.device().default_pool(forebay::MemoryKind::pinned);
  const forebay::Buffer field = pool.buffer(count * sizeof(float), "field", stream);
  const forebay::Buffer out = pinned.buffer(field.bytes(), "send buffer", stream);
  const forebay::Buffer in = pinned.buffer(field.bytes(), "receive buffer", stream);
  const std::vector<float> start(count, static_cast<float>(ring.rank));
  forebay::copy(field, start, stream);

  forebay::copy(out, field, stream);
  stream.synchronize();  // MPI knows nothing of streams.
  ring.pass(out.view<float>(), in.view<float>());
  forebay::copy(field, in, stream);

  std::vector<float> end(count);
  forebay::copy(end, field, stream);
  stream.synchronize();
  return ring.came_from_previous(end);
}

bool pass_managed_memory(const Ring& ring, const forebay::Stream& stream) {
  const forebay::Buffer memory = forebay::managed::buffer(2 * count * sizeof(float), "managed field", stream);
  const std::span<float> values = memory.view<float>();
  std::fill(values.begin(), values.end(), static_cast<float>(ring.rank));
  forebay::managed::prefetch(memory.data(), memory.bytes(), stream.device(), stream);
  stream.synchronize();
  ring.pass(values.first(count), values.last(count));
  return ring.came_from_previous(values.last(count));
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  Ring ring;
  MPI_Comm_rank(MPI_COMM_WORLD, &ring.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ring.size);

  const forebay::Device device = device_of_local_rank();
  const forebay::Pool pool{device, {.limit = 256 << 20}};
  const forebay::Stream stream{device};
  std::cout << "rank " + std::to_string(ring.rank) + " uses " + device.name() + "\n";

  const bool device_right = pass_device_memory(ring, pool, stream);
  const bool managed_right = pass_managed_memory(ring, stream);
  MPI_Finalize();
  return device_right && managed_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
