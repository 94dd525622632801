/* What Debian's static libraries of LLVM take from a C library that is newer than the wheel's. */
#include <stdlib.h>

/* Zero is always safe: reference counts are then atomic. */
char __libc_single_threaded; /* NOLINT(*-reserved-identifier,cert-dcl*,readability-identifier-naming) */

/* Only LLVM's timers call it, and the preprocessor starts none. */
void mallinfo2(void) {
  abort();
}
