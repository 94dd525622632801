#pragma once

#include <forebay/allocator.hpp>
#include <forebay/handle.hpp>
#include <forebay/pool.hpp>
#include <forebay/stream.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string>
#include <string_view>

namespace forebay::detail {

/// The part of an arena that may be handed out without asking the library, which can make it empty.
struct Cursor {
  static constexpr std::size_t largest_alignment = 64;

  std::uintptr_t next{};
  std::uintptr_t end{};
};

}  // namespace forebay::detail

struct forebay_workspace {
  forebay::detail::Cursor device_cursor;
  forebay::detail::Cursor host_cursor;
};

namespace forebay {

enum class Side : std::uint8_t { device, host };

// The tag changes with the layout, so that a binary built for another one fails to link.
struct [[gnu::abi_tag("v2")]] WorkspaceOptions {
  std::size_t device_bytes{};  ///< Each arena's capacity at first.
  std::size_t host_bytes{};
  std::string name{};  ///< For errors, and the label of its blocks.
  bool spill = true;   ///< A request that does not fit gets a block of its own. Otherwise it fails.
  std::size_t learning_cycles = 16;        ///< After each of the first so many, an arena that spilled grows.
  double headroom = 0;                     ///< It grows to this fraction more than it needed.
  std::optional<std::size_t> max_bytes{};  ///< Neither arena grows past this.
  std::optional<Pool> device_pool{};       ///< By default, the default pool of the stream's device.
  std::optional<Pool> host_pool{};         ///< By default, that device's default pinned pool.
  /// The caller's own `device_bytes` or `host_bytes`, to use as that arena, which then never grows. They must
  /// outlast the workspace, its arrays and their queued work.
  void* device_memory{};
  void* host_memory{};
  /// More than one makes the workspace cyclic: each cycle uses the next of so many equal parts of the arenas,
  /// and what it allocates lasts until that slot's next turn. At most 1,024.
  std::size_t slots = 1;
  /// Maps the host arena from a file, and then it neither grows nor spills. In a directory it is a temporary
  /// file. Any other path must be new, empty or made by a workspace, and keeps its contents afterwards.
  std::string file{};

  /// Reads "device_bytes=64MiB,headroom=0.25". Throws `Error`, listing the known keys for an unknown one.
  [[nodiscard]] FOREBAY_API static WorkspaceOptions parse(std::string_view text);
};

struct ArenaStats {
  std::uint64_t capacity_bytes{};
  std::uint64_t offset_bytes{};
  std::uint64_t peak_bytes{};           ///< The capacity at which nothing so far would have spilled.
  std::uint64_t spilled_bytes{};        ///< Since the latest cycle began.
  std::uint64_t total_spilled_bytes{};  ///< Since the workspace was made.
  std::uint64_t growths{};
};

struct WorkspaceStats {
  ArenaStats device;
  ArenaStats host;
  std::uint64_t cycles{};  ///< Outermost scopes that have closed, and resets.
  std::uint64_t open_scopes{};
};

/// Scratch memory for one stream: a device arena and a pinned host arena. Nothing is freed singly; a scope
/// takes back all that was allocated inside it. A counted handle, which its scopes and arrays keep alive.
/// One thread at a time may use a workspace and its arrays; any thread may copy and drop handles.
class FOREBAY_API Workspace : public detail::Handle<forebay_workspace> {
 public:
  class Scope;

  using Handle::Handle;
  /// Throws `Error` for options that cannot work or a borrowed stream, and `OutOfMemory`, for a full disk
  /// too.
  explicit Workspace(const Stream& stream, const WorkspaceOptions& options = {});
  /// Takes over a handle of the C API, which the caller then must not destroy. Throws `Error` for null.
  [[nodiscard]] static Workspace adopt(forebay_workspace* c_handle);
  /// That of the innermost scope that this thread has open, if any.
  [[nodiscard]] static std::optional<Workspace> current() noexcept;

  /// Opens a scope; an outermost one begins a cycle. Throws `Error` if the driver fails as an arena grows.
  [[nodiscard]] Scope open() const;
  /// Takes back what was allocated with no scope open, and begins a cycle; a cyclic workspace only begins
  /// one. Throws `Error` inside a scope.
  void reset() const;

  /// Memory for work queued on the stream from now on. Zero bytes give null. Throws `OutOfMemory`, and
  /// `Error` for an alignment that is not a power of two up to 1 GiB.
  [[nodiscard]] void* allocate_device(std::size_t bytes,
                                      std::size_t alignment = alignof(std::max_align_t)) const {
    return allocate(c_handle()->device_cursor, Side::device, bytes, alignment);
  }
  /// The same for memory that the CPU may use at once. Work that is queued on the stream before the scope
  /// closes may use it too: it is not handed out again until that work has run.
  [[nodiscard]] void* allocate_host(std::size_t bytes,
                                    std::size_t alignment = alignof(std::max_align_t)) const {
    return allocate(c_handle()->host_cursor, Side::host, bytes, alignment);
  }

  /// Keeps a live allocation, or a side of an array, from being handed out again or freed while the result
  /// lives, which any thread may drop. If its scope closes first, the arena moves to another block. Throws
  /// `Error` unless `memory` is in a block that this workspace took from a pool or a file.
  [[nodiscard]] std::shared_ptr<void> keep(const void* memory) const;

  [[nodiscard]] std::size_t device_offset() const noexcept { return stats().device.offset_bytes; }
  [[nodiscard]] std::size_t host_offset() const noexcept { return stats().host.offset_bytes; }
  [[nodiscard]] WorkspaceStats stats() const noexcept;
  /// As given, or else a number such as "#3".
  [[nodiscard]] const std::string& name() const noexcept;
  [[nodiscard]] const Stream& stream() const noexcept;

 private:
  [[nodiscard]] void* allocate(detail::Cursor& cursor, Side side, std::size_t bytes,
                               std::size_t alignment) const {
    const bool plain = alignment - 1 < detail::Cursor::largest_alignment &&
                       (alignment & (alignment - 1)) == 0 && static_cast<std::ptrdiff_t>(bytes) > 0;
    const std::uintptr_t start = (cursor.next + alignment - 1) & ~(alignment - 1);
    if (!plain || start + bytes > cursor.end) [[unlikely]] {
      return allocate_slowly(c_handle(), side, bytes, alignment);
    }
    cursor.next = start + bytes;
    return reinterpret_cast<void*>(start);
  }
  static void* allocate_slowly(forebay_workspace* workspace, Side side, std::size_t bytes,
                               std::size_t alignment);
};

/// While it is the innermost one that a thread opened, its workspace is that thread's current one. Closing it
/// rewinds both arenas, unless it is the outermost scope of a cyclic workspace, and never waits or fails.
class FOREBAY_API Workspace::Scope {
 public:
  Scope(Scope&& other) noexcept;
  Scope& operator=(Scope&&) = delete;
  ~Scope() { close(); }

  /// Also closes the scopes of this workspace that were opened inside it. Does nothing once it is closed.
  void close() noexcept;

 private:
  friend Workspace;
  [[gnu::visibility("hidden")]] explicit Scope(const Workspace& workspace);

  Workspace workspace_;
  std::size_t depth_{};
  std::uint64_t serial_{};
};

/// A `std::pmr::memory_resource` on a workspace's host arena. A container must be destroyed before the scope
/// in which it first allocated closes, and must not grow in an inner one. Running out throws a
/// `std::bad_alloc`.
class WorkspaceResource final : public std::pmr::memory_resource {
 public:
  explicit WorkspaceResource(const Workspace& workspace) noexcept : workspace_{workspace} {}

 private:
  void* do_allocate(std::size_t bytes, std::size_t alignment) override {
    try {
      return workspace_.allocate_host(bytes != 0 ? bytes : 1, alignment);
    } catch (const OutOfMemory& error) {
      detail::throw_bad_alloc(error);
    }
  }
  void do_deallocate(void* /*pointer*/, std::size_t /*bytes*/, std::size_t /*alignment*/) override {}
  [[nodiscard]] bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
    const auto* same_kind = dynamic_cast<const WorkspaceResource*>(&other);
    return same_kind != nullptr && same_kind->workspace_ == workspace_;
  }

  Workspace workspace_;
};

}  // namespace forebay
