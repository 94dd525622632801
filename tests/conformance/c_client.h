#ifndef FOREBAY_TESTS_C_CLIENT_H
#define FOREBAY_TESTS_C_CLIENT_H

#ifdef __cplusplus
extern "C" {
#endif

/* Takes a block through its whole life from C. Returns the text of the first check that fails, else "". */
const char* run_c_client(const char* device);

#ifdef __cplusplus
}
#endif

#endif
