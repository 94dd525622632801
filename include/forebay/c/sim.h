/* Controls for tests of memory logic. */
#ifndef FOREBAY_C_SIM_H
#define FOREBAY_C_SIM_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Makes the n-th driver call from now on a "sim" device fail, once; 1 is the next, and 0 cancels. */
FOREBAY_API forebay_status forebay_sim_fail_call(const char* device, uint64_t n);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
