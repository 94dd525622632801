#!/usr/bin/env python3
"""How the time and the memory of `forebay report` grow with ten times the events.

usage: benchmarks/report/scaling.py FOREBAY [MOST_EVENTS [ROUNDS]]

Exits with 1 if a page lacks its trace's peak.
"""

import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

# An allocation or a free: its id, its size (negative for a free) and its label. Size 0 ends a step.
Events = Iterator[tuple[int, int, str]]

LAYERS, DEPTH = 1000, 40
ROLES = ("activation", "temporary", "gradient")


def training(chance: random.Random) -> Events:
    """Steps of 2,000 tensors whose sizes follow a varying batch, and a small leak."""
    shapes = [2 ** chance.randrange(6, 18) for _ in range(1000)]
    for step in itertools.count():
        batch = chance.randrange(16, 64)
        yield -1 - step, 512, "history"
        for layer, shape in enumerate(shapes):
            yield layer, shape * batch, f"layer {layer % 200}"
        for layer in reversed(range(len(shapes))):
            yield layer, -shapes[layer] * batch, ""
        yield 0, 0, ""


def hoarding(chance: random.Random) -> Events:
    """Small blocks, of which every second is never freed: the live blocks grow with the trace."""
    for block in itertools.count(0, 2):
        size = chance.randrange(16, 4096)
        yield block, size, f"site {block % 1000}"
        yield block + 1, chance.randrange(16, 4096), f"site {block % 1000}"
        yield block, -size, ""


def with_stacks(chance: random.Random) -> Events:
    """The training steps, where each block also has a stack of 40 frames, a module and a role."""
    return training(chance)


def origin_rows() -> Iterator[str]:
    for layer in range(LAYERS):
        yield f"module,{layer + 1},,,0,,,Net.layers.{layer // 10}.part{layer % 10},,,\n"
        for depth in range(DEPTH):
            number = layer * DEPTH + depth + 1
            caller = number - 1 if depth else ""
            yield f"frame,{number},,,0,,,/proj/model.py:{layer + depth} in call{depth},{caller},,\n"


def write_trace(path: Path, workload: Callable[[random.Random], Events], count: int) -> int:
    """Returns the peak."""
    live = peak = 0
    with path.open("w") as file:
        file.write("op,id,size,stream,time,thread,pool,label,stack,module,role\n")
        file.write("version,2,,,,,,,,,\npool,sim:0,,,0,,0,device,,,\n")
        file.writelines(origin_rows() if workload is with_stacks else [])
        for time, (block, size, label) in enumerate(itertools.islice(workload(random.Random(1)), count)):
            op = "alloc" if size > 0 else "free" if size < 0 else "step"
            layer, origin = block % LAYERS + 1, ",,"
            if size > 0 and workload is with_stacks:
                origin = f"{layer * DEPTH},{layer},{ROLES[block % len(ROLES)]}"
            address = 0x7F0000000000 + (block << 12)
            file.write(f"{op},{address:#x},{abs(size)},0,{time * 997},1,0,{label},{origin}\n")
            live += size
            peak = max(peak, live)
    return peak


def measure(command: str, trace: Path) -> tuple[float, int]:
    """The processor's seconds and the most resident bytes of one report, with its fit and its page."""
    arguments = [command, "report", str(trace), "-o", str(trace.with_suffix(".html"))]
    child = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(arguments)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def peak_in(page: Path) -> int:
    """The highest that the page's timeline goes."""
    text = page.read_text().partition('type="application/json">')[2].partition("</script>")[0]
    trace = json.loads(text)["traces"][0]
    blocks = trace["blocks"]
    changes = [
        sum(moment)
        for moment in zip(*trace["unlisted"] or [[0] * len(trace["moments"]["event"])], strict=True)
    ]
    changes.append(0)
    for start, span, size in zip(
        itertools.accumulate(blocks["start"]), blocks["span"], blocks["bytes"], strict=True
    ):
        changes[start] += size
        changes[start + span] -= size
    return int(max(itertools.accumulate(changes)))


def run(command: str, workload: Callable[[random.Random], Events], counts: list[int], rounds: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{count}.csv") for count in counts]
        peaks = [write_trace(path, workload, count) for path, count in zip(paths, counts, strict=True)]
        # The sizes take turns, so that they share the machine's noise.
        samples = [[measure(command, path) for path in paths] for _ in range(rounds)]
        all_kept = True
        for index, path in enumerate(paths):
            seconds, memory = (statistics.median(each[index][i] for each in samples) for i in (0, 1))
            ratios = [
                statistics.median(each[index][i] / each[index - 1][i] for each in samples) for i in (0, 1)
            ]
            page = path.with_suffix(".html")
            # In another process, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as other:
                size, kept = page.stat().st_size, other.submit(peak_in, page).result() == peaks[index]
            all_kept &= kept
            growth = f"{ratios[0]:5.1f} x time {ratios[1]:5.1f} x memory" if index else ""
            print(
                f"{workload.__name__} {counts[index]:>10,} events {seconds:6.2f} s {memory / 1e6:5.0f} MB, "
                f"page {size / 1e6:.2f} MB, peak {'kept' if kept else 'LOST'} {growth}",
                flush=True,
            )
    return all_kept


def main() -> None:
    if not 2 <= len(sys.argv) <= 4 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    most = int(sys.argv[2]) if len(sys.argv) > 2 else 10_000_000
    rounds = int(sys.argv[3]) if len(sys.argv) > 3 else 3
    results = [
        run(sys.argv[1], each, [most // 100, most // 10, most], rounds)
        for each in (training, with_stacks, hoarding)
    ]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
