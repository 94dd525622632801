"""The exceptions. Each is also the built-in one that a Python programmer would expect."""

from __future__ import annotations

from . import _core


class Error(Exception):
    """A call of Forebay failed. It has lost nothing, and its object still works.

    A failure of the driver is raised as this class itself.
    """


class OutOfMemory(Error, MemoryError):  # noqa: N818  (the name that C++ has)
    """An allocation that recovery could not serve. The message names the largest labels and what to try."""

    requested_bytes: int = 0
    limit_bytes: int | None = None
    """None where the pool has no limit."""
    in_use_bytes: int = 0
    reserved_bytes: int = 0


class ArgumentError(Error, ValueError):
    """A bad size, option, device name or address; a double free."""


class StateError(Error, RuntimeError):
    """Not allowed here: in a stream's callback, in a forked child, or after an array's scope has closed."""


class UnsupportedError(Error, NotImplementedError):
    """This device cannot do it."""


class UnavailableError(Error, RuntimeError):
    """The back end was left out of the build, or has no driver or no device."""


class CallbackError(Error, RuntimeError):
    """A function that was queued on a stream raised an exception, which is the `__cause__` of this one."""


# By the values of forebay_status.
_CLASSES: dict[int, type[Error]] = {
    1: OutOfMemory,
    2: ArgumentError,
    3: StateError,
    4: UnsupportedError,
    5: UnavailableError,
    7: CallbackError,
}


def from_native(
    status: int, message: bytes, figures: tuple[int, int | None, int, int] | None = None
) -> Error:
    """The exception for a status of the C API and its forebay_last_error()."""
    error = _CLASSES.get(status, Error)(message.decode(errors="replace"))
    if isinstance(error, OutOfMemory) and figures:
        error.requested_bytes, error.limit_bytes, error.in_use_bytes, error.reserved_bytes = figures
    return error


_core.translate_errors_by(from_native)
