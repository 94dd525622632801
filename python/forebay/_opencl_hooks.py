"""What the plug-in wraps in PyOpenCL, which has no default allocator to set. This imports PyOpenCL."""

from __future__ import annotations

import functools
import importlib
import threading
from collections.abc import Callable
from typing import Any

from . import UnsupportedError, _plugin_core
from ._opencl_bounds import BLOCK, WRAPPERS, check_mapping, require_inside
from ._opencl_contexts import KEY, allocate_first, context_of

cl: Any = importlib.import_module("pyopencl")

serves_by_default = threading.Event()

_OLDEST_VERSION = (2025, 1)
_unmapped: list[object] = []


@functools.cache
def install() -> None:
    if cl.VERSION < _OLDEST_VERSION:
        raise UnsupportedError(f"the plug-in needs PyOpenCL 2025.1 or later, and this is {cl.VERSION_TEXT}")
    _wrap(importlib.import_module("pyopencl.array").Array, "__init__", _make_array)
    _plugin_core.disable_vectorcall(cl.CommandQueue)
    _wrap(cl.CommandQueue, "__init__", _make_queue)
    # The driver keeps an ordinary buffer for as long as any of these uses it. Here they must keep the block.
    _wrap(cl.Image, "__init__", _make_image)
    _wrap(cl, "enqueue_map_buffer", _map_buffer)
    _wrap(cl.Buffer, "get_sub_region", _get_sub_region)
    _wrap(cl.MemoryObject, "release", _release)
    for each in WRAPPERS:
        _wrap(*each)
    cl.Buffer.size = property(lambda buffer: buffer.get_info(cl.mem_info.SIZE))


def _wrap(owner: object, name: str, make_wrapper: Callable[[Any], Callable[..., Any]]) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(make_wrapper(original)))


def _make_array(original: Any) -> Callable[..., None]:
    def initialise(
        self: Any,
        cq: Any,
        shape: Any,
        dtype: Any,
        order: str = "C",
        allocator: Any = None,
        *more: Any,
        **named: Any,
    ) -> None:
        if _unmapped:
            _unmapped.clear()
        source = cq or named.get("_queue") or named.get("_context")
        context = getattr(source, KEY, None)
        if context is None and isinstance(source, cl.CommandQueue | cl.Context):
            context = context_of(source)
        if allocator is not None or context is None or not serves_by_default.is_set():
            original(self, cq, shape, dtype, order, allocator, *more, **named)
            return
        ours = context.allocate or functools.partial(allocate_first, source)
        original(self, cq, shape, dtype, order, ours, *more, **named)
        # Results inherit an allocator, even in another context.
        self.allocator = None

    return initialise


def _make_queue(original: Any) -> Callable[..., None]:
    def initialise(self: Any, *arguments: Any, **named: Any) -> None:
        original(self, *arguments, **named)
        context_of(self)

    return initialise


def _make_image(original: Any) -> Callable[..., None]:
    def initialise(self: Any, *arguments: Any, **named: Any) -> None:
        original(self, *arguments, **named)
        for each in (*arguments, *named.values()):
            if block := getattr(each, BLOCK, None):
                require_inside(each, self.width * max(self.height, 1) * self.element_size)
                self._forebay_blocks = [block]

    return initialise


class _Mapped:
    """A mapping drops its attributes before it queues the unmap, so the block waits for the next array."""

    def __init__(self, block: object) -> None:
        self._block = block

    def __del__(self, keep: Callable[[object], None] = _unmapped.append) -> None:
        keep(self._block)


def _map_buffer(original: Any) -> Callable[..., Any]:
    def map_buffer(queue: Any, buf: Any, *arguments: Any, **named: Any) -> Any:
        if block := getattr(buf, BLOCK, None):
            check_mapping(buf, *arguments, **named)
        array, event = original(queue, buf, *arguments, **named)
        if block:
            array.base._forebay_mapped = _Mapped(block)
        return array, event

    return map_buffer


def _get_sub_region(original: Any) -> Callable[..., Any]:
    def get_sub_region(self: Any, origin: int, size: int, flags: int = 0) -> Any:
        require_inside(self, origin + size)
        region = original(self, origin, size, flags)
        region._forebay_blocks = [getattr(self, BLOCK, None)]
        return region

    return get_sub_region


def _release(original: Any) -> Callable[..., None]:
    def release(self: Any) -> None:
        original(self)
        for name in (BLOCK, "_forebay_blocks"):
            vars(self).pop(name, None)

    return release
