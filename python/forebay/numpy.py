"""Puts NumPy's arrays on a Forebay pool: `forebay.numpy.install()`."""

from __future__ import annotations

import importlib
from typing import Any

from . import Pool, UnsupportedError, _plugin_core, _plugins

__all__ = ["install"]


def install(pool: Pool | None = None) -> Pool:
    """Makes NumPy allocate from `pool`, by default that of `host`, and returns the pool.

    It holds in every thread, present or future, for the rest of the process. Call it before or after NumPy is
    imported: earlier arrays stay valid where they are. A second call does nothing, but raises `StateError` if
    it names another pool. Running out of memory raises NumPy's own `MemoryError`.
    """
    api = _extension()._ARRAY_API
    if not _plugin_core.numpy_has_handlers(api):
        raise UnsupportedError(f"the plug-in needs NumPy from 1.22 to 2.x, and this is {_version()}")
    with _plugins.installing:
        if chosen := _plugins.new_host_pool("NumPy", pool):
            _plugin_core.install_numpy(api, chosen.c_handle, *_huge_page_switch())
            _plugins.host_pools["NumPy"] = chosen
        return _plugins.host_pools["NumPy"]


def _version() -> str:
    return str(importlib.import_module("numpy").__version__)


def _extension() -> Any:
    package = "core" if _version().startswith("1.") else "_core"
    return importlib.import_module(f"numpy.{package}._multiarray_umath")


def _huge_page_switch() -> tuple[bool, object]:
    """Its state, and the function that reads it, which the oldest releases lack."""
    core = _extension()
    if getter := getattr(core, "_get_madvise_hugepage", None):
        return getter(), getter
    on = core._set_madvise_hugepage(False)
    core._set_madvise_hugepage(on)
    return on, None
