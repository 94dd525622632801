"""What the queries about devices, pools and blocks return."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Literal

from ._arguments import MemoryKind, format_size

if TYPE_CHECKING:
    from ._device import Device


@dataclass(frozen=True)
class Abilities:
    """What a device can do. Ask this, rather than which vendor made it."""

    virtual_memory: bool
    """Pools grow by pages and can move them; otherwise they hold whole segments."""
    host_accessible: bool
    """The CPU may read and write its device memory."""
    launch: bool
    """`Stream.launch` works."""
    graphs: bool
    alignment: int
    largest_allocation: int


@dataclass(frozen=True)
class MemoryInfo:
    """A device's memory as its driver sees it. What a pool caches is not free."""

    total_bytes: int
    free_bytes: int


@dataclass(frozen=True)
class BackendStatus:
    """Whether one back end can be used in this process."""

    name: str
    state: Literal["present", "left_out", "no_driver"]
    reason: str
    """Why it is not present, and what to do."""
    devices: int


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


@dataclass(frozen=True)
class BlockInfo:
    """A live block, as it was when asked."""

    address: int
    nbytes: int
    """As requested."""
    label: str
    device: Device
    memory: MemoryKind
    locked: bool
    managed: bool


@dataclass(frozen=True)
class LabelTotal:
    """The live blocks that carry one label."""

    label: str
    nbytes: int
    blocks: int
