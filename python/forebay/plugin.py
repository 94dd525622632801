"""The base of a plug-in for a library on CUDA. docs/writing-a-plugin.md shows how to use it."""

from __future__ import annotations

from . import ArgumentError, Pool, _plugin_core, _plugins

__all__ = ["CudaAllocator"]


class CudaAllocator(_plugin_core.CudaAllocator):
    """One library's allocator on one GPU, over the pool that all the plug-ins share there.

    `allocate(size, stream=None)` returns an address, which is 0 for no bytes, or raises `OutOfMemory`.
    `free(address, size=0, stream=None)` gives the block back, and ignores the size. Both are thread-safe.

    A stream is a `cudaStream_t` as a number, or any object with `__cuda_stream__`. With one, the calls are
    ordered as `cudaMallocAsync` and `cudaFreeAsync` are. With none, a new block is ready for every stream,
    and a freed one is not reused until the GPU has finished all the work that it had at the free.

    It does not start CUDA before its first allocation, and it lasts as long as the process.

    library: the name that the launcher's summary shows.
    """

    def __init__(self, library: str, device: int = 0) -> None:
        if not 0 <= device < _plugins.MOST_GPUS:
            raise ArgumentError(f"a GPU's index is from 0 to {_plugins.MOST_GPUS - 1}, and {device} is not")
        super().__init__(device)
        _plugins.gpu_allocators.append((library, self))

    @property
    def pool(self) -> Pool:
        """The GPU's shared pool. Asking for it starts CUDA."""
        return _plugins.gpu_pool(self.device)
