#pragma once

#include <sys/types.h>
#include <forebay/managed.hpp>

#include <cstddef>
#include <functional>
#include <string_view>

#include "base/bytes.hpp"

// The two ways in which a host access to a closed page reaches the pager. Each has a thread that serves them.
namespace forebay::detail::paging {

/// What the host may do to a page without a fault.
enum class Rights : std::uint8_t { none, read, write };

struct Fault {
  Address address{};
  bool write{};
  pid_t thread{};
  /// Lets the thread try again. It is called once.
  std::function<void()> resume;
  /// The thread was still stopped when `view_changes` was this. By default, it stays so until it is resumed.
  std::uint64_t changes_seen = UINT64_MAX;
  /// Has the thread give up the embedder's lock, which whoever ends the wait may need. It is called at most
  /// once, under the pager's lock, and only while the thread is known to be stopped.
  std::function<void()> release_lock{};
};

/// Rises after each change to the rights of any page.
[[nodiscard]] std::uint64_t view_changes() noexcept;

/// Whether a system call can fetch a page. If not, pages are away from the host only while they are acquired.
[[nodiscard]] bool serves_system_calls(managed::Trap trap);

/// Resumes the fault, now or once its page is free. False, without resuming it, for an address that is not
/// managed memory. The pager defines it.
[[nodiscard]] bool serve_fault(Fault fault) noexcept;
/// A fault's thread goes on before its server lets go of the allocation, which would put off a `free`.
void wait_for_fault_threads();

/// Runs `serve` for good, on a thread that takes none of the program's signals.
void start_fault_thread(void (*serve)());

/// Faults by userfaultfd on a mapping of shared memory. Ranges are whole pages; failures throw `Error`.
namespace userfault {

/// Empty if the self-test passed, else why it did not. The first call runs it.
[[nodiscard]] std::string_view refusal();
/// Whether the kernel's own accesses fault too, which takes a privilege. It needs a self-test that passed.
[[nodiscard]] bool serves_kernel() noexcept;
/// From now on, pages of the range that are not mapped fault.
void watch(Address view, std::size_t bytes);
/// Changes what a range allows. `alias` is another mapping of the same pages. If `serves_kernel`, the range
/// is watched already; otherwise it is watched only while it is not writable.
void change(Address view, Address alias, std::size_t bytes, Rights from, Rights to);

}  // namespace userfault

/// Makes sure that SIGSEGV reaches the pager first, and whichever handler it displaces second. Programs and
/// libraries replace handlers at any time, so call it whenever pages are closed. Not thread-safe.
void install_signal_trap();
/// Makes a thread that userfaultfd has stopped ask again from the handler of SIGSEGV, where it can run code
/// of its own while it waits. Not thread-safe.
void move_to_signal_trap(pid_t thread, Address page, bool write) noexcept;

/// For a forked child, which does not inherit the range: keeps other mappings out of it, and makes a touch of
/// it say why it is fatal.
void fence_off_in_child(Address base, std::size_t bytes) noexcept;

}  // namespace forebay::detail::paging
