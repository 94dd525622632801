"""Puts CuPy's arrays on Forebay's pools: `forebay.cupy.install()`."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import Pool, UnsupportedError, _cupy_pool, _plugins
from ._plugin_core import CupyStream

__all__ = ["install"]


def install(*pools: Pool) -> None:
    """Makes CuPy allocate from Forebay, on its current stream, in every thread.

    pools: at most one for each GPU, before its first allocation. A GPU that has none uses its default pool.

    Call it before or after CuPy is imported: earlier arrays stay valid where they are. From then on
    `cupy.get_default_memory_pool()` stands for Forebay's pools. Running out of memory raises CuPy's own
    `OutOfMemoryError`.
    """
    cupy = importlib.import_module("cupy")
    if cupy.cuda.runtime.is_hip:
        raise UnsupportedError("this CuPy was built for ROCm, and the plug-in needs CUDA")
    with _plugins.installing:
        _plugins.use_gpu_pools("CuPy", pools)
        if "CuPy" not in _plugins.gpu_libraries:
            _replace_default_pool(cupy)
            _announce_captures(cupy.cuda)
            _plugins.gpu_libraries.append("CuPy")
        cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)


def _replace_default_pool(cupy: ModuleType) -> None:
    earlier = cupy.get_default_memory_pool()
    vars(cupy)["_default_memory_pool"] = _cupy_pool.make(cupy.cuda, earlier)
    # What CuPy's own pool has cached would be out of reach from now on.
    if _has_started(cupy):
        earlier.free_all_blocks()


def _has_started(cupy: ModuleType) -> bool:
    """Starting CUDA to ask would forbid a fork."""
    try:
        return bool(cupy.cuda.driver.ctxGetCurrent())
    except RuntimeError:
        return False


def _announce_captures(cuda: ModuleType) -> None:
    """A barrier that another stream's allocation took meanwhile would invalidate the capture."""
    streams = cuda.stream._BaseStream
    begin, end = streams.begin_capture, streams.end_capture

    @functools.wraps(begin)
    def begin_capture(self: Any, *arguments: Any, **options: Any) -> None:
        device = self.device_id if self.device_id >= 0 else cuda.runtime.getDevice()
        announcement = _Capture(_cupy_pool.home_of(cuda, self, device))
        try:
            begin(self, *arguments, **options)
            vars(self).setdefault("_forebay_captures", []).append(announcement)
        finally:
            # Or an error's traceback would keep it.
            del announcement

    @functools.wraps(end)
    def end_capture(self: Any) -> Any:
        try:
            return end(self)
        finally:
            del vars(self).get("_forebay_captures", [])[-1:]

    streams.begin_capture, streams.end_capture = begin_capture, end_capture


class _Capture:
    """Announces a capture for as long as it lives."""

    _home: CupyStream | None = None

    def __init__(self, home: CupyStream) -> None:
        home.begin_capture()
        self._home = home

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._home is not None and not is_finalizing():
            self._home.end_capture()
