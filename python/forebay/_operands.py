"""What a copy, a fill or a launch is given, as views."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _callbacks, _core
from ._arguments import unsigned
from ._dtype import BYTE, require_plain
from ._errors import ArgumentError, UnsupportedError
from ._region import Kind, Region, ordered
from ._view import Access, Exportable, View

if TYPE_CHECKING:
    from ._device import Device, Stream


def operand(memory: Any, access: Access, device: Device, pythons: Kind = Kind.TRANSIENT) -> View:
    """An address and Python's own memory are said to be of `device`, and the latter of the kind `pythons`."""
    if isinstance(memory, Exportable):
        view = memory._operand(access)
    elif hasattr(memory, "_block"):  # A pipe.
        view = memory._block()
    elif isinstance(memory, int):
        view = View(Region(device, "device", ordered(Kind.ADDRESS), None), memory, (_rest(memory),), BYTE)
    else:
        data = _bytes_of(memory, access)
        region = Region(device, "host", ordered(pythons), data)
        view = View(region, _core.address_of_bytes(data), (data.nbytes,), BYTE, readonly=data.readonly)
    if view.readonly and access != "read":
        raise ArgumentError(f"cannot write to a read-only {type(memory).__name__}")
    return view


def launch(
    stream: Stream, function: Callable[..., object], reads: Sequence[Any], writes: Sequence[Any]
) -> None:
    if not stream.device.abilities.launch:
        raise UnsupportedError(f"{stream.device} cannot launch a Python function; only host and sim can")
    _callbacks.require_callable(function)
    # A view or an array would otherwise be taken for a list of its elements.
    if not all(isinstance(each, list | tuple) for each in (reads, writes)):
        raise TypeError("reads and writes are lists, as in reads=[buffer]")
    given = [*reads, *writes]
    # The function holds Python's own memory, so the call need not wait for it.
    views = [operand(each, "read", stream.device, Kind.ADDRESS) for each in reads]
    views += [operand(each, "write", stream.device, Kind.ADDRESS) for each in writes]
    inside = Region(stream.device, "host", ordered(Kind.ADDRESS), views)
    arguments = [
        each
        if hasattr(each, "_block")
        else view._with(inside, view.address, readonly=view.readonly or n < len(reads))
        for n, (each, view) in enumerate(zip(given, views, strict=True))
    ]

    def run() -> None:
        try:
            function(*arguments)
        finally:
            inside.ended = "its launch has finished"

    ranges = [view._range() for view in views]
    _core.launch(stream._native, _callbacks.queued(stream.c_handle, run), ranges, len(reads))
    for view in views:
        view._region.after_work()
    _callbacks.raise_if_interrupted()


def _rest(address: int) -> int:
    """The bytes from an address to the end of its block."""
    if (block := _core.find(unsigned(address, "an address"))) is None:
        raise ArgumentError(f"{address:#x} is in no live block; pass the object that owns that memory")
    start, nbytes, *_ = block
    return start + nbytes - address


def _bytes_of(memory: Any, access: Access) -> memoryview:
    try:
        data = memoryview(memory)
    except TypeError:
        raise TypeError(
            f"a {type(memory).__name__} is not Forebay's memory or a buffer; for a tensor, pass .numpy()"
        ) from None
    require_plain(data)
    if data.contiguous:
        return data
    if access != "read":
        raise ArgumentError(f"cannot write to a {type(memory).__name__} whose elements are not contiguous")
    return memoryview(data.tobytes())
