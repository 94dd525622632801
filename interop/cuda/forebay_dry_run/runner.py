"""Starts the program on the stand-in, once for each plan."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .records import FOLDER, Ending, Plan, Read, Run, Step
from .sandbox import Sandbox

_UNLIMITED_BYTES = 2 << 40
_MOST_AT_ONCE = 4
_WORST_FIRST: tuple[Ending, ...] = (
    "unknowable",
    "out_of_memory",
    "failed",
    "endless",
    "stalled",
    "rejected",
    "stopped",
    "finished",
)


@dataclass(frozen=True)
class Card:
    name: str
    bytes: int
    margin: int
    capability: int


def prepare(folder: Path, plan: Plan, card: Card, steps: int) -> dict[str, str]:
    """Leaves the run's orders in its folder, and returns the variables that it needs."""
    (folder / "orders.json").write_text(json.dumps({"plan": dataclasses.asdict(plan), "steps": steps}))
    (folder / "users").mkdir()
    return {
        FOLDER: str(folder),
        "CUDA_STAND_IN_CAPABILITY": str(card.capability),
        "CUDA_STAND_IN_CONTEXT": str(card.margin),
        "CUDA_STAND_IN_DEVICES": "1",
        "CUDA_STAND_IN_MEMORY": str(_UNLIMITED_BYTES if plan.unlimited else card.bytes),
        "CUDA_STAND_IN_MISSES": str(folder / "misses"),
        "CUDA_STAND_IN_USERS": str(folder / "users"),
    }


def collect(folder: Path, plan: Plan, complaint: str) -> Run:
    """Joins the records of the run's processes. `complaint` says how the command ended, if that was badly."""
    parts = [_read_record(path) for path in sorted(folder.glob("*.record"), key=lambda path: int(path.stem))]
    parts = [part for part in parts if part.peak_reserved_bytes or not part.completed]
    largest = max(parts, key=lambda part: part.peak_live_bytes, default=Run())
    worst = min(parts, key=lambda part: (_WORST_FIRST.index(part.ending), not part.error), default=Run())
    run = Run(plan, worst.ending, worst.error, steps=largest.steps, snapshot=largest.snapshot)
    for part in parts:
        run.reads.update(part.reads)
    for field in dataclasses.fields(Run):
        if field.type == "int":
            setattr(run, field.name, sum(getattr(part, field.name) for part in parts))
    unseen = [user for user in (folder / "users").iterdir() if not (folder / f"{user.name}.record").exists()]
    # Even if the program goes on: it may have caught the error, and left out its work.
    if (misses := _missing_functions(folder)) and run.ending not in ("unknowable", "out_of_memory"):
        run.error = f"it calls {misses[0]}, which the mock CUDA driver lacks" + f"; {run.error}" * bool(
            run.error
        )
        run.ending = "failed"
    if run.completed and (complaint or unseen):
        run.ending = "failed"
        run.error = (
            complaint
            or "a process used the GPU without PyTorch or without the given PYTHONPATH, or was killed"
        )
    return run


def _missing_functions(folder: Path) -> list[str]:
    """PyTorch's profiler tries CUPTI, and needs none."""
    names = (folder / "misses").read_text().split() if (folder / "misses").exists() else []
    return [name for name in names if not name.startswith("cupti")]


def _read_record(path: Path) -> Run:
    try:
        run = Run(**json.loads(path.read_bytes()))
    except ValueError:
        return Run(ending="failed", error="one of its processes was ended as it wrote its figures")
    run.reads = {site: Read(**read) for site, read in run.reads.items()}  # type: ignore[arg-type]
    run.steps = [Step(*step) for step in run.steps]
    return run


@dataclass
class Runner:
    card: Card
    steps: int
    timeout: float
    environment: dict[str, str]
    scratch: Path
    sandbox: Sandbox | None
    count: int = 0
    _host_bytes: int = 0
    _is_interrupted: bool = False

    def run_all(self, command: list[str], plans: list[Plan], seconds: float | None = None) -> list[Run]:
        """Only the very first run shows its output."""
        is_shown, timeout = self.count == 0, min(self.timeout, seconds or self.timeout)
        self.count += len(plans)
        with ThreadPoolExecutor(self._at_once()) as pool:
            try:
                runs = list(pool.map(lambda plan: self._run(command, plan, timeout, is_shown), plans))
            except BaseException:
                self._is_interrupted = True
                raise
        self._host_bytes = max([self._host_bytes, *(run.host_bytes for run in runs)])
        return runs

    def _at_once(self) -> int:
        # Without a sandbox, runs would meet in each other's files and ports.
        if self.sandbox is None or self._host_bytes == 0:
            return 1
        free = os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        with contextlib.suppress(OSError, ValueError):
            free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return max(1, min(_MOST_AT_ONCE, len(os.sched_getaffinity(0)), free // (2 * self._host_bytes)))

    def _run(self, command: list[str], plan: Plan, timeout: float, is_shown: bool) -> Run:
        folder, start = Path(tempfile.mkdtemp(dir=self.scratch)), time.monotonic()
        with (folder / "log").open("wb") as log:
            process = subprocess.Popen(
                self.sandbox.around(command, folder) if self.sandbox else command,
                env=self.environment | prepare(folder, plan, self.card, self.steps),
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr if is_shown else log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        status = self._wait(process, start + timeout)
        last_words = (folder / "log").read_bytes()[-300:].decode(errors="replace").strip().splitlines()[-1:]
        run = collect(
            folder, plan, ": ".join([f"it ended with status {status}", *last_words]) if status else ""
        )
        if status is None and run.ending != "out_of_memory":
            run.ending = "endless"
            run.error = f"it did not end in {timeout:.0f} s; stop it earlier with --steps, or raise --timeout"
        run.seconds = time.monotonic() - start
        return run

    def _wait(self, process: subprocess.Popen[bytes], deadline: float) -> int | None:
        """Ends the process's group too. It is reaped afterwards, so that its id is still its own."""
        has_ended = False
        while not (has_ended or self._is_interrupted) and time.monotonic() < deadline:
            time.sleep(0.02)
            has_ended = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        return status if has_ended else None
