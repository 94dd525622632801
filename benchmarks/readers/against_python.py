#!/usr/bin/env python3
"""Times the trace readers against Python's loaders, and against themselves on ten times the events.

Each reading has a process of its own. The contenders take turns, and a figure is the median of the rounds.
"""

import argparse
import gzip
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import synthetic

PYTHON_LOADER = """
import gzip, json, pickle, re, sys, time
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
class Plain(pickle.Unpickler):
    def find_class(self, module, name): raise SystemExit("not plain data")
resident, start = peak(), time.process_time()
with (gzip.open if sys.argv[1].endswith(".gz") else open)(sys.argv[1], "rb") as file:
    data = Plain(file).load() if file.peek(1)[0] == 0x80 else json.load(file)
print(time.process_time() - start, peak() - resident)
"""


def measure(commands: list[list[str]], rounds: int) -> list[tuple[float, float]]:
    """Each command's CPU seconds and bytes."""
    runs = [[subprocess.check_output(command).split() for command in commands] for _ in range(rounds)]

    def median(command: int, figure: int) -> float:
        return statistics.median(float(run[command][figure]) for run in runs)

    return [(median(command, 0), median(command, 1)) for command in range(len(commands))]


def print_row(name: str, first: tuple[float, float], second: tuple[float, float]) -> None:
    time, memory = first[0] / second[0], first[1] / second[1]
    sides = "".join(f"{seconds:9.3f} s{size / 2**20:9.1f} MiB" for seconds, size in (first, second))
    print(f"{name[:28]:28}{sides}{time:8.2f}{memory:8.2f}", flush=True)


def print_heading(first: str, second: str) -> None:
    print(f"\n{'':28}{first:>24}{second:>24}{'time':>8}{'memory':>8}")


def write(folder: Path, name: str, events: int) -> Path:
    path = folder / f"{name}-{events}"
    with path.open("wb") as file:
        file.writelines(synthetic.FORMATS[name](events))
    return path


def against_python(reader: str, files: list[Path], folder: Path, rounds: int) -> None:
    print_heading("forebay", "Python")
    for path in [write(folder, name, 200_000) for name in ("snapshot", "profile")] + files:
        forms = [path]
        if path.suffix == ".gz":
            forms.append(folder / f"plain {path.stem}")
            forms[1].write_bytes(gzip.decompress(path.read_bytes()))
        for form in forms:
            ours, theirs = measure(
                [[reader, str(form)], [sys.executable, "-c", PYTHON_LOADER, str(form)]], rounds
            )
            print_row(form.name, ours, theirs)


def against_itself(reader: str, events: int, folder: Path, rounds: int) -> None:
    print_heading(f"{events:,} events", f"{events // 10:,} events")
    for name in synthetic.FORMATS:
        paths = [write(folder, name, count) for count in (events, events // 10)]
        large, small = measure([[reader, str(path)] for path in paths], rounds)
        print_row(name, large, small)
        for path in paths:
            path.unlink()


def main() -> None:
    built = Path(__file__).resolve().parents[2] / "build/release/bin/forebay_read_benchmark"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="snapshots and profiles of your own")
    parser.add_argument(
        "--events", type=int, default=10_000_000, help="of the larger trace; 0 leaves that table out"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--reader", default=str(built))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        against_python(arguments.reader, arguments.files, Path(folder), arguments.rounds)
        if arguments.events > 0:
            against_itself(arguments.reader, arguments.events, Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
