"""PyTorch's allocators of CUDA and pinned memory."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from . import _plugin_core, _plugins, _torch_shims
from ._device import Pool
from ._errors import StateError, UnsupportedError

_LIBRARIES = ("libc10.so", "libc10_cuda.so", "libtorch_cpu.so")
# The shim tests which names these have, so that it needs no table of versions.
_INTERFACES = ("c10/cuda/CUDACachingAllocator.h", "ATen/core/CachingHostAllocator.h")


def obstacle(torch: ModuleType) -> str | None:
    """Why there are no CUDA tensors to serve. It does not start the driver, which would forbid a fork."""
    if not torch.version.cuda:
        return f"PyTorch {torch.__version__} was built without CUDA"
    return None if _plugin_core.has_cuda_driver() else "this machine has no NVIDIA driver"


def require_unstarted(torch: ModuleType) -> None:
    if "PyTorch" not in _plugins.gpu_libraries and torch.cuda.is_initialized():
        raise _too_late()


def install(torch: ModuleType, pools: Iterable[Pool]) -> str | None:
    """Returns what the user must be told of a setting, the first time."""
    _torch_shims.require_supported(torch)
    require_unstarted(torch)
    if "PyTorch" in _plugins.gpu_libraries:
        _plugins.use_gpu_pools("PyTorch", pools)
        return None
    if os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") not in ("", "0"):
        raise UnsupportedError("PYTORCH_NO_CUDA_MEMORY_CACHING asks for no pool; unset it to use Forebay's")
    backend = torch.cuda.get_allocator_backend()
    install_shim = _torch_shims.load(torch, "torch_cuda", _LIBRARIES, _cuda_headers(torch), _INTERFACES)
    _plugins.use_gpu_pools("PyTorch", pools)
    if not install_shim():
        raise _too_late()
    _plugins.gpu_libraries.append("PyTorch")
    if backend == "native":
        return None
    return f"PYTORCH_CUDA_ALLOC_CONF asks for backend:{backend}, which is ignored, since Forebay allocates"


def _too_late() -> StateError:
    return StateError(
        "PyTorch has started CUDA or has another plug-in, and cannot change its allocator now. Call "
        "forebay.torch.install() before the first use of torch.cuda, or pass cuda=False"
    )


def _cuda_headers(torch: ModuleType) -> list[Path]:
    """PyTorch's headers include the CUDA runtime's. Those of its own wheels come first."""
    packages = Path(torch.__path__[0]).parent
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    if nvcc := shutil.which("nvcc"):
        toolkits.insert(0, str(Path(nvcc).resolve().parents[1]))
    folders = [
        *sorted(packages.glob("nvidia/cu*/include")),
        *Path(sys.prefix).glob("targets/*/include"),
        *(Path(toolkit, "include") for toolkit in toolkits if toolkit),
        packages / "triton/backends/nvidia/include",
    ]
    return [folder for folder in folders if folder.is_dir()]
