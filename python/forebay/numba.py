"""Puts Numba's device arrays on Forebay's pools: `forebay.numba.install()`."""

from __future__ import annotations

import importlib

from . import Pool, UnsupportedError, _plugins

__all__ = ["install", "is_installed"]


def install(*pools: Pool) -> None:
    """Makes Forebay Numba's memory manager, without starting CUDA.

    pools: at most one for each GPU, before its first allocation. A GPU that has none uses its default pool.

    Raises `StateError` once Numba has a context, or another manager. Running out of memory raises Numba's own
    `CudaAPIError`. Under Numba's simulator it does nothing.
    """
    cuda = importlib.import_module("numba.cuda")
    if _is_simulated():
        return
    built_in = getattr(cuda, "implementation", "") != "NVIDIA"
    version = "0.0" if built_in else importlib.import_module("numba_cuda").__version__
    if tuple(map(int, version.split(".")[:2])) < (0, 30):
        found = "Numba's built-in CUDA target" if built_in else version
        raise UnsupportedError(f"the plug-in needs numba-cuda 0.30 or later, and this is {found}")
    from . import _numba_manager

    with _plugins.installing:
        if not is_installed():
            _numba_manager.require_no_manager()
        _plugins.use_gpu_pools("Numba", pools)
        _numba_manager.install()


def is_installed() -> bool:
    """False too if the program has since set another manager."""
    driver = importlib.import_module("numba.cuda.cudadrv.driver")
    return _is_simulated() or getattr(driver._memory_manager, "is_forebays", False)


def _is_simulated() -> bool:
    return bool(importlib.import_module("numba.cuda").config.ENABLE_CUDASIM)
