"""Replays traces through PyTorch's allocator interface, on one stream, for gpu_compare.py."""

from __future__ import annotations

import array
import csv
import ctypes
import functools
import gzip
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from gpu_process import in_fresh_process, take_calls

torch = importlib.import_module("torch")
PAGE = 2 << 20


class Trace:
    def __init__(self, path: str) -> None:
        self.events, self.peak = array.array("q"), 0
        live: dict[str, tuple[int, int]] = {}
        spare_slots: list[int] = []
        held = 0
        with (gzip.open if path.endswith(".gz") else open)(path, "rt") as file:
            for row in csv.DictReader(file):
                if row["op"] == "alloc":
                    slot = spare_slots.pop() if spare_slots else len(live)
                    live[row["id"]] = slot, int(row["size"])
                    self.events.extend(live[row["id"]])
                    held += int(row["size"])
                    self.peak = max(self.peak, held)
                elif row["op"] == "free":
                    slot, size = live.pop(row["id"])
                    spare_slots.append(slot)
                    self.events.extend((slot, -1))
                    held -= size
        self.slots = len(live) + len(spare_slots)
        for slot, _ in live.values():
            self.events.extend((slot, -1))

    def replay(self) -> float:
        """Nanoseconds for an allocation and its free; negative if memory ran out."""
        address, words = self.events.buffer_info()
        arguments = ctypes.c_void_p(address), ctypes.c_size_t(words // 2), ctypes.c_size_t(self.slots)
        return float(library().replay(*arguments)) / (words // 4)


@functools.cache
def library() -> ctypes.CDLL:
    package = Path(torch.__path__[0])
    headers = [package / "include", *importlib.import_module("forebay._torch_cuda")._cuda_headers(torch)]
    flags = ["-std=c++20", "-O2", "-shared", "-fPIC", "-w", *(f"-I{each}" for each in headers)]
    flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}")
    inputs = [Path(__file__).with_suffix(".cpp"), package / "lib/libc10.so", package / "lib/libc10_cuda.so"]
    with tempfile.TemporaryDirectory() as folder:
        output = f"{folder}/replay.so"
        subprocess.run([os.environ.get("CXX", "c++"), *flags, *inputs, "-o", output], check=True, timeout=300)
        loaded = ctypes.CDLL(output)
    loaded.replay.restype = ctypes.c_double
    return loaded


def prepare() -> None:
    library()


trace_at = functools.cache(Trace)
timed: list[Trace] = []


def reserved_under(path: str, limit: int | None) -> int | None:
    """None if the trace does not fit."""
    if limit:
        torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    torch.cuda.init()
    return int(torch.cuda.max_memory_reserved()) if trace_at(path).replay() > 0 else None


def memory_ratios(path: str) -> tuple[float, float]:
    """Fitting is not monotonic in the limit, so bisection finds a boundary, and not always the lowest."""
    peak = trace_at(path).peak
    unlimited = in_fresh_process(reserved_under, path, None)
    if unlimited is None:
        sys.exit(f"{path} does not fit the GPU")
    too_few, enough = (peak - 1) // PAGE, -(-unlimited // PAGE)
    while enough - too_few > 1:
        pages = (too_few + enough) // 2
        fits = in_fresh_process(reserved_under, path, pages * PAGE)
        too_few, enough = (too_few, pages) if fits else (pages, enough)
    return unlimited / peak, enough * PAGE / peak


def calls_of_two_passes(path: str) -> list[int | str]:
    torch.cuda.init()
    take_calls(True)
    return [take_calls(True) for _ in range(2) if trace_at(path).replay() > 0]


def driver_calls(path: str) -> list[int | str]:
    return in_fresh_process(calls_of_two_passes, path)


def card_bytes() -> int:
    return int(torch.cuda.mem_get_info()[1])


def fits(path: str, copies: int) -> bool:
    """With room for the gaps of PyTorch's default mode."""
    return trace_at(path).peak * copies * 1.5 <= in_fresh_process(card_bytes)


def warm_up(path: str, on_side_stream: bool, with_history: bool) -> None:
    torch.cuda.set_stream(torch.cuda.Stream() if on_side_stream else torch.cuda.default_stream())
    history = "all" if with_history else None
    torch.cuda.memory._record_memory_history(history, stacks="python", max_entries=100_000)
    torch.cuda.empty_cache()
    timed[:] = [trace_at(path)]
    for _ in range(4):
        timed[0].replay()


def time_a_pass() -> tuple[float, int | str]:
    # The other processes have had the caches meanwhile.
    timed[0].replay()
    take_calls(False)
    return timed[0].replay(), take_calls(False)
