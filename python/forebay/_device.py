"""Devices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from . import _core, _exit
from ._arguments import MEMORY_KINDS, MemoryKind, choice, require

if TYPE_CHECKING:
    from ._pool import Pool
    from ._stream import Stream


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


class Device:
    """A place that has memory and streams: "host", "sim:N", "cuda:N" or "opencl:N".

    With no name it is the one that the option `device` names, else the first GPU, else "host". Wherever a
    device is wanted, its name will do.
    """

    __slots__ = ("_abilities", "_default_pools", "_default_stream", "_name", "_native")
    _native: _core.Device
    _name: str
    _abilities: Abilities
    _default_stream: Stream | None
    _default_pools: dict[int, Pool]

    def __new__(cls, name: Device | str | None = None) -> Device:
        if isinstance(name, Device):
            return name
        if name is None:
            return device_of(_core.Device())
        return _devices.get(require(name, str, "a device's name")) or device_of(_core.Device(name))

    @staticmethod
    def all() -> list[Device]:
        """Every device that can be used. This opens the GPU drivers."""
        return [device_of(native) for native in _core.Device.all()]

    @property
    def name(self) -> str:
        """Such as "cuda:0"."""
        return self._name

    @property
    def description(self) -> str:
        """The product's name, as its driver gives it."""
        return self._native.description()

    @property
    def abilities(self) -> Abilities:
        """What it can do."""
        return self._abilities

    @property
    def default_stream(self) -> Stream:
        """The stream of calls that name none. On "host" it is the calling thread."""
        if self._default_stream is None:
            from ._stream import Stream

            self._default_stream = Stream._of(self._native.default_stream())
            _exit.lasting_streams.add(self._default_stream.c_handle)
        return self._default_stream

    def default_pool(self, memory: MemoryKind = "device") -> Pool:
        """The pool that the whole process shares, made on first use with the options of FOREBAY_OPTIONS."""
        kind = choice(memory, MEMORY_KINDS, "memory")
        if kind not in self._default_pools:
            from ._pool import Pool

            self._default_pools.setdefault(kind, Pool._of(_core.Pool.default(self._native, kind), self))
        return self._default_pools[kind]

    def memory_info(self) -> MemoryInfo:
        """Its total and free memory, from the driver."""
        return MemoryInfo(*self._native.memory_info())

    def synchronize(self) -> None:
        """Waits for every stream that Forebay owns or wraps on it. Raises as `Stream.synchronize` does."""
        self._native.synchronize()

    def synchronize_all(self) -> None:
        """Also waits for other libraries' streams. It fails on OpenCL, and during a graph capture."""
        self._native.synchronize_all()

    def __reduce__(self) -> tuple[type[Device], tuple[str]]:
        return Device, (self._name,)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Device({self._name!r})"


# There is one object for each device, so identity is equality.
_devices: dict[str, Device] = {}


def device_of(native: _core.Device) -> Device:
    name = native.name()
    if name not in _devices:
        device = object.__new__(Device)
        device._native = native
        device._name = name
        device._abilities = Abilities(*native.abilities())
        device._default_stream = None
        device._default_pools = {}
        _devices.setdefault(name, device)
    return _devices[name]


def backends() -> list[BackendStatus]:
    """Every back end, present or not. This opens the GPU drivers."""
    states: tuple[Literal["present", "left_out", "no_driver"], ...] = ("present", "left_out", "no_driver")
    return [BackendStatus(name, states[state], why, count) for name, state, why, count in _core.backends()]
