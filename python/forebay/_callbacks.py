"""Python functions that are queued on streams."""

from __future__ import annotations

import threading
from collections.abc import Callable

from . import _exit


class _Thread(threading.local):
    call: _exit.Call | None = None
    interrupt: KeyboardInterrupt | None = None


_thread = _Thread()


def current() -> _exit.Call | None:
    """The queued function that this thread is in."""
    return _thread.call


def on_a_stream() -> bool:
    """Whether this thread is inside a function that a stream runs."""
    return _thread.call is not None


def queued(stream: int, function: Callable[..., object], *arguments: object) -> Callable[[], None]:
    """A call as the extension queues it. The program does not end before it has run."""
    require_callable(function)
    call, caller = _exit.Call(stream), threading.get_ident()

    def run() -> None:
        outer, _thread.call = _thread.call, call
        try:
            function(*arguments)
        except KeyboardInterrupt as interrupt:
            if threading.get_ident() != caller:
                raise
            _thread.interrupt = interrupt
        finally:
            _thread.call = outer
            finished()

    finished = _exit.wait_at_exit(call, run)
    return run


def raise_if_interrupted() -> None:
    """The default stream of "host" runs a function at once, so Ctrl-C may have landed in it."""
    interrupt, _thread.interrupt = _thread.interrupt, None
    if interrupt:
        raise interrupt


def require_callable(function: object) -> None:
    if not callable(function):
        raise TypeError(f"expected a function, not {type(function).__name__}")
