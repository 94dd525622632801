"""Allocators that give a freed block to any stream once its own has passed the free.

That breaks what PyTorch and CuPy promise. They exist to show that the cases notice.
"""

import contextlib
import ctypes
import functools
from ctypes import CFUNCTYPE, c_int, c_size_t, c_void_p

import forebay

limit = None
_callbacks = []
_C = ctypes.CDLL("libforebay.so.0")


@functools.cache
def _pool():
    return forebay.Pool("cuda:0", limit=limit)


@contextlib.contextmanager
def _borrowed(handle):
    """Only C and C++ can borrow a stream."""
    stream = c_void_p()
    assert _C.forebay_stream_borrow(b"cuda:0", c_void_p(handle), ctypes.byref(stream)) == 0
    try:
        yield stream
    finally:
        _C.forebay_stream_destroy(stream)


def _allocate(size, _device, handle):
    block = c_void_p()
    with _borrowed(handle) as stream:
        assert (
            _C.forebay_allocate(c_void_p(_pool().c_handle), c_size_t(size), stream, ctypes.byref(block)) == 0
        )
    return block.value


def _free(block, _size, _device, handle):
    with _borrowed(handle) as stream:
        assert _C.forebay_free(c_void_p(_pool().c_handle), c_void_p(block), stream) == 0


def _record_use(block, handle):
    with _borrowed(handle) as stream:
        assert _C.forebay_record_use(c_void_p(block), stream) == 0


def _address(function, *signature):
    _callbacks.append(CFUNCTYPE(*signature)(function))
    return ctypes.cast(_callbacks[-1], c_void_p).value


def serve_torch():
    import torch

    allocator = torch._C._cuda_customAllocator(
        _address(_allocate, c_void_p, c_size_t, c_int, c_void_p),
        _address(_free, None, c_void_p, c_size_t, c_int, c_void_p),
    )
    allocator.set_record_stream_fn(_address(_record_use, None, c_void_p, c_void_p))
    allocator.set_reset_fn(_address(lambda: _pool().collect(), None))
    torch._C._cuda_changeCurrentAllocator(allocator)
    torch.cuda.memory_stats = lambda device=None: {}


def serve_cupy():
    import cupy

    class Block:
        def __init__(self, size):
            self.stream = cupy.cuda.get_current_stream()
            self.address = _allocate(size, 0, self.stream.ptr) or 0

        def __del__(self):
            _free(self.address, 0, 0, self.stream.ptr)

    def allocate(size):
        block = Block(size)
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(block.address, size, block, 0), 0)

    cupy.cuda.set_allocator(allocate)
