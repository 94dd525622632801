"""Devices, and the streams, pools and buffers on them. These share a module because they make one another."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Literal

from . import _callbacks, _core, _operands
from ._arguments import MEMORY_KINDS, MemoryKind, Size, choice, format_size, parse_size, require, unsigned
from ._buffer import BufferBase
from ._errors import UnsupportedError
from ._event import Event
from ._info import Abilities, BackendStatus, BlockInfo, LabelTotal, MemoryInfo, PoolStats
from ._trace import FilePath, Report, encoded_path, report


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
            self._default_stream = Stream._of(self._native.default_stream())
        return self._default_stream

    def default_pool(self, memory: MemoryKind = "device") -> Pool:
        """The pool that the whole process shares, made on first use with the options of FOREBAY_OPTIONS."""
        kind = choice(memory, MEMORY_KINDS, "memory")
        if kind not in self._default_pools:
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


def native_pool(pool: Pool | None, what: str) -> _core.Pool | None:
    return None if pool is None else require(pool, Pool, what)._native


def block_of(fields: _core._Block) -> BlockInfo:
    address, nbytes, text, device, memory, locked, managed = fields
    return BlockInfo(address, nbytes, text, device_of(device), MEMORY_KINDS[memory], locked, managed)


class Buffer(BufferBase):
    """Labelled memory, made by `Pool.buffer` or `adopt`. It is exported as bytes; `view` gives it a type.

    The memory is freed when the last reference, view and export have gone, after the work queued on its
    stream by then. `release`, or the end of a `with` block, drops this reference at once.
    """

    __slots__ = ()

    @staticmethod
    def adopt(
        address: int,
        size: Size,
        label: str,
        stream: Stream,
        *,
        owner: object = None,
        memory: MemoryKind = "device",
    ) -> Buffer:
        """Tracks memory that something else allocated on the stream's device, or a part of a pool's block.

        `owner` is held until the buffer has gone and the work queued by then is done.
        """
        native = require(stream, Stream, "stream")._native
        kind = choice(memory, MEMORY_KINDS, "memory")
        start, text = unsigned(address, "an address"), require(label, str, "a label")
        return Buffer(_core.Buffer.adopt(start, parse_size(size), text, native, kind, owner), stream)

    @staticmethod
    def find(address: int) -> Buffer | None:
        """Another reference to the buffer that holds the byte at `address`, if there is one."""
        native = _core.Buffer.find(unsigned(address, "an address"))
        return Buffer(native, Stream._of(native.stream())) if native else None

    def record_use(self, stream: Stream) -> None:
        """Declares that the caller's own work on `stream` uses it. Forebay's own needs no such call."""
        self._whole()._region.memory.add_user(self.address, require(stream, Stream, "stream")._native)

    def _find_device(self) -> Device:
        return device_of(self._live().device())
