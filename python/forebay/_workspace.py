"""Workspaces."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from . import _callbacks, _core
from ._arguments import Size, choice, format_size, parse_size, require, unsigned
from ._device import Device, Pool, Stream, native_pool
from ._dtype import BYTE
from ._errors import ArgumentError, StateError
from ._region import Kind, Region, ordered
from ._view import Side, View

SIDES: tuple[Side, ...] = ("device", "host")


@dataclass(frozen=True)
class ArenaStats:
    """The counters of one side of a workspace."""

    capacity_bytes: int
    offset_bytes: int
    peak_bytes: int
    """The capacity at which nothing so far would have spilled."""
    spilled_bytes: int
    """Since the latest cycle began."""
    total_spilled_bytes: int
    growths: int


@dataclass(frozen=True)
class WorkspaceStats:
    """A workspace's counters."""

    device: ArenaStats
    host: ArenaStats
    cycles: int
    """Outermost scopes that have closed, and resets."""
    open_scopes: int


class Turns:
    """The library lets one thread at a time use a workspace or an array, and the GIL does not see to that."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        # The thread that has it may be waiting for this very stream.
        if not self._lock.acquire(blocking=not _callbacks.on_a_stream()):
            raise StateError("another thread is using this array or workspace; pass it to launch instead")

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.open: list[Workspace] = []


_scopes = _Scopes()


def open_workspaces() -> list[Workspace]:
    """That of each scope that this thread has open."""
    return _scopes.open


class Workspace:
    """Scratch memory for one stream, or a device's default one: a device arena and a pinned host arena.

    Nothing is freed singly; a scope takes back all that was allocated inside it. What a view or an export
    still shows then is left alone, and the arena moves to another block.

    device_bytes, host_bytes: each arena's capacity at first.
    name: for errors, and the label of its blocks.
    spill: a request that does not fit gets a block of its own. Otherwise it fails.
    learning_cycles: after each of the first so many, an arena that spilled grows.
    headroom: it grows to this fraction more than it needed.
    max_bytes: neither arena grows past this.
    slots: more than one makes it cyclic, so that what a cycle allocates lasts until its slot's next turn.
    file: a file that backs the host arena, or a directory for a temporary one. Its size is then fixed.
    device_pool, host_pool: by default, the default pool and the default pinned pool of the stream's device.
    """

    __slots__ = ("__weakref__", "_native", "_pools", "_stream", "_turns")

    def __init__(
        self,
        stream: Stream | Device | str | None = None,
        *,
        device_bytes: Size = 0,
        host_bytes: Size = 0,
        name: str = "",
        spill: bool = True,
        learning_cycles: int = 16,
        headroom: float = 0.0,
        max_bytes: Size | None = None,
        slots: int = 1,
        file: str | os.PathLike[str] | None = None,
        device_pool: Pool | None = None,
        host_pool: Pool | None = None,
    ) -> None:
        options = (
            f"device_bytes={parse_size(device_bytes)},host_bytes={parse_size(host_bytes)},"
            f"spill={'on' if spill else 'off'},headroom={float(headroom):f},"
            f"learning_cycles={unsigned(learning_cycles, 'learning_cycles')},slots={unsigned(slots, 'slots')}"
        )
        if max_bytes is not None:
            options += f",max_bytes={parse_size(max_bytes)}"
        pools = native_pool(device_pool, "device_pool"), native_pool(host_pool, "host_pool")
        if stream is None and device_pool:
            stream = device_pool.device
        self._stream = stream if isinstance(stream, Stream) else Device(stream).default_stream
        path = b"" if file is None else os.fsencode(file)
        if file is not None and not path:
            raise ArgumentError("a workspace's file has an empty name; give a path, or None for no file")
        self._native = _core.Workspace.create(
            self._stream._native, options, require(name, str, "name"), path, *pools
        )
        self._pools = (device_pool, host_pool)
        self._turns = Turns()

    @staticmethod
    def current() -> Workspace | None:
        """That of the innermost scope that this thread has open, if any."""
        return _scopes.open[-1] if _scopes.open else None

    @property
    def name(self) -> str:
        """As given, or else a number such as "#3"."""
        return self._native.name()

    @property
    def stream(self) -> Stream:
        """The stream that orders the reuse of its memory."""
        return self._stream

    @property
    def c_handle(self) -> int:
        """The `forebay_workspace*` of the C API, valid while this object is. Do not destroy it."""
        return self._native.c_handle()

    @contextlib.contextmanager
    def open(self) -> Iterator[Workspace]:
        """A scope for `with`, in which it is the thread's current workspace. Closing never waits."""
        with self._turns:
            scope = _core.Scope(self._native)
        stack = _scopes.open
        stack.append(self)
        try:
            yield self
        finally:
            # Generators can close scopes out of order.
            del stack[max(index for index, each in enumerate(stack) if each is self)]
            with self._turns:
                scope.close()

    def reset(self) -> None:
        """Takes back what was allocated with no scope open, and begins a cycle. An error inside a scope."""
        with self._turns:
            self._native.reset()

    def allocate(self, size: Size, side: Side = "device", *, alignment: Size = 16) -> View:
        """Bytes for work queued on the stream from now on. The CPU may use the "host" side at once."""
        nbytes = parse_size(size)
        with self._turns:
            address = self._native.allocate(choice(side, SIDES, "side"), nbytes, parse_size(alignment))
            token = self._native.keep(address) if address else None
        return View(region_of(side, self._pools[0], self._stream, token), address, (nbytes,), BYTE)

    def stats(self) -> WorkspaceStats:
        """Its counters now."""
        with self._turns:
            device, host, cycles, open_scopes = self._native.stats()
        return WorkspaceStats(ArenaStats(*device), ArenaStats(*host), cycles, open_scopes)

    def __repr__(self) -> str:
        stats = self.stats()
        sides = (
            f"{side} {format_size(arena.offset_bytes)} of {format_size(arena.capacity_bytes)}"
            for side, arena in zip(SIDES, (stats.device, stats.host), strict=True)
        )
        return f"<forebay.Workspace {self.name!r} on {self._stream.device}: {', '.join(sides)}>"


def region_of(
    side: Side,
    device_pool: Pool | None,
    stream: Stream,
    keeper: object,
    same: _core.OrderedMemory | None = None,
) -> Region:
    device = device_pool.device if device_pool else stream.device
    pinned = side == "host" or (device_pool is not None and device_pool.memory == "pinned")
    memory = ordered(Kind.HOST_SCRATCH if side == "host" else Kind.SCRATCH, stream, same)
    return Region(device, "host" if pinned else "device", memory, keeper)
