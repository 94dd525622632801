/* Read-only views for kernels. */
#ifndef FOREBAY_C_TEXTURE_H
#define FOREBAY_C_TEXTURE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C */
#include <forebay/c/common.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A read-only view of a buffer, valid while the buffer is. */
typedef struct forebay_texture {
  const void* data;
  size_t size; /* in elements */
  /* A CUDA texture object or an OpenCL image, of raw texels of 4, 8 or 16 bytes; 0 for plain loads. */
  uint64_t native_handle;
  size_t first_texel; /* of `data`, in that object */
} forebay_texture;

/** From `ptr` to the last whole element of `buffer`, which is found if null. A null `ptr` gives an empty
 * view. */
FOREBAY_API forebay_status forebay_texture_view(const void* ptr, size_t element_bytes, forebay_buffer* buffer,
                                                forebay_texture* out);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
