"""Pipes."""

from __future__ import annotations

import functools
import math
import operator
import time
from collections.abc import Iterator
from typing import Any, SupportsIndex

from . import _callbacks, _core
from ._arguments import require, unsigned
from ._device import Device, Pool, Stream, stream_or_default
from ._dtype import BYTE, DType, dtype_in, dtype_of, require_plain
from ._errors import ArgumentError
from ._region import Kind, Region, ordered
from ._view import View

# A wait is cut into pieces of this many seconds, so that Ctrl-C is noticed.
_LONGEST_WAIT = 0.1


def _waits(pipe: Pipe, timeout: float | None) -> Iterator[float]:
    if timeout is not None and math.isnan(timeout):
        raise ArgumentError("a time-out is a number of seconds, or None to wait for ever")
    deadline = time.monotonic() + (math.inf if timeout is None else timeout)
    call = _callbacks.current() if deadline == math.inf else None
    try:
        while (left := deadline - time.monotonic()) > _LONGEST_WAIT:
            yield _LONGEST_WAIT
            if call and not call.starved:
                # A new object for each wait, by which the end of the program sees progress.
                call.starved = functools.partial(Pipe.close, pipe)
        yield max(left, 0.0)
    finally:
        if call:
            call.starved = None


class _Packets:
    """How packets look in Python: numbers of an element type, or else bytes of a fixed length."""

    def __init__(self, packet: object) -> None:
        self.dtype: DType | None = None
        if isinstance(packet, SupportsIndex) and not isinstance(packet, type):
            self.nbytes = unsigned(packet, "a packet's size")
        else:
            self.dtype = dtype_of(packet)
            self.nbytes = self.dtype.itemsize

    def count_in(self, data: memoryview) -> int:
        require_plain(data)
        given = dtype_in(data)
        if self.dtype and given not in (self.dtype, BYTE):
            name = given.name if given else f"the format {data.format!r}"
            raise ArgumentError(f"this pipe's packets are {self.dtype.name}, not {name}; convert them")
        if data.nbytes % self.nbytes:
            raise ArgumentError(f"{data.nbytes} bytes are not a whole number of packets of {self.nbytes}")
        return data.nbytes // self.nbytes

    def pack(self, value: Any) -> bytes:
        data = self.dtype.pack(value) if self.dtype else memoryview(value).tobytes()
        if len(data) != self.nbytes:
            raise ArgumentError(f"a packet of this pipe has {self.nbytes} bytes, not {len(data)}")
        return data

    def source(self, packets: Any) -> memoryview:
        if isinstance(packets, list | tuple | range):
            return memoryview(b"".join(map(self.pack, packets)))
        try:
            data = memoryview(packets)
        except TypeError:
            return memoryview(self.pack(packets))
        if self.dtype and data.ndim == 0:  # NumPy's numbers are buffers too.
            return memoryview(self.pack(packets))
        self.count_in(data)
        return data if data.c_contiguous else memoryview(data.tobytes())

    def unpack(self, data: memoryview) -> list[Any]:
        if self.dtype:
            return self.dtype.unpack(data)
        return [bytes(data[start : start + self.nbytes]) for start in range(0, len(data), self.nbytes)]

    def view(self, region: Region, address: int, count: int, *, readonly: bool) -> View:
        shape = (count,) if self.dtype else (count, self.nbytes)
        return View(region, address, shape, self.dtype or BYTE, readonly=readonly)


class Reservation:
    """Packets in a row of a pipe, to write or read in place by index, or through `parts`.

    `commit`, or the end of a `with` block, hands them to readers or their room to writers. Reservations
    commit in any order, and each takes effect once all earlier ones of its end have. An exception in
    the block cancels it, and so does dropping it.
    """

    __slots__ = ("_native", "_packets", "_parts", "_region")

    def __init__(self, pipe: Pipe, native: _core.Reservation, *, readonly: bool) -> None:
        self._native = native
        self._packets = pipe._packets
        self._region = region = Region(pipe.device, "host", ordered(Kind.BLOCK), (pipe._native, native))
        self._parts = tuple(
            self._packets.view(region, *part, readonly=readonly) for part in native.parts() if part[1]
        )

    @property
    def parts(self) -> tuple[View, ...]:
        """The packets in order: two views if they pass the end of the ring, else one.

        After the commit an export of one is still safe to touch, but shows other packets.
        """
        self._region.require_live()
        return self._parts

    def commit(self) -> None:
        """Never waits, and does nothing a second time. A packet that was not written has any value."""
        if not self._region.ended:
            self._region.ended = "its reservation was committed"
            self._native.commit()

    def cancel(self) -> None:
        """Delivers none of a writer's packets, and commits a reader's. After a commit it does nothing."""
        if not self._region.ended:
            self._region.ended = "its reservation was cancelled"
            self._native.cancel()

    def __enter__(self) -> Reservation:
        return self

    def __exit__(self, *exception: object) -> None:
        if exception[0] is None:
            self.commit()
        else:
            self.cancel()

    def __len__(self) -> int:
        return sum(part.shape[0] for part in self._parts)

    def __getitem__(self, index: int) -> Any:
        return self._packets.unpack(self._bytes_of(index))[0]

    def __setitem__(self, index: int, value: Any) -> None:
        self._bytes_of(index)[:] = self._packets.pack(value)

    def __repr__(self) -> str:
        state = "ended" if self._region.ended else "to read" if self._parts[0].readonly else "to write"
        return f"<forebay.Reservation of {len(self)} packets, {state}>"

    def _bytes_of(self, index: int) -> memoryview:
        position, parts = operator.index(index), self.parts
        if not -len(self) <= position < len(self):
            raise IndexError(f"a reservation of {len(self)} packets has no packet {position}")
        position, first, size = position % len(self), parts[0].shape[0], self._packets.nbytes
        part, position = (parts[0], position) if position < first else (parts[1], position - first)
        return memoryview(part.view("uint8", size, offset=position * size))


class Pipe:
    """A bounded queue of exactly `capacity` packets. Any number of threads and launches may write and read.

    `packet` is an element type, for packets that are numbers, or a size, for packets that are `bytes`. By
    default it is in the default pool of "host". In a GPU's memory its kernels use it, and the host has only
    `fill` and `drain`. A `timeout` is in seconds: None waits for ever, and 0 only tries. Iterating reads
    until it is finished.
    """

    __slots__ = ("__weakref__", "_capacity", "_native", "_packets", "_pool", "_region", "_stream")

    def __init__(
        self, capacity: int, packet: object, pool: Pool | None = None, stream: Stream | None = None
    ) -> None:
        self._pool = Device("host").default_pool() if pool is None else require(pool, Pool, "pool")
        self._stream = stream_or_default(stream, self._pool.device)
        self._packets = _Packets(packet)
        self._capacity = unsigned(capacity, "a capacity")
        self._native = _core.Pipe.create(
            self._pool._native, self._packets.nbytes, self._capacity, self._stream._native
        )
        self._region = Region(self.device, "device", ordered(Kind.BLOCK, self._stream), self._native)

    @property
    def capacity(self) -> int:
        """In packets."""
        return self._capacity

    @property
    def packet_bytes(self) -> int:
        """The size of one packet."""
        return self._packets.nbytes

    @property
    def device(self) -> Device:
        """The device of its pool."""
        return self._pool.device

    @property
    def stream(self) -> Stream:
        """The stream that orders its free."""
        return self._stream

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._native.closed()

    @property
    def finished(self) -> bool:
        """Whether it is closed, and readers have taken everything."""
        return self._native.finished()

    @property
    def device_ring(self) -> int:
        """The address of the ring of <forebay/pipe_layout.h>, for the kernels of a GPU that holds it."""
        return self._native.device_ring()

    @property
    def c_handle(self) -> int:
        """The `forebay_pipe*` of the C API, valid while this object is. Do not destroy it."""
        return self._native.c_handle()

    def size(self) -> int:
        """The packets that a reader could take now. In a GPU's memory it first waits for its stream."""
        return self._native.size()

    def write(self, packets: Any, timeout: float | None = None) -> int:
        """Writes a packet, a list of them, or a buffer such as a NumPy array, in order, as room appears.

        Returns how many: fewer than all only if the time ran out or the pipe is closed.
        """
        data = self._packets.source(packets)
        start, size, written = _core.address_of_bytes(data), self.packet_bytes, 0
        count = data.nbytes // size
        for seconds in _waits(self, timeout):
            written += self._native.write(start + written * size, count - written, seconds)
            if written == count or self.closed:
                break
        return written

    def read(self, count: int = 1, timeout: float | None = None) -> list[Any]:
        """Waits for one packet, and gives up to `count`. It gives none at a time-out, or if finished."""
        data = self._room_for(count)
        return self._packets.unpack(data[: self.read_into(data, timeout) * self.packet_bytes])

    def read_into(self, packets: Any, timeout: float | None = None) -> int:
        """As `read`, into a buffer such as a NumPy array. Returns how many."""
        data = memoryview(packets)
        if data.readonly or not data.c_contiguous:
            raise ArgumentError("cannot read packets into a buffer that is read-only or not contiguous")
        count, taken = self._packets.count_in(data), 0
        for seconds in _waits(self, timeout):
            taken = self._native.read(_core.address_of_bytes(data), count, seconds)
            if taken or not count or self.finished:
                break
        return taken

    def reserve_write(self, count: int, timeout: float | None = None) -> Reservation:
        """Room for exactly `count` packets. Raises `TimeoutError`, or `BrokenPipeError` if closed."""
        return self._reserve(count, timeout, to_write=True)

    def reserve_read(self, count: int, timeout: float | None = None) -> Reservation:
        """Exactly `count` packets in a row. Raises `TimeoutError`, or `EOFError` if they can never come."""
        return self._reserve(count, timeout, to_write=False)

    def fill(self, packets: Any, stream: Stream | None = None) -> int:
        """Waits for `stream`, by default its own, then writes as many packets as fit. Returns how many."""
        data = self._packets.source(packets)
        return self._native.fill(
            _core.address_of_bytes(data), data.nbytes // self.packet_bytes, self._on(stream)
        )

    def drain(self, count: int | None = None, stream: Stream | None = None) -> list[Any]:
        """Waits for `stream`, by default its own, then gives the packets that there are, up to `count`."""
        data = self._room_for(self._capacity if count is None else count)
        taken = self._native.drain(
            _core.address_of_bytes(data), len(data) // self.packet_bytes, self._on(stream)
        )
        return self._packets.unpack(data[: taken * self.packet_bytes])

    def close(self) -> None:
        """Makes later writes fail, and wakes every waiting call. What was written can still be read."""
        self._native.close()

    def __enter__(self) -> Pipe:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Any]:
        # One at a time, so that a loop that ends early has taken no more than it saw.
        while packets := self.read():
            yield packets[0]

    def __repr__(self) -> str:
        packet = self._packets.dtype.name if self._packets.dtype else f"{self.packet_bytes} bytes"
        return f"<forebay.Pipe of {self._capacity} x {packet} on {self.device}{', closed' * self.closed}>"

    def _block(self) -> View:
        address, nbytes = self._native.range()
        return View(self._region, address, (nbytes,), BYTE)

    def _on(self, stream: Stream | None) -> _core.Stream:
        return (self._stream if stream is None else require(stream, Stream, "stream"))._native

    def _room_for(self, count: int) -> memoryview:
        return memoryview(bytearray(min(unsigned(count, "a count"), self._capacity) * self.packet_bytes))

    def _reserve(self, count: int, timeout: float | None, *, to_write: bool) -> Reservation:
        for seconds in _waits(self, timeout):
            began = time.monotonic()
            if native := self._native.reserve(to_write, unsigned(count, "a count"), seconds):
                return Reservation(self, native, readonly=not to_write)
            if self.closed and to_write:
                raise BrokenPipeError("cannot reserve room in a pipe that is closed")
            # The library gives up before its time only where no open reservation can still supply them.
            if self.closed and (not seconds or time.monotonic() - began < seconds):
                raise EOFError(f"the pipe is closed, and has fewer than {count} packets")
        raise TimeoutError(f"could not reserve {count} packets in {timeout} seconds")
