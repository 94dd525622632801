"""Sends the calls of a statically linked CUDA runtime, such as CuPy's or RMM's, to the stand-in's.

That runtime needs undocumented tables of the real driver, and the loader cannot replace it. So as each such
module is loaded, the start of each of its runtime functions is overwritten, in memory, with a jump. NVIDIA's
own bindings have no symbols to go by, but give other modules their functions in a table, which is refilled.

It also starts the probe of a dry run.
"""

import ctypes
import importlib.util
import json
import mmap
import os
import struct
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from types import ModuleType

_JUMP = b"\xff\x25\0\0\0\0"  # jmp *0(%rip): to the address that follows


def _address(function: object) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0  # type: ignore[arg-type]


def _overwrite(address: int, code: bytes) -> None:
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    start = address - address % mmap.PAGESIZE
    pages = ctypes.c_void_p(start), ctypes.c_size_t(address + len(code) - start)
    if protect(*pages, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC) != 0:
        raise OSError(ctypes.get_errno(), "the mock CUDA driver cannot redirect a module's runtime")
    ctypes.memmove(address, code, len(code))
    protect(*pages, mmap.PROT_READ | mmap.PROT_EXEC)


def _replacement(name: str) -> int:
    stand_in = ctypes.CDLL("libcuda.so.1")
    return _address(getattr(stand_in, name, stand_in.cuda_stand_in_unsupported))


def _refill(table: dict[str, object]) -> None:
    for name, capsule in table.items():
        if name.startswith("cuda"):
            ctypes.pythonapi.PyCapsule_SetPointer(
                ctypes.py_object(capsule), ctypes.c_void_p(_replacement(name))
            )


def _redirect_loaded(runtimes: dict[str, dict[str, int]]) -> None:
    """Takes the libraries that it has dealt with out of `runtimes`."""
    for path in list(runtimes):
        try:
            library = ctypes.CDLL(path, mode=os.RTLD_NOLOAD)
        except OSError:
            continue
        if os.uname().machine != "x86_64":
            raise ImportError(f"the mock CUDA driver can run {path} only on x86-64")
        # glibc's handle points to a link_map, which starts with the load address.
        base = ctypes.c_size_t.from_address(library._handle).value
        for name, offset in runtimes.pop(path, {}).items():
            _overwrite(base + offset, _JUMP + struct.pack("P", _replacement(name)))


def _watch_extensions(runtimes: dict[str, dict[str, int]]) -> None:
    create, execute = ExtensionFileLoader.create_module, ExtensionFileLoader.exec_module

    def create_module(self: ExtensionFileLoader, spec: ModuleSpec) -> ModuleType:
        module = create(self, spec)
        _redirect_loaded(runtimes)
        return module

    def exec_module(self: ExtensionFileLoader, module: ModuleType) -> None:
        execute(self, module)
        if self.name == "cuda.bindings.cyruntime":
            _refill(module.__pyx_capi__)

    ExtensionFileLoader.create_module = create_module  # type: ignore[method-assign]
    ExtensionFileLoader.exec_module = exec_module  # type: ignore[method-assign]


def _run_the_hidden_sitecustomize() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    this = sys.modules.pop("sitecustomize")
    try:
        if importlib.util.find_spec("sitecustomize") is not None:
            importlib.import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", this)


if "FOREBAY_DRY_RUN" in os.environ:
    importlib.import_module("forebay_dry_run.probe").start()
if _runtimes := os.environ.get("CUDA_STAND_IN_STATIC_RUNTIMES"):
    _watch_extensions(json.loads(Path(_runtimes).read_bytes()))
_run_the_hidden_sitecustomize()
