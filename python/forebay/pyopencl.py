"""Puts PyOpenCL's arrays on Forebay's pools: `forebay.pyopencl.install()`."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from . import Pool, _plugins

__all__ = ["allocator", "install", "is_installed", "pool"]


def install() -> None:
    """Makes every `pyopencl.array.Array` that is given no allocator take its memory from Forebay.

    Call it before the program makes its queues, since a free must know all that may still use the block.
    Running out of memory raises `pyopencl.MemoryError`.
    """
    _install_hooks().set()


def is_installed() -> bool:
    """Whether arrays that are given no allocator use Forebay."""
    from . import _opencl_hooks

    return _opencl_hooks.serves_by_default.is_set()


def allocator(queue: Any) -> Callable[[int], Any]:
    """What to pass as `allocator=` for a queue or a context, in a program that does not call `install`.

    It returns a `pyopencl.Buffer` for a size. Call this for each queue that was made before its first call.
    """
    from ._opencl_contexts import allocator_of

    _install_hooks()
    return allocator_of(queue)


def pool(queue: Any) -> Pool:
    """The pool of a context, or of a queue's context.

    Once that has no queue, array or allocator left, the pool may pass to a later context.
    """
    from ._opencl_contexts import pool_of

    _install_hooks()
    return pool_of(queue)


def _install_hooks() -> threading.Event:
    from . import _opencl_hooks

    with _plugins.installing:
        _opencl_hooks.install()
    return _opencl_hooks.serves_by_default
