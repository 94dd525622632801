"""A pool for each of PyOpenCL's contexts, and the queues that its frees wait for. This imports PyOpenCL."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import os
import warnings
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from . import Device, Error, Pool, UnavailableError, _plugin_core, _plugins, checking, trace_path

cl: Any = importlib.import_module("pyopencl")

KEY = "_forebay_context"
"""The attribute in which a queue keeps its `Context`."""

_OUT_OF_ORDER, _ON_DEVICE = 1, 4

_contexts: dict[int, Context] = {}
_pools: list[_ContextPool] = []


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


def allocator_of(source: Any) -> Callable[[int], Any]:
    """A context keeps its pool for as long as anyone holds the result."""
    with _plugins.installing:
        return context_of(source).open(_as_context(source))


def pool_of(source: Any) -> Pool:
    with _plugins.installing:
        allocator_of(source)
        return next(each.pool for each in _pools if each.user is context_of(source))


def allocate_first(source: Any, size: int) -> Any:
    """For an array that asked for no allocator. It fails for want of ours only if that would hide memory."""
    try:
        allocate = allocator_of(source)
    except Error as error:
        message = f"PyOpenCL cannot use Forebay's allocator in this context: {error}"
        if Device("host").default_pool().limit or trace_path():
            advice = "to run with its memory neither limited nor recorded, pass --without pyopencl"
            raise UnavailableError(f"{message}; {advice}") from None
        warnings.warn(f"forebay: {message}", RuntimeWarning, stacklevel=1)
        return cl.Buffer(_as_context(source), cl.mem_flags.READ_WRITE, size)
    return allocate(size)


class _Holder:
    """Lives as long as a queue object, which cannot be referred to weakly."""


class Context:
    """python/plugins/opencl_allocator.cpp says how a free is ordered."""

    def __init__(self) -> None:
        self.allocate: Callable[[int], Any] | None = None
        self._native: _plugin_core.OpenClAllocator | None = None
        self._queues: dict[int, Any] = {}
        # One for each queue object and allocator. A driver's count of references may include old events.
        self._holders: weakref.WeakSet[object] = weakref.WeakSet()
        self._has_many_queues = False
        self._earlier_frees: list[Any] = []
        self._process = os.getpid()

    def is_unused(self) -> bool:
        return self._native is None and not self._queues

    def open(self, context: Any) -> Callable[[int], Any]:
        """Takes a pool, unless that is done, and returns its allocator."""
        if self.allocate is None:
            self._native = self._native or _take_pool(context, self).native
            # Unlike the bound method, this can be referred to weakly.
            self.allocate = functools.partial(self._native.allocate)
            self._holders.add(self.allocate)
            self._count_queues()
        return self.allocate

    def close_if_idle(self, pool: Pool) -> bool:
        """Gives up its pool if the program has no queue, allocator or array of it. It may take another."""
        self.allocate = None
        # In this order, since a thread that holds an allocator may be about to add a block.
        if self._holders or pool.stats().in_use_blocks:
            return False
        self._native, self._has_many_queues, self._earlier_frees = None, False, []
        self._queues.clear()
        return True

    def add_queue(self, queue: Any) -> None:
        queue._forebay_holder = holder = _Holder()
        self._holders.add(holder)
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
                self._earlier_frees = self.markers() or []
                for each in queues:
                    each.flush()

    def markers(self) -> list[Any] | None:
        if os.getpid() != self._process:
            return None
        return [cl.enqueue_marker(each) for each in list(self._queues.values())]


def _take_pool(context: Any, user: Context) -> _ContextPool:
    """A pool keeps its context alive, which on a GPU takes memory. So a new context takes a dead one's."""
    hardware = context.devices[0].int_ptr
    for each in _pools:
        if each.user is not None and each.user.close_if_idle(each.pool):
            each.user = None
    vacant = [each for each in _pools if each.user is None and each.hardware == hardware]
    # No other pool can move to a context that one of them still keeps.
    vacant.sort(key=lambda each: each.context != context.int_ptr)
    chosen = next((each for each in vacant if each.move_to(context.int_ptr)), None)
    if chosen is None:
        _pools.append(chosen := _ContextPool(context.int_ptr, hardware))
    chosen.user = user
    chosen.take_idle_memory(0)
    return chosen


class _ContextPool:
    """Serves one context at a time. The pools on one piece of hardware share its memory and its limit."""

    def __init__(self, context: int, hardware: int) -> None:
        self.context, self.hardware = context, hardware
        self.user: Context | None = None
        # Programs treat an array's memory as a whole buffer. On PoCL 3.1 a sub-buffer cannot back an image,
        # and a rectangular copy of one crashes.
        self.pool = Pool(_plugin_core.opencl_wrap(context, hardware), strategy="exact")
        self._limit = self.pool.limit
        self.pool.set_out_of_memory_handler(self._make_room)
        _plugins.other_pools.append(("PyOpenCL", self.pool))
        self.native = _plugin_core.OpenClAllocator(
            self.pool.c_handle, cl.MemoryObject.from_int_ptr, _raise_out_of_memory, self._markers
        )

    def move_to(self, context: int) -> bool:
        """Forgets its last user's frees. Returns whether it can serve `context`."""
        if self.native.move_to(context):
            self.context = context
        return self.context == context

    def _markers(self) -> list[Any] | None:
        return self.user.markers() if self.user else None

    def _make_room(self, size: int) -> bool:
        """As PyOpenCL does, it collects garbage: arrays in reference cycles may hold the memory."""
        before = self.pool.stats().in_use_bytes
        gc.collect()
        with _plugins.installing:
            released = self.take_idle_memory(size)
            in_use = self.pool.stats().in_use_bytes
            # Another thread may have enlarged this pool's share since the request failed.
            return released or in_use < before or in_use + size <= (self.pool.limit or 0)

    def take_idle_memory(self, size: int) -> bool:
        """Makes room for `size` more bytes, if it can. Returns whether other pools released memory."""
        others = [each for each in _pools if each is not self and each.hardware == self.hardware]
        pools = [each.pool for each in others]
        before = _reserved_by(pools)
        for pool in pools:
            pool.collect()
        if self._limit:
            # Busy pools keep a part of what is spare, or threads would take it from one another for ever.
            # Rounding it down leaves this pool enough for the request's padding.
            spare = max(self._limit - _reserved_by([self.pool, *pools]) - size, 0) // (len(others) + 1)
            spare -= spare % (64 << 10)
            for each in others:
                kept = each.pool.stats().reserved_bytes + (spare if each.user else 0)
                # Another thread may have made it grow since, and then it keeps its share.
                with contextlib.suppress(Error):
                    _limit_to(each.pool, min(kept, each.pool.limit or 0))
            _limit_to(self.pool, self._limit - sum(pool.limit or 0 for pool in pools))
        return _reserved_by(pools) < before


def _reserved_by(pools: list[Pool]) -> int:
    return sum(each.stats().reserved_bytes for each in pools)


def _limit_to(pool: Pool, size: int) -> None:
    """A pool takes no limit below what it holds, or below its alignment."""
    pool.set_limit(max(size, pool.stats().reserved_bytes, pool.device.abilities.alignment))


def _as_context(source: Any) -> Any:
    return source if isinstance(source, cl.Context) else source.context


def _raise_out_of_memory(message: bytes) -> NoReturn:
    status = cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
    raise cl.MemoryError(cl._cl._ErrorRecord("Forebay's allocator", status, message.decode(errors="replace")))
