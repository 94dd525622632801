"""Puts CuPy's arrays on Forebay's pools: `forebay.cupy.install()`."""

from __future__ import annotations

import gc
import importlib
import threading
from types import ModuleType
from typing import Any

from . import _errors, _plugins
from ._pool import Pool

__all__ = ["install"]

_LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2


def install(*pools: Pool) -> None:
    """Makes CuPy allocate from Forebay, on its current stream, in every thread.

    pools: at most one for each GPU, before its first allocation. A GPU that has none uses its default pool.

    Call it before or after CuPy is imported: earlier arrays stay valid where they are. Running out of memory
    raises CuPy's own `OutOfMemoryError`.
    """
    cupy = importlib.import_module("cupy")
    if cupy.cuda.runtime.is_hip:
        raise _errors.UnsupportedError("this CuPy was built for ROCm, and the plug-in needs CUDA")
    with _plugins.installing:
        _plugins.use_gpu_pools("CuPy", pools)
        allocator = _Allocator(cupy)
        cupy.cuda.set_allocator(cupy.cuda.PythonFunctionAllocator(allocator.allocate, allocator.free).malloc)
        if "CuPy" not in _plugins.gpu_libraries:
            _plugins.gpu_libraries.append("CuPy")
    # What CuPy's own pool has cached would be out of reach from now on.
    if _has_cached_memory(cupy):
        cupy.get_default_memory_pool().free_all_blocks()


def _has_cached_memory(cupy: ModuleType) -> bool:
    """Asks only once CUDA has been started by someone else, since starting it would forbid a fork."""
    try:
        return bool(cupy.cuda.driver.ctxGetCurrent())
    except RuntimeError:
        return False


class _Allocator:
    """`free` runs until the interpreter's very end, so it reads no global."""

    def __init__(self, cupy: ModuleType) -> None:
        self._cuda = cupy.cuda
        self._current_stream = cupy.cuda.get_current_stream
        self._this_thread = threading.get_ident
        self._native = _plugins.native
        # A stream is destroyed with its Python object, so each block keeps that of its own.
        self._origins: dict[int, tuple[Any, int]] = {}

    def allocate(self, size: int, device: int) -> int:
        stream = self._current_stream(device)
        address: int | None = self._native.forebay_plugin_cuda_allocate(size, device, stream.ptr)
        if not address and self._native.forebay_plugin_ran_out_of_memory():
            # As CuPy's own pool does: arrays in reference cycles may hold the memory.
            gc.collect()
            address = self._native.forebay_plugin_cuda_allocate(size, device, stream.ptr)
        if not address:
            raise self._failure(size, device)
        self._origins[address] = stream, self._this_thread()
        return address

    def free(
        self, address: int, device: int, legacy: int = _LEGACY_STREAM, per_thread: int = _PER_THREAD_STREAM
    ) -> None:
        stream, thread = self._origins.pop(address)
        if stream.ptr == per_thread and thread != self._this_thread():
            # That handle names another stream here.
            self._cuda.Device(device).synchronize()
        current = self._current_stream(device)
        if current.ptr != stream.ptr:
            self._native.forebay_plugin_cuda_record_stream(address, current.ptr or legacy)
        self._native.forebay_plugin_cuda_free(address, 0, device, stream.ptr)

    def _failure(self, size: int, device: int) -> BaseException:
        message: bytes = self._native.forebay_plugin_error()
        if not self._native.forebay_plugin_ran_out_of_memory():
            return _errors.from_native(self._native.forebay_plugin_error_code(), message)
        error: MemoryError = self._cuda.memory.OutOfMemoryError(
            size, _plugins.gpu_pool(device).stats().in_use_bytes
        )
        error.args = (message.decode(errors="replace"),)
        return error
