"""Puts PyArrow's buffers, and so pandas' strings, on a Forebay pool: `forebay.pyarrow.install()`."""

from __future__ import annotations

import importlib
import os
from typing import Any

from . import Pool, StateError, UnsupportedError, _plugin_core, _plugins

__all__ = ["install", "is_installed"]

_arrow_pools: list[Any] = []


def install(pool: Pool | None = None) -> Pool:
    """Makes `pool`, by default that of `host`, PyArrow's default memory pool, and returns it.

    Earlier buffers stay valid where they are. A second call raises `StateError` if it names another pool.
    Running out of memory raises `pyarrow.ArrowMemoryError`.
    """
    arrow = importlib.import_module("pyarrow")
    for variable in ("ARROW_DEFAULT_MEMORY_POOL", "ARROW_DEBUG_MEMORY_POOL"):
        if os.environ.get(variable, "") not in ("", "none"):
            raise StateError(f"{variable} asks for one of Arrow's own pools; unset it to use Forebay's")
    with _plugins.installing:
        if chosen := _plugins.new_host_pool("PyArrow", pool):
            box = arrow.lib.__pyx_capi__.get("box_memory_pool")
            ours = box and _plugin_core.make_arrow_pool(os.fsencode(arrow.lib.__file__), box, chosen.c_handle)
            if ours is None:
                raise UnsupportedError(
                    f"the plug-in does not know the memory pool of PyArrow {arrow.__version__}; it needs"
                    " PyArrow 20 or later, or a newer Forebay"
                )
            _arrow_pools.append(ours)
            _plugins.host_pools["PyArrow"] = chosen
        arrow.set_memory_pool(_arrow_pools[0])
        return _plugins.host_pools["PyArrow"]


def is_installed() -> bool:
    """Whether PyArrow's default pool is Forebay's, or a proxy of it."""
    return bool(importlib.import_module("pyarrow").default_memory_pool().backend_name == "forebay")
