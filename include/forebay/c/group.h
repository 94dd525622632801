/* Groups: named parts of a pool, which sleep and wake at the same addresses. */
#ifndef FOREBAY_C_GROUP_H
#define FOREBAY_C_GROUP_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct forebay_group forebay_group;

/** Options are pairs such as "shareable=on" or "host=on". The group keeps its pool alive. */
FOREBAY_API forebay_status forebay_group_create(forebay_pool* pool, const char* name, const char* options,
                                                forebay_group** out);
/** Its blocks stay until they are freed. If it is asleep, that is all that can be done with them. */
FOREBAY_API void forebay_group_destroy(forebay_group* group);
/** As forebay_allocate, and forebay_free frees the block. It fails while the group is asleep. */
FOREBAY_API forebay_status forebay_group_allocate(forebay_group* group, size_t bytes, forebay_stream* stream,
                                                  void** out);
/** Waits for the device's work, and gives all of the group's memory back. Contents that are not kept, in the
 * host's memory, read as zeros after the wake. It does nothing to a group that is asleep. */
FOREBAY_API forebay_status forebay_group_sleep(forebay_group* group, int keep_contents);
/** Returns once any stream may use the blocks. If they do not fit, the group stays asleep. */
FOREBAY_API forebay_status forebay_group_wake(forebay_group* group);
/** The name of the group whose addresses include `ptr`, if it is asleep; otherwise null. */
FOREBAY_API const char* forebay_sleeping_group(const void* ptr);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
