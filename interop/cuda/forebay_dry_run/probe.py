"""Runs in each Python of the program. One that uses the GPU leaves a record of what PyTorch allocated."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import functools
import json
import os
import pickle
import random
import resource
import sys
import traceback
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from . import sites
from .generation import end_at_the_length_limit
from .inventor import Inventor
from .records import FOLDER, Ending, Plan, Read, Run, Step
from .rounds import MOST_STEPS_IN_A_ROUND, Rounds
from .sizes import format_size

_MOST_EVENTS = 250_000
_GROUPED_PRODUCTS = ("_grouped_mm", "_scaled_grouped_mm", "_scaled_grouped_mm_v2")
# A loop that asks so often, with no step and no new peak, waits for an answer that it will never get.
_MOST_IDLE_ANSWERS = 20_000


@functools.cache
def start() -> None:
    """Once, though a dry run that is started on the stand-in has two of its `sitecustomize`."""
    # So that two runs differ only by their inventions.
    random.seed(0)
    _when_imported(
        {
            "numpy.random": lambda module: module.seed(0),
            "torch": Probe,
            "transformers.generation.utils": end_at_the_length_limit,
        }
    )


def _when_imported(hooks: dict[str, Callable[[Any], object]]) -> None:
    for name in hooks.keys() & sys.modules.keys():
        hooks.pop(name)(sys.modules[name])
    execute = SourceFileLoader.exec_module

    def exec_module(self: SourceFileLoader, module: ModuleType) -> None:
        execute(self, module)
        if hook := hooks.pop(self.name, None):
            hook(module)

    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]


def _before(owner: object, name: str, action: Callable[..., object]) -> None:
    function = getattr(owner, name)

    @functools.wraps(function)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        action(*arguments, **keywords)
        return function(*arguments, **keywords)

    setattr(owner, name, wrapper)


class Probe:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._folder = Path(os.environ[FOLDER])
        orders = json.loads((self._folder / "orders.json").read_bytes())
        self._most_steps: int = orders["steps"]
        self._run = Run(processes=1)
        self._owner = 0
        self._failures = 0
        self._idle_answers = 0
        self._rounds = Rounds()
        self._plan = Plan(**orders["plan"])
        self._live_since_step: dict[str, list[int]] = {}
        self._inventor = Inventor(torch, self._plan, self._after_read)
        torch.default_generator.manual_seed(0)
        sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(self._after_step)
        if self._most_steps:
            # The second is for a copy, or one that is unpickled.
            for name in ("__init__", "__setstate__"):
                _before(torch.optim.Optimizer, name, self._rounds.add)
        # Not before the program starts CUDA, which would forbid it to fork or to choose an allocator.
        torch.cuda._lazy_call(self._on_cuda)
        for name in _GROUPED_PRODUCTS:
            if hasattr(torch, name):
                _before(torch, name, self._inventor.before_grouped_product)
        atexit.register(self._at_exit)

    def _on_cuda(self) -> None:
        self._owner = os.getpid()
        for name in (
            "_cuda_resetPeakMemoryStats",
            "_cuda_resetAccumulatedMemoryStats",
            "_accelerator_resetPeakStats",
            "_accelerator_resetAccumulatedStats",
        ):
            if hasattr(self._torch._C, name):
                _before(self._torch._C, name, lambda *_device: self._measure())
        _before(sys, "exit", self._before_exit)
        _before(os, "_exit", lambda status: self._write())
        # Where pickle looks for it.
        os._exit.__module__ = "os"
        # Another allocator may keep no history. The answer then comes without a report.
        with contextlib.suppress(RuntimeError):
            self._torch.cuda.memory._record_memory_history(
                context="alloc", stacks="python", max_entries=_MOST_EVENTS
            )

    def _measure(self) -> Step:
        run, stats = self._run, self._torch.cuda.memory_stats_as_nested_dict(0)
        live, blocks = stats["requested_bytes"]["all"], stats["allocation"]["all"]
        run.peak_live_bytes = max(run.peak_live_bytes, live["peak"])
        run.peak_allocated_bytes = max(run.peak_allocated_bytes, stats["allocated_bytes"]["all"]["peak"])
        run.peak_reserved_bytes = max(run.peak_reserved_bytes, stats["reserved_bytes"]["all"]["peak"])
        run.allocations, run.total_bytes = blocks["allocated"], live["allocated"]
        self._failures = max(self._failures, stats["num_ooms"])
        return Step(live["current"], blocks["current"], live["allocated"])

    def _after_step(self, optimizer: Any, *_arguments: Any) -> None:
        if self._torch.compiler.is_compiling() or self._owner != os.getpid():
            return
        self._idle_answers = 0
        self._live_since_step.clear()
        if not self._most_steps:
            return
        if self._rounds.note_step(optimizer):
            self._run.steps.append(self._measure())
            if self._rounds.fewest() < self._most_steps:
                return
        elif line := self._rounds.overdue():
            self._run.error = (
                f"the optimizer that is made at {line} makes no step while another makes "
                f"{MOST_STEPS_IN_A_ROUND}, so what it needs was not seen; leave --steps out"
            )
        else:
            return
        # The report counts steps by the ends of these, and the real one will not come.
        with self._torch.autograd.profiler.record_function(f"Optimizer.step#{type(optimizer).__name__}.step"):
            pass
        self._stop("stopped")

    def _after_read(self, site: str, read: Read) -> None:
        # All that follows would be misleading.
        if read.kind == "size":
            self._stop("unknowable")
        if read.kind == "number":
            return
        if self._most_steps and (patience := self._plan.patience.get(site)):
            live = self._live_since_step.setdefault(site, [])
            live.append(self._measure().live_bytes)
            if len(live) == patience and live[-1] <= max(live[: patience // 2]):
                self._run.error = f"it makes no step with the value that is invented for {read.line}"
                self._stop("stalled")
        self._idle_answers += 1
        if self._idle_answers % 1000 == 0:
            peak = self._run.peak_live_bytes
            self._measure()
            if self._run.peak_live_bytes > peak:
                self._idle_answers = 0
        if self._idle_answers == _MOST_IDLE_ANSWERS:
            self._run.error = f"a loop does not end with the value that is invented for {read.line}"
            self._stop("endless")

    def _stop(self, ending: Ending) -> NoReturn:
        """At once, since a program may catch any exception, and may save wrong results as it unwinds."""
        self._run.ending = ending
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError, AttributeError):
                stream.flush()
        os._exit(0)

    def _before_exit(self, status: object = None) -> None:
        frames = sites.stack()
        if status and frames[0].f_code is self._inventor.last_tester:
            self._run.ending = "rejected"
            self._run.error = f"it exits at {sites.line_of((frame, frame.f_lineno) for frame in frames)}"
        elif status and (error := sys.exc_info()[1]):
            self._note_error(error)

    def _at_exit(self) -> None:
        if error := getattr(sys, "last_value", None):
            self._note_error(error)
        self._write()
        self._inventor.stop()

    def _note_error(self, error: BaseException) -> None:
        places = list(traceback.walk_tb(error.__traceback__))[::-1]
        message = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"[:300].removesuffix(
            ": "
        )
        self._run.ending, self._run.error = "failed", f"{sites.line_of(places)} raised {message}"
        if "OutOfMemory" in type(error).__name__ or "CUDA error: out of memory" in message:
            self._run.ending, self._run.error = (
                "out_of_memory",
                f"it runs out of memory at {sites.line_of(places)}",
            )
        elif self._is_a_check(error):
            self._run.ending = "rejected"

    def _is_a_check(self, error: BaseException) -> bool:
        """Whether a `raise` or an `assert` is the answer of the function that has just tested a value."""
        last = error.__traceback__
        while last and last.tb_next:
            last = last.tb_next
        if last is None or sites.instruction(last.tb_frame, last.tb_lasti) != "RAISE_VARARGS":
            return False
        raiser = sites.caller_of_torch([frame for frame, _ in traceback.walk_tb(error.__traceback__)][::-1])
        in_torch = raiser is not last.tb_frame and not last.tb_frame.f_code.co_name.startswith(
            ("_check", "_assert")
        )
        return raiser is not None and raiser.f_code is self._inventor.last_tester and not in_torch

    def _write(self) -> None:
        if self._owner != os.getpid():
            return
        self._owner, run = 0, self._run
        self._measure()
        if self._failures and run.ending not in ("out_of_memory", "unknowable"):
            run.ending, run.error = "out_of_memory", "it runs out of memory, and catches the error"
        if (spilled := _spilled_bytes()) and run.ending not in ("out_of_memory", "unknowable"):
            run.ending = "out_of_memory"
            run.error = (
                f"it runs out of memory, and goes on only by spilling {format_size(spilled)} to the host"
            )
        run.reads = self._inventor.reads
        with contextlib.suppress(RuntimeError):
            snapshot, path = self._torch.cuda.memory._snapshot(), self._folder / f"{os.getpid()}.pickle"
            path.write_bytes(pickle.dumps(snapshot))
            run.snapshot = str(path)
        run.host_bytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10) + _written_bytes()
        (self._folder / f"{os.getpid()}.record").write_text(json.dumps(dataclasses.asdict(run)))


def _spilled_bytes() -> int:
    """Of Forebay's pools. To PyTorch, a request that spills has succeeded."""
    if (plugins := sys.modules.get("forebay._plugins")) is None:
        return 0
    return sum(plugins.gpu_pool(index).stats().peak_spilled_bytes for index in plugins.used_gpus())


def _written_bytes() -> int:
    """What the program writes in the sandbox stays in memory."""
    with contextlib.suppress(OSError, ValueError):
        words = Path("/proc/self/io").read_text().split()
        return int(words[words.index("wchar:") + 1])
    return 0
