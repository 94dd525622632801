"""Views of memory, and the protocols by which other libraries take them without a copy."""

from __future__ import annotations

import math
import operator
import threading
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from . import _core
from ._arguments import Size, choice, format_size, parse_size
from ._dtype import ORDERS, DType, Order, Shape, dtype_of, extents_of, strides_of
from ._errors import ArgumentError, OutOfMemory, StateError
from ._region import Region

if TYPE_CHECKING:
    from ._device import Device

# DLPack's numbers for devices and for streams, and its flags.
CPU = (1, 0)
CUDA, OPENCL, OTHER_DEVICE, CUDA_MANAGED = 2, 4, 12, 13
NO_STREAM, LEGACY_STREAM = -1, 1
READ_ONLY, COPIED = 1, 2

Side = Literal["device", "host"]
Access = Literal["read", "write", "overwrite"]
ACCESSES: tuple[Access, ...] = ("read", "write", "overwrite")


class _Hidden(threading.local):
    """What an export raised that a second try would not: Ctrl-C, or the failure of a queued function."""

    error: BaseException | None = None


_hidden = _Hidden()


class Exportable(_core.Exporter):
    """Memory that goes to NumPy, PyTorch and CuPy without a copy. An export keeps it alive."""

    __slots__ = ("__weakref__",)

    def _to_export(self, side: Side) -> View:
        """All of it. Only what is mirrored has a choice of side."""
        raise NotImplementedError

    def _operand(self, access: Access) -> View:
        """All of it, for work that is about to be queued."""
        return self._to_export("device")

    def _export_buffer(self) -> tuple[object, int, int, str, tuple[int, ...], tuple[int, ...], bool]:
        _hidden.error = None
        try:
            view = self._to_export("host")
            dtype = view._dtype
            if not dtype.format:
                raise BufferError(f"Python's buffers have no {dtype.name}; use DLPack, or a view of uint16")
            keeper = view._export_to_host()
        except (BufferError, StateError, OutOfMemory):
            raise
        except BaseException as error:
            _hidden.error = error
            raise
        return keeper, view.address, dtype.itemsize, dtype.format, view.shape, view.strides, view.readonly

    def __reduce__(self) -> NoReturn:
        # copy.copy would otherwise give a second object for the same memory.
        raise TypeError(
            f"a forebay.{type(self).__name__} cannot be pickled, or copied by the module copy; "
            "use forebay.copy, or take its values with numpy.array"
        )

    def __array__(self, dtype: object = None, copy: bool | None = None) -> Any:
        # NumPy comes here after the buffer protocol failed. It hides why, and would make an array of objects.
        import importlib

        error, _hidden.error = _hidden.error, None
        if error:
            raise error
        array = importlib.import_module("numpy").asarray(memoryview(self), dtype=dtype)
        return array.copy() if copy else array

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._to_export("device")._dlpack_device()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """A capsule for `from_dlpack`. On CUDA the consumer's `stream` waits for the data, else this does."""
        target = self.__dlpack_device__() if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
        view = self._to_export("host" if target == CPU else "device")
        copied = bool(copy) or not view._is_on(target)
        if copied:
            view = view._copy_for(target, allowed=copy is not False)
        versioned = max_version is not None and max_version[0] >= 1
        if view.readonly and not versioned:
            raise BufferError("DLPack before 1.0 cannot say that a view is read-only; export one that is not")
        flags = (READ_ONLY * view.readonly | COPIED * copied) if versioned else None
        element = (view._dtype.dlpack_code, 8 * view.itemsize)
        strides = strides_of(view.shape, view._order)
        keeper = view._export_to(target, stream)
        return _core.dlpack_capsule(keeper, view.address, target, element, view.shape, strides, flags)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if self.__dlpack_device__()[0] not in (CUDA, CUDA_MANAGED):
            raise AttributeError(
                "only the device memory and managed memory of CUDA have __cuda_array_interface__"
            )
        view = self._to_export("device")
        # Not every consumer heeds the key "stream", so the data is ready instead.
        view._region.memory.wait()
        self._hold_for_cuda(view)
        return {
            "version": 3,
            "shape": view.shape,
            "typestr": view._dtype.typestr,
            "data": (view.address if view.nbytes else 0, view.readonly),
            "strides": None if view._order == "C" else view.strides,
            "stream": None,
        }

    def _hold_for_cuda(self, view: View) -> None:
        """The consumer of that interface holds only this object, which must then hold the memory."""
        raise NotImplementedError


class View(Exportable):
    """Typed, contiguous elements of a buffer, an array, a workspace, managed memory or a pipe.

    It keeps them alive. Give it to `numpy.asarray`, `memoryview`, or any library's `from_dlpack`.
    """

    __slots__ = ("_address", "_dtype", "_held", "_order", "_readonly", "_region", "_shape")

    def __init__(
        self,
        region: Region,
        address: int,
        shape: tuple[int, ...],
        dtype: DType,
        order: Order = "C",
        *,
        readonly: bool = False,
    ) -> None:
        self._region = region
        self._address = address
        self._shape = shape
        self._dtype = dtype
        self._order = order
        self._readonly = readonly
        self._held: _core.DeviceExport | None = None

    @property
    def address(self) -> int:
        """Of its first element."""
        return self._address

    @property
    def device(self) -> Device:
        """The device whose memory it is, or that it is pinned for."""
        return self._region.device

    @property
    def shape(self) -> tuple[int, ...]:
        """Its extents."""
        return self._shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In bytes."""
        return tuple(stride * self.itemsize for stride in strides_of(self._shape, self._order))

    @property
    def dtype(self) -> str:
        """The name of its element type, such as "float32"."""
        return self._dtype.name

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all its elements."""
        return math.prod(self._shape) * self.itemsize

    @property
    def readonly(self) -> bool:
        """Whether it must not be written."""
        return self._readonly

    def view(
        self, dtype: object = "uint8", shape: Shape | None = None, *, offset: Size = 0, order: Order = "C"
    ) -> View:
        """Its memory from the byte `offset` on, as `shape`; by default, every whole element that fits."""
        element, start = dtype_of(dtype), parse_size(offset)
        room = self.nbytes - start
        extents = (max(room, 0) // element.itemsize,) if shape is None else extents_of(shape)
        if math.prod(extents) * element.itemsize > room:
            raise ArgumentError(
                f"{element.name} of shape {extents} from byte {start} does not fit in {self.nbytes} bytes"
            )
        if (self._address + start) % (element.itemsize // (2 if element.letter == "c" else 1)):
            raise ArgumentError(f"byte {start} of this memory is not aligned for {element.name}")
        order = ORDERS[choice(order, ORDERS, "order")]
        return View(self._region, self._address + start, extents, element, order, readonly=self._readonly)

    def __repr__(self) -> str:
        marks = ", read-only" if self._readonly else ""
        where = self._region.where()
        return f"<forebay.View {self.dtype}{list(self._shape)}, {format_size(self.nbytes)} {where}{marks}>"

    def _to_export(self, side: Side) -> View:
        self._region.require_live()
        return self

    def _hold_for_cuda(self, view: View) -> None:
        self._held = self._held or self._export_to_device(None)

    def _range(self) -> _core._Operand:
        return self._region.memory, self._address, self.nbytes

    def _with(self, region: Region, address: int, *, readonly: bool) -> View:
        return View(region, address, self._shape, self._dtype, self._order, readonly=readonly)

    def _dlpack_device(self) -> tuple[int, int]:
        region = self._region
        if region.space == "managed" and (own := dlpack_device_of(region.device))[0] == CUDA:
            return CUDA_MANAGED, own[1]
        return CPU if region.host_can_access() else dlpack_device_of(region.device)

    def _is_on(self, target: tuple[int, int]) -> bool:
        own = self._dlpack_device()
        return target == own or (own[0] == CUDA_MANAGED and target in (CPU, (CUDA, own[1])))

    def _export_to_host(self) -> object:
        if not self._region.host_can_access():
            raise BufferError(
                f"the CPU cannot use this memory of {self.device}; bring it to the host with forebay.copy"
            )
        return self._region.export_to_host()

    def _export_to_device(self, stream: int | None) -> _core.DeviceExport:
        return _core.export_to_device(self._range(), self.device._native, stream, self._region)

    def _export_to(self, target: tuple[int, int], stream: int | None) -> object:
        if target[0] in (CUDA, CUDA_MANAGED):
            # NumPy takes managed memory too, and names no stream.
            if target[0] == CUDA_MANAGED and stream is None:
                self._region.memory.wait()
            handle = LEGACY_STREAM if stream is None else operator.index(stream)
            if handle <= 0 and handle != NO_STREAM:
                raise ArgumentError(
                    f"DLPack has no stream {handle} on CUDA; the default stream is 1, or None"
                )
            return self._export_to_device(None if handle == NO_STREAM else handle)
        if stream not in (None, NO_STREAM):
            raise ArgumentError(f"DLPack has streams only on CUDA; pass stream=None, not {stream!r}")
        return self._export_to_host()

    def _copy_for(self, target: tuple[int, int], *, allowed: bool) -> View:
        if not allowed:
            raise BufferError(
                f"this memory of {self.device} is not on DLPack's device {target}, and copy=False"
            )
        if target != CPU and target[0] != CUDA:
            raise BufferError(f"cannot copy to DLPack's device {target}; ask for the CPU, {CPU}, or for CUDA")
        device = type(self.device)("host" if target == CPU else f"cuda:{target[1]}")
        buffer = device.default_pool().buffer(self.nbytes)._to_export("device")
        _core.copy(buffer._range(), self._range(), self.nbytes, None, self._region)
        return self._with(buffer._region, buffer.address, readonly=False)


def dlpack_device_of(device: Device) -> tuple[int, int]:
    """For its own memory."""
    if device.abilities.host_accessible:
        return CPU
    family, _, number = device.name.partition(":")
    return {"cuda": CUDA, "opencl": OPENCL}.get(family, OTHER_DEVICE), int(number or 0)
