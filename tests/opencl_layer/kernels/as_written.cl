// As people write it: this comment has write_only pipe int p, and so has the string below.
#include "ends.h"

constant char note[] = "kernel void f(read_only pipe int p) { read_pipe(p, &x); }";
typedef int Number;

#if __OPENCL_C_VERSION__ == 200 && defined cl_khr_byte_addressable_store && FLT_MANT_DIG == 24 && \
    defined(FLT_MAX) && !defined cl_no_such_extension && __opencl_c_pipes && INT_MAX > 1000000
#define BONUS 1000
#else
#error the device's macros were not seen
#endif

#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)
#define SEND(...) write_pipe(__VA_ARGS__)
#define TWICE 2

__attribute__((overloadable)) int take(pipe Number in) {
  Number packet = 0;
  read_pipe((in), &packet);
  return packet;
}
__attribute__((overloadable)) int take(pipe float in) {
  return -1;
}

void forward(Input in, write_only pipe Number out) {
  SEND(out, &(int[]){0, take(in) + BONUS}[1]);
}

kernel void inner(OUTPUT(out), int packet) {
  reserve_id_t id = work_group_reserve_write_pipe(out, get_local_size(0));
  write_pipe(out, id, get_local_id(0), &packet);
  work_group_commit_write_pipe(out, id);
}

kernel void outer(OUTPUT(out)) {
  inner(out, 1 + get_global_id(0));
}

kernel void JOIN(relay_, __OPENCL_C_VERSION__)(Input in, LAST_PARAMETER, global int* facts) {
#pragma unroll TWICE
  for (int i = 0; i < TWICE; ++i) forward(in, out);
  {
    int in = vload4(0, facts).x;
    in += sizeof note;
    facts[0] = in;
  }
}
