#include <forebay/forebay.h>
#include <string.h>

static void count_overruns(const forebay_finding* finding, void* overruns) {
  const int as_planted = finding->kind == FOREBAY_FINDING_OVERRUN && finding->bytes == 10 &&
                         strcmp(finding->label, "") == 0 && strstr(finding->report, "offset 10") != NULL;
  *(int*)overruns += as_planted;
}

/* Returns 0, or the line that went wrong. */
int find_an_overrun_from_c(void) {
  forebay_pool* pool = NULL;
  void* block = NULL;
  int on = 0;
  int overruns = 0;
  size_t count = 0;
  if (forebay_checking(&on) != FOREBAY_OK || !on) return __LINE__;
  if (forebay_checking(NULL) != FOREBAY_ERROR_INVALID_ARGUMENT) return __LINE__;
  if (forebay_pool_default("host", NULL, &pool) != FOREBAY_OK) return __LINE__;
  if (forebay_allocate(pool, 10, NULL, &block) != FOREBAY_OK) return __LINE__;
  memset(block, 0, 11);
  if (forebay_free(pool, block, NULL) != FOREBAY_OK) return __LINE__;
  if (forebay_take_findings(count_overruns, &overruns, &count) != FOREBAY_OK) return __LINE__;
  if (count != 1 || overruns != 1) return __LINE__;
  if (forebay_take_findings(NULL, NULL, &count) != FOREBAY_OK || count != 0) return __LINE__;
  return 0;
}
