#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <fstream>
#include <string>
#include <system_error>
#include <thread>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/options.hpp"
#include "base/virtual_memory.hpp"
#include "managed/faults.hpp"

namespace forebay::detail::paging::userfault {
namespace {

// UFFDIO_CONTINUE_MODE_WP, of Linux 6.4, which Debian 12's headers lack.
constexpr std::uint64_t continue_write_protected = 2;
constexpr std::uint64_t features = UFFD_FEATURE_MISSING_SHMEM | UFFD_FEATURE_MINOR_SHMEM |
                                   UFFD_FEATURE_WP_HUGETLBFS_SHMEM | UFFD_FEATURE_THREAD_ID;

// MADV_DONTNEED_LOCKED, of Linux 5.18: it also unmaps pages under mlock.
constexpr int unmap_even_if_locked = 24;
// USERFAULTFD_IOC_NEW, of Linux 6.1.
constexpr unsigned long new_descriptor = _IO(UFFDIO, 0);

int descriptor = -1;
bool kernel_mode = false;

void check(bool worked, std::string_view call) {
  if (worked) return;
  const std::string reason = std::generic_category().message(errno);
  fail(ErrorCode::driver, "{} failed: {}", call, reason);
}

void write_protect(Address view, std::size_t bytes, bool on) {
  uffdio_writeprotect request{{view, bytes},
                              on ? UFFDIO_WRITEPROTECT_MODE_WP : UFFDIO_WRITEPROTECT_MODE_DONTWAKE};
  check(ioctl(descriptor, UFFDIO_WRITEPROTECT, &request) == 0, "UFFDIO_WRITEPROTECT");
}

void map_pages(Address view, Address alias, std::size_t bytes, Rights rights) {
  const std::uint64_t mode =
      UFFDIO_CONTINUE_MODE_DONTWAKE | (rights == Rights::read ? continue_write_protected : 0);
  bool populated = false;
  for (std::size_t done = 0; done < bytes;) {
    uffdio_continue request{{view + done, bytes - done}, mode, 0};
    if (ioctl(descriptor, UFFDIO_CONTINUE, &request) == 0) return;
    if (request.mapped > 0) {
      done += static_cast<std::size_t>(request.mapped);
    } else if (errno == EEXIST) {
      done += system_page_bytes;
    } else if (errno == EFAULT && !std::exchange(populated, true)) {
      // Only a page that exists can be mapped.
      check(madvise(pointer_to(alias + done), bytes - done, MADV_POPULATE_WRITE) == 0, "MADV_POPULATE_WRITE");
    } else {
      check(errno == EAGAIN, "UFFDIO_CONTINUE");
    }
  }
}

void unwatch(Address view, std::size_t bytes) {
  uffdio_range range{view, bytes};
  check(ioctl(descriptor, UFFDIO_UNREGISTER, &range) == 0, "UFFDIO_UNREGISTER");
}

// The call needs CAP_SYS_PTRACE or vm.unprivileged_userfaultfd, and the device only the right to open it.
int open_for_kernel() noexcept {
  if (const long opened = syscall(SYS_userfaultfd, O_CLOEXEC); opened >= 0) return static_cast<int>(opened);
  const int device = open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);
  if (device < 0) return -1;
  const int opened = ioctl(device, new_descriptor, O_CLOEXEC);
  close(device);
  return opened;
}

enum class Whereabouts : std::uint8_t { own_code, system_call, not_asleep };

Whereabouts whereabouts_of(pid_t thread) noexcept {
  // The file starts with a system call's number, with -1 outside one, or with "running".
  constexpr int max_looks = 20;
  int first = 'r';
  succeeds([&] {
    for (int looks = 0; first == 'r' && looks < max_looks; ++looks) {
      if (looks != 0) std::this_thread::sleep_for(std::chrono::microseconds{100});
      first = std::ifstream{text("/proc/self/task/{}/syscall", thread)}.get();
    }
  });
  if (first == 'r') return Whereabouts::not_asleep;
  return first >= '0' && first <= '9' ? Whereabouts::system_call : Whereabouts::own_code;
}

void serve() {
  for (;;) {
    uffd_msg message{};
    const std::uint64_t changes = view_changes();
    if (read(descriptor, &message, sizeof message) < 0 && errno != EINTR && errno != EAGAIN) return;
    if (message.event != UFFD_EVENT_PAGEFAULT) continue;
    const auto& details = message.arg.pagefault;
    const Address page = align_down(details.address, system_page_bytes);
    const auto wake = [page] {
      uffdio_range range{page, system_page_bytes};
      ioctl(descriptor, UFFDIO_WAKE, &range);
    };
    const bool write = (details.flags & UFFD_PAGEFAULT_FLAG_WRITE) != 0;
    const auto thread = static_cast<pid_t>(details.feat.ptid);
    const auto release_lock = [=] {
      // A signal would make a system call spin, and interpreters release their lock for those anyway.
      const Whereabouts found = kernel_mode ? whereabouts_of(thread) : Whereabouts::own_code;
      if (found == Whereabouts::own_code) move_to_signal_trap(thread, page, write);
      if (found == Whereabouts::not_asleep) wake();  // If it still needs the page, it is reported again.
    };
    if (!serve_fault({page, write, thread, wake, changes, release_lock})) wake();
  }
}

// Kernels and sandboxes differ in which of these they allow, so each is tried.
void try_every_change() {
  constexpr std::size_t bytes = system_page_bytes;
  void* view = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  check(view != MAP_FAILED, "mmap");
  const Address page = address_of(view);
  try {
    check(madvise(view, bytes, MADV_POPULATE_WRITE) == 0, "MADV_POPULATE_WRITE");
    watch(page, bytes);
    Rights now = Rights::write;
    for (const Rights next : {Rights::none, Rights::read, Rights::write, Rights::read}) {
      change(page, page, bytes, std::exchange(now, next), next);
    }
  } catch (...) {
    munmap(view, bytes);
    throw;
  }
  munmap(view, bytes);
}

struct SelfTest {
  std::string refusal;

  SelfTest() {
    if (!process_options().system_userfaultfd) {
      refusal = "the option system.userfaultfd is off";
      return;
    }
    try {
      if (process_options().system_kernel_faults) descriptor = open_for_kernel();
      kernel_mode = descriptor >= 0;
      if (!kernel_mode)
        descriptor = static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
      check(descriptor >= 0, "userfaultfd");
      uffdio_api handshake{UFFD_API, features, 0};
      check(ioctl(descriptor, UFFDIO_API, &handshake) == 0, "UFFDIO_API");
      try_every_change();
      start_fault_thread(serve);
    } catch (const std::exception& error) {
      if (descriptor >= 0) close(descriptor);
      refusal = error.what();
    }
  }
};

}  // namespace

std::string_view refusal() {
  return immortal<SelfTest>().refusal;
}

bool serves_kernel() noexcept {
  return kernel_mode;
}

void watch(Address view, std::size_t bytes) {
  uffdio_register request{
      {view, bytes}, UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_MINOR | UFFDIO_REGISTER_MODE_WP, 0};
  check(ioctl(descriptor, UFFDIO_REGISTER, &request) == 0, "UFFDIO_REGISTER");
}

void change(Address view, Address alias, std::size_t bytes, Rights from, Rights to) {
  // In user mode a system call fails on any watched page that is untouched or swapped out.
  if (!kernel_mode && to == Rights::write) {
    unwatch(view, bytes);
    return;
  }
  if (!kernel_mode && from == Rights::write) watch(view, bytes);
  if (to == Rights::none) {
    check(madvise(pointer_to(view), bytes, unmap_even_if_locked) == 0, "MADV_DONTNEED");
  } else if (from == Rights::none || from == to) {
    map_pages(view, alias, bytes, to);
  } else {
    write_protect(view, bytes, to == Rights::read);
  }
}

}  // namespace forebay::detail::paging::userfault
