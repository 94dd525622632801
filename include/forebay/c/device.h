/* Devices are named "host", "sim:N", "cuda:N" and "opencl:N". */
#ifndef FOREBAY_C_DEVICE_H
#define FOREBAY_C_DEVICE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Either result may be null. Memory that a pool caches does not count as free. */
FOREBAY_API forebay_status forebay_device_memory_info(const char* device, size_t* total_bytes,
                                                      size_t* free_bytes);
/** Waits for every stream that Forebay owns or wraps on the device. */
FOREBAY_API forebay_status forebay_device_synchronize(const char* device);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
