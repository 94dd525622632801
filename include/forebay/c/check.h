/* Checked mode. */
#ifndef FOREBAY_C_CHECK_H
#define FOREBAY_C_CHECK_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum forebay_finding_kind {
  FOREBAY_FINDING_OVERRUN = 0,
  FOREBAY_FINDING_UNDERRUN = 1,
  FOREBAY_FINDING_USE_AFTER_FREE = 2,
  FOREBAY_FINDING_DOUBLE_FREE = 3,
  FOREBAY_FINDING_RACE = 4,
  FOREBAY_FINDING_LEAK = 5
} forebay_finding_kind;

typedef struct forebay_finding {
  forebay_finding_kind kind;
  const char* label;
  size_t bytes;
  const char* report;
} forebay_finding;

/** Whether FOREBAY_OPTIONS has check=on. */
FOREBAY_API forebay_status forebay_checking(int* out);
/** Inspects all memory, and calls `visit` with each finding since the last call; a finding is valid during
 * its visit. They no longer count against the exit status. `visit` and `count` may be null. */
FOREBAY_API forebay_status forebay_take_findings(void (*visit)(const forebay_finding* finding, void* arg),
                                                 void* arg, size_t* count);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
