"""The plug-ins that the launcher and `record` install when a program imports their libraries."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import NamedTuple


class Library(NamedTuple):
    switch: str
    """Its name for --without."""
    title: str
    module: str
    """The library's module whose import installs it."""

    @property
    def plug_in(self) -> ModuleType:
        """It has `install()` and `is_installed()`."""
        return importlib.import_module(f"{__package__}.{self.switch.replace('-', '_')}")

    def refusal(self, error: Exception) -> str:
        return f"{self.title} keeps its own allocator, which is neither limited nor recorded: {error}"


# Programs import most of these without using them, as pandas does PyArrow. So one that cannot be installed
# gets a warning, where NumPy, PyTorch and CuPy would end a program that has a limit or is being recorded.
LIBRARIES = (
    Library("numba", "Numba", "numba.cuda"),
    Library("cuda-core", "cuda.core", "cuda.core"),
    Library("rmm", "RMM", "rmm"),
    Library("pyopencl", "PyOpenCL", "pyopencl"),
    Library("pyarrow", "PyArrow", "pyarrow"),
)

PLUG_INS = ("numpy", "torch-cpu", "torch-cuda", "cupy", *(each.switch for each in LIBRARIES))
