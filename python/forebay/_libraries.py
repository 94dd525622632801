"""The plug-ins that the launcher and `record` install when a program imports their libraries."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple


class Library(NamedTuple):
    switch: str
    """Its name for --without."""
    title: str
    module: str
    """The library's module whose import installs it."""
    has_device: Callable[[], bool]
    """Whether it could allocate on this machine."""

    @property
    def plug_in(self) -> ModuleType:
        """It has `install()` and `is_installed()`."""
        return importlib.import_module(f"{__package__}.{self.switch.replace('-', '_')}")

    def install(self) -> bool:
        """Where the library has no device, a plug-in that cannot be installed is no loss, and gives False."""
        try:
            self.plug_in.install()
        except Exception:
            if self.has_device():
                raise
            return False
        return True


def _has_cuda() -> bool:
    from . import _plugin_core

    return _plugin_core.has_cuda_driver()


def _has_opencl() -> bool:
    cl = importlib.import_module("pyopencl")
    try:
        return bool(cl.get_platforms())
    except cl.Error:
        return False


LIBRARIES = (
    Library("numba", "Numba", "numba.cuda", _has_cuda),
    Library("cuda-core", "cuda.core", "cuda.core", _has_cuda),
    Library("rmm", "RMM", "rmm", _has_cuda),
    Library("pyopencl", "PyOpenCL", "pyopencl", _has_opencl),
    Library("pyarrow", "PyArrow", "pyarrow", lambda: True),
)

PLUG_INS = ("numpy", "torch-cpu", "torch-cuda", "cupy", *(each.switch for each in LIBRARIES))
