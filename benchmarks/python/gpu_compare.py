#!/usr/bin/env python3
"""Compares Forebay with both modes of PyTorch's own CUDA allocator, on a GPU or on the mock driver.

Each allocator has a process of its own, and they take turns. On the stand-in, kernels and driver calls take
almost no time, so a time is the host's alone.
"""

from __future__ import annotations

import argparse
import contextlib
import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from gpu_allocators import EXPANDABLE, FOREBAY, NATIVE, lacks_a_plug_in

HERE = Path(__file__).resolve().parent
MODELS = (
    "llama_train",
    "bert_serving_streams",
    "bert_busy_streams",
    "llama_generate",
    "convolutions",
    "small_layers",
    "side_stream",
    "graphs",
)
ALLOCATORS = {"PyTorch": NATIVE, "expandable": EXPANDABLE, "Forebay": FOREBAY}
MIB = 1 << 20
PASSES = 11
RECORDED = sorted(HERE.parent.glob("traces/*.csv.gz"))
ON_STAND_IN = "CUDA_STAND_IN_DRY" in os.environ
MEMORY = "Memory reserved over live: with no limit / under the smallest limit that works"
CALLS = "Driver calls, with no limit: in the cold pass / in the warm pass after it"
Pair = tuple[float, float]


class Worker:
    """Calls the functions of a module in a process that runs on one allocator."""

    def __init__(self, allocator: str, module: str) -> None:
        launcher, variables = ALLOCATORS[allocator]
        self._allocator, self._log = allocator, tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, *launcher, __file__, "--worker", module],
            env=os.environ | {"OMP_NUM_THREADS": "1"} | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def call(self, function: str, *arguments: object) -> Any:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps([function, *arguments]), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        log = os.pread(self._log.fileno(), MIB, 0).decode(errors="replace")
        if not answer or lacks_a_plug_in(log):
            sys.exit(f"{function} failed under {self._allocator}:\n{log}")
        return json.loads(answer)

    def close(self) -> None:
        self._process.communicate(timeout=120)


def serve(module_name: str) -> None:
    module = importlib.import_module(module_name)
    answers = sys.stdout
    with contextlib.redirect_stdout(sys.stderr):
        for function, *arguments in map(json.loads, sys.stdin):
            print(json.dumps(getattr(module, function)(*arguments)), file=answers, flush=True)


@contextlib.contextmanager
def workers_of(module: str) -> Iterator[dict[str, Worker]]:
    with contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(contextlib.closing(Worker(name, module))) for name in ALLOCATORS}
        # So that none is timed while another is still importing.
        for worker in workers.values():
            worker.call("prepare")
        yield workers


def row(*cells: object) -> None:
    print(f"{cells[0]:26}", *(f"{each:>15}" for each in cells[1:]), flush=True)


def compare_models(names: list[str]) -> None:
    with workers_of("gpu_models") as workers:
        for name in names:
            row(name, "cold s", "warm s", "allocated MiB", "reserved MiB", "cold calls", "warm calls")
            for allocator, worker in workers.items():
                got = worker.call("measure", name)
                times = (f"{each:.2f}" for each in got["seconds"])
                row(f"  {allocator}", *times, got["allocated"] // MIB, got["reserved"] // MIB, *got["calls"])


def compare_pinned() -> None:
    with workers_of("gpu_models") as workers:
        print("Pinned memory over its live bytes at their peak, and the driver's allocations")
        row("", *workers)
        for name, rounds in (("40 blocks", 0), ("200 replaced at random", 200)):
            figures = [worker.call("measure_pinned", rounds) for worker in workers.values()]
            row(name, *(f"{ratio:.3f} / {count}" for ratio, count in figures))


def name_of(trace: Path) -> str:
    return trace.name.partition(".")[0]


def print_pairs(title: str, allocators: Iterable[str], rows: dict[str, list[Pair]]) -> None:
    """Takes MEMORY, which gets a row of means, or CALLS."""
    if title == MEMORY:
        columns = (zip(*column, strict=True) for column in zip(*rows.values(), strict=True))
        rows = rows | {"geometric mean": [(geometric_mean(a), geometric_mean(b)) for a, b in columns]}
    form = ".3f" if title == MEMORY else ","
    print(title)
    row("", *allocators)
    for name, pairs in rows.items():
        row(name, *(f"{first:{form}} / {second:{form}}" for first, second in pairs))


def compare_memory(workers: dict[str, Worker], traces: list[Path]) -> None:
    measures = {MEMORY: "memory_ratios"} | ({CALLS: "driver_calls"} if ON_STAND_IN else {})
    for title, function in measures.items():
        rows = {
            name_of(each): [worker.call(function, str(each)) for worker in workers.values()]
            for each in traces
        }
        print_pairs(title, workers, rows)


def those_that_fit(worker: Worker, traces: list[Path], copies: int) -> list[Path]:
    kept = [each for each in traces if worker.call("fits", str(each), copies)]
    for each in sorted(set(traces) - set(kept)):
        print(f"{name_of(each)} is left out: the GPU is too small")
    return kept


def compare_time(workers: dict[str, Worker], traces: list[Path]) -> None:
    for how in ("on the default stream", "on a side stream", "with history on"):
        print(f"A warm allocation and free {how}: ns, and the median ratio of {PASSES} passes")
        row("", *workers, "over the faster", "driver calls")
        for trace in traces:
            for worker in workers.values():
                worker.call("warm_up", str(trace), "side" in how, "history" in how)
            passes = [[worker.call("time_a_pass") for worker in workers.values()] for _ in range(PASSES)]
            times = [median(time for time, _ in column) for column in zip(*passes, strict=True)]
            rival = times.index(min(times[:-1]))
            ratio = median(each[-1][0] / each[rival][0] for each in passes)
            row(name_of(trace), *map(round, times), f"{ratio:.2f}", passes[-1][-1][1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "measures", nargs="*", help=f"of memory, time, pinned, {', '.join(MODELS)}; by default the Llama"
    )
    parser.add_argument(
        "--traces", nargs="+", type=Path, help="for memory and time; by default the recorded ones"
    )
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        return serve(options.worker)
    measures = options.measures or [MODELS[0]]
    if unknown := set(measures) - {"memory", "time", "pinned", *MODELS}:
        parser.error(f"there is no measure {', '.join(sorted(unknown))}")
    print("On the mock CUDA driver" if ON_STAND_IN else "On a GPU", flush=True)
    if models := [each for each in measures if each in MODELS]:
        compare_models(models)
    if "pinned" in measures:
        compare_pinned()
    if {"memory", "time"} & set(measures):
        traces = options.traces or RECORDED
        with workers_of("gpu_traces") as workers:
            # Timed workers hold their memory side by side, but on the stand-in each has its own card.
            copies = len(workers) if "time" in measures and not ON_STAND_IN else 1
            traces = those_that_fit(workers["PyTorch"], traces, copies)
            if "memory" in measures:
                compare_memory(workers, traces)
            if "time" in measures:
                compare_time(workers, traces)


if __name__ == "__main__":
    main()
