/* Checks for tests that are written in C. A failure names its line, and aborts. */
#ifndef FOREBAY_TESTS_SUPPORT_C_CHECKS_H
#define FOREBAY_TESTS_SUPPORT_C_CHECKS_H

#include <forebay/forebay.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void require(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d failed; the last error is \"%s\"\n", line, forebay_last_error());
  abort();
}

#define REQUIRE(condition) require(condition, __LINE__)
#define OK(call) REQUIRE((call) == FOREBAY_OK)
#define INVALID(call, word) \
  REQUIRE((call) == FOREBAY_ERROR_INVALID_ARGUMENT && strstr(forebay_last_error(), word) != NULL)

#endif
