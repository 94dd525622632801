#pragma once

/** Marks the names that libforebay exports; everything else in it is hidden. */
#define FOREBAY_API __attribute__((visibility("default")))

/** For calls of a few nanoseconds, to which a jump through the procedure linkage table adds much. */
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#define FOREBAY_HOT_API FOREBAY_API __attribute__((noplt))
#else
#define FOREBAY_HOT_API FOREBAY_API
#endif
