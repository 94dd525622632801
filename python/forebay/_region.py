"""What stands behind a view: it keeps the memory, and has the library's record of the work on it."""

from __future__ import annotations

import enum
import weakref
from typing import TYPE_CHECKING, Literal

from . import _core
from ._errors import StateError

if TYPE_CHECKING:
    from ._device import Device, Stream

# Whose addresses they are. The CPU can use "host" (pinned included), a device "device", and both "managed".
Space = Literal["host", "device", "managed"]


class Kind(enum.IntEnum):
    """The library's `OrderedMemory::Kind`, which says how each is ordered."""

    ADDRESS, TRANSIENT, BLOCK, MANAGED, SCOPE, SCRATCH, HOST_SCRATCH, LIVE_SCRATCH = range(8)


def ordered(
    kind: Kind, stream: Stream | None = None, same: _core.OrderedMemory | None = None
) -> _core.OrderedMemory:
    return _core.OrderedMemory(kind, None if stream is None else stream._native, same)


class Region:
    def __init__(self, device: Device, space: Space, memory: _core.OrderedMemory, keeper: object) -> None:
        self.device = device
        self.space = space
        self.memory = memory
        self.keeper = keeper
        self.ended: str | None = None

    def require_live(self) -> None:
        if self.ended:
            raise StateError(f"this view cannot be used any more: {self.ended}")

    def where(self) -> str:
        preposition = {"host": "on the host for", "device": "on", "managed": "managed for"}[self.space]
        return "on host" if self.device.name == "host" else f"{preposition} {self.device}"

    def host_can_access(self) -> bool:
        return self.space != "device" or self.device.abilities.host_accessible

    def after_work(self) -> None:
        """Work has been queued on the memory. This may wait for it."""

    def export_to_host(self) -> object:
        """What a consumer on the CPU holds."""
        self.memory.wait()
        return self


class ManagedRegion(Region):
    """A managed allocation, where the CPU waits for queued work in a page fault."""

    def __init__(self, device: Device, keeper: object) -> None:
        super().__init__(device, "managed", ordered(Kind.MANAGED), keeper)
        self._exports: weakref.WeakSet[_HostExport] = weakref.WeakSet()
        self.open_scopes = 0

    def after_work(self) -> None:
        # Better here than in a fault, which Ctrl-C cannot end, and which a launch does not hold back.
        if self._exports and _core.streams_need_gil():
            self.memory.wait()

    def export_to_host(self) -> object:
        if self.open_scopes:
            raise BufferError("the CPU cannot use managed memory that a device has; close its scope first")
        export = _HostExport(super().export_to_host())
        self._exports.add(export)
        return export


class ScopeRegion(Region):
    """A range of managed memory on a device, for the length of a scope."""

    def __init__(self, whole: ManagedRegion, stream: Stream, *, in_place: bool) -> None:
        """It is `in_place` where the device uses the host's address, which outlasts the scope."""
        super().__init__(stream.device, "device", ordered(Kind.SCOPE, stream), whole)
        self._whole = whole
        self._stream = stream
        self._in_place = in_place
        whole.open_scopes += not in_place

    def close(self) -> None:
        if not self._in_place:
            self._whole.open_scopes -= 1
            self.ended = "its scope has closed"
        self._whole.memory.add_work(self._stream._native)
        self._whole.after_work()

    def host_can_access(self) -> bool:
        return self._in_place and super().host_can_access()


class _HostExport:
    def __init__(self, region: object) -> None:
        self.region = region
