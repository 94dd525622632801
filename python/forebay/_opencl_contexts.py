"""A pool for each of PyOpenCL's contexts, and the queues that its frees wait for. This imports PyOpenCL."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import warnings
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from . import Device, Error, Pool, UnavailableError, _plugin_core, _plugins, checking, format_size

cl: Any = importlib.import_module("pyopencl")

KEY = "_forebay_context"
"""The attribute in which a queue keeps its `Context`."""

# Forebay keeps a context for the life of the process, and on a GPU each takes memory.
MOST_CONTEXTS = 32
# A pool takes no limit below its alignment.
_SMALLEST_LIMIT = 64 << 10
_OUT_OF_ORDER, _ON_DEVICE = 1, 4

_contexts: dict[int, Context] = {}
_plain_buffers: weakref.WeakSet[_Charge] = weakref.WeakSet()


class _Charge:
    """A plain buffer's share of its device's limit, for as long as the buffer keeps this."""

    def __init__(self, device: int, size: int) -> None:
        self.device, self.size = device, size


def context_of(source: Any) -> Context:
    """Takes a context or a queue, which it then knows of."""
    if isinstance(source, cl.Context):
        with _plugins.installing:
            return _contexts.get(source.int_ptr) or _contexts.setdefault(source.int_ptr, Context())
    if not isinstance(source, cl.CommandQueue):
        raise TypeError(f"expected a pyopencl.CommandQueue or Context, not {type(source).__name__}")
    context: Context | None = vars(source).get(KEY)
    if context is None:
        with _plugins.installing:
            for handle, each in list(_contexts.items()):
                each.forget_dead_queues()
                if each.is_unused():
                    del _contexts[handle]
            context = context_of(source.context)
            context.add_queue(source)
        setattr(source, KEY, context)
    return context


class Context:
    """python/plugins/opencl_allocator.cpp says how a free is ordered."""

    pool: Pool

    def __init__(self) -> None:
        self.allocate: Callable[[int], Any] | None = None
        self._native: _plugin_core.OpenClAllocator | None = None
        self._queues: dict[int, Any] = {}
        self._has_many_queues = False
        self._earlier_frees: list[Any] = []
        self._process = os.getpid()
        self._device = 0
        self._limit: int | None = None

    def is_unused(self) -> bool:
        return self.allocate is None and not self._queues

    def open(self, source: Any) -> Callable[[int], Any]:
        """Makes the pool, unless that is done, and returns its allocator."""
        with _plugins.installing:
            if self._native is None:
                self._native = self._make_pool(_as_context(source))
                self.allocate = self._native.allocate
                self._count_queues()
            return self._native.allocate

    def allocate_first(self, source: Any, size: int) -> Any:
        """For an array that asked for no allocator, and so should not fail for want of ours."""
        try:
            allocate = self.open(source)
        except Error as error:
            warnings.warn(
                f"forebay: PyOpenCL keeps its own allocator, which is not recorded: {error}",
                RuntimeWarning,
                stacklevel=1,
            )
            return self._allocate_plain(_as_context(source), size)
        return allocate(size)

    def _allocate_plain(self, context: Any, size: int) -> Any:
        """A buffer outside any pool, which still counts against the limit that the pools have."""
        self._device = context.devices[0].int_ptr
        self._limit = next((each._limit for each in list(_contexts.values()) if each._native), None)
        charge = _Charge(self._device, size)
        if self._limit and not self._admit(charge):
            gc.collect()
            if not self._admit(charge):
                message = f"{format_size(size)} more would pass the limit of {format_size(self._limit)}"
                _raise_out_of_memory(message.encode())
        buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, size)
        buffer._forebay_blocks = [charge]
        return buffer

    def _admit(self, charge: _Charge) -> bool:
        with _plugins.installing:
            fits = self._shrink_others() + charge.size <= (self._limit or 0)
            if fits:
                _plain_buffers.add(charge)
            return fits

    def add_queue(self, queue: Any) -> None:
        if queue.int_ptr in self._queues or queue.properties & _ON_DEVICE:
            return
        own = cl.CommandQueue.from_int_ptr(queue.int_ptr)
        self._queues[queue.int_ptr] = own
        self._count_queues()
        if self._earlier_frees:
            cl.enqueue_barrier(own, wait_for=self._earlier_frees)

    def forget_dead_queues(self) -> None:
        """A queue that only this holds gets no more work. Later frees wait for what it has."""
        dead = [handle for handle, queue in self._queues.items() if queue.reference_count == 1]
        if dead and (self._native is None or (self._has_many_queues and self._native.pass_markers())):
            for handle in dead:
                del self._queues[handle]

    def _count_queues(self) -> None:
        queues = list(self._queues.values())
        # Checked mode writes to a block at its free, on a queue of its own.
        many = len(queues) > 1 or any(each.properties & _OUT_OF_ORDER for each in queues) or checking()
        if many and self._native is not None and not self._has_many_queues:
            self._has_many_queues = True
            if self._native.expect_many_queues():
                # Blocks have been reused in the first queue's order, which a new queue does not follow.
                self._earlier_frees = self._markers() or []
                for each in queues:
                    each.flush()

    def _markers(self) -> list[Any] | None:
        if os.getpid() != self._process:
            return None
        return [cl.enqueue_marker(each) for each in list(self._queues.values())]

    def _make_pool(self, context: Any) -> _plugin_core.OpenClAllocator:
        if sum(each._native is not None for each in _contexts.values()) >= MOST_CONTEXTS:
            raise UnavailableError(f"the plug-in serves {MOST_CONTEXTS} contexts at most; reuse a context")
        self._device = context.devices[0].int_ptr
        device = Device(_plugin_core.opencl_wrap(context.int_ptr, self._device))
        # Programs treat an array's memory as a whole buffer. On PoCL 3.1 a sub-buffer cannot back an image,
        # and a rectangular copy of one crashes.
        self.pool = Pool(device, strategy="exact")
        self._limit = self.pool.limit
        self._take_idle_memory()
        self.pool.set_out_of_memory_handler(self._make_room)
        _plugins.other_pools.append(("PyOpenCL", self.pool))
        wrap = cl.MemoryObject.from_int_ptr
        return _plugin_core.OpenClAllocator(self.pool.c_handle, wrap, _raise_out_of_memory, self._markers)

    def _make_room(self, _size: int) -> bool:
        """As PyOpenCL does, it collects garbage: arrays in reference cycles may hold the memory."""
        before = self.pool.stats().in_use_bytes
        gc.collect()
        with _plugins.installing:
            return self._take_idle_memory() or self.pool.stats().in_use_bytes < before

    def _take_idle_memory(self) -> bool:
        """The contexts of a device share its memory and its limit. Returns whether this one gained any."""
        before = sum(each.stats().reserved_bytes for each in self._other_pools())
        share = self.pool.limit or 0
        taken = self._shrink_others()
        if self._limit:
            self.pool.set_limit(max(self._limit - taken, self.pool.stats().reserved_bytes, _SMALLEST_LIMIT))
        held = sum(each.stats().reserved_bytes for each in self._other_pools())
        return held < before or (self.pool.limit or 0) > share

    def _shrink_others(self) -> int:
        """Leaves the device's other pools only what they use. Returns how much of the limit is then taken."""
        taken = sum(each.size for each in _plain_buffers if each.device == self._device)
        for each in self._other_pools():
            each.collect()
            if self._limit:
                # Another thread may have made it grow since, and then it keeps its share.
                with contextlib.suppress(Error):
                    each.set_limit(max(each.stats().reserved_bytes, _SMALLEST_LIMIT))
                taken += each.limit or 0
        return taken

    def _other_pools(self) -> list[Pool]:
        return [
            each.pool
            for each in _contexts.values()
            if each is not self and each._native is not None and each._device == self._device
        ]


def _as_context(source: Any) -> Any:
    return source if isinstance(source, cl.Context) else source.context


def _raise_out_of_memory(message: bytes) -> NoReturn:
    status = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
    raise cl.MemoryError(cl._cl._ErrorRecord("Forebay's allocator", status, message.decode(errors="replace")))
