"""What the allocator plug-ins share: their native library, and which pool serves which library."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Iterable
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint64, c_ulong, c_void_p
from importlib.machinery import EXTENSION_SUFFIXES

from ._arguments import require
from ._command import PREFIX
from ._device import Device
from ._errors import ArgumentError, StateError
from ._pool import Pool

LIBRARY_PATH = PREFIX / f"libforebay_plugins{EXTENSION_SUFFIXES[0]}"
MOST_GPUS = 128


# The result and then the arguments of those in _shims/plugins.h that Python calls.
_SIGNATURES: dict[str, tuple[type | None, ...]] = {
    "error": (c_char_p,),
    "error_code": (c_int,),
    "ran_out_of_memory": (c_bool,),
    "failures": (c_uint64, c_char_p, c_size_t),
    "start_labels": (c_bool, c_ulong, c_char_p),
    "stop_labels": (None,),
    "use_modules": (None, c_void_p, c_void_p, c_void_p),
    "take_wishes": (c_int,),
    "name_module": (None, c_void_p, c_char_p),
    "tag": (c_size_t, c_void_p, c_size_t),
    "note_outside": (None, c_char_p, c_int, c_uint64, c_char_p),
    "numpy_handler": (c_void_p, c_void_p, c_void_p, c_bool, c_void_p),
    "host_use": (None, c_void_p),
    "cuda_use": (c_bool, c_int, c_void_p),
    "cuda_is_used": (c_bool, c_int),
    "cuda_pinned_device": (c_int,),
    "cupy_open_stream": (c_void_p, c_int, c_void_p, c_bool),
    "cupy_close_stream": (None, c_void_p),
    "cupy_allocate": (c_void_p, c_void_p, c_size_t, c_bool),
    "cupy_free": (None, c_int, c_void_p, c_void_p, c_bool),
    "cupy_free_all_blocks": (c_bool, c_int),
    "cupy_set_limit": (c_bool, c_int, c_size_t),
    "cupy_begin_capture": (c_bool, c_void_p),
    "cupy_end_capture": (None, c_void_p),
    "cupy_used_bytes": (c_size_t, c_int),
}

native = ctypes.CDLL(str(LIBRARY_PATH))
for _name, (_result, *_arguments) in _SIGNATURES.items():
    _function = getattr(native, f"forebay_plugin_{_name}")
    _function.restype, _function.argtypes = _result, _arguments

installing = threading.RLock()
# A thread that was compiling a shim at the fork does not exist in the child.
os.register_at_fork(after_in_child=installing._at_fork_reinit)  # type: ignore[attr-defined]

host_pools: dict[str, Pool] = {}
"""By the name of the library that each serves."""
gpu_libraries: list[str] = []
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
        if not native.forebay_plugin_cuda_use(index, pool.c_handle):
            raise StateError(
                f"the plug-ins use another pool on {pool.device} already, and PyTorch and CuPy share one; "
                "give the pool before that GPU's first allocation"
            )
        _gpu_pools[index] = pool


def gpu_pool(index: int) -> Pool:
    return _gpu_pools.get(index) or Device(f"cuda:{index}").default_pool()


def used_gpus() -> list[int]:
    return [index for index in range(MOST_GPUS) if native.forebay_plugin_cuda_is_used(index)]


def failures() -> tuple[int, str]:
    """How many allocations have failed, and why the last one did."""
    message = ctypes.create_string_buffer(2048)
    return native.forebay_plugin_failures(message, len(message)), message.value.decode(errors="replace")
