/* The C API: fills a block on a device, reads it back, and shows how a call fails.
 *
 * cc c_api.c $(pkg-config --cflags --libs forebay) */
#include <forebay/forebay.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check(forebay_status status) {
  if (status == FOREBAY_OK) return;
  fprintf(stderr, "%s\n", forebay_last_error());
  abort();
}

int main(void) {
  forebay_pool* pool = NULL;
  forebay_stream* stream = NULL;
  check(forebay_pool_create("sim:0", "limit=64MiB", &pool));
  check(forebay_stream_create("sim:0", &stream));

  unsigned char result[4096] = {0};
  void* block = NULL;
  check(forebay_allocate(pool, sizeof result, stream, &block));
  check(forebay_fill(block, 42, sizeof result, stream));
  check(forebay_copy(result, block, sizeof result, stream));
  check(forebay_free(pool, block, stream));
  check(forebay_stream_synchronize(stream));

  uint64_t peak = 0;
  check(forebay_pool_stat(pool, "peak_in_use_bytes", &peak));
  printf("Forebay %s read back %d, with at most %" PRIu64 " bytes in use\n", forebay_version(), result[0],
         peak);

  /* A mistake gives a status and a message, and harms nothing. */
  const forebay_status second_free = forebay_free(pool, block, stream);
  printf("freeing it again: %s\n", forebay_last_error());

  forebay_stream_destroy(stream);
  forebay_pool_destroy(pool);
  return result[4095] == 42 && second_free == FOREBAY_ERROR_INVALID_ARGUMENT ? EXIT_SUCCESS : EXIT_FAILURE;
}
