"""The end of a program: the functions that it has queued still run."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass

from . import _core

_POLL_SECONDS = 0.005
# A function that another has just woken has run by then.
_STALL_SECONDS = 0.5
_SECONDS_BEFORE_NOTICE = 10


@dataclass(eq=False)
class Call:
    """A queued function that has not finished."""

    stream: int
    """Its stream's handle."""
    starved: Callable[[], None] | None = None
    """While it waits for a pipe with no time-out, what closes that pipe."""


releases: set[Callable[[], None]] = set()
"""What ends each `sim.hold` that is open."""
# By a weak reference to what the library holds, which it drops if it cannot queue it.
_calls: dict[object, Call] = {}
os.register_at_fork(after_in_child=_calls.clear)


def wait_at_exit(call: Call, queued: object) -> Callable[[], object]:
    """Has the program's end wait for a call, until the result is called or `queued` has gone."""
    forget = _calls.pop
    key = weakref.ref(queued, lambda dead: forget(dead, None))
    _calls[key] = call
    if (workers := sys.modules.get("multiprocessing")) and workers.parent_process():
        _finish_in_worker(os.getpid())
    return lambda: forget(key, None)


def _unfinished() -> set[Call]:
    return set(_calls.copy().values())


def _finish() -> None:
    # Not those that daemon threads go on to queue.
    calls = _unfinished()
    last_error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    if not isinstance(last_error, KeyboardInterrupt):
        with contextlib.suppress(KeyboardInterrupt):
            _wait_for(calls)
    if dropped := calls & _unfinished():
        _say(f"interrupted, with {_count(dropped)} unfinished")
    _core.warn_of_unreported_failures()
    # From Python 3.14, a worker of multiprocessing has flushed its output by now.
    for output in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            output.flush()


_core.call_last_at_exit(_finish)


@functools.cache
def _finish_in_worker(_process: int) -> None:
    """A forked worker of multiprocessing ends with os._exit, but runs that module's finalisers first."""
    import multiprocessing.util

    # Before its queues close, which have the priority 10.
    multiprocessing.util.Finalize(None, _finish, exitpriority=20)


def _wait_for(calls: set[Call]) -> None:
    for release in releases.copy():
        release()
    began = stalled_since = time.monotonic()
    told = False
    starved: dict[Call, Callable[[], None]] = {}
    while calls := calls & _unfinished():
        before, starved = starved, {call: call.starved for call in calls if call.starved}
        stalled = {call.stream for call in calls} == {call.stream for call in starved}
        if not stalled or starved != before:
            stalled_since = time.monotonic()
        elif time.monotonic() - stalled_since > _STALL_SECONDS:
            # Every stream waits for a pipe, and the program that would have served it has ended.
            for close in starved.values():
                close()
        if not told and time.monotonic() - began > _SECONDS_BEFORE_NOTICE:
            told = True
            _say(f"waiting for {_count(calls)} before exit; Ctrl-C ends the wait")
        time.sleep(_POLL_SECONDS)


def _count(calls: set[Call]) -> str:
    return f"{len(calls)} queued function{'s' * (len(calls) > 1)}"


def _say(line: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"forebay: {line}\n")
