// Each case gives the pipe's name another meaning, and then uses the pipe again. The packet is 0, or else the
// line of a case that went wrong.
typedef int Number;
typedef write_only pipe int Base, Other;
typedef Other Output;
typedef struct {
  int p;
} Holder;

__attribute__((overloadable)) int kind(write_only pipe int p) {
  return -1;
}
__attribute__((overloadable)) int kind(int n) {
  return n;
}
int twice(int n) {
  return 2 * n;
}

// clang-format off
#define CHECK(right) if (!(right)) return __LINE__
#define PIPE CHECK(kind(p) == -1 && sizeof p != 1)

int first_wrong(Output p) {
#pragma OPENCL FP_CONTRACT OFF
#pragma unroll
  for (int p = 1; p < 2; ++p) CHECK(kind(p) == 1);
  PIPE;
  int n = 3;
  { PIPE; int p = 2; CHECK(n * p == 6 && kind(p) == 2); } PIPE;
  { Number * p = &n; CHECK(twice(*p) == 6 && kind(*p) == 3); } PIPE;
  { int Output = 2; CHECK(Output * n == 6); }
  { Number (p) = 4; CHECK(kind((p)) == 4); } PIPE;
  { char a = twice(1), p, b; CHECK(sizeof(p) == 1); } PIPE;
  { char (*p)[3]; CHECK(sizeof *p == 3); } PIPE;
  { uchar __attribute__((aligned(4))) const p = 5; CHECK(kind(p) == 5); } PIPE;
  { __typeof__(n + 1) p = 6; CHECK(kind(p) == 6); } PIPE;
  { struct { char c; } p; CHECK(sizeof p == 1); } PIPE;
  { typedef char p; p c = 1; CHECK(sizeof(p) == c); } PIPE;
  { enum { a, p, b }; CHECK(kind(p) == 1); } PIPE;
  { struct { enum { p = 7 } e; } s; CHECK(kind(p) == 7); } PIPE;
  { struct p { int a, p; } s = {.p = 8}; Holder h = {9}; PIPE; CHECK(kind(s.p) + kind((&h)->p) == 17); }
  { int g(int p); PIPE; goto p; p: PIPE; }
  for (int p = 0; p < 2; ++p) if (p) { CHECK(kind(p) == 1); } else do { CHECK(kind(p) == 0); } while (kind(p)); PIPE;
  switch (n) { case 3: for (int p = 1; p < 2; ++p) { CHECK(kind(p) == 1); } PIPE; } PIPE;
  CHECK(({ int p = 10; kind(p); }) == 10); PIPE;
  n * kind(p), twice(kind(p)), (void)p, n ? (void)(p) : (void)0, sizeof(p); PIPE;
  return 0;
}
// clang-format on

kernel void put(write_only pipe int p) {
#pragma OPENCL FP_CONTRACT OFF
  const int packet = first_wrong(p);
  write_pipe(p, &packet);
}
