"""Pools."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Literal

from . import _callbacks, _core
from ._arguments import MEMORY_KINDS, MemoryKind, Size, choice, format_size, parse_size, require, unsigned
from ._block import BlockInfo, LabelTotal, block_of
from ._buffer import Buffer
from ._device import Device, Stream, stream_or_default
from ._trace import FilePath, Report, encoded_path, report


@dataclass(frozen=True, repr=False)
class PoolStats:
    """A pool's counters, which are exact whenever no call is in flight."""

    in_use_bytes: int
    """Allocated or locked, in rounded sizes."""
    in_use_blocks: int
    reserved_bytes: int
    """Held from the driver: in use plus cached."""
    reserved_blocks: int
    locked_bytes: int
    locked_blocks: int
    peak_in_use_bytes: int
    peak_reserved_bytes: int
    driver_calls: int
    metadata_bytes: int
    """Host memory that describes the pool's blocks."""
    handles_created: int = 0
    """Physical handles and whole driver allocations, so far."""
    moved_bytes: int = 0
    """Idle memory that was given another address, so far."""
    stall_nanoseconds: int = 0
    """The time that allocations have spent making room, at the limit or on a full device."""
    spilled_bytes: int = 0
    """The host's pages that it holds for want of the device's. They are no part of `reserved_bytes`."""
    peak_spilled_bytes: int = 0
    spills: int = 0
    """The allocations that have spilled, so far."""
    host_bytes: int = 0
    """The pages of groups that live on the host."""
    sleeping_bytes: int = 0
    """The part of `in_use_bytes` that is asleep."""
    kept_bytes: int = 0
    """The host's memory that it holds for sleeping contents."""
    exported_blocks: int = 0

    def __repr__(self) -> str:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        parts = (
            f"{name}={format_size(value) if name.endswith('bytes') else value}" for name, value in values
        )
        return f"<forebay.PoolStats {', '.join(parts)}>"


class Pool:
    """A stream-ordered allocator for one kind of memory on one device. Any thread may use it.

    An option that is left out takes its value from FOREBAY_OPTIONS, else its default:

    limit: the most bytes to hold from the driver.
    memory: "device", or "pinned" for host memory that the device copies to and from directly.
    strategy: "heap" cuts blocks from pages; "exact" makes one driver allocation a block.
    step: requests are rounded up to a multiple of this.
    initial: bytes to take from the driver at once.
    release_threshold: idle bytes beyond this go back to the driver.
    pending_limit: past this many bytes of unfinished frees, the pool waits rather than grows.
    spill: the most host memory that requests which would fail may spill to.

    Buffers, arrays and workspaces keep their pool alive. Blocks from `allocate` do not: they go with it.
    """

    __slots__ = ("__weakref__", "_device", "_handler", "_native")

    def __init__(
        self,
        device: Device | str | None = None,
        *,
        limit: Size | None = None,
        memory: MemoryKind | None = None,
        strategy: Literal["heap", "exact"] | None = None,
        step: Size | None = None,
        initial: Size | None = None,
        release_threshold: Size | None = None,
        pending_limit: Size | None = None,
        spill: Size | None = None,
    ) -> None:
        sizes = {
            "limit": limit,
            "step": step,
            "initial": initial,
            "release_threshold": release_threshold,
            "pending_limit": pending_limit,
            "spill": spill,
        }
        options = [f"{key}={parse_size(size)}" for key, size in sizes.items() if size is not None]
        for key, word, words in (("memory", memory, MEMORY_KINDS), ("strategy", strategy, ("heap", "exact"))):
            if word is not None:
                options.append(f"{key}={words[choice(word, words, key)]}")
        self._device = Device(device)
        self._native = _core.Pool.create(self._device._native, ",".join(options))
        self._handler: Callable[[int], object] | None = None

    @staticmethod
    def _of(native: _core.Pool, device: Device) -> Pool:
        pool = object.__new__(Pool)
        pool._native, pool._device, pool._handler = native, device, None
        return pool

    @property
    def device(self) -> Device:
        """The device whose memory it hands out."""
        return self._device

    @property
    def memory(self) -> MemoryKind:
        """The kind of memory: "device" or "pinned"."""
        return MEMORY_KINDS[self._native.memory()]

    @property
    def c_handle(self) -> int:
        """The `forebay_pool*` of the C API, valid while this object is. Do not destroy it."""
        return self._native.c_handle()

    @property
    def limit(self) -> int | None:
        """The most bytes that it holds from the driver; None if only the device bounds it."""
        return self._native.limit()

    def set_limit(self, size: Size | None) -> None:
        """Changes the limit; None or 0 is none. It fails, and keeps the old one, if live blocks hold more."""
        self._native.set_limit(0 if size is None else parse_size(size))

    @property
    def spill(self) -> int:
        """The most host memory that requests which would fail may spill to; 0 is none."""
        return self._native.spill()

    def set_spill(self, size: Size | None) -> None:
        """Changes that; None or 0 is none. Blocks that have spilled stay where they are."""
        self._native.set_spill(0 if size is None else parse_size(size))

    @property
    def step(self) -> int:
        """Requests are rounded up to a multiple of this. A new value applies to later ones."""
        return self._native.step()

    @step.setter
    def step(self, size: Size) -> None:
        self._native.set_step(parse_size(size))

    def buffer(self, size: Size, label: str = "", stream: Stream | None = None) -> Buffer:
        """Memory that Python frees, for work queued on `stream` from now on. No label means the thread's."""
        stream = stream_or_default(stream, self._device)
        return Buffer(
            self._native.buffer(parse_size(size), require(label, str, "a label"), stream._native), stream
        )

    def allocate(self, size: Size, stream: Stream | None = None, *, alignment: Size | None = None) -> int:
        """The address of a block for work queued on `stream` from now on, until `free`. No bytes give 0."""
        native = stream_or_default(stream, self._device)._native
        if alignment is None:
            return self._native.allocate(parse_size(size), native)
        return self._native.allocate_aligned(parse_size(size), parse_size(alignment), native)

    def free(self, address: int, stream: Stream | None = None) -> None:
        """Gives a block of `allocate` back, after the work queued on `stream` so far. Does not wait."""
        self._native.free(unsigned(address, "an address"), stream_or_default(stream, self._device)._native)

    def collect(self) -> None:
        """Waits for pending frees, and returns all that it can to the driver."""
        self._native.collect()

    def set_out_of_memory_handler(self, handler: Callable[[int], object] | None) -> None:
        """`handler(nbytes)` is called when all other recovery has failed. None removes it.

        It frees what it can, and returns true to have the allocation tried again. What it raises reaches the
        caller of the allocation.
        """
        if handler is None:
            self._native.set_out_of_memory_handler(None)
            self._handler = None
            return
        _callbacks.require_callable(handler)
        self._handler = functools.partial(handler)
        # Weakly: a handler often names its pool, and the collector cannot see a cycle through the library.
        current = weakref.ref(self._handler)
        self._native.set_out_of_memory_handler(lambda nbytes: (run := current()) is not None and run(nbytes))

    def stats(self) -> PoolStats:
        """Its counters now."""
        return PoolStats(*self._native.stats())

    def reset_peaks(self) -> None:
        """Starts both peaks again from the present figures."""
        self._native.reset_peaks()

    def blocks(self) -> list[BlockInfo]:
        """The live and the locked blocks, by address."""
        return [block_of(block) for block in self._native.blocks()]

    def labels(self) -> list[LabelTotal]:
        """The live bytes by label, largest first."""
        return [LabelTotal(*total) for total in self._native.labels()]

    def validate(self) -> None:
        """Checks every invariant of its metadata, and raises `Error` naming the first that is broken."""
        self._native.validate()

    def write_state(self, path: FilePath, *, force: bool = False) -> None:
        """Writes its live blocks, and the memory that it holds, as a trace. Needs no recording.

        It replaces only an earlier state, unless `force` is true; otherwise it raises `ArgumentError`.
        """
        _core.write_state(self._native, encoded_path(path), bool(force))

    def report(self) -> Report:
        """A report of what it holds now. Needs no recording. With no blocks, it has no findings."""
        import tempfile

        # The command refuses a trace with no allocation.
        if not self.stats().in_use_blocks:
            text = f"The pool on {self._device} holds no blocks."
            return Report(f"<!doctype html><title>Forebay report</title><p>{text}</p>", {}, text)
        with tempfile.TemporaryDirectory(prefix="forebay-") as folder:
            path = os.path.join(folder, f"{self._device}.csv")
            self.write_state(path)
            return report(path)

    def __repr__(self) -> str:
        stats = self.stats()
        where = f"pinned for {self._device}" if self.memory == "pinned" else f"on {self._device}"
        held = f"{format_size(stats.in_use_bytes)} in use, {format_size(stats.reserved_bytes)} reserved"
        return f"<forebay.Pool {where}: {held}>"


Device._wrap_pool = Pool._of


def native_pool(pool: Pool | None, what: str) -> _core.Pool | None:
    return None if pool is None else require(pool, Pool, what)._native
