/* Forebay and a program's own OpenCL code, in C. <forebay/opencl.hpp> describes the same behaviour at more
 * length.
 *
 * `struct _cl_mem*` is `cl_mem`, and so on: this header includes none of OpenCL's, so the program chooses
 * their version. Handles that are given out are borrowed: do not release them. */
#ifndef FOREBAY_OPENCL_H
#define FOREBAY_OPENCL_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/forebay.h>

#ifdef __cplusplus
extern "C" {
#endif

struct _cl_command_queue;
struct _cl_context;
struct _cl_device_id;
struct _cl_event;
struct _cl_kernel;
struct _cl_mem;
struct _cl_program;

/** The handles of an "opencl:N" device, valid for the life of the process. Either result may be null. */
FOREBAY_API forebay_status forebay_opencl_context(const char* device, struct _cl_context** context,
                                                  struct _cl_device_id** device_id);
/** The stream's in-order queue, valid while the stream is. */
FOREBAY_API forebay_status forebay_opencl_queue(forebay_stream* stream, struct _cl_command_queue** out);
/** The driver's event, valid while `event` is. */
FOREBAY_API forebay_status forebay_opencl_event(forebay_event* event, struct _cl_event** out);

/** Makes a device of the caller's context, and gives its name. Both last as long as the process. */
FOREBAY_API forebay_status forebay_opencl_wrap_context(struct _cl_context* context,
                                                       struct _cl_device_id* device_id, const char** out);
/** Wraps the caller's in-order queue, which must outlive the stream, and its context. `device`, which
 * may be null, receives the device's name. */
FOREBAY_API forebay_status forebay_opencl_wrap_queue(struct _cl_command_queue* queue, forebay_stream** out,
                                                     const char** device);
/** An event for streams to wait for. It keeps a reference of its own. */
FOREBAY_API forebay_status forebay_opencl_wrap_event(struct _cl_event* event, forebay_event** out);

/** The buffer that holds `ptr`, with other blocks, and the offset in it. Either result may be null. */
FOREBAY_API forebay_status forebay_opencl_locate(const void* ptr, struct _cl_mem** buffer, size_t* offset);
/** A memory object over `bytes` from `ptr`; 0 means to the block's end. Valid until the block is freed. */
FOREBAY_API forebay_status forebay_opencl_sub_buffer(const void* ptr, size_t bytes, struct _cl_mem** out);
/** Passes that memory object as a kernel's `global` or `constant` pointer. Null passes a null pointer. */
FOREBAY_API forebay_status forebay_opencl_set_argument(struct _cl_kernel* kernel, uint32_t index,
                                                       const void* ptr, size_t bytes);

/** Passes an array's device side as the arguments `index` and `index + 1`: a buffer, and a ulong offset into
 * it in bytes. Queue the kernel on the array's stream. */
FOREBAY_API forebay_status forebay_opencl_set_array(struct _cl_kernel* kernel, uint32_t index,
                                                    forebay_array* array, forebay_access access);
/** The same for its shape record. */
FOREBAY_API forebay_status forebay_opencl_set_shape(struct _cl_kernel* kernel, uint32_t index,
                                                    forebay_array* array);
/** OpenCL C for kernels that take arrays, to put before source that the program builds itself. */
FOREBAY_API const char* forebay_opencl_array_source(void);

/** The same for kernels that read textures. */
FOREBAY_API const char* forebay_opencl_texture_source(void);
/** Sets the three arguments of a FOREBAY_TEXTURE parameter, from `index` on. */
FOREBAY_API forebay_status forebay_opencl_set_texture(struct _cl_kernel* kernel, uint32_t index,
                                                      const char* device, const forebay_texture* texture);

/** Builds OpenCL C that may use the macros of those two, and pipes, whether or not the device has any. The
 * caller releases the program. */
FOREBAY_API forebay_status forebay_opencl_build_program(const char* device, const char* source,
                                                        const char* options, struct _cl_program** out);
/** Passes a pipe as a `pipe` parameter of such a program's kernel. */
FOREBAY_API forebay_status forebay_opencl_set_pipe(struct _cl_kernel* kernel, uint32_t index,
                                                   forebay_pipe* pipe);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
