"""Devices, and their streams and events."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from . import _callbacks, _core, _operands
from ._arguments import MEMORY_KINDS, MemoryKind, choice, require, unsigned
from ._errors import UnsupportedError

if TYPE_CHECKING:
    from ._pool import Pool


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
    # A pool is made from a device and a device hands out pools, so _pool.py supplies this.
    _wrap_pool: ClassVar[Callable[[_core.Pool, Device], Pool]]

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
            self._default_stream = Stream._of(self._native.default_stream())
        return self._default_stream

    def default_pool(self, memory: MemoryKind = "device") -> Pool:
        """The pool that the whole process shares, made on first use with the options of FOREBAY_OPTIONS."""
        kind = choice(memory, MEMORY_KINDS, "memory")
        if kind not in self._default_pools:
            self._default_pools.setdefault(
                kind, Device._wrap_pool(_core.Pool.default(self._native, kind), self)
            )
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


class Event:
    """A point in a stream's work, made by `Stream.record`. It may outlive its stream."""

    __slots__ = ("_native",)

    def __init__(self, native: _core.Event) -> None:
        if not isinstance(native, _core.Event):
            raise TypeError("an event is made by Stream.record")
        self._native = native

    def done(self) -> bool:
        """Whether everything queued before it has finished. Never blocks."""
        return self._native.done()

    def synchronize(self) -> None:
        """Blocks until `done`."""
        self._native.synchronize()

    @property
    def native_handle(self) -> int:
        """The driver's own event (CUevent, cl_event), valid while this object is."""
        return self._native.native_handle()

    @property
    def c_handle(self) -> int:
        """The `forebay_event*` of the C API, valid while this object is. Do not destroy it."""
        return self._native.c_handle()

    def __repr__(self) -> str:
        return f"<forebay.Event {self.native_handle:#x}>"


class Stream:
    """A queue of work that runs in order, later. When the last reference goes, queued work still runs."""

    __slots__ = ("__weakref__", "_device", "_native")

    def __init__(self, device: Device | str | None = None) -> None:
        self._device = Device(device)
        self._native = _core.Stream.create(self._device._native)

    @staticmethod
    def _of(native: _core.Stream) -> Stream:
        stream = object.__new__(Stream)
        stream._native = native
        stream._device = device_of(native.device())
        return stream

    @staticmethod
    def wrap(device: Device | str, stream: object) -> Stream:
        """Uses another library's stream: one of PyTorch or CuPy, one that has `__cuda_stream__`, or a handle.

        An object is kept until the process ends. A handle (cudaStream_t, cl_command_queue) is a number, and
        must outlive the result and everything that is made on it.
        """
        handle = _handle_of(stream)
        device = Device(device)
        if wrapper := _wrapped.get((device, handle)):
            return wrapper
        wrapper = Stream._of(_core.Stream.wrap(device._native, handle))
        if not isinstance(stream, int):
            # The library uses it for as long as any memory is ordered by it, which Python cannot see.
            _core.keep_for_ever(stream)
            _wrapped[device, handle] = wrapper
        return wrapper

    @property
    def device(self) -> Device:
        """The device that runs it."""
        return self._device

    @property
    def native_handle(self) -> int:
        """The driver's own stream, for the caller's kernels; valid while this object is."""
        return self._native.native_handle()

    @property
    def c_handle(self) -> int:
        """The `forebay_stream*` of the C API, valid while this object is. Do not destroy it."""
        return self._native.c_handle()

    def call(self, function: Callable[..., object], /, *arguments: object) -> None:
        """Queues `function(*arguments)`, which runs on another thread and must not wait for a stream.

        What it raises is reported by the next `synchronize`. The program does not end before it has run.
        """
        _core.call(self._native, _callbacks.queued(self.c_handle, function, *arguments))
        _callbacks.raise_if_interrupted()

    def launch(
        self, function: Callable[..., object], /, *, reads: Sequence[Any] = (), writes: Sequence[Any] = ()
    ) -> None:
        """The kernel of "host" and "sim": queues `function(*reads, *writes)`, as `call` does.

        Each of those is anything that `forebay.copy` takes, and arrives as a `View` that the CPU may use
        until the function returns, under `sim.strict` too. A `Pipe` arrives as itself.
        """
        _operands.launch(self, function, reads, writes)

    def record(self) -> Event:
        """Marks everything queued so far."""
        return Event(self._native.record())

    def wait(self, other: Event | Stream) -> None:
        """Makes later work wait for an event, or for what a stream has now, of any device. Does not block."""
        event = other.record() if isinstance(other, Stream) else require(other, Event, "what is awaited")
        self._native.wait(event._native)

    def synchronize(self) -> None:
        """Blocks until everything queued so far has finished. Raises `CallbackError` if a function failed."""
        self._native.synchronize()

    def __cuda_stream__(self) -> tuple[int, int]:
        if not self._device.name.startswith("cuda"):
            raise UnsupportedError(f"a stream of {self._device} is not a CUDA stream")
        return 0, self.native_handle

    def __eq__(self, other: object) -> bool:
        return self.c_handle == other.c_handle if isinstance(other, Stream) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.c_handle)

    def __repr__(self) -> str:
        which = "default" if self == self._device.default_stream else f"{self.c_handle:#x}"
        return f"<forebay.Stream {which} on {self._device}>"


_wrapped: dict[tuple[Device, int], Stream] = {}


def _handle_of(stream: object) -> int:
    if protocol := getattr(stream, "__cuda_stream__", None):
        stream = (protocol() if callable(protocol) else protocol)[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int):
        raise TypeError(f"cannot wrap a {type(stream).__name__}; give a CUDA stream, or a handle as a number")
    return unsigned(handle, "a stream's handle")


def stream_or_default(stream: Stream | None, device: Device) -> Stream:
    return device.default_stream if stream is None else require(stream, Stream, "stream")
