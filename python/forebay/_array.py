"""Arrays that are mirrored between host and device."""

from __future__ import annotations

import contextlib
import math
import operator
import weakref
from dataclasses import dataclass
from typing import Any, SupportsIndex

from . import _core
from ._arguments import choice, require
from ._device import Device, Pool, Stream, native_pool, stream_or_default
from ._dtype import ORDERS, DType, Order, Shape, dtype_in, dtype_of, extents_of, strides_of
from ._errors import ArgumentError
from ._region import Kind, Region, ordered
from ._view import ACCESSES, CPU, CUDA, Access, Exportable, Side, View, dlpack_device_of
from ._workspace import SIDES, Turns, Workspace, open_workspaces, region_of

Index = SupportsIndex | tuple[SupportsIndex, ...]


@dataclass(frozen=True)
class ArrayStats:
    """Copies of an array's elements between its sides."""

    uploads: int
    downloads: int


class _Writers(weakref.WeakSet[Region]):
    """The views through which one side of an array may be written at any time."""

    def __init__(self, side: Side, address: int) -> None:
        super().__init__()
        self.side, self.address = side, address


class _WrittenBehindViews(Region):
    """The device side, for work that writes it while the host side has writable views.

    What is written through them after that work would be lost, so the host side is fetched at once. It
    stays the current side until the work has finished, so after Ctrl-C the views are still the array.
    """

    def __init__(self, array: Array, plain: Region) -> None:
        memory = ordered(Kind.LIVE_SCRATCH, array.stream, array._host_users)
        super().__init__(plain.device, plain.space, memory, plain.keeper)
        self._array = array

    def after_work(self) -> None:
        with self._array._turns:
            self.memory.wait()
            try:
                self._array._take("device")
                self._array._take("host")
            except BaseException:
                # A function's failure or a signal has ended the wait for the download.
                self._array._take("host")
                raise


class _ReadBehindViews(Region):
    """The device side, for work that reads it, where writable views of the host show the same memory."""

    def after_work(self) -> None:
        self.memory.wait()


class Array(Exportable):
    """Storage with a host side and a device side, which is copied only when a stale side is asked for.

    It starts as zeros. `place` is a workspace or a pool: by default the thread's current workspace, else
    the default pool of the stream's device. In a pool, `stream` orders its work and `host_pool` has its host
    side.

    `numpy.asarray(array)` takes the host side. DLPack takes the device side on CUDA, else the host's.
    One side at a time has writable views: see `on_host`.
    """

    __slots__ = (
        "_dtype",
        "_held",
        "_host_users",
        "_native",
        "_order",
        "_place",
        "_shape",
        "_shown",
        "_stream",
        "_turns",
        "_writer",
    )
    _native: _core.Array
    _place: Workspace | Pool
    _stream: Stream
    _turns: Turns
    # Of the side that was last handed out to be written.
    _writer: _Writers | None

    def __init__(
        self,
        shape: Shape,
        dtype: object = "float32",
        place: Workspace | Pool | None = None,
        *,
        order: Order = "C",
        stream: Stream | None = None,
        host_pool: Pool | None = None,
    ) -> None:
        self._describe(extents_of(shape), dtype_of(dtype), ORDERS[choice(order, ORDERS, "order")])
        self._create(0, place, stream, host_pool)

    @staticmethod
    def copy_of(
        data: Any,
        place: Workspace | Pool | None = None,
        *,
        stream: Stream | None = None,
        host_pool: Pool | None = None,
    ) -> Array:
        """An array with the shape, type and values of a NumPy array, or of anything else that is a buffer."""
        source = memoryview(data)
        if (dtype := dtype_in(source)) is None:
            raise ArgumentError(
                f"an array cannot hold elements of the format {source.format!r}; convert them"
            )
        array = object.__new__(Array)
        fortran = source.f_contiguous and not source.c_contiguous
        array._describe(source.shape or (), dtype, "F" if fortran else "C")
        packed = source if source.contiguous else memoryview(source.tobytes())
        array._create(_core.address_of_bytes(packed), place, stream, host_pool)
        return array

    @staticmethod
    def workspace_bytes(shape: Shape, dtype: object = "float32") -> int:
        """The most that such an array takes of each arena. The figures of several arrays add up."""
        element = dtype_of(dtype)
        return _core.Array.workspace_bytes((element.kind, element.itemsize, extents_of(shape), 0))

    @property
    def shape(self) -> tuple[int, ...]:
        """Its extents, of which there are up to 8."""
        return self._shape

    @property
    def dtype(self) -> str:
        """The name of its element type, such as "float32"."""
        return self._dtype.name

    @property
    def order(self) -> Order:
        """Which index runs fastest: the last for "C", the first for "F"."""
        return self._order

    @property
    def nbytes(self) -> int:
        """The bytes of one side."""
        return math.prod(self._shape) * self._dtype.itemsize

    @property
    def stream(self) -> Stream:
        """The stream that orders its copies, and the work on its device side."""
        return self._stream

    @property
    def device(self) -> Device:
        """Where its device side is."""
        pool = self._device_pool()
        return pool.device if pool else self._stream.device

    @property
    def workspace(self) -> Workspace | None:
        """None for an array in a pool."""
        return self._place if isinstance(self._place, Workspace) else None

    @property
    def valid(self) -> bool:
        """False once its scope has closed. Views and exports that were made before stay valid."""
        with self._turns:
            return self._native.valid()

    @property
    def locked(self) -> bool:
        """Whether `lock` is in force."""
        with self._turns:
            return self._native.locked()

    @property
    def c_handle(self) -> int:
        """The `forebay_array*` of the C API, valid while this object is. Do not destroy it."""
        return self._native.c_handle()

    def on_host(self, access: Access = "write") -> View:
        """The host side, up to date, which may mean waiting for the stream.

        "read" gives a read-only view and leaves the other side valid. "overwrite" does not fetch the old
        values. What is written through a view counts for as long as the view or an export of it lives. So
        meanwhile, asking to write the other side raises `BufferError`, and a copy, fill or launch that writes
        the array waits for its result.
        """
        return self._side("host", access, lasting=True)

    def on_device(self, access: Access = "write") -> View:
        """The device side, up to date for work queued on its stream. Otherwise as `on_host`."""
        with self._turns:
            view = self._side("device", access, lasting=True)
            self._finish_upload(view)
        return view

    def device_shape(self) -> int:
        """The device address of the shape record of <forebay/shape.h>, valid while the array is."""
        with self._turns:
            return self._native.device_shape()

    def move_to(self, pool: Pool | Workspace, *, host_pool: Pool | None = None) -> None:
        """Moves the data to a pool, or to a workspace's innermost open scope, whose stream it then takes.

        Read-only views keep the old memory. Raises `BufferError` while it has writable views or exports, or
        any at all if it is in a pool.
        """
        if not isinstance(pool, Workspace):
            with self._turns:
                self._prepare_move()
                self._native.move_to(require(pool, Pool, "pool")._native, native_pool(host_pool, "host_pool"))
                self._moved(pool)
        elif host_pool is not None:
            raise ArgumentError("an array in a workspace has that workspace's host memory")
        else:
            with self._turns, pool._turns:
                self._prepare_move()
                self._native.move_to_workspace(pool._native)
                self._moved(pool)

    def move_to_outer_scope(self) -> None:
        """As `move_to`, into the scope around its own, or else into its workspace's pools."""
        with contextlib.ExitStack() as locks:
            for turns in (self._turns, *(each._turns for each in open_workspaces())):
                locks.enter_context(turns)
            if isinstance(self._place, Pool):
                return
            self._prepare_move()
            pool = self._device_pool() or self.device.default_pool()
            handle = self._native.move_to_outer_scope()
            self._moved(next((each for each in open_workspaces() if each.c_handle == handle), pool))

    def lock(self) -> int:
        """Locks its device side, up to date, which then outlives it until `forebay.unlock` of the result."""
        with self._turns:
            self._count_writes()
            return self._native.lock()

    def unlock(self) -> None:
        """Undoes `lock`."""
        with self._turns:
            self._native.unlock()

    def stats(self) -> ArrayStats:
        """How often its elements have been copied."""
        with self._turns:
            return ArrayStats(*self._native.stats())

    def __getitem__(self, index: Index) -> Any:
        """One element. If only the device is up to date, only that element travels."""
        value = memoryview(bytearray(self._dtype.itemsize))
        with self._turns:
            self._host_users.wait()
            self._count_writes(for_side="host")
            self._native.read(self._flat(index), _core.address_of_bytes(value))
        return self._dtype.unpack(value)[0]

    def __setitem__(self, index: Index, value: Any) -> None:
        packed = memoryview(self._dtype.pack(value))
        with self._turns:
            self._host_users.wait()
            self._count_writes(for_side="host")
            self._native.write(self._flat(index), _core.address_of_bytes(packed))
            # A whole array is written on the host, where the device's views would not see it.
            self._count_writes(for_side="host")

    # Python would otherwise iterate by __getitem__, and find an array of two axes empty.
    __iter__ = None

    def __dlpack_device__(self) -> tuple[int, int]:
        pool = self._device_pool()
        own = dlpack_device_of(self.device)
        return own if own[0] == CUDA and not (pool and pool.memory == "pinned") else CPU

    def __repr__(self) -> str:
        place = f"workspace {self._place.name!r}" if isinstance(self._place, Workspace) else "a pool"
        marks = (", order F" if self._order == "F" else "") + ("" if self.valid else ", expired")
        return f"<forebay.Array {self.dtype}{list(self._shape)} in {place} on {self.device}{marks}>"

    def _describe(self, shape: tuple[int, ...], dtype: DType, order: Order) -> None:
        self._shape, self._dtype, self._order = shape, dtype, order
        self._shown: weakref.WeakSet[Region] = weakref.WeakSet()
        self._writer = None
        self._host_users = ordered(Kind.ADDRESS)  # The work on every view of the host side.
        self._held: dict[int, View] = {}

    def _create(
        self, data: int, place: Workspace | Pool | None, stream: Stream | None, host_pool: Pool | None
    ) -> None:
        form = (self._dtype.kind, self._dtype.itemsize, self._shape, ORDERS.index(self._order))
        if place is None and stream is None and host_pool is None:
            place = Workspace.current()
        if place is None:
            place = Device(
                None if stream is None else require(stream, Stream, "stream").device
            ).default_pool()
        self._place = place
        if isinstance(place, Workspace):
            if stream not in (None, place.stream) or host_pool is not None:
                raise ArgumentError("an array in a workspace has that workspace's stream and host memory")
            self._stream, self._turns = place.stream, place._turns
            with self._turns:
                self._native = _core.Array.in_workspace(form, data, place._native)
        else:
            pool = require(place, Pool, "a place that is no workspace")
            self._stream, self._turns = stream_or_default(stream, pool.device), Turns()
            host = native_pool(host_pool, "host_pool")
            self._native = _core.Array.in_pool(form, data, pool._native, self._stream._native, host)

    def _prepare_move(self) -> None:
        if isinstance(self._place, Pool) and self._shown:
            raise BufferError("cannot move an array out of its pool while it has views or exports; drop them")
        self._host_users.wait()
        if self._writer:
            raise BufferError(
                "cannot move an array while it has writable views or exports, whose writes would be "
                "lost; drop them, or move it first"
            )
        self._count_writes()

    def _moved(self, place: Workspace | Pool) -> None:
        self._place, self._writer = place, None
        self._shown.clear()
        if isinstance(place, Workspace):
            self._stream, self._turns = place.stream, place._turns

    def _device_pool(self) -> Pool | None:
        return self._place._pools[0] if isinstance(self._place, Workspace) else self._place

    def _flat(self, index: Index) -> int:
        indices = tuple(map(operator.index, index if isinstance(index, tuple) else (index,)))
        inside = (-extent <= each < extent for each, extent in zip(indices, self._shape, strict=True))
        if len(indices) != len(self._shape) or not all(inside):
            raise IndexError(f"an array of shape {self._shape} has no element {indices}")
        steps = zip(indices, self._shape, strides_of(self._shape, self._order), strict=True)
        return sum(each % extent * stride for each, extent, stride in steps)

    def _count_writes(self, for_side: Side | None = None) -> None:
        """The library takes a side to be done with once the other is asked for. A view outlives that."""
        if self._writer is None or self._writer.side == for_side:
            return
        self._take(self._writer.side)
        if not self._writer:
            self._writer = None

    def _take(self, side: Side) -> None:
        """Brings a side up to date, and makes the other stale."""
        with self._turns:
            self._native.data(SIDES.index(side), ACCESSES.index("write"))

    def _finish_upload(self, on_device: View) -> None:
        """A later write through a view of the host would otherwise reach the work that is queued now."""
        if self._writer and self._writer.side == "host" and self._writer.address != on_device.address:
            self._take("host")

    def _is_written_elsewhere(self, side: Side) -> bool:
        if not self._writer or self._writer.side == side:
            return False
        # These wait for launches, which may hold the last views.
        self._host_users.wait()
        address = self._side(side, "read", lasting=False).address
        return bool(self._writer) and self._writer.address != address

    def _side(self, side: Side, access: Access, *, lasting: bool) -> View:
        code = choice(access, ACCESSES, "access")
        with self._turns:
            if lasting and access != "read" and self._is_written_elsewhere(side):
                other = "host" if side == "device" else "device"
                raise BufferError(
                    f"cannot hand out this array's {side} side to be written while its {other} side has "
                    f"writable views or exports, since one side's writes would be lost; drop them, or take "
                    f'one side with on_{other}("read") or on_{side}("read")'
                )
            self._count_writes(for_side=side)
            address = self._native.data(SIDES.index(side), code)
            token = None
            if lasting and address and isinstance(self._place, Workspace):
                token = self._place._native.keep(address)
            same = self._host_users if side == "host" else None
            region = region_of(side, self._device_pool(), self._stream, token or self._native, same)
            if access != "read" and self._writer is not None and self._writer.side != side:
                self._writer = None
            if lasting:
                self._shown.add(region)
            if lasting and access != "read":
                self._writer = self._writer or _Writers(side, address)
                self._writer.add(region)
        return View(region, address, self._shape, self._dtype, self._order, readonly=access == "read")

    def _to_export(self, side: Side) -> View:
        with self._turns:
            # GPU libraries do not heed a read-only mark, so only the host side is given with one.
            read_only = side == "host" and self._is_written_elsewhere(side)
            return self._side(side, "read" if read_only else "write", lasting=True)

    def _operand(self, access: Access) -> View:
        with self._turns:
            if not self._writer or self._writer.side == "device":
                return self._side("device", access, lasting=False)
            shown = self._writer.address
            # Only to read, so that the host side stays current if the work is never queued.
            view = self._side("device", "read", lasting=False)
        plain = view._region
        if access != "read":
            return view._with(_WrittenBehindViews(self, plain), view.address, readonly=False)
        if view.address != shown:
            self._finish_upload(view)
            return view
        region = _ReadBehindViews(plain.device, plain.space, plain.memory, plain.keeper)
        return view._with(region, view.address, readonly=True)

    def _hold_for_cuda(self, view: View) -> None:
        self._held.setdefault(view.address, view)._hold_for_cuda(view)
        if self._writer is not None:
            self._writer.add(self._held[view.address]._region)
