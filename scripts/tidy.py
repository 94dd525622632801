#!/usr/bin/env python3
"""Runs clang-tidy in parallel on those of the given files that it has not passed before. For scripts/lint.

Nearly all of its time goes to the standard headers, so the files of a folder are checked as one unit.
A pass is remembered by a digest of all that could change it: the tool, its configuration, the compiler's
arguments, and the contents of every file included. Paths count from the checkout, so checkouts share results.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "forebay" / "tidy"
JOBS = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0)))
TIDY = ["clang-tidy-19", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
SOURCE_SUFFIXES = {".c", ".cpp"}


@dataclass
class Unit:
    """A source file, as the build compiles it."""

    source: Path
    directory: str
    arguments: list[str]
    inputs: set[Path] = field(default_factory=set)  # Empty if an include is missing.


def read_units(build: Path) -> dict[Path, Unit]:
    """One unit a source, although the build may compile it for several targets."""
    units: dict[Path, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        for source in sources_in(Path(entry["file"]).resolve()):
            if source.suffix in SOURCE_SUFFIXES:
                # Clang warns of GCC's parameters.
                words = [word for word in shlex.split(entry["command"]) if not word.startswith("--param=")]
                arguments = [*words[:-1], str(source)]
                units.setdefault(source, Unit(source, entry["directory"], arguments))
    return units


def sources_in(file: Path) -> list[Path]:
    """The file itself, unless CMake made it to join a target's sources."""
    if file.parent.name != "Unity":
        return [file]
    return [Path(name).resolve() for name in re.findall(r'#include "(.+)"', file.read_text())]


def write_database(units: dict[Path, Unit], path: Path) -> None:
    entries = [
        {"file": str(u.source), "directory": u.directory, "arguments": u.arguments} for u in units.values()
    ]
    path.write_text(json.dumps(entries))


def find_inputs(units: dict[Path, Unit], database: Path) -> None:
    """A unit that cannot be scanned is left without inputs, and clang-tidy then says why."""
    command = ["clang-scan-deps-19", f"-compilation-database={database}", "-format=experimental-full"]
    scan = subprocess.run([*command, "-j", str(JOBS)], capture_output=True, text=True, check=False)
    if not scan.stdout:
        sys.exit(f"tidy: {command[0]} failed\n{scan.stderr}")
    resolve = functools.cache(lambda name: Path(name).resolve())
    for scanned in json.loads(scan.stdout)["translation-units"]:
        for job in scanned["commands"]:
            units[resolve(job["input-file"])].inputs = {resolve(name) for name in job["file-deps"]}


def choose_units(files: list[Path], units: dict[Path, Unit]) -> list[Unit]:
    """A header is checked through a source that includes it: one already chosen, else the nearest."""
    chosen = [units[file] for file in files if file in units]
    for file in files:
        if file in units or any(file in unit.inputs for unit in chosen):
            continue
        users = [unit for unit in units.values() if file in unit.inputs]
        if users:
            chosen.append(min(users, key=functools.partial(distance, file)))
        else:
            print(f"tidy: skipped {file.relative_to(ROOT)}, which this build compiles into no C or C++ file")
    return chosen


def distance(header: Path, unit: Unit) -> tuple[bool, bool, int]:
    return unit.source.parent != header.parent, unit.source.stem != header.stem, len(unit.inputs)


@functools.cache
def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def tool_version() -> str:
    return subprocess.run([TIDY[0], "--version"], capture_output=True, text=True, check=True).stdout


def stamp_of(unit: Unit) -> Path:
    folders = {folder for path in unit.inputs if path.is_relative_to(ROOT) for folder in path.parents}
    configurations = {path for folder in folders if (path := folder / ".clang-tidy").exists()}
    files = (f"{path} {file_digest(path)}".replace(str(ROOT), "") for path in unit.inputs | configurations)
    arguments = (argument.replace(str(ROOT), "") for argument in unit.arguments)
    facts = "\n".join([tool_version(), *TIDY, *arguments, *sorted(files)])
    return CACHE / hashlib.sha256(facts.encode()).hexdigest()


def flags_of(unit: Unit) -> tuple[str, ...]:
    """The compiler and its arguments, up to the output and the source."""
    return tuple(unit.arguments[: unit.arguments.index("-o")])


def batches_of(units: list[Unit]) -> list[list[Unit]]:
    """The largest go first, so that no core idles at the end."""
    batches: dict[object, list[Unit]] = {}
    for unit in units:
        target = unit.arguments[unit.arguments.index("-o") + 1].partition(".dir/")[0]
        batches.setdefault((target, unit.source.parent, unit.source.suffix, flags_of(unit)), []).append(unit)
    return sorted(batches.values(), key=lambda batch: -sum(unit.source.stat().st_size for unit in batch))


def run_on(batch: list[Unit], folder: Path) -> subprocess.CompletedProcess[str]:
    first = batch[0]
    # The static analyser looks into the sources that a file includes only if the file has this name.
    joined = Unit(folder / f"UnifiedSource{first.source.suffix}", first.directory, list(flags_of(first)))
    joined.arguments += ["-c", str(joined.source)]
    lines = (f'#include "{unit.source}"  // NOLINT(bugprone-suspicious-include)\n' for unit in batch)
    joined.source.write_text("".join(lines))
    write_database({joined.source: joined}, folder / "compile_commands.json")
    dump = [TIDY[0], "--dump-config", str(first.source), "--"]
    settings = subprocess.run(dump, capture_output=True, text=True, check=True).stdout
    # clang-tidy 19 writes options for Hungarian notation that it refuses to read.
    (folder / ".clang-tidy").write_text(re.sub(r"(?m)^.*HungarianPrefix.*\n", "", settings))
    command = [*TIDY, f"-p={folder}", str(joined.source)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def tidy(database: Path, batch: list[Unit]) -> list[str]:
    """The findings, each with its notes. An empty list is a pass."""
    with tempfile.TemporaryDirectory() as folder:
        result = run_on(batch, Path(folder))
    if result.returncode != 0:
        findings = re.split(r"(?m)^(?=\S.*: error: )", result.stdout)
        return list(filter(None, findings)) or [f"{batch[0].source}: clang-tidy failed\n{result.stderr}"]
    # A file saved during the run may not be the one that the stamp describes.
    started = database.stat().st_mtime_ns
    for unit in batch:
        if unit.inputs and all(path.stat().st_mtime_ns < started for path in unit.inputs):
            stamp_of(unit).touch()
    return []


def tidy_all(database: Path, units: list[Unit]) -> int:
    """Prints each finding once, however many sources include its header, and returns their number."""
    seen: set[str] = set()
    with ThreadPoolExecutor(JOBS) as workers:
        for findings in workers.map(functools.partial(tidy, database), batches_of(units)):
            print(*(finding for finding in findings if finding not in seen), sep="", end="", flush=True)
            seen.update(findings)
    return len(seen)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds compile_commands.json")
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()

    units = read_units(options.build)
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder) / "compile_commands.json"
        write_database(units, database)
        find_inputs(units, database)
        chosen = choose_units([file.resolve() for file in options.files], units)
        work = [unit for unit in chosen if not stamp_of(unit).exists()]
        findings = tidy_all(database, work)
    print(f"tidy: {findings} findings in {len(work)} sources; {len(chosen) - len(work)} more passed before")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
