"""Puts RMM's device memory, which cuDF uses, on Forebay's pools: `forebay.rmm.install()`."""

from __future__ import annotations

import functools
import importlib
import os
from typing import Any

from . import Pool, StateError, UnsupportedError, _plugins
from .plugin import CudaAllocator

__all__ = ["install", "is_installed", "memory_resource"]

# For a system that does not list its GPUs, such as WSL.
_ASSUMED_GPUS = 8


def install(*pools: Pool) -> None:
    """Makes Forebay the current memory resource of every GPU, without starting CUDA.

    pools: at most one for each GPU, before its first allocation. A GPU that has none uses its default pool.

    Earlier buffers stay valid where they are. Running out of memory raises `MemoryError`, as under RMM's own
    resources. Raises `StateError` if the program has chosen another resource, such as managed memory.
    """
    rmm = importlib.import_module("rmm")
    with _plugins.installing:
        missing = {each: memory_resource(each) for each in range(_most_gpus()) if not _is_served(rmm, each)}
        for device in missing:
            if (kind := type(rmm.mr.get_per_device_resource(device))) is not rmm.mr.CudaMemoryResource:
                raise StateError(
                    f"the program has given RMM a {kind.__name__} on GPU {device}; to replace it, pass"
                    f" forebay.rmm.memory_resource({device}) to rmm.mr.set_per_device_resource"
                )
        _plugins.use_gpu_pools("RMM", pools)
        for device, resource in missing.items():
            rmm.mr.set_per_device_resource(device, resource)


def is_installed() -> bool:
    """Whether each GPU's current resource is Forebay's, or has that upstream."""
    rmm = importlib.import_module("rmm")
    return all(_is_served(rmm, device) for device in range(_most_gpus()))


def _is_served(rmm: Any, device: int) -> bool:
    resource = rmm.mr.get_per_device_resource(device)
    while hasattr(resource, "get_upstream"):
        resource = resource.get_upstream()
    return resource is memory_resource(device)


def memory_resource(device: int = 0) -> Any:
    """A GPU's `rmm.mr.DeviceMemoryResource`, as the upstream of an adaptor or for a call that takes one."""
    with _plugins.installing:
        return _resource_of(device)


# Never dropped, because RMM's C++ side keeps only a reference.
@functools.cache
def _resource_of(device: int) -> Any:
    rmm = importlib.import_module("rmm")
    # Before then, RMM's streams did not give their handles.
    if tuple(map(int, rmm.__version__.split(".")[:2])) < (25, 12):
        raise UnsupportedError(f"the plug-in needs RMM 25.12 or later, and this is {rmm.__version__}")
    allocator = CudaAllocator("RMM", device)
    return rmm.mr.CallbackMemoryResource(allocator.allocate, allocator.free)


@functools.cache
def _most_gpus() -> int:
    """Asking CUDA would forbid a fork, and fix the visible devices before the program has chosen them."""
    try:
        listed = len(os.listdir("/proc/driver/nvidia/gpus"))
    except OSError:
        listed = 0
    # A GPU that is partitioned shows as several.
    named = os.environ.get("CUDA_VISIBLE_DEVICES", "").count(",") + 1
    return min(max(listed or _ASSUMED_GPUS, named), _plugins.MOST_GPUS)
