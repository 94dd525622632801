"""Buffers, and textures of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from . import _core
from ._arguments import MEMORY_KINDS, MemoryKind, Size, format_size, parse_size, unsigned
from ._dtype import BYTE, Order, Shape, dtype_of
from ._errors import StateError
from ._region import Region
from ._view import Exportable, Side, View

if TYPE_CHECKING:
    from ._device import Device, Stream

_Self = TypeVar("_Self")


@dataclass(frozen=True)
class Texture:
    """Read-only elements of a buffer, for a kernel's texture unit. It keeps the buffer alive."""

    elements: View
    native_handle: int
    """A cudaTextureObject_t, or an OpenCL image, of raw texels of 4, 8 or 16 bytes; 0 for plain loads."""
    first_texel: int
    """Where `elements` begins in that object."""


class BufferBase(Exportable):
    """All of `Buffer` that makes no device or stream."""

    __slots__ = ("_bytes", "_hash", "_held", "_native", "_stream")

    def __init__(self, native: _core.Buffer, stream: Stream) -> None:
        if not isinstance(native, _core.Buffer):
            raise TypeError("a buffer is made by Pool.buffer or Buffer.adopt")
        self._native: _core.Buffer | None = native
        self._stream = stream
        self._hash = native.c_handle()
        self._bytes: View | None = None
        self._held: View | None = None

    @property
    def address(self) -> int:
        """Of its first byte; 0 if it has none."""
        return self._live().address()

    @property
    def nbytes(self) -> int:
        """Its size, as requested."""
        return self._live().nbytes()

    @property
    def label(self) -> str:
        """As given, or else the label of the thread that made it."""
        return self._live().label()

    @property
    def device(self) -> Device:
        """The device whose memory it is, or that it is pinned for."""
        return self._whole().device

    @property
    def memory(self) -> MemoryKind:
        """The kind of memory: "device" or "pinned"."""
        return MEMORY_KINDS[self._live().memory()]

    @property
    def stream(self) -> Stream:
        """The stream that orders its free, and that an export waits for."""
        return self._stream

    @property
    def use_count(self) -> int:
        """The library's count of handles. A `Buffer` with all its views and exports is one."""
        return self._live().use_count()

    @property
    def locked(self) -> bool:
        """Whether `lock` is in force."""
        return self._live().locked()

    @property
    def c_handle(self) -> int:
        """The `forebay_buffer*` of the C API, valid while this reference is. Retain it to keep it longer."""
        return self._live().c_handle()

    def view(
        self, dtype: object = "uint8", shape: Shape | None = None, *, offset: Size = 0, order: Order = "C"
    ) -> View:
        """Its memory from the byte `offset` on, as `shape`; by default, every whole element that fits."""
        return self._whole().view(dtype, shape, offset=offset, order=order)

    def texture(self, dtype: object, *, offset: Size = 0) -> Texture:
        """A texture of its elements from the byte `offset`, a whole number of them, to its end."""
        whole, element, start = self._whole(), dtype_of(dtype), parse_size(offset)
        first = unsigned(whole.address + start, "an address")
        count, handle, texel = self._live().texture(first, element.itemsize)
        return Texture(View(whole._region, first, (count,), element, readonly=True), handle, texel)

    def lock(self) -> None:
        """Makes the memory outlive the buffer, as a plain block, until `forebay.unlock(address)`."""
        self._live().lock()

    def unlock(self) -> None:
        """Undoes `lock`."""
        self._live().unlock()

    def release(self) -> None:
        """Drops this reference, which cannot be used afterwards. Views and exports keep the memory."""
        self._native = self._bytes = None

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __len__(self) -> int:
        return self.nbytes

    def __bool__(self) -> bool:
        return self._native is not None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, BufferBase) and self and other:
            return self.c_handle == other.c_handle
        return self is other

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        if not self:
            return "<forebay.Buffer, released>"
        name = f" {self.label!r}" if self.label else ""
        return f"<forebay.Buffer{name}, {format_size(self.nbytes)} {self._whole()._region.where()}>"

    def _live(self) -> _core.Buffer:
        if (native := self._native) is None:
            raise StateError("this buffer was released; keep a view of it to use its memory for longer")
        return native

    def _find_device(self) -> Device:
        raise NotImplementedError

    def _whole(self) -> View:
        if (whole := self._bytes) is None:
            native = self._live()
            space: Side = "host" if self.memory == "pinned" else "device"
            region = Region(self._find_device(), space, native.ordered_memory(), native)
            self._bytes = whole = View(region, native.address(), (native.nbytes(),), BYTE)
        return whole

    def _to_export(self, side: Side) -> View:
        return self._whole()

    def _hold_for_cuda(self, view: View) -> None:
        view._hold_for_cuda(view)
        self._held = view
