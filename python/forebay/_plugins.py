"""Which pool serves which library."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable

from . import ArgumentError, Device, Pool, StateError, _plugin_core
from ._arguments import require

MOST_GPUS = 128

installing = threading.RLock()
# A thread that was compiling a shim at the fork does not exist in the child.
os.register_at_fork(after_in_child=installing._at_fork_reinit)  # type: ignore[attr-defined]

host_pools: dict[str, Pool] = {}
"""By the name of the library that each serves."""
gpu_libraries: list[str] = []
"""PyTorch and CuPy, once they are installed."""
gpu_allocators: list[tuple[str, _plugin_core.CudaAllocator]] = []
"""Those of the other libraries on CUDA, with the libraries' names."""
other_pools: list[tuple[str, Pool]] = []
_gpu_pools: dict[int, Pool] = {}


def new_host_pool(library: str, pool: Pool | None) -> Pool | None:
    """The pool to install for `library`, or None if that is done already."""
    if pool is not None and require(pool, Pool, "pool").device.name != "host":
        raise ArgumentError(f"{library} needs a pool on host, and this one is on {pool.device}")
    installed = host_pools.get(library)
    if installed is None:
        return pool or Device("host").default_pool()
    if pool is not None and pool.c_handle != installed.c_handle:
        raise StateError(
            f"{library} allocates from another pool already, and a process can choose only once; "
            "give the pool to the first call, and do not run the program with python -m forebay"
        )
    return None


def gpu_index(library: str, pool: Pool) -> int:
    kind, _, index = require(pool, Pool, "a pool").device.name.partition(":")
    if kind != "cuda" or pool.memory != "device":
        raise ArgumentError(f"{library} needs the device memory of a CUDA GPU, and {pool!r} is not that")
    return int(index)


def use_gpu_pools(library: str, pools: Iterable[Pool]) -> None:
    for index, pool in [(gpu_index(library, pool), pool) for pool in pools]:
        if not _plugin_core.cuda_use(index, pool.c_handle):
            raise StateError(
                f"the plug-ins use another pool on {pool.device} already, and all libraries share one; "
                "give the pool before that GPU's first allocation"
            )
        _gpu_pools[index] = pool


def gpu_pool(index: int) -> Pool:
    return _gpu_pools.get(index) or Device(f"cuda:{index}").default_pool()


def libraries_on_gpu(index: int) -> list[str]:
    others = (name for name, each in gpu_allocators if each.device == index and each.is_open)
    return list(dict.fromkeys([*gpu_libraries, *others]))


def used_gpus() -> list[int]:
    return [index for index in range(MOST_GPUS) if _plugin_core.cuda_is_used(index)]
