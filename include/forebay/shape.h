/* How kernels read an array's shape. C, C++ and CUDA include this header; an OpenCL program starts with
 * forebay_opencl_array_source(), which has the same functions.
 *
 * The shape record is 2 x rank + 4 signed 64-bit words: the rank, the number of elements, the element type (a
 * forebay_type), the order ('C' or 'F'), the extents, and the strides in elements. */
#ifndef FOREBAY_SHAPE_H
#define FOREBAY_SHAPE_H

/* NOLINTBEGIN(modernize-*, bugprone-macro-parentheses): this is C */
#include <stdint.h>

#ifdef __CUDACC__
#define FOREBAY_SHAPE_CALLABLE __host__ __device__
#else
#define FOREBAY_SHAPE_CALLABLE
#endif

/* clang-format off */
#define FOREBAY_SHAPE_FUNCTIONS(Result, Record)                                                     \
  Result forebay_shape_rank(Record shape) { return shape[0]; }                                      \
  Result forebay_shape_size(Record shape) { return shape[1]; }                                      \
  Result forebay_shape_type(Record shape) { return shape[2]; }                                      \
  Result forebay_shape_order(Record shape) { return shape[3]; }                                     \
  Result forebay_shape_extent(Record shape, int axis) { return shape[4 + axis]; }                   \
  Result forebay_shape_stride(Record shape, int axis) { return shape[4 + shape[0] + axis]; }
/* clang-format on */

FOREBAY_SHAPE_FUNCTIONS(FOREBAY_SHAPE_CALLABLE static inline int64_t, const int64_t*)
/* NOLINTEND(modernize-*, bugprone-macro-parentheses) */

#endif
