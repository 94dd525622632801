"""Numba's external memory manager. Importing this imports Numba."""

from __future__ import annotations

import contextlib
import functools
import importlib
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import Buffer, OutOfMemory, StateError, export_block, find, import_buffer
from .plugin import CudaAllocator

cuda: Any = importlib.import_module("numba.cuda")
driver: Any = importlib.import_module("numba.cuda.cudadrv.driver")

# A free takes effect only when the GPU catches up, so a host that runs ahead would fill the card. It waits
# after this many bytes, where Numba's own manager does after every ten frees.
_MOST_UNAWAITED_BYTES = 1 << 30

_TICKET_BYTES = 128

_reset_device = driver.Device.reset
_size_by_driver = driver.device_memory_size
_open_cuda_handle = cuda.open_ipc_array


def require_no_manager() -> None:
    if any(each.primary_context is not None for each in driver.driver.devices.values()):
        raise StateError(
            "Numba has a context already, and cannot change its memory manager now; call"
            " forebay.numba.install() before the first use of numba.cuda"
        )
    if driver.config.CUDA_MEMORY_MANAGER != "default":
        raise StateError("NUMBA_CUDA_MEMORY_MANAGER names another manager; unset it to use Forebay's")
    if driver._memory_manager not in (None, driver.NumbaCUDAMemoryManager):
        raise StateError(f"the program has given Numba the memory manager {driver._memory_manager.__name__}")


def install() -> None:
    driver.set_memory_manager(Manager)
    driver.Device.reset = _reset_own_memory
    cuda.open_ipc_array = _open_ipc_array
    driver.device_memory_size = _memory_size


def _memory_size(memory: Any) -> int:
    """Numba would ask the driver, whose answer includes the block's neighbours."""
    if getattr(memory, "_cuda_memsize_", None) is None and (block := find(driver.device_pointer(memory))):
        return block.nbytes
    return int(_size_by_driver(memory))


@contextlib.contextmanager
def _open_ipc_array(
    handle: Any, shape: Any, dtype: Any, strides: Any = None, offset: int = 0
) -> Iterator[Any]:
    """As Numba's function, and it also takes a ticket."""
    if len(handle) != _TICKET_BYTES:
        with _open_cuda_handle(handle, shape, dtype, strides, offset) as array:
            yield array
        return
    numpy = importlib.import_module("numpy")
    dtype = numpy.dtype(dtype)
    size = int(numpy.prod(shape)) * dtype.itemsize
    opened = TicketHandle(None, _Ticket(bytes(handle)), size, offset=offset)
    array = opened.open_array(cuda.current_context(), shape, dtype, strides)
    with contextlib.closing(opened):
        yield array


@functools.wraps(_reset_device)
def _reset_own_memory(device: Any) -> None:
    """`cuda.close()` would have the driver reset the GPU, which destroys the pool under every library."""
    if (context := device.primary_context) is not None:
        context.push()
        try:
            context.reset()
        finally:
            context.pop()


@functools.cache
def _allocator_of(device: int) -> CudaAllocator:
    return CudaAllocator("Numba", device)


class Manager(driver.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    """One for each context. Pinned, mapped and managed memory stay Numba's."""

    interface_version = 1
    is_forebays = True

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._unawaited = 0

    @functools.cached_property
    def _allocator(self) -> CudaAllocator:
        return _allocator_of(int(self.context.device.id))

    def initialize(self) -> None:
        if not self.deallocations.memory_capacity:
            self.deallocations.memory_capacity = driver.driver.cuMemGetInfo()[1]

    def memalloc(self, size: int) -> Any:
        if self._unawaited > _MOST_UNAWAITED_BYTES and not self.deallocations.is_disabled:
            self._unawaited = 0
            self.context.synchronize()
        address = self._attempt_allocation(functools.partial(self._allocate, size))
        # Numba's reference counts hold a block only weakly, so a table keeps it, as in Numba's own manager.
        self.allocations[address] = memory = driver.AutoFreePointer(
            weakref.proxy(self.context),
            driver.binding.CUdeviceptr(address),
            size,
            finalizer=functools.partial(self._free, address, size),
        )
        return memory.own()

    def _allocate(self, size: int) -> int:
        try:
            return self._allocator.allocate(size or 1)
        except OutOfMemory as error:
            raise driver.CudaAPIError(driver.binding.CUresult.CUDA_ERROR_OUT_OF_MEMORY, str(error)) from None

    def _free(self, address: int, size: int) -> None:
        self.allocations.pop(address, None)
        self._unawaited += size
        self._allocator.free(address)

    def get_memory_info(self) -> Any:
        total = driver.driver.cuMemGetInfo()[1]
        total = min(total, self._allocator.pool.limit or total)
        return driver.MemoryInfo(free=self._allocator.available_bytes(), total=total)

    def reset(self) -> None:
        super().reset()
        if self.context is not None and self._allocator.is_open:
            self._allocator.pool.collect()

    def get_ipc_handle(self, memory: Any) -> Any:
        """The array may be another library's, and so still in a pool."""
        block = find(memory.device_pointer_value or 0)
        if block is None or not block.device.abilities.virtual_memory:
            return driver.GetIpcHandleMixin.get_ipc_handle(self, memory)
        identity = self.context.device.get_device_identity()
        offset = memory.device_pointer_value - block.address
        return TicketHandle(memory, _Ticket(export_block(block.address)), memory.size, identity, offset)


class _Ticket(NamedTuple):
    """In the place of a `CUipcMemHandle`, whose bytes programs send."""

    reserved: bytes


class TicketHandle(driver.IpcHandle):  # type: ignore[misc]
    """CUDA's IPC handles cannot describe mapped pages, so an array travels by Forebay's ticket."""

    _imported: Buffer | None = None

    def open_direct(self, context: Any) -> Any:
        if self.base is not None:
            raise ValueError("opening IpcHandle from original process")
        if self._imported is not None:
            raise ValueError("IpcHandle is already opened")
        self._imported = import_buffer(self.handle.reserved)
        pointer = driver.binding.CUdeviceptr(self._imported.address + self.offset)
        return driver.MemoryPointer(weakref.proxy(context), pointer, self.size, owner=self._imported)

    def open_staged(self, context: Any) -> Any:
        source = self.open_direct(context)
        copy = context.memalloc(self.size)
        driver.device_to_device(copy, source, self.size)
        return copy

    def close(self) -> None:
        if self._imported is None:
            raise ValueError("IpcHandle not opened")
        self._imported.release()
        self._imported = None

    def __reduce__(self) -> tuple[Any, ...]:
        return TicketHandle, (None, self.handle, self.size, self.source_info, self.offset)
