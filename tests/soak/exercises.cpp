#include "soak/exercises.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <numeric>

namespace forebay::test {
namespace {

constexpr unsigned largest_size_bits = 21;
constexpr std::size_t most_parcels = 8;

}  // namespace

bool is_injected(const Error& error) {
  // A queued prefetch reports its failure as a callback's.
  return mentions(error.what(), {"sim::fail_call"}) || error.code() == ErrorCode::out_of_memory;
}

Exerciser::Exerciser(Playground& shared, std::uint64_t seed)
    : shared_{shared},
      random_{seed},
      stream_{despite_failures([&] { return Stream{shared.device}; })},
      side_{despite_failures([&] { return Stream{shared.device}; })},
      scratch_{stream_, {.device_pool = shared.pool, .host_pool = shared.pinned}},
      read_back_((std::size_t{1} << largest_size_bits) + 1) {
  // Frees on such a stream wait for events, as a real GPU program's do.
  if (random_.one_in(2)) static_cast<void>(stream_.native_handle());
}

bool Exerciser::exercise() {
  static constexpr std::array exercises{&Exerciser::raw_blocks,       &Exerciser::handed_over_buffers,
                                        &Exerciser::workspace_arrays, &Exerciser::managed_pages,
                                        &Exerciser::pipe_packets,     &Exerciser::collect};
  try {
    (this->*random_.pick(exercises))();
    return true;
  } catch (const Error& error) {
    EXPECT_TRUE(is_injected(error)) << error.what();
  }
  for (const Stream& each : {stream_, side_}) despite_failures([&] { each.synchronize(); });
  return false;
}

void Exerciser::expect_bytes(const void* data, std::size_t bytes, std::uint8_t value, const Stream& stream) {
  copy(read_back_.data(), data, bytes, stream);
  stream.synchronize();
  EXPECT_TRUE(all_equal(read_back_.data(), bytes, value));
}

void Exerciser::raw_blocks() {
  const Pool& pool = random_.one_in(4) ? shared_.pinned : shared_.pool;
  const auto give_back = [&](void* block) { despite_failures([&] { pool.free(block, stream_); }); };
  using Owner = std::unique_ptr<void, decltype(give_back)>;
  const std::size_t bytes = random_.size(largest_size_bits);
  const std::uint8_t value = any_byte();
  const Owner kept{pool.allocate(bytes, stream_), give_back};
  {
    const Owner source{pool.allocate(bytes, stream_), give_back};
    fill(source.get(), value, bytes, stream_);
    for (const Owner* each : {&source, &kept}) record_use(each->get(), side_);
    side_.wait(stream_.record());
    copy(kept.get(), source.get(), bytes, side_);
  }
  // It would take the source's place, if that were free too soon.
  const Owner next{pool.allocate(bytes, stream_), give_back};
  fill(next.get(), static_cast<std::uint8_t>(~value), bytes, stream_);
  expect_bytes(kept.get(), bytes, value, side_);
}

void Exerciser::handed_over_buffers() {
  const Buffer made = shared_.pool.buffer(random_.size(largest_size_bits), "parcel", stream_);
  const std::uint8_t value = any_byte();
  fill(made.data<char>(), value, made.bytes(), stream_);
  Parcel parcel{made, value, stream_.record()};
  {
    const std::lock_guard guard{shared_.mutex};
    if (shared_.parcels.size() < most_parcels) shared_.parcels.push_back(parcel);
    std::swap(parcel, random_.pick(shared_.parcels));
  }
  const char* const data = parcel.buffer.data<char>();
  EXPECT_EQ(Buffer::find(data + random_.below(parcel.buffer.bytes())).data<char>(), data);
  record_use(data, side_);
  side_.wait(parcel.filled);
  expect_bytes(data, parcel.buffer.bytes(), parcel.value, side_);
}

void Exerciser::workspace_arrays() {
  const auto scope = scratch_.open();
  const std::size_t count = random_.size(16);
  const std::uint8_t value = any_byte();
  const Array<std::uint8_t> input{Shape{count}, scratch_};
  std::memset(input.overwrite_host().data(), value, count);
  const auto inner = scratch_.open();
  const Array<std::uint8_t> output{Shape{count}, scratch_};
  const std::uint8_t* const from = input.read_device().data();
  std::uint8_t* const to = output.write_device().data();
  stream_.launch([=] { std::transform(from, from + count, to, to, std::plus<std::uint8_t>{}); },
                 {{from, count}}, {{to, count}});
  // Sometimes the scopes close with that work still queued.
  if (random_.one_in(3)) return;
  EXPECT_TRUE(all_equal(output.read_host().data(), count, value));
}

void Exerciser::managed_pages() {
  const auto give_back = [](void* data) { despite_failures([&] { managed::free(data); }); };
  const std::size_t bytes = random_.size(18, 12);
  const std::unique_ptr<void, decltype(give_back)> data{managed::allocate(bytes, shared_.device), give_back};
  const std::uint8_t value = any_byte();
  std::memset(data.get(), value, bytes);
  if (random_.one_in(3)) managed::advise(data.get(), bytes, managed::Advice::set_read_mostly);
  if (random_.one_in(2)) managed::prefetch(data.get(), bytes, shared_.device, side_);
  {
    const managed::Scope scope{data.get(), bytes, Access::write, stream_};
    auto* const on_device = scope.data<std::uint8_t>();
    stream_.launch([=] { std::for_each_n(on_device, bytes, [](std::uint8_t& each) { ++each; }); }, {},
                   {{on_device, bytes}});
  }
  stream_.synchronize();
  EXPECT_TRUE(all_equal(data.get(), bytes, static_cast<std::uint8_t>(value + 1)));
}

void Exerciser::pipe_packets() {
  const Pipe<std::uint32_t> pipe{shared_.pinned, random_.size(6), stream_};
  std::vector<std::uint32_t> sent(random_.size(10));
  std::iota(sent.begin(), sent.end(), static_cast<std::uint32_t>(random_.below(1000)));
  stream_.launch(
      [pipe, sent] {
        pipe.write(sent);
        pipe.close();
      },
      {}, {pipe.range()});
  std::vector<std::uint32_t> received;
  while (const std::optional<std::uint32_t> packet = pipe.read()) received.push_back(*packet);
  EXPECT_EQ(received, sent);
}

}  // namespace forebay::test
