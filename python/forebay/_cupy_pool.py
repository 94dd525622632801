"""CuPy's `MemoryPool`, over Forebay's pools."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import Error, OutOfMemory, _plugin_core, _plugins
from ._plugin_core import CupyStream

_PER_THREAD_STREAM = 2
_NO_LIMIT = 2 * sys.maxsize + 1
_UNIT = 512

_threads_own = threading.local()


def make(cuda: ModuleType, earlier: Any) -> Any:
    """CuPy is imported only by then, so this is where its class can be a base."""
    pool = type("MemoryPool", (_MemoryPool, cuda.MemoryPool), {"__module__": __name__})()
    pool._cuda, pool._earlier, pool._limits = cuda, earlier, {}
    return pool


class _MemoryPool:
    """Each method is about the current GPU.

    CuPy's own pool keeps the limits, so that it parses and checks them and its variable, and so that one
    which a program set earlier still holds. Its counters cover the arrays that were made before the plug-in.
    """

    _cuda: ModuleType
    _earlier: Any
    _limits: dict[int, int]

    # Not by CuPy's PythonFunctionAllocator, whose blocks are never freed if they die in a reference cycle.
    def malloc(self, size: int) -> Any:
        cuda = self._cuda
        device = cuda.runtime.getDevice()
        if device not in self._limits:
            _plugin_core.admit_peers()
            self._apply_limit(device)
        if hooks := cuda.memory_hook.get_memory_hooks():
            return self._allocate_with_hooks(size, device, list(hooks.values()))
        return self._allocate(size, device)

    def free_all_blocks(self, stream: object = None) -> None:
        """Idle memory belongs to no stream, so all of it goes."""
        self._earlier.free_all_blocks()
        _plugin_core.cupy_free_all_blocks(self._cuda.runtime.getDevice())

    free_all_free = free_all_blocks

    def used_bytes(self) -> int:
        used = _plugin_core.cupy_used_bytes(self._cuda.runtime.getDevice())
        return used + int(self._earlier.used_bytes())

    def free_bytes(self) -> int:
        stats = _plugins.gpu_pool(self._cuda.runtime.getDevice()).stats()
        return stats.reserved_bytes - stats.in_use_bytes + int(self._earlier.free_bytes())

    def total_bytes(self) -> int:
        return self.used_bytes() + self.free_bytes()

    def n_free_blocks(self) -> int:
        stats = _plugins.gpu_pool(self._cuda.runtime.getDevice()).stats()
        return stats.reserved_blocks - stats.in_use_blocks + int(self._earlier.n_free_blocks())

    def set_limit(self, size: int | None = None, fraction: float | None = None) -> None:
        self._earlier.set_limit(size, fraction)
        self._apply_limit(self._cuda.runtime.getDevice())

    def get_limit(self) -> int:
        return int(self._earlier.get_limit())

    def _apply_limit(self, device: int) -> None:
        limit = self.get_limit()
        left = max(limit - self._earlier.total_bytes(), 0) if limit else _NO_LIMIT
        _plugin_core.cupy_set_limit(device, left)
        self._limits[device] = limit

    def _allocate(self, size: int, device: int) -> Any:
        cuda = self._cuda
        if size == 0:
            return cuda.MemoryPointer(cuda.UnownedMemory(0, 0, None, device), 0)
        if not 0 < size <= _NO_LIMIT:
            raise OverflowError(f"cannot allocate {size} bytes")
        stream = cuda.get_current_stream(device)
        _threads_own.has_allocated = True
        home = home_of(cuda, stream, device)
        # Another library may have begun a capture there, and a graph's blocks must never move.
        capturing = stream.ptr >= _PER_THREAD_STREAM and stream.is_capturing()
        try:
            address = home.allocate(size, capturing)
        except OutOfMemory:
            address = 0
        address = address or self._allocate_again(size, device, home, capturing)
        block = _Block(cuda, address, device, stream.ptr, capturing)
        memory = cuda.UnownedMemory(address, size, block, device)
        block.size, block.memory_id = -(-size // _UNIT) * _UNIT, id(memory)
        return cuda.MemoryPointer(memory, 0)

    def _allocate_again(self, size: int, device: int, home: CupyStream, capturing: bool) -> int:
        """As CuPy's own pool does: arrays in reference cycles may hold the memory."""
        gc.collect()
        self._earlier.free_all_blocks()
        self._apply_limit(device)
        try:
            return home.allocate(size, capturing)
        except OutOfMemory as failure:
            message = str(failure)
        error = self._cuda.memory.OutOfMemoryError(size, self.total_bytes(), self._limits[device])
        error.args = (message,)
        raise error

    def _allocate_with_hooks(self, size: int, device: int, hooks: list[Any]) -> Any:
        """The hooks of an `alloc` hear of growth, which is known only afterwards."""
        figures = {"device_id": device, "size": size, "mem_size": -(-size // _UNIT) * _UNIT}
        pool, pointer = _plugins.gpu_pool(device), None
        before = pool.stats().reserved_bytes
        for hook in hooks:
            hook.malloc_preprocess(**figures)
        try:
            pointer = self._allocate(size, device)
            grown = pool.stats().reserved_bytes - before
            for hook in hooks if grown > 0 else ():
                hook.alloc_preprocess(device_id=device, mem_size=grown)
                hook.alloc_postprocess(device_id=device, mem_size=grown, mem_ptr=pointer.ptr)
            return pointer
        finally:
            address, memory_id = (0, 0) if pointer is None else (pointer.ptr, id(pointer.mem))
            for hook in hooks:
                hook.malloc_postprocess(**figures, mem_ptr=address, pmem_id=memory_id)


@functools.cache
def _shared_home(device: int, handle: int) -> CupyStream:
    return CupyStream(device, handle, False)


def _is_external(cuda: ModuleType, stream: Any) -> bool:
    return isinstance(stream, cuda.ExternalStream) or vars(stream).get("_foreign_stream_ref") is not None


def home_of(cuda: ModuleType, stream: Any, device: int) -> CupyStream:
    """A stream that dies with its object or its thread has its own, as a later one may get its handle."""
    if stream.ptr == _PER_THREAD_STREAM:
        homes = vars(_threads_own)
    elif stream.ptr < _PER_THREAD_STREAM or _is_external(cuda, stream):
        return _shared_home(device, stream.ptr)
    else:
        homes = vars(stream)
    key = f"_forebay_home_{device}"
    home: CupyStream = homes.get(key) or homes.setdefault(key, CupyStream(device, stream.ptr, True))
    return home


class _Block:
    """Frees its memory when it dies."""

    __slots__ = ("_address", "_captured", "_cuda", "_device", "_handle", "memory_id", "size")

    def __init__(self, cuda: ModuleType, address: int, device: int, handle: int, captured: bool) -> None:
        self._cuda, self._address, self._device = cuda, address, device
        self._handle, self._captured = handle, captured
        self.size = self.memory_id = 0
        # In a dead cycle, the collector could finalise it before an object that still uses its array.
        _plugin_core.hide_from_collector(self)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():
            return
        hooks = list(self._cuda.memory_hook.get_memory_hooks().values())
        if not hooks:
            self._free()
            return
        figures = {
            "device_id": self._device,
            "mem_size": self.size,
            "mem_ptr": self._address,
            "pmem_id": self.memory_id,
        }
        try:
            for hook in hooks:
                hook.free_preprocess(**figures)
        finally:
            self._free()
        for hook in hooks:
            hook.free_postprocess(**figures)

    def _free(self) -> None:
        current, external = None, True
        # Any other thread may be the driver's own, where even asking for the current stream is forbidden.
        if getattr(_threads_own, "has_allocated", False):
            # CUDA may have failed or been lost in a fork, or the current stream may not be of this GPU.
            with contextlib.suppress(RuntimeError, Error):
                stream = self._cuda.get_current_stream(self._device)
                external = stream.ptr > _PER_THREAD_STREAM and _is_external(self._cuda, stream)
                # An external stream may have been destroyed, so it is never asked anything.
                if not external or stream.ptr == self._handle:
                    current = home_of(self._cuda, stream, self._device)
        may_be_captured = self._captured and not external
        _plugin_core.cupy_free(self._device, self._address, current, may_be_captured)
