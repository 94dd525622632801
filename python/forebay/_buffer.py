"""Buffers, and textures of them."""

from __future__ import annotations

from dataclasses import dataclass

from . import _core
from ._arguments import MEMORY_KINDS, MemoryKind, Size, choice, format_size, parse_size, require, unsigned
from ._device import Device, Stream, device_of
from ._dtype import BYTE, Order, Shape, dtype_of
from ._errors import StateError
from ._region import Region
from ._view import Exportable, Side, View


@dataclass(frozen=True)
class Texture:
    """Read-only elements of a buffer, for a kernel's texture unit. It keeps the buffer alive."""

    elements: View
    native_handle: int
    """A cudaTextureObject_t, or an OpenCL image, of raw texels of 4, 8 or 16 bytes; 0 for plain loads."""
    first_texel: int
    """Where `elements` begins in that object."""


class Buffer(Exportable):
    """Labelled memory, made by `Pool.buffer` or `adopt`. It is exported as bytes; `view` gives it a type.

    The memory is freed when the last reference, view and export have gone, after the work queued on its
    stream by then. `release`, or the end of a `with` block, drops this reference at once.
    """

    __slots__ = ("_bytes", "_hash", "_held", "_native", "_stream")

    def __init__(self, native: _core.Buffer, stream: Stream) -> None:
        if not isinstance(native, _core.Buffer):
            raise TypeError("a buffer is made by Pool.buffer or Buffer.adopt")
        self._native: _core.Buffer | None = native
        self._stream = stream
        self._hash = native.c_handle()
        self._bytes: View | None = None
        self._held: View | None = None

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

    def record_use(self, stream: Stream) -> None:
        """Declares that the caller's own work on `stream` uses it. Forebay's own needs no such call."""
        self._whole()._region.memory.add_user(self.address, require(stream, Stream, "stream")._native)

    def lock(self) -> None:
        """Makes the memory outlive the buffer, as a plain block, until `forebay.unlock(address)`."""
        self._live().lock()

    def unlock(self) -> None:
        """Undoes `lock`."""
        self._live().unlock()

    def release(self) -> None:
        """Drops this reference, which cannot be used afterwards. Views and exports keep the memory."""
        self._native = self._bytes = None

    def __enter__(self) -> Buffer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __len__(self) -> int:
        return self.nbytes

    def __bool__(self) -> bool:
        return self._native is not None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Buffer) and self and other:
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

    def _whole(self) -> View:
        if (whole := self._bytes) is None:
            native = self._live()
            space: Side = "host" if self.memory == "pinned" else "device"
            region = Region(device_of(native.device()), space, native.ordered_memory(), native)
            self._bytes = whole = View(region, native.address(), (native.nbytes(),), BYTE)
        return whole

    def _to_export(self, side: Side) -> View:
        return self._whole()

    def _hold_for_cuda(self, view: View) -> None:
        view._hold_for_cuda(view)
        self._held = view
