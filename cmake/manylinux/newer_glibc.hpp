// What the sources use of the C libraries after glibc 2.28. The wheel's build puts it before each C++ file.
#pragma once

#include <malloc.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MADV_POPULATE_WRITE 23

static inline pid_t gettid() noexcept {
  return static_cast<pid_t>(syscall(SYS_gettid));
}

// The command looks this function up at run time, and needs only its result's layout.
struct mallinfo2 {
  size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
};
