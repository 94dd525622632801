// Packets a second through an OpenCL pipe: the first platform's own, if it has any, and the layer's forced
// on. A layer is chosen for a whole process, so each contender is a child, and they take turns.
//
// usage: forebay_opencl_pipes_benchmark [ROUNDS]
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "opencl_layer/objects.hpp"

namespace {

namespace cl = forebay::test::cl;

constexpr std::size_t packets = std::size_t{1} << 22;
constexpr std::size_t group_size = 256;

constexpr const char* kernels = R"(
  kernel void put_one(write_only pipe int p) { int n = get_global_id(0); write_pipe(p, &n); }
  kernel void get_one(read_only pipe int p, global int* out) { read_pipe(p, &out[get_global_id(0)]); }
  kernel void put_group(write_only pipe int p) {
    int n = get_global_id(0);
    reserve_id_t id = work_group_reserve_write_pipe(p, get_local_size(0));
    if (is_valid_reserve_id(id)) {
      write_pipe(p, id, get_local_id(0), &n);
      work_group_commit_write_pipe(p, id);
    }
  }
  kernel void get_group(read_only pipe int p, global int* out) {
    reserve_id_t id = work_group_reserve_read_pipe(p, get_local_size(0));
    if (is_valid_reserve_id(id)) {
      read_pipe(p, id, get_local_id(0), &out[get_global_id(0)]);
      work_group_commit_read_pipe(p, id);
    }
  })";

struct Row {
  const char* name;
  const char* writer;
  const char* reader;
  bool two_queues;  ///< so that the layer must allow for overlap
};

constexpr std::array rows{Row{"work-group, two queues", "put_group", "get_group", true},
                          Row{"work-group, one queue", "put_group", "get_group", false},
                          Row{"one packet, two queues", "put_one", "get_one", true},
                          Row{"one packet, one queue", "put_one", "get_one", false}};

void require_permutation(const std::vector<int>& numbers) {
  std::vector<bool> seen(numbers.size());
  for (const int number : numbers) {
    if (seen.at(number)) throw std::runtime_error{"a packet was lost or came twice"};
    seen[number] = true;
  }
}

/// Millions a second, each written and then read. The first pass builds the kernels and touches the memory.
double measure(const cl::Machine& machine, cl_program program, const Row& row) {
  const cl::Memory pipe = machine.pipe(packets);
  const cl::Memory out = machine.buffer(packets);
  const cl::Queue writers = machine.queue();
  const cl::Queue readers = row.two_queues ? machine.queue() : writers;
  const cl::Kernel writer = cl::kernel_of(program, row.writer, pipe);
  const cl::Kernel reader = cl::kernel_of(program, row.reader, pipe, out);
  std::chrono::duration<double, std::micro> time{};
  for (int pass = 0; pass < 2; ++pass) {
    const int none = -1;
    cl::check(
        clEnqueueFillBuffer(readers, out, &none, sizeof none, 0, packets * sizeof none, 0, nullptr, nullptr));
    cl::check(clFinish(readers));
    const auto start = std::chrono::steady_clock::now();
    cl::enqueue(writers, writer, packets, group_size);
    cl::check(clFinish(writers));
    cl::enqueue(readers, reader, packets, group_size);
    cl::check(clFinish(readers));
    time = std::chrono::steady_clock::now() - start;
  }
  require_permutation(cl::read(readers, out));
  return packets / time.count();
}

/// Answers each row's number with its rate, which is 0 on a device with no pipes.
void serve(int socket) {
  const cl::Machine machine;
  const bool has_pipes =
      cl::info<cl_uint>(clGetDeviceInfo, machine.device, CL_DEVICE_PIPE_MAX_PACKET_SIZE) != 0;
  const cl::Program program = has_pipes ? machine.build(kernels) : cl::Program{};
  for (std::size_t row = 0; read(socket, &row, sizeof row) > 0;) {
    const double rate = has_pipes ? measure(machine, program, rows.at(row)) : 0;
    if (write(socket, &rate, sizeof rate) < 0) break;
  }
}

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread until the driver loads
int start_contender(const char* layers) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) throw std::runtime_error{"socketpair failed"};
  if (fork() == 0) {
    close(ends[0]);
    setenv("OPENCL_LAYERS", layers, 1);
    setenv("FOREBAY_OPTIONS", "pipes.force=on", 1);
    serve(ends[1]);
    _exit(0);
  }
  close(ends[1]);
  return ends[0];
}
// NOLINTEND(concurrency-mt-unsafe)

double rate_of(int contender, std::size_t row) {
  double rate = 0;
  if (write(contender, &row, sizeof row) < 0 || read(contender, &rate, sizeof rate) <= 0) {
    throw std::runtime_error{"a contender failed"};
  }
  return rate;
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void compare(int native, int layered, std::size_t row, long rounds) {
  std::vector<double> theirs;
  std::vector<double> ours;
  std::vector<double> ratios;
  for (long round = 0; round < rounds; ++round) {
    theirs.push_back(rate_of(native, row));
    ours.push_back(rate_of(layered, row));
    ratios.push_back(ours.back() / theirs.back());
  }
  if (median(theirs) == 0) {
    std::printf("%-24s %8s %8.1f\n", rows.at(row).name, "none", median(ours));
  } else {
    const auto [least, most] = std::minmax_element(ratios.begin(), ratios.end());
    std::printf("%-24s %8.1f %8.1f %6.2f %6.2f %6.2f\n", rows.at(row).name, median(theirs), median(ours),
                median(ratios), *least, *most);
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const long rounds = std::max(1L, argc > 1 ? std::strtol(argv[1], nullptr, 10) : 9);
    const int native = start_contender("");
    const int layered = start_contender(FOREBAY_LAYER);
    std::printf("%-24s %8s %8s %6s %6s %6s\n", "million packets/s", "native", "layer", "ratio", "least",
                "most");
    for (std::size_t row = 0; row < rows.size(); ++row) compare(native, layered, row, rounds);
    close(native);
    close(layered);
    while (wait(nullptr) > 0) continue;
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
