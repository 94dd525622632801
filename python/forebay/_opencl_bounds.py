"""Hides the padding of a block's buffer from PyOpenCL. This imports PyOpenCL.

A pool rounds a buffer up to the device's alignment, so the driver would accept a command that ends a little
past an array. A sub-buffer of the exact size would break correct programs instead: it can have no sub-buffer
of its own, and on PoCL 3.1 it cannot back an image, and a rectangular copy of it crashes.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

from . import _plugin_core

cl: Any = importlib.import_module("pyopencl")
numpy: Any = importlib.import_module("numpy")

BLOCK = "_forebay_block"
"""The attribute of a buffer whose death frees its block."""


def size_of(buffer: Any) -> int | None:
    """The bytes that were asked for. None for memory that is not a pool's."""
    block = getattr(buffer, BLOCK, None)
    return None if block is None else _plugin_core.opencl_block_size(block)


def require_inside(buffer: Any, end: int) -> None:
    """Raises what the driver would for a buffer with no padding."""
    if (size := size_of(buffer)) is not None and end > size:
        reason = f"this needs a buffer of {end} bytes, and the array has {size}"
        raise cl.LogicError(cl._cl._ErrorRecord("Forebay's allocator", cl.status_code.INVALID_VALUE, reason))


def _host(buffer: Any, hostbuf: Any, src_offset: int = 0, dst_offset: int = 0, **_: Any) -> None:
    # NumPy gives no memoryview of dates.
    sized = hostbuf if isinstance(hostbuf, numpy.ndarray | numpy.generic) else memoryview(hostbuf)
    require_inside(buffer, int(src_offset) + int(dst_offset) + sized.nbytes)


def _copy(src: Any, dst: Any, byte_count: int, src_offset: int = 0, dst_offset: int = 0, **_: Any) -> None:
    require_inside(src, int(src_offset) + int(byte_count))
    require_inside(dst, int(dst_offset) + int(byte_count))


def _rectangle(buffer: Any, origin: Sequence[int], region: Sequence[int], pitches: Any) -> None:
    x, y, z = map(int, (*origin, 0, 0, 0)[:3])
    width, height, depth = map(int, (*region, 1, 1, 1)[:3])
    row, plane = map(int, (*(() if pitches is None else pitches), 0, 0)[:2])
    row = row or width
    require_inside(buffer, (z + depth - 1) * (plane or row * height) + (y + height - 1) * row + x + width)


def _host_rectangle(buffer: Any, _hostbuf: Any, buffer_origin: Any, region: Any, **named: Any) -> None:
    _rectangle(buffer, buffer_origin, region, named.get("buffer_pitches"))


def _copy_rectangle(src: Any, dst: Any, src_origin: Any, dst_origin: Any, region: Any, **named: Any) -> None:
    _rectangle(src, src_origin, region, named.get("src_pitches"))
    _rectangle(dst, dst_origin, region, named.get("dst_pitches"))


def _image(src: Any, dest: Any, offset: int, region: Sequence[int], **_: Any) -> None:
    image, buffer = (src, dest) if isinstance(src, cl.Image) else (dest, src)
    require_inside(buffer, int(offset) + math.prod(map(int, region)) * image.element_size)


def _fill(buffer: Any, _pattern: Any, offset: int, size: int, _wait_for: Any = None) -> None:
    require_inside(buffer, int(offset) + int(size))


def check_mapping(buffer: Any, flags: int, offset: int, shape: Any, dtype: Any, *_: Any, **__: Any) -> None:
    require_inside(buffer, int(offset) + int(numpy.prod(shape)) * numpy.dtype(dtype).itemsize)


def _checked(check: Callable[..., None]) -> Callable[[Any], Callable[..., Any]]:
    def make_wrapper(original: Any) -> Callable[..., Any]:
        def enqueue(queue: Any, *arguments: Any, **named: Any) -> Any:
            if any(hasattr(each, BLOCK) for each in arguments[:2]):
                if check is _copy and named.get("byte_count", -1) < 0:
                    named["byte_count"] = min(each.size for each in arguments)
                check(*arguments, **named)
            return original(queue, *arguments, **named)

        return enqueue

    return make_wrapper


def _get_info(original: Any) -> Callable[..., Any]:
    def get_info(self: Any, param: int) -> Any:
        return (param == cl.mem_info.SIZE and size_of(self)) or original(self, param)

    return get_info


def _get_item(original: Any) -> Callable[..., Any]:
    def get_item(self: Any, part: Any) -> Any:
        if hasattr(self, BLOCK) and isinstance(part, slice):
            start, stop, step = part.indices(self.size)
            if step == 1 and start < stop:
                return self.get_sub_region(start, stop - start)
            part = slice(0, 0, step)
        return original(self, part)

    return get_item


WRAPPERS = (
    (cl.Buffer, "__getitem__", _get_item),
    (cl.Buffer, "get_info", _get_info),
    # What `enqueue_copy` and `enqueue_fill_buffer` call.
    (cl._cl, "_enqueue_read_buffer", _checked(_host)),
    (cl._cl, "_enqueue_write_buffer", _checked(_host)),
    (cl._cl, "_enqueue_copy_buffer", _checked(_copy)),
    (cl._cl, "_enqueue_read_buffer_rect", _checked(_host_rectangle)),
    (cl._cl, "_enqueue_write_buffer_rect", _checked(_host_rectangle)),
    (cl._cl, "_enqueue_copy_buffer_rect", _checked(_copy_rectangle)),
    (cl._cl, "_enqueue_copy_image_to_buffer", _checked(_image)),
    (cl._cl, "_enqueue_copy_buffer_to_image", _checked(_image)),
    (cl._cl, "_enqueue_fill_buffer", _checked(_fill)),
)
