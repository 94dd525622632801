"""Managed memory."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from . import _core
from ._arguments import Size, choice, format_size, optional_size, parse_size
from ._device import Device, Stream, device_of, stream_or_default
from ._dtype import BYTE, Order, Shape
from ._errors import ArgumentError
from ._region import ManagedRegion, ScopeRegion
from ._view import ACCESSES, Access, Exportable, Side, View

Trap = Literal["userfaultfd", "protection", "none", "driver"]
Coherency = Literal["fine", "coarse", "mixed"]
Advice = Literal["read_mostly", "preferred_location", "accessed_by", "coarse_grain"]

_TRAPS: tuple[Trap, ...] = ("userfaultfd", "protection", "none", "driver")
_COHERENCIES: tuple[Coherency, ...] = ("fine", "coarse", "mixed")
# The number that sets each. The next one unsets it.
_ADVICE = {"read_mostly": 1, "preferred_location": 3, "accessed_by": 5, "coarse_grain": 100}


@dataclass(frozen=True)
class ManagedSupport:
    """What managed memory does on one device."""

    available: bool
    migrates: bool
    """Pages really move to the device's memory, and stay until needed elsewhere."""
    concurrent_access: bool
    """The host may use some pages while the device works on others."""
    observable: bool
    """`residence` and `stats` work."""
    trap: Trap | None


@dataclass(frozen=True)
class ManagedAttributes:
    """What every page of a range has in common."""

    read_mostly: bool
    preferred_location: Device | None
    accessed_by: tuple[Device, ...]
    last_prefetch: Device | None
    coherency: Coherency


@dataclass(frozen=True)
class Residence:
    """Neighbouring pages that are in the same places."""

    offset: int
    nbytes: int
    copies: tuple[Device, ...]
    """Empty for pages that were never touched."""


@dataclass(frozen=True)
class ManagedStats:
    """How a managed allocation's pages have moved."""

    faults: int
    migrations: int
    bytes_to_device: int
    bytes_to_host: int
    evictions: int
    thrashing: bool


class Managed(Exportable):
    """Bytes whose pages follow their use, between the host and the devices of one back end.

    It commits nothing until it is touched, and is freed when the last reference, view and export have gone.
    Where a method takes `offset` and `size`, they are in bytes, and by default it acts on the whole.

    attach: who is expected to use it first; only a hint.
    trap: how the host's use of a page that is elsewhere is noticed; by default the option `managed.trap`.
    largest_fault: the most that one fault of the host fetches.
    """

    __slots__ = ("_bytes", "_region")

    def __init__(
        self,
        size: Size,
        device: Device | str | None = None,
        *,
        attach: Literal["global", "host"] = "global",
        trap: Literal["userfaultfd", "protection", "none"] | None = None,
        largest_fault: Size | None = None,
    ) -> None:
        nbytes, device = parse_size(size), Device(device)
        flag = 1 + choice(attach, ("global", "host"), "attach")
        number = None if trap is None else 1 + choice(trap, _TRAPS[:3], "trap")
        native = _core.Managed.allocate(nbytes, device._native, flag, number, optional_size(largest_fault))
        self._region = ManagedRegion(device, native)
        self._bytes = View(self._region, native.address(), (nbytes,), BYTE)

    @staticmethod
    def support(device: Device | str | None = None) -> ManagedSupport:
        """What managed memory does on a device."""
        available, migrates, concurrent, observable, trap = _core.Managed.support(Device(device)._native)
        return ManagedSupport(available, migrates, concurrent, observable, _TRAPS[trap - 1] if trap else None)

    @staticmethod
    def set_limit(device: Device | str, size: Size | None) -> None:
        """Bounds what managed pages take of a device, evicting the rest. None removes the bound."""
        _core.Managed.set_limit(Device(device)._native, optional_size(size))

    @property
    def address(self) -> int:
        """The host's address of its first byte."""
        return self._bytes.address

    @property
    def nbytes(self) -> int:
        """Its size, as requested."""
        return self._bytes.nbytes

    @property
    def device(self) -> Device:
        """The device that it was made for."""
        return self._region.device

    @property
    def trap(self) -> Trap:
        """How the host's use of a page that is elsewhere is noticed."""
        return _TRAPS[_core.Managed.trap(self.address) - 1]

    def view(
        self, dtype: object = "uint8", shape: Shape | None = None, *, offset: Size = 0, order: Order = "C"
    ) -> View:
        """Its memory from the byte `offset` on, as `shape`; by default, every whole element that fits."""
        return self._bytes.view(dtype, shape, offset=offset, order=order)

    def advise(
        self,
        advice: Advice,
        device: Device | str | None = None,
        *,
        unset: bool = False,
        offset: Size = 0,
        size: Size | None = None,
    ) -> None:
        """Sets or unsets an attribute of a range. "preferred_location" and "accessed_by" take a device."""
        choice(advice, list(_ADVICE), "advice")
        native = None if device is None else Device(device)._native
        _core.Managed.advise(*self._range(offset, size), _ADVICE[advice] + bool(unset), native)

    def prefetch(
        self,
        target: Device | str,
        stream: Stream | None = None,
        *,
        offset: Size = 0,
        size: Size | None = None,
    ) -> None:
        """Queues moving a range to `target`; by default on its own stream, or for "host" on `device`'s."""
        target = Device(target)
        stream = stream_or_default(stream, self.device if target.name == "host" else target)
        _core.Managed.prefetch(*self._range(offset, size), target._native, stream._native)
        self._region.memory.add_work(stream._native)
        self._region.after_work()

    @contextlib.contextmanager
    def open(
        self,
        stream: Stream | None = None,
        access: Access = "write",
        *,
        offset: Size = 0,
        size: Size | None = None,
    ) -> Iterator[View]:
        """A scope for `with`: a range's bytes on a stream's device, for the work queued inside it.

        Another thread that touches the range through an earlier export waits for the scope's work. For this
        thread that wait could never end, so it aborts the process. "overwrite" acts as "write".
        """
        stream = stream_or_default(stream, self.device)
        start, nbytes = self._range(offset, size)
        scope = _core.ManagedScope(start, nbytes, choice(access, ACCESSES, "access"), stream._native)
        region = ScopeRegion(self._region, stream, in_place=scope.address() == start)
        try:
            yield View(region, scope.address(), (nbytes,), BYTE, readonly=access == "read")
        finally:
            scope.close()
            region.close()

    def attributes(self, *, offset: Size = 0, size: Size | None = None) -> ManagedAttributes:
        """What every page of a range has in common."""
        read_mostly, preferred, users, prefetched, coherency = _core.Managed.attributes(
            *self._range(offset, size)
        )
        return ManagedAttributes(
            read_mostly,
            device_of(preferred) if preferred else None,
            tuple(map(device_of, users)),
            device_of(prefetched) if prefetched else None,
            _COHERENCIES[coherency],
        )

    def residence(self, *, offset: Size = 0, size: Size | None = None) -> list[Residence]:
        """Where each page of a range is now. Raises `UnsupportedError` where the driver hides that."""
        runs = _core.Managed.residence(*self._range(offset, size))
        return [Residence(start, nbytes, tuple(map(device_of, copies))) for start, nbytes, copies in runs]

    def stats(self) -> ManagedStats:
        """How its pages have moved. Raises `UnsupportedError` where the driver hides that."""
        return ManagedStats(*_core.Managed.stats(self.address))

    def __len__(self) -> int:
        return self.nbytes

    def __repr__(self) -> str:
        return f"<forebay.Managed, {format_size(self.nbytes)} for {self.device}>"

    def _range(self, offset: Size, size: Size | None) -> tuple[int, int]:
        start = parse_size(offset)
        nbytes = self.nbytes - start if size is None else parse_size(size)
        # The library would take a range that lies wholly in a neighbour.
        if not 0 < nbytes <= self.nbytes - start:
            raise ArgumentError(
                f"{nbytes} bytes from byte {start} are not a range of these {self.nbytes} bytes"
            )
        return self.address + start, nbytes

    def _to_export(self, side: Side) -> View:
        return self._bytes

    def _hold_for_cuda(self, view: View) -> None:
        view._hold_for_cuda(view)
