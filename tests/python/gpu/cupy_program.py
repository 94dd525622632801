"""Works on several of CuPy's streams, and prints results that no allocator may change."""

import sys

import cupy


def sum_on_short_lived_streams():
    sums = []
    for number in range(24):
        with cupy.cuda.Stream(non_blocking=True):
            values = cupy.arange((1 << 22) + 1000 * number, dtype=cupy.int64)
            sums.append(cupy.sort(values * number % 1009).cumsum()[-1].copy())
    cupy.cuda.Device().synchronize()
    return [int(each) for each in sums]


def run_out_of_memory():
    try:
        cupy.empty((8 << 30) if "--forebay" in sys.argv else (1 << 42), cupy.uint8)
    except cupy.cuda.memory.OutOfMemoryError:
        return int(cupy.ones(5).sum()), cupy.empty(0).size
    raise AssertionError("the limit did not hold")


if not cupy.cuda.is_available():
    print("CuPy sees no GPU")
    sys.exit(77)
for part in (sum_on_short_lived_streams, run_out_of_memory):
    print(part.__name__, part())
