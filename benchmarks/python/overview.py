#!/usr/bin/env python3
"""Shows Forebay beside both modes of PyTorch's CUDA allocator, on the recorded traces, for scripts/run."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu_compare import CALLS, MEMORY, RECORDED, Pair, Worker, name_of, print_pairs

MANUAL = Path(__file__).resolve().parents[2] / "docs/performance.md"
Column = dict[str, tuple[Pair, Pair]]
"""One allocator's memory and driver calls, by trace."""


def measure_forebay(command: str) -> Column:
    replay = subprocess.run(
        [command, "replay", "--device", "sim:0", "--fit", "--json", *RECORDED],
        env=os.environ | {"FOREBAY_OPTIONS": "sim.memory=80GiB"},
        stdout=subprocess.PIPE,
        check=True,
    )
    return {
        each["name"]: (
            (each["reserved_over_live"], each["smallest_limit_over_live"]),
            (each["driver_calls"], sum(each["warm_step_calls"])),
        )
        for each in json.loads(replay.stdout)["traces"]
    }


def measure_pytorch(mode: str) -> Column:
    with contextlib.closing(Worker(mode, "gpu_traces")) as worker:
        worker.call("prepare")
        return {
            name_of(each): (worker.call("memory_ratios", str(each)), worker.call("driver_calls", str(each)))
            for each in RECORDED
        }


def stored_pytorch(column: int) -> Column:
    """The manual has the one copy. A trace has a row in its table of memory, then of calls."""
    manual = MANUAL.read_text("utf-8")
    figures: Column = {}
    for name in map(name_of, RECORDED):
        rows = re.findall(rf"^\| `{name}` \|(.*/.*)\|$", manual, re.MULTILINE)
        memory, calls = (row.replace(",", "").split("|")[column].split("/") for row in rows)
        figures[name] = (float(memory[0]), float(memory[1])), (int(calls[0]), int(calls[1]))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the forebay command")
    parser.add_argument("--measure", action="store_true", help="run PyTorch, under scripts/test-torch run")
    options = parser.parse_args()
    with ThreadPoolExecutor() as threads:
        modes = ("PyTorch", "expandable")
        rivals = threads.map(measure_pytorch, modes) if options.measure else map(stored_pytorch, (0, 1))
        ours = measure_forebay(options.command)
        columns = [*rivals, ours]

    print(
        "Real programs' allocations, on a simulated GPU of 80 GiB: Forebay against PyTorch's CUDA allocator,"
    )
    print("by default and with expandable segments. Less is better.")
    mark = "" if options.measure else "*"
    for index, table in enumerate((MEMORY, CALLS)):
        print()
        rows = {name: [column[name][index] for column in columns] for name in ours}
        print_pairs(table, [*(each + mark for each in modes), "Forebay"], rows)
    if options.measure:
        print("\nAll were measured in this run: PyTorch on the mock CUDA driver, and Forebay on sim:0.")
    else:
        print("\n* Not measured in this run: stored figures of PyTorch 2.11 on the mock CUDA driver. Once")
        print("  scripts/test-torch has installed PyTorch, they are measured. Forebay's are from this run.")


if __name__ == "__main__":
    main()
