/* Controls for tests of memory logic. */
#ifndef FOREBAY_C_SIM_H
#define FOREBAY_C_SIM_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct forebay_sim_hold forebay_sim_hold;

/** Adds a simulated device, and gives its name. Options are pairs such as "memory=64MiB,strict=on", or
 * "virtual_memory=off"; one that is left out takes the value of its `sim.` option. */
FOREBAY_API forebay_status forebay_sim_add_device(const char* options, const char** out);
/** Makes the n-th driver call from now on a "sim" device fail, once; 1 is the next, and 0 cancels. */
FOREBAY_API forebay_status forebay_sim_fail_call(const char* device, uint64_t n);
/** The driver calls made on a "sim" device so far, by every pool and stream. */
FOREBAY_API forebay_status forebay_sim_driver_calls(const char* device, uint64_t* out);
/** Queues a pause, of up to a day, on a stream of any device. */
FOREBAY_API forebay_status forebay_sim_delay(forebay_stream* stream, double seconds);
/** Stops a stream of any device at the present end of its queue, until the hold is destroyed. The default
 * stream of "host" is the calling thread, and is refused. */
FOREBAY_API forebay_status forebay_sim_hold_create(forebay_stream* stream, forebay_sim_hold** out);
FOREBAY_API void forebay_sim_hold_destroy(forebay_sim_hold* hold);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
