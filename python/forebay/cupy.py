"""Puts CuPy's arrays on Forebay's pools: `forebay.cupy.install()`."""

from __future__ import annotations

import ctypes
import functools
import gc
import importlib
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import _errors, _plugins
from ._pool import Pool

__all__ = ["install"]

_LEGACY_STREAM, _PER_THREAD_STREAM = 1, 2

_native = _plugins.native
_hide_from_collector = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))


class _ThisThread(threading.local):
    """Tells threads apart. Their numbers cannot, since one that has ended leaves its number to the next."""

    def __init__(self) -> None:
        self.token = object()


_this_thread = _ThisThread()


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
        cupy.cuda.set_allocator(functools.partial(_allocate, cupy.cuda))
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


# Not by CuPy's PythonFunctionAllocator, whose blocks are never freed if they die in a reference cycle.
def _allocate(cuda: ModuleType, size: int) -> Any:
    device = cuda.runtime.getDevice()
    if size == 0:
        return cuda.MemoryPointer(cuda.UnownedMemory(0, 0, None, device), 0)
    stream = cuda.get_current_stream(device)
    address = _native.forebay_plugin_cuda_allocate(size, device, stream.ptr)
    if not address and _native.forebay_plugin_ran_out_of_memory():
        # As CuPy's own pool does: arrays in reference cycles may hold the memory.
        gc.collect()
        address = _native.forebay_plugin_cuda_allocate(size, device, stream.ptr)
    if not address:
        raise _failure(cuda, size, device)
    return cuda.MemoryPointer(
        cuda.UnownedMemory(address, size, _Block(cuda, address, device, stream), device), 0
    )


def _failure(cuda: ModuleType, size: int, device: int) -> BaseException:
    message: bytes = _native.forebay_plugin_error()
    if not _native.forebay_plugin_ran_out_of_memory():
        return _errors.from_native(_native.forebay_plugin_error_code(), message)
    in_use = _plugins.gpu_pool(device).stats().in_use_bytes
    error: MemoryError = cuda.memory.OutOfMemoryError(size, in_use)
    error.args = (message.decode(errors="replace"),)
    return error


class _Block:
    """Frees its memory when it dies. It keeps its stream, which CuPy destroys with the Python object."""

    __slots__ = ("_address", "_cuda", "_device", "_stream", "_thread")

    def __init__(self, cuda: ModuleType, address: int, device: int, stream: Any) -> None:
        self._cuda, self._address, self._device, self._stream = cuda, address, device, stream
        self._thread = _this_thread.token
        # In a dead cycle, the collector could run this one's finaliser after the stream's, or before that
        # of an object which still uses the array.
        _hide_from_collector(self)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():
            return
        handle = self._stream.ptr
        try:
            if handle == _PER_THREAD_STREAM and self._thread is not _this_thread.token:
                # That handle names another stream here.
                self._cuda.Device(self._device).synchronize()
            current = self._cuda.get_current_stream(self._device).ptr
        except RuntimeError:
            # CUDA has failed or was lost in a fork, so the memory is of no further use.
            return
        if current != handle:
            _native.forebay_plugin_cuda_record_stream(self._address, current or _LEGACY_STREAM)
        _native.forebay_plugin_cuda_free(self._address, 0, self._device, handle)
