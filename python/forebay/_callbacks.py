"""Python functions that the library calls. It carries only a failure's text, so the exception waits here."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable
from typing import NamedTuple


class Failure(NamedTuple):
    description: bytes
    exception: BaseException
    in_callers_thread: bool


# Bounded, since a stream reports only its first failure and a traceback keeps its frames alive.
_failures: collections.deque[Failure] = collections.deque(maxlen=16)


def guarded(
    function: Callable[..., object], *, in_callers_thread: bool = False
) -> Callable[..., bool | bytes]:
    """`function` as the extension calls it: it gives a truth value, or describes what it raised."""
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")

    def run(*arguments: object) -> bool | bytes:
        try:
            result = function(*arguments)
            return in_callers_thread and bool(result)
        except BaseException as exception:
            description = repr(exception).encode(errors="backslashreplace")
            _failures.append(Failure(description, exception, in_callers_thread))
            return description

    return run


def take_failure(message: bytes) -> Failure | None:
    """The latest failure that the library's message quotes."""
    for failure in reversed(_failures.copy()):
        if failure.description in message:
            with contextlib.suppress(ValueError):  # Another thread has pushed it out.
                _failures.remove(failure)
            return failure
    return None
