#pragma once

#include <forebay/device.hpp>
#include <forebay/managed.hpp>
#include <forebay/stream.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

// The one interface to a driver. Everything here is thread-safe. A failure throws `Error`, with the call's
// name and the driver's own code and text, and leaves things as they were; a full device is a result, not a
// failure. Nothing here is called from inside a stream callback of its own driver, or on a GPU driver after a
// fork.
namespace forebay::detail {

/// The unit in which pools take, move and release memory.
inline constexpr std::size_t page_bytes = std::size_t{2} << 20;

/// What is behind a pool's addresses. A reservation holds pages of one kind, and only the first kind moves.
enum class PageKind : std::uint8_t {
  device,
  shareable,  ///< The device's too, where only those that are made for it can be exported.
  host,       ///< The host's memory, which the device's work reaches over the bus.
  spilled,    ///< The same, taken since the device had no room.
  imported,   ///< Another process's.
};

[[nodiscard]] inline bool is_on_host(PageKind kind) noexcept {
  return kind == PageKind::host || kind == PageKind::spilled;
}

[[nodiscard]] inline bool is_on_device(PageKind kind) noexcept {
  return kind == PageKind::device || kind == PageKind::shareable;
}

struct Extent;
struct SharedPages;
/// Names a device in every process, whatever its number there. Zeros where any of its family will do.
using DeviceIdentity = std::array<std::uint8_t, 16>;

/// Physical memory that is mapped, moved and released as a whole: any number of pages.
struct PageHandle {
  std::size_t bytes = page_bytes;
  /// It is mapped for a large block, where the system's huge pages may pay.
  bool for_large_block{};
  /// Names the memory apart from its address. Only its back end reads it.
  std::uint64_t id{};
  PageKind kind{};
  /// Nearly all of it is about to be written.
  bool filled_next{};
};

[[nodiscard]] inline std::size_t bytes_of(std::span<const PageHandle> handles) noexcept {
  std::size_t bytes = 0;
  for (const PageHandle& each : handles) bytes += each.bytes;
  return bytes;
}

struct MemoryAbilities {
  /// `reserve`, `map`, `move` and `unmap` work.
  bool virtual_memory{};
  /// It is the process's own memory. A handle costs nothing, a stream callback may take or return some, and
  /// the rest of the process competes for it.
  bool process_memory{};
  /// The CPU can dereference it.
  bool host_accessible{};
  /// The CPU writes it directly, outside any stream's order, so reuse must wait for the freeing stream.
  bool cpu_written{};
  /// The driver orders access by whole allocation, so two streams must not share one.
  bool ordered_by_allocation{};
  /// Its addresses stand for objects of the driver's, so memory that others allocated has none.
  bool own_addresses_only{};
  /// Newly mapped pages read as zeros.
  bool zeroed_pages{};
  /// Pages of the kind `device` can be exported, if any can.
  bool exports_any_page{};
  /// A power of two, from 64 to 4,096.
  std::size_t alignment{};
  std::size_t largest_allocation{};
};

/// One kind of memory on one device.
class MemorySource {
 public:
  virtual ~MemorySource() = default;

  /// Tries what the driver claims, which may take abilities away. Call it before the first allocation.
  virtual void probe() {}
  [[nodiscard]] virtual MemoryAbilities abilities() const noexcept = 0;
  [[nodiscard]] virtual MemoryInfo info() = 0;

  /// One driver allocation at a multiple of `alignment`, a power of two; null when the device is full.
  [[nodiscard]] virtual void* allocate(std::size_t bytes, std::size_t alignment) = 0;
  /// Takes the address and size of one `allocate`. No queued work uses it any more.
  virtual void release(void* base, std::size_t bytes) = 0;

  // With `virtual_memory`. Addresses and sizes are multiples of `page_bytes`. The handles of a call lie side
  // by side, from its address on. The defaults throw.

  /// Addresses with no memory behind them; null when the system refuses.
  [[nodiscard]] virtual void* reserve(std::size_t bytes);
  /// Takes the address and size of one `reserve`, with nothing mapped in it.
  virtual void unreserve(void* base, std::size_t bytes);
  /// Creates and maps handles of the given sizes, and stores their ids. All or none: false when the device
  /// cannot supply them all.
  [[nodiscard]] virtual bool map(void* at, std::span<PageHandle> handles);
  /// Moves idle handles to unmapped addresses, maybe of another reservation. Their data may be lost.
  virtual void move(void* from, void* to, std::span<const PageHandle> handles);
  /// Gives idle handles back to the device.
  virtual void unmap(void* at, std::span<const PageHandle> handles);

  /// Why it has no pages of a kind besides `device`, and what to do; empty if it has. It may try the driver.
  [[nodiscard]] virtual std::string lacks(PageKind kind);
  /// From the start of `wanted` or before, as much as one descriptor holds. `first`, which is mapped at `at`,
  /// holds that start.
  [[nodiscard]] virtual SharedPages export_pages(const Extent& wanted, void* at, const PageHandle& first);
  /// Maps them as one handle, which `unmap` takes.
  [[nodiscard]] virtual PageHandle import_pages(void* at, const SharedPages& pages);
  [[nodiscard]] virtual DeviceIdentity identity() const noexcept { return {}; }
};

/// The driver's own handle, as users see it: a `CUstream`, a `cl_command_queue`. It may be null.
using NativeStream = void*;

/// Memory whose pages the driver itself moves. A place is the source of another device of this driver, or
/// null for the host. Advice and prefetch are hints: what a device cannot take is left out.
class ManagedSource {
 public:
  virtual ~ManagedSource() = default;

  [[nodiscard]] virtual managed::Support support() = 0;
  /// Null when the driver has no more.
  [[nodiscard]] virtual void* allocate(std::size_t bytes, managed::Attach attach) = 0;
  /// No queued work uses it any more.
  virtual void release(void* base) = 0;
  virtual void advise(Range pages, managed::Advice advice, ManagedSource* named) = 0;
  /// `stream` is this device's.
  virtual void prefetch(NativeStream stream, Range pages, ManagedSource* target) = 0;
};

/// A point in one stream's work. Destroying it never blocks and never throws, even while it is pending.
class BackendEvent {
 public:
  virtual ~BackendEvent() = default;

  [[nodiscard]] virtual bool done() = 0;
  virtual void synchronize() = 0;
  [[nodiscard]] virtual void* native_handle() noexcept = 0;
};

/// A texture object or an image. No queued work uses it when it is destroyed, which never throws.
struct BackendTexture {
  virtual ~BackendTexture() = default;

  /// Never 0.
  std::uint64_t handle{};
  /// Where the range that it was made for starts: the object may begin earlier.
  std::size_t first_texel{};
};

class Backend;

/// One side of a copy or fill.
struct Operand {
  void* address{};
  /// The back end whose pool holds it; null for memory that Forebay does not track.
  Backend* owner{};
  MemoryKind memory{};
};

struct CaptureStatus {
  enum class State : std::uint8_t {
    none,
    capturing,
    blocked,  ///< Using this stream now would invalidate another stream's capture.
  };
  State state{};
  std::uint64_t id{};  ///< While capturing: the same for all streams of one capture, and never reused.
};

struct StreamAbilities {
  bool launch{};
  bool graphs{};
  /// Work on the default stream runs at once, on the calling thread.
  bool default_is_calling_thread{};
  /// Other code can queue work on the default stream without asking Forebay for it.
  bool default_is_shared{};
  /// `synchronize_device` works.
  bool barriers{};
  /// So does `record_barrier`.
  bool barrier_events{};
  /// Both cover the devices that can reach this one's memory too, and so invalidate their captures.
  bool barriers_cover_peers{};
};

/// One device of one driver. It is never destroyed. Making one is cheap: contexts wait for the first use.
class Backend {
 public:
  virtual ~Backend() = default;

  /// "host", "sim", "cuda" or "opencl".
  [[nodiscard]] virtual std::string_view family() const noexcept = 0;
  [[nodiscard]] virtual std::string description() const = 0;
  /// Whether it may be the default device.
  [[nodiscard]] virtual bool is_gpu() const noexcept { return false; }
  [[nodiscard]] virtual bool survives_fork() const noexcept { return false; }
  /// Whether a call has found the device dead for good, so that its queued work will never run.
  [[nodiscard]] virtual bool has_failed() const noexcept { return false; }
  [[nodiscard]] virtual StreamAbilities stream_abilities() const noexcept = 0;
  [[nodiscard]] virtual MemorySource& memory(MemoryKind kind) noexcept = 0;
  /// Null where Forebay moves managed pages itself, by `copy`.
  [[nodiscard]] virtual ManagedSource* managed_source() noexcept { return nullptr; }

  /// For a driver with a current context for each thread: makes it this device's, unless there is one.
  virtual void ensure_context() {}

  [[nodiscard]] virtual NativeStream default_stream() = 0;
  [[nodiscard]] virtual NativeStream create_stream() = 0;
  /// Returns at once; queued work still runs, and its events still complete.
  virtual void destroy_stream(NativeStream stream) noexcept = 0;
  /// Checks that a user's stream is this device's and can be used, and returns the handle to use for it.
  [[nodiscard]] virtual NativeStream accept_stream(NativeStream stream) = 0;
  /// Whether the handle means another stream on each thread, so that it can only be borrowed.
  [[nodiscard]] virtual bool is_per_thread(NativeStream /*stream*/) const noexcept { return false; }
  /// Unlike a handle, never given to a later stream. 0 where the driver cannot tell.
  [[nodiscard]] virtual std::uint64_t stream_id(NativeStream stream) = 0;
  /// Never harms a capture.
  [[nodiscard]] virtual CaptureStatus capture_status(NativeStream /*stream*/) { return {}; }

  /// Keeps `object` until the graph that the stream is being captured into, its instances and their launches
  /// have all ended. It is then dropped on a thread that may call the driver. False outside a capture.
  [[nodiscard]] virtual bool keep_for_graph(NativeStream /*stream*/,
                                            const std::shared_ptr<void>& /*object*/) {
    return false;
  }

  /// The event completes without any further call.
  [[nodiscard]] virtual std::shared_ptr<BackendEvent> record(NativeStream stream) = 0;
  /// Makes the stream, not the host, wait. False, with nothing queued, for an event that this driver cannot
  /// wait for: the caller then queues a function that blocks on it.
  [[nodiscard]] virtual bool wait(NativeStream stream, const std::shared_ptr<BackendEvent>& event) = 0;
  virtual void synchronize(NativeStream stream) = 0;

  // Barriers cover all the work that the device has been given, on streams that Forebay has never seen and on
  // destroyed ones too. They invalidate any capture on the device.

  /// The default throws.
  [[nodiscard]] virtual std::shared_ptr<BackendEvent> record_barrier();
  /// The default waits for `record_barrier`.
  virtual void synchronize_device();

  /// Queues a function that does not throw. Later work waits for it. It may block for long, and then must not
  /// stop other streams if the driver can help it.
  virtual void call(NativeStream stream, std::function<void()> function) = 0;
  /// The same, with access to `ranges` while it runs. The default throws.
  virtual void launch(NativeStream stream, std::function<void()> function, std::vector<Range> ranges);

  /// Whether `copy` and `fill` on this device's streams can take the operand. Every back end reaches its own
  /// memory and all that the CPU can; the caller stages the rest through the host.
  [[nodiscard]] virtual bool reaches(const Operand& operand) const noexcept;
  /// Both sides are reached, in bounds, not empty and apart. Host memory is read and written in stream order.
  virtual void copy(NativeStream stream, const Operand& to, const Operand& from, std::size_t bytes) = 0;
  virtual void fill(NativeStream stream, const Operand& to, std::uint8_t value, std::size_t bytes) = 0;

  [[nodiscard]] virtual bool has_textures() const noexcept { return false; }
  /// Reads device memory as raw texels of 4, 8 or 16 bytes. The range holds at least one, and is aligned to
  /// them. Null where the device cannot, as for a range that is too wide: the caller then uses plain loads.
  [[nodiscard]] virtual std::unique_ptr<BackendTexture> create_texture(Range /*range*/,
                                                                       std::size_t /*texel_bytes*/) {
    return nullptr;
  }
};

/// What opening one family's driver found: devices, or the reason for none.
struct Discovery {
  BackendStatus::State state{};
  std::string reason;
  std::vector<Backend*> devices;
};

// Each is called at most once, and only when its family is first needed. A missing driver is a result.
[[nodiscard]] Discovery discover_host();
[[nodiscard]] Discovery discover_sim();
[[nodiscard]] Discovery discover_cuda();
[[nodiscard]] Discovery discover_opencl();

}  // namespace forebay::detail
