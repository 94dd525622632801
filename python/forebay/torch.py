"""Puts PyTorch's tensors on Forebay's pools: `forebay.torch.install()`."""

from __future__ import annotations

import importlib
import warnings

from . import _plugins, _torch_cpu, _torch_cuda
from ._arguments import require
from ._device import Pool
from ._errors import ArgumentError, UnavailableError

__all__ = ["install"]


def install(*pools: Pool, cpu: bool = True, cuda: bool | None = None) -> None:
    """Makes PyTorch allocate from Forebay, in every thread, for the rest of the process.

    pools: at most one for each device. A device that has none here uses its default pool.
    cpu: whether CPU tensors are served. The first time, this compiles a shim against the installed PyTorch,
        and raises `UnavailableError` if there is no C++ compiler. Earlier tensors stay valid where they are.
    cuda: whether CUDA tensors are; by default, if PyTorch and the machine have CUDA. That takes a second
        shim, and raises `StateError` once PyTorch has started CUDA.

    Call it before or after PyTorch is imported. A second call does nothing, but raises `StateError` if it
    names another pool.
    """
    torch = importlib.import_module("torch")
    on_host = [pool for pool in pools if require(pool, Pool, "a pool").device.name == "host"]
    on_gpus = [pool for pool in pools if pool not in on_host]
    for pool in on_gpus:
        _plugins.gpu_index("PyTorch", pool)
    if len({pool.device.name for pool in pools}) != len(pools):
        raise ArgumentError("PyTorch takes one pool for each device, and two of these share one")
    if (on_host and not cpu) or (on_gpus and cuda is False):
        raise ArgumentError("a pool was given for a device that cpu=False or cuda=False leaves out")

    obstacle = None if cuda is False else _torch_cuda.obstacle(torch)
    if obstacle and (cuda or on_gpus):
        raise UnavailableError(f"cannot serve PyTorch's CUDA tensors: {obstacle}")
    on_cuda = cuda is not False and not obstacle
    with _plugins.installing:
        # First, so that a call that fails has installed nothing.
        if on_cuda:
            _torch_cuda.require_unstarted(torch)
        if cpu:
            _torch_cpu.install(torch, on_host[0] if on_host else None)
        notice = _torch_cuda.install(torch, on_gpus) if on_cuda else None
    if notice:
        warnings.warn(notice, RuntimeWarning, stacklevel=2)
