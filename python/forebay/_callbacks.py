"""Python functions that the library calls. It carries only a failure's text, so the exception waits here."""

from __future__ import annotations

import collections
import contextlib
import threading
import weakref
from collections.abc import Callable
from typing import NamedTuple


class Failure(NamedTuple):
    description: bytes
    exception: BaseException
    in_callers_thread: bool


# Bounded, since a stream reports only its first failure and a traceback keeps its frames alive.
_failures: collections.deque[Failure] = collections.deque(maxlen=16)


class _Depth(threading.local):
    value = 0


_depth = _Depth()
# The library drops a function once it has run.
_queued: weakref.WeakSet[Callable[[], bool | bytes]] = weakref.WeakSet()


def on_a_stream() -> bool:
    """Whether this thread is inside a function that a stream runs."""
    return _depth.value > 0


def any_queued() -> bool:
    """Whether some stream may yet need the GIL."""
    return len(_queued) > 0


def queued(function: Callable[..., object], *arguments: object) -> Callable[[], bool | bytes]:
    """A call as the extension queues it: it describes what it raised, if anything."""
    require_callable(function)

    def run() -> bool | bytes:
        _depth.value += 1
        try:
            function(*arguments)
        except BaseException as exception:
            return _note(exception, in_callers_thread=False)
        finally:
            _depth.value -= 1
        return True

    _queued.add(run)
    return run


def handler(function: Callable[[int], object]) -> Callable[[int], bool | bytes]:
    """An out-of-memory handler for the extension: it gives a truth value, or describes what it raised."""
    require_callable(function)

    def run(nbytes: int) -> bool | bytes:
        try:
            return bool(function(nbytes))
        except BaseException as exception:
            return _note(exception, in_callers_thread=True)

    return run


def require_callable(function: object) -> None:
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")


def _note(exception: BaseException, *, in_callers_thread: bool) -> bytes:
    description = repr(exception).encode(errors="backslashreplace")
    _failures.append(Failure(description, exception, in_callers_thread))
    return description


def take_failure(message: bytes) -> Failure | None:
    """The latest failure that the library's message quotes."""
    for failure in reversed(_failures.copy()):
        if failure.description in message:
            with contextlib.suppress(ValueError):  # Another thread has pushed it out.
                _failures.remove(failure)
            return failure
    return None
