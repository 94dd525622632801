"""Copies and fills."""

from __future__ import annotations

import operator
from typing import Any

from . import _core
from ._arguments import Size, parse_size, require
from ._device import Device, Stream
from ._errors import ArgumentError
from ._operands import operand
from ._view import View


def copy(to: Any, source: Any, size: Size | None = None, *, stream: Stream | None = None) -> None:
    """Queues a copy of bytes: all of `source`, or `size` of them. They must fit in `to`.

    Each side is a `Buffer`, `View`, `Managed`, `Array` (its device side), the address of a block, or Python's
    own memory, such as a NumPy array. With Python's own, this waits for the copy; use a pinned buffer not to.

    With no `stream` it is ordered with the streams of both sides. Ordering one that you name is up to you,
    except with an array's or a workspace's.
    """
    native, host = _native_of(stream), Device("host")
    origin = operand(source, "read", host)
    nbytes = origin.nbytes if size is None else parse_size(size)
    _require_room(origin, nbytes, "copy from")
    target = operand(to, "overwrite" if nbytes == getattr(to, "nbytes", None) else "write", host)
    _require_room(target, nbytes, "copy to")
    _core.copy(
        target._range(), origin._range(), nbytes, native, (target._region.keeper, origin._region.keeper)
    )
    target._region.after_work()
    origin._region.after_work()


def fill(to: Any, value: int, size: Size | None = None, *, stream: Stream | None = None) -> None:
    """Queues setting each byte of `to`, or the first `size`, to `value`. Otherwise as `copy`."""
    if not 0 <= operator.index(value) <= 255:
        raise ArgumentError(f"a byte is from 0 to 255, not {value}")
    native = _native_of(stream)
    target = operand(to, "overwrite" if size is None else "write", Device("host"))
    nbytes = target.nbytes if size is None else parse_size(size)
    _require_room(target, nbytes, "fill")
    _core.fill(target._range(), value, nbytes, native, target._region.keeper)
    target._region.after_work()


def _native_of(stream: Stream | None) -> _core.Stream | None:
    """Checked first, since an array that is asked for to overwrite has given up its values."""
    return None if stream is None else require(stream, Stream, "stream")._native


def _require_room(view: View, nbytes: int, action: str) -> None:
    if nbytes > view.nbytes:
        raise ArgumentError(f"cannot {action} {nbytes} bytes of memory that has {view.nbytes}")
