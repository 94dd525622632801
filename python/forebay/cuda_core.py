"""Puts the device memory of `cuda.core` on Forebay's pools: `forebay.cuda_core.install()`."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from . import OutOfMemory, Pool, UnsupportedError, _plugins
from .plugin import CudaAllocator

__all__ = ["install", "is_installed", "memory_resource"]

_OLDEST_VERSION = (1, 2)

_original: list[Any] = []
"""`Device.memory_resource` as it was."""
_reassigned: dict[int, Any] = {}
"""The `Device` objects that the program has since given another resource, by their ids."""


def install(*pools: Pool) -> None:
    """Makes Forebay the `memory_resource` of every `Device` in every thread, without starting CUDA.

    pools: at most one for each GPU, before its first allocation. A GPU that has none uses its default pool.

    A device that the program gives another resource keeps that, and earlier buffers stay valid where they
    are. Running out of memory raises the library's own `CUDAError`.
    """
    device_class = _library().Device
    with _plugins.installing:
        _plugins.use_gpu_pools("cuda.core", pools)
        if not _original:
            # Each thread has Device objects of its own, and making one starts CUDA, so none can be assigned.
            original = device_class.memory_resource
            device_class.memory_resource = property(_get_resource, _set_resource, doc=original.__doc__)
            _original.append(original)


def is_installed() -> bool:
    """False too if the program has since given a device another resource."""
    return bool(_original) and not _reassigned


def memory_resource(device: int = 0) -> Any:
    """A GPU's `cuda.core.MemoryResource`."""
    return _resource_of(device)


def _get_resource(device: Any) -> Any:
    chosen = device._memory_resource
    if chosen is None or (id(device) not in _reassigned and _is_default(chosen)):
        return _resource_of(device.device_id)
    return chosen


def _is_default(resource: Any) -> bool:
    """Whether the library chose it, before the plug-in was installed."""
    name = type(resource).__name__
    is_drivers_pool = name == "DeviceMemoryResource" and not resource.is_handle_owned
    return is_drivers_pool or name == "_SynchronousMemoryResource"


def _set_resource(device: Any, resource: Any) -> None:
    _original[0].fset(device, resource)
    if isinstance(resource, _Resource):
        _reassigned.pop(id(device), None)
    else:
        _reassigned[id(device)] = device


def _library() -> Any:
    core = importlib.import_module("cuda.core")
    version = core.__version__
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_VERSION:
        raise UnsupportedError(f"the plug-in needs cuda.core 1.2 or later, and this is {version}")
    if not hasattr(core.Device, "_memory_resource"):
        raise UnsupportedError(
            f"the plug-in does not know the devices of cuda.core {version}; upgrade Forebay"
        )
    return core


@functools.cache
def _resource_of(device: int) -> Any:
    core = _library()
    return type("ForebayMemoryResource", (_Resource, core.MemoryResource), {"__module__": __name__})(device)


class _Resource:
    is_device_accessible = True
    is_host_accessible = False
    is_managed = False
    is_ipc_enabled = False
    device_id = 0

    def __init__(self, device: int) -> None:
        self.device_id = device
        self._allocator = CudaAllocator("cuda.core", device)
        self._from_handle = _library().Buffer.from_handle

    def allocate(self, size: int, *, stream: Any) -> Any:
        try:
            address = self._allocator.allocate(size, stream)
        except OutOfMemory as error:
            errors = importlib.import_module("cuda.core._utils.cuda_utils")
            raise errors.CUDAError(f"CUDA_ERROR_OUT_OF_MEMORY: {error}") from None
        try:
            if stream is None:
                raise TypeError("an allocation needs a stream, such as device.default_stream")
            return self._from_handle(address, size, self, stream=stream)
        except Exception:
            self._allocator.free(address)
            raise

    def deallocate(self, ptr: Any, size: int, *, stream: Any) -> None:
        self._allocator.free(int(ptr), size, stream)

    def trim(self, min_bytes_to_keep: int = 0) -> None:
        """Gives the pool's idle memory back to the driver, unless the pool is no larger than that."""
        pool = self._allocator.pool
        if pool.stats().reserved_bytes > min_bytes_to_keep:
            pool.collect()

    def __getattr__(self, name: str) -> Any:
        """Programs tune the driver's pool through the default resource, as by its `attributes`."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(_library().DeviceMemoryResource(self.device_id), name)
