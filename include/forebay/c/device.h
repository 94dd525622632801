/* Devices are named "host", "sim:N", "cuda:N" and "opencl:N". */
#ifndef FOREBAY_C_DEVICE_H
#define FOREBAY_C_DEVICE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Calls `visit` with the name of every device that can be used. This opens the GPU drivers. */
FOREBAY_API forebay_status forebay_device_all(void (*visit)(const char* name, void* arg), void* arg);
/** The full name: "sim:0" for "sim", and the default device's for null. */
FOREBAY_API forebay_status forebay_device_name(const char* device, const char** out);
/** The product's name, as its driver gives it. */
FOREBAY_API forebay_status forebay_device_description(const char* device, const char** out);
/** 0 or 1 for "virtual_memory", "host_accessible", "launch" or "graphs"; bytes for "alignment" or
 * "largest_allocation". */
FOREBAY_API forebay_status forebay_device_ability(const char* device, const char* name, uint64_t* out);
/** Either result may be null. Memory that a pool caches does not count as free. */
FOREBAY_API forebay_status forebay_device_memory_info(const char* device, size_t* total_bytes,
                                                      size_t* free_bytes);
/** Waits for every stream that Forebay owns or wraps on the device. */
FOREBAY_API forebay_status forebay_device_synchronize(const char* device);
/** Also waits for the streams of other libraries. It fails on OpenCL, and during a graph capture. */
FOREBAY_API forebay_status forebay_device_synchronize_all(const char* device);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif
