#!/usr/bin/env python3
"""Times a warm allocation and free under each plug-in and under its library's own pool.

usage: plugins.py [numba] [cuda-core] [rmm] [pyopencl] [pyarrow]

The two run in turn in one process. A figure is the median of the rounds, in CPU time of the calling thread.
The expressions on OpenCL are in CPU time of the process, since PoCL's threads compute them.
"""

from __future__ import annotations

import functools
import importlib
import statistics
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

SIZES = {"512 B": 512, "1 MiB": 1 << 20}

load: Callable[[str], Any] = importlib.import_module


class Measure(NamedTuple):
    title: str
    theirs: Callable[[], object]
    ours: Callable[[], object]
    repeats: int = 2000
    rounds: int = 21
    clock: Callable[[], float] = time.thread_time


def pair(title: str, function: Callable[..., object], keyword: str, theirs: object, ours: object) -> Measure:
    first, second = (functools.partial(function, **{keyword: each}) for each in (theirs, ours))
    return Measure(title, first, second)


def numba(size: int) -> Iterator[Measure]:
    load("forebay.numba").install()
    context = load("numba.cuda").current_context()
    own = load("numba.cuda.cudadrv.driver").NumbaCUDAMemoryManager(context=context)
    own.initialize()
    yield Measure(
        "Numba, against its own manager", lambda: own.memalloc(size), lambda: context.memalloc(size), 300
    )


def cuda_core(size: int) -> Iterator[Measure]:
    device = load("cuda.core").Device(0)
    device.set_current()
    own, ours = device.memory_resource, load("forebay.cuda_core").memory_resource(0)
    for name, stream in (
        ("default stream", device.default_stream),
        ("another stream", device.create_stream()),
    ):
        yield Measure(
            f"cuda.core, {name}, against {type(own).__name__}",
            functools.partial(own.allocate, size, stream=stream),
            functools.partial(ours.allocate, size, stream=stream),
            500,
        )


def rmm(size: int) -> Iterator[Measure]:
    library, streams = load("rmm"), load("rmm.pylibrmm.stream")
    own = library.mr.PoolMemoryResource(library.mr.CudaMemoryResource(), initial_pool_size=64 << 20)
    ours = load("forebay.rmm").memory_resource(0)
    for name, stream in (("default stream", streams.DEFAULT_STREAM), ("another stream", streams.Stream())):
        make = functools.partial(library.DeviceBuffer, size=size, stream=stream)
        yield pair(f"RMM, {name}, against PoolMemoryResource", make, "mr", own, ours)


def pyopencl(size: int) -> Iterator[Measure]:
    cl, arrays, tools = load("pyopencl"), load("pyopencl.array"), load("pyopencl.tools")
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    own, ours = tools.MemoryPool(tools.ImmediateAllocator(queue)), load("forebay.pyopencl").allocator(queue)
    yield Measure("PyOpenCL, a buffer, against MemoryPool", lambda: own(size), lambda: ours(size))
    make = functools.partial(arrays.empty, queue, size, "uint8")
    yield pair("PyOpenCL, an array, against MemoryPool", make, "allocator", own, ours)


def pyopencl_expressions() -> Iterator[Measure]:
    """PyOpenCL's own kernels stride through memory, which is slow on a CPU. A plain kernel does not."""
    cl, arrays, tools = load("pyopencl"), load("pyopencl.array"), load("pyopencl.tools")
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    a = arrays.zeros(queue, 16 << 20, "float32")
    source = (
        "kernel void add(global float* y, global float* x) { int i = get_global_id(0); y[i] = x[i] + x[i]; }"
    )
    kernel = cl.Program(queue.context, source).build().add

    def by_operator(allocator: object) -> None:
        x = arrays.Array(queue, a.shape, a.dtype, allocator=allocator, data=a.data)
        (x + x).finish()

    def by_kernel(allocator: object) -> None:
        y = arrays.empty(queue, a.shape, a.dtype, allocator=allocator)
        kernel(queue, a.shape, None, y.data, a.data).wait()

    own, ours = tools.MemoryPool(tools.ImmediateAllocator(queue)), load("forebay.pyopencl").allocator(queue)
    for title, run, other in (
        ("`x + x`, against no pool", by_operator, None),
        ("`x + x`, against MemoryPool", by_operator, own),
        ("the same by a plain kernel, against no pool", by_kernel, None),
    ):
        yield pair(f"PyOpenCL, {title}", run, "allocator", other, ours)._replace(
            repeats=1, rounds=7, clock=time.process_time
        )


def pyarrow(size: int) -> Iterator[Measure]:
    arrow = load("pyarrow")
    load("forebay.pyarrow").install()
    make = functools.partial(arrow.allocate_buffer, size)
    own, ours = arrow.mimalloc_memory_pool(), arrow.default_memory_pool()
    yield pair("PyArrow, against mimalloc", make, "memory_pool", own, ours)


def report(measure: Measure, size: str) -> None:
    def seconds(action: Callable[[], object]) -> float:
        return timeit.timeit(action, timer=measure.clock, number=measure.repeats) / measure.repeats

    rounds = [(seconds(measure.theirs), seconds(measure.ours)) for _ in range(measure.rounds + 1)][1:]
    theirs, ours = (1e6 * statistics.median(each) for each in zip(*rounds, strict=True))
    ratio = statistics.median(second / first for first, second in rounds)
    print(f"| {measure.title} | {size} | {theirs:,.2f} | {ours:,.2f} | {ratio:.2f} |", flush=True)


def main() -> None:
    libraries = {"numba": numba, "cuda-core": cuda_core, "rmm": rmm, "pyopencl": pyopencl, "pyarrow": pyarrow}
    chosen = sys.argv[1:] or list(libraries)
    if not set(chosen) <= set(libraries):
        sys.exit(__doc__)
    print("| Measure | Size | The library's, µs | Forebay, µs | Ratio |\n|---|---|--:|--:|--:|")
    for name in chosen:
        for title, size in SIZES.items():
            for measure in libraries[name](size):
                report(measure, title)
    if "pyopencl" in chosen:
        for measure in pyopencl_expressions():
            report(measure, "64 MiB")


if __name__ == "__main__":
    main()
