"""PyTorch's CPU allocator."""

from __future__ import annotations

from types import ModuleType

from . import _plugin_core, _plugins, _torch_shims
from ._device import Pool
from ._errors import StateError


def install(torch: ModuleType, pool: Pool | None) -> None:
    chosen = _plugins.new_host_pool("PyTorch", pool)
    if chosen is None:
        return
    install_shim = _torch_shims.load(torch, "torch_cpu", ["libc10.so"])
    _plugin_core.host_use(chosen.c_handle)
    if not install_shim():
        raise StateError("another extension has replaced PyTorch's CPU allocator; load only one of the two")
    _plugins.host_pools["PyTorch"] = chosen
