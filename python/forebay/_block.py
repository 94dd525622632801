"""Labels, and blocks by their address. An address may be that of any byte of a block of any pool."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from . import _core
from ._arguments import MEMORY_KINDS, MemoryKind, choice, require, unsigned
from ._device import Device, Stream, block_of
from ._info import BlockInfo, LabelTotal


class _Label:
    def __init__(self, text: str) -> None:
        self.text = text
        self.scope = _core.LabelScope(text)
        self.ended = False


class _Labels(threading.local):
    """The library's scopes must end in order, on their own thread. Those of generators need not."""

    def __init__(self) -> None:
        self.open: list[_Label] = []

    def close_ended(self) -> None:
        inner = []
        while any(each.ended for each in self.open):
            inner.append(self.open.pop())
            inner[-1].scope.close()
        for each in reversed(inner):
            if not each.ended:
                each.scope = _core.LabelScope(each.text)
                self.open.append(each)


_labels = _Labels()


@contextlib.contextmanager
def label(text: str) -> Iterator[None]:
    """Labels what this thread allocates inside the `with` block, or the function that it decorates.

    Labels nest: the latest that is still open counts, even if a suspended generator or task opened it.
    """
    opened = _Label(require(text, str, "a label"))
    _labels.open.append(opened)
    try:
        yield
    finally:
        opened.ended = True
        if opened in _labels.open:
            _labels.close_ended()
        else:  # Its end would change this thread's label. Its own thread closes it with its next.
            _core.keep_for_ever(opened.scope)


def current_label() -> str:
    """The label that this thread's blocks get now; empty if none. Hand it to a worker thread's `label`."""
    return _core.current_label()


def find(address: int) -> BlockInfo | None:
    """The block whose requested bytes include `address`, if there is one."""
    fields = _core.find(unsigned(address, "an address"))
    return block_of(fields) if fields else None


def record_use(address: int, stream: Stream) -> None:
    """Declares that `stream` also uses a block, so that its reuse after a free waits for that stream too."""
    _core.record_use(unsigned(address, "an address"), require(stream, Stream, "stream")._native)


def lock(address: int) -> None:
    """Keeps a block, and its data, through a free. A lock is a flag, not a count."""
    _core.lock(unsigned(address, "an address"))


def unlock(address: int) -> None:
    """Clears a block's lock. A free that was made meanwhile takes effect now."""
    _core.unlock(unsigned(address, "an address"))


def live_blocks(device: Device | str | None = None, memory: MemoryKind | None = None) -> list[BlockInfo]:
    """The live and the locked blocks of every pool, and adopted memory, by address. None matches any."""
    return [block_of(fields) for fields in _core.live_blocks(*_filter(device, memory))]


def live_labels(device: Device | str | None = None, memory: MemoryKind | None = None) -> list[LabelTotal]:
    """What `live_blocks` lists, totalled by label, largest first."""
    return [LabelTotal(*total) for total in _core.live_labels(*_filter(device, memory))]


def _filter(device: Device | str | None, memory: MemoryKind | None) -> tuple[_core.Device | None, int | None]:
    return (
        None if device is None else Device(device)._native,
        None if memory is None else choice(memory, MEMORY_KINDS, "memory"),
    )
