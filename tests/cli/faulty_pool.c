/* Preloaded into the command, this breaks the pool in the way that FAULT names, for --verify to catch. */
#include <dlfcn.h>
#include <forebay/forebay.h>
#include <stdlib.h>
#include <string.h>

enum { victim_bytes = 20000, trigger_bytes = 300 };

typedef forebay_status (*Allocate)(forebay_pool*, size_t, forebay_stream*, void**);

static int fault_is(const char* name) {
  return strcmp(getenv("FAULT"), name) == 0; /* NOLINT(concurrency-mt-unsafe): nothing sets a variable */
}

forebay_status forebay_allocate(forebay_pool* pool, size_t bytes, forebay_stream* stream, void** out) {
  static char* victim;
  Allocate allocate = NULL;
  *(void**)&allocate = dlsym(RTLD_NEXT, "forebay_allocate");
  const forebay_status status = allocate(pool, bytes, stream, out);
  if (bytes == victim_bytes) victim = *out;
  if (bytes != trigger_bytes) return status;
  if (fault_is("overlap")) *out = victim + 512;
  if (fault_is("misalign")) *out = (char*)*out + 8;
  if (fault_is("scribble")) return forebay_fill(victim + victim_bytes - 1, 0, 1, stream);
  return status;
}
