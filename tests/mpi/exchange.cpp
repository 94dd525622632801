// Two ranks send each other messages from and into every kind of memory. It exits with 0 if all arrive.
#include <mpi.h>
#include <forebay/forebay.hpp>

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <span>
#include <string>
#include <vector>

namespace {

namespace managed = forebay::managed;
using Words = std::span<unsigned>;

// In words: an inline message, an eager one, and two for the single-copy paths. None is whole pages.
constexpr std::size_t message_sizes[] = {1, 500, 20'001, 1'200'001};

class Peer {
 public:
  Peer() { MPI_Comm_rank(MPI_COMM_WORLD, &rank_); }

  /// The first word of this rank's next message. The others count up from it.
  [[nodiscard]] unsigned next_word() const { return first_word(rank_); }

  void exchange(Words out, Words in) const {
    const int count = static_cast<int>(out.size());
    MPI_Sendrecv(out.data(), count, MPI_UNSIGNED, 1 - rank_, 0, in.data(), count, MPI_UNSIGNED, 1 - rank_, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  void expect_message(const std::string& what, Words in) {
    unsigned expected = first_word(1 - rank_);
    expect(what, std::all_of(in.begin(), in.end(), [&](unsigned word) { return word == expected++; }));
    ++messages_;
  }

  void expect(const std::string& what, bool right) {
    if (!right) std::printf("rank %d: wrong: %s\n", rank_, what.c_str());
    failed_ = failed_ || !right;
  }

  void exchange_and_check(const std::string& what, Words out, Words in) {
    std::iota(out.begin(), out.end(), next_word());
    exchange(out, in);
    expect_message(what, in);
  }

  [[nodiscard]] int finish() const {
    std::printf("rank %d: %u messages\n", rank_, messages_);
    return failed_ ? 1 : 0;
  }

 private:
  [[nodiscard]] unsigned first_word(int rank) const { return (2 * messages_ + rank + 1) * 10'000'019; }

  int rank_{};
  unsigned messages_{};
  bool failed_{};
};

void through_pool(Peer& peer, const std::string& name, const forebay::Pool& pool) {
  for (const std::size_t count : message_sizes) {
    const forebay::Buffer out = pool.buffer(count * sizeof(unsigned));
    const forebay::Buffer in = pool.buffer(out.bytes());
    peer.exchange_and_check(name, out.view<unsigned>(), in.view<unsigned>());
    // So that the next message finds new pages at addresses that MPI has seen.
    pool.collect();
  }
}

/// A block for which a full pool must move idle pages, which `use` has had in pairs of other blocks.
template <class Use>
forebay::Buffer block_of_moved_pages(const Use& use) {
  constexpr std::size_t piece = 4 << 20;
  const forebay::Pool pool{forebay::Device{"host"}, {.limit = 8 * piece}};
  std::vector<forebay::Buffer> pieces(8);
  for (forebay::Buffer& each : pieces) each = pool.buffer(piece);
  for (std::size_t i = 0; i < pieces.size(); i += 2)
    use(pieces[i].view<unsigned>(), pieces[i + 1].view<unsigned>());
  for (std::size_t i = 0; i < pieces.size(); i += 2) pieces[i].reset();
  return pool.buffer(4 * piece);
}

/// Pages that mremap has taken to their new address still hold their bytes, and fresh ones do not.
std::ptrdiff_t words_kept_by_a_move() {
  const forebay::Buffer block =
      block_of_moved_pages([](Words freed, Words) { std::fill(freed.begin(), freed.end(), 1); });
  const Words words = block.view<unsigned>();
  return std::count(words.begin(), words.end(), 1);
}

void through_moved_pages(Peer& peer) {
  const forebay::Buffer block =
      block_of_moved_pages([&](Words out, Words in) { peer.exchange_and_check("before a move", out, in); });
  const Words words = block.view<unsigned>();
  peer.exchange_and_check("moved pages", words.first(words.size() / 2), words.last(words.size() / 2));
}

template <class Kernel>
void run_on_device(Words words, forebay::Access access, const forebay::Stream& stream, const Kernel& kernel) {
  {
    const managed::Scope scope{words.data(), words.size_bytes(), access, stream};
    stream.launch([&kernel, there = Words{scope.data<unsigned>(), words.size()}] { kernel(there); }, {},
                  {{scope.data(), scope.bytes()}});
  }
  stream.synchronize();
}

void through_managed(Peer& peer, const std::string& name, const forebay::Stream& stream,
                     const managed::Options& options) {
  for (const std::size_t count : message_sizes) {
    const forebay::Buffer out_memory = managed::buffer(count * sizeof(unsigned), "out", stream, options);
    const forebay::Buffer in_memory = managed::buffer(out_memory.bytes(), "in", stream, options);
    const Words out = out_memory.view<unsigned>();
    const Words in = in_memory.view<unsigned>();
    peer.exchange_and_check(name + ", untouched", out, in);

    const auto exchange_between_kernels = [&](const std::string& what) {
      run_on_device(out, forebay::Access::write, stream,
                    [&](Words words) { std::iota(words.begin(), words.end(), peer.next_word()); });
      peer.exchange(out, in);
      run_on_device(in, forebay::Access::read, stream,
                    [&](Words words) { peer.expect_message(what, words); });
    };
    run_on_device(in, forebay::Access::write, stream, [](Words words) { words[0] = 0; });
    exchange_between_kernels(name + ", last used on the device");

    // The device and the host each have a copy, and the message must invalidate the device's.
    managed::advise(in.data(), in.size_bytes(), managed::Advice::set_read_mostly);
    exchange_between_kernels(name + ", becoming read-mostly");
    exchange_between_kernels(name + ", read-mostly");
  }
}

}  // namespace

int main(int argc, char** argv) {
  const forebay::Device host{"host"};
  const forebay::Device device{"sim:0"};
  const forebay::Stream stream{device};
  // MPI_Init installs signal handlers and memory hooks, here after Forebay has installed its own.
  const forebay::Buffer early = managed::buffer(1, "early", stream, {.trap = managed::Trap::protection});
  const std::ptrdiff_t kept_without_hooks = words_kept_by_a_move();
  MPI_Init(&argc, &argv);

  Peer peer;
  peer.expect("a hook on mremap misplaces pages", words_kept_by_a_move() == kept_without_hooks);
  through_pool(peer, "host pool", forebay::Pool{host});
  through_pool(peer, "pinned pool", forebay::Pool{device, {.memory = forebay::MemoryKind::pinned}});
  through_moved_pages(peer);
  through_managed(peer, "managed on host", forebay::Stream{host}, {});
  through_managed(peer, "managed, default trap", stream, {});
  through_managed(peer, "managed, protection", stream, {.trap = managed::Trap::protection});
  through_managed(peer, "managed, no trap", stream, {.trap = managed::Trap::none});
  MPI_Finalize();
  return peer.finish();
}
