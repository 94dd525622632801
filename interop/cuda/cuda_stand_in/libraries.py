"""Makes a library for each of NVIDIA's that the installed wheels link.

Each is empty but for its name and symbol versions, and depends on the stand-in and on one library of
stubs for the functions that the stand-in lacks.
"""

import bisect
import hashlib
import importlib.util
import json
import os
import re
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

from .elf_reader import Elf
from .elf_writer import shared_library

_STARTUP = Path(__file__).with_name("startup")
_NVIDIA_LIBRARY = re.compile(r"lib(cu|nv|nccl)")
_NVIDIA_FUNCTION = re.compile(r"_*cu[a-zA-Z]*[A-Z]|nv[a-z]+[A-Z_]|nccl|nvshmem")
# Their results are values, which the stand-in does not compute. Any other stub fails.
_SUCCEEDING = ("cublas", "cudnn", "nvml", "nvrtc", "nvtx")
# A program sizes its memory by their answers, so they cannot succeed without one.
_FAILING = re.compile(r"cudnn.*(RNN|CTC|Size|Algorithm)|cublasGet(Matrix|Vector)")
_LINKED_FUNCTION = re.compile(r"cuda[A-Z]\w+|__cuda(Launch|Get|Push|Pop)\w+")
_RUNTIME_FUNCTION = re.compile(rb"(cuda[A-Z]\w+)\0")
# x86-64's `lea offset(%rip), %register`. It only looks ahead, since a false match may overlap a true one.
_ADDRESS_LOAD = re.compile(rb"(?=[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....))", re.DOTALL)
_ADDRESS_LOAD_BYTES = 7

# What the wheels find with dlopen and dlsym, which their symbol tables do not show.
_OPENED = ("libnvidia-ml.so.1", "libnvrtc.so.12", "libnvrtc.so.13")
_LOOKED_UP = (
    "nvmlDeviceGetGpuFabricInfoV",
    "nvmlDeviceGetNvLinkRemoteDeviceType",
    "nvmlDeviceGetNvLinkRemotePciInfo_v2",
    "nvmlInit",
    "nvmlInit_v2",
    "nvrtcAddNameExpression",
    "nvrtcCompileProgram",
    "nvrtcDestroyProgram",
)


def environment(driver: Path, cache: Path | None = None) -> dict[str, str]:
    """The variables that put a program on the stand-in, whose libcuda.so.1 is in `driver`."""
    folder = _cached_libraries(driver / "libcuda.so.1", cache or driver / "libraries")

    def before(variable: str, *first: object) -> str:
        return ":".join(filter(None, [*map(str, first), os.environ.get(variable)]))

    defaults = {"CUDA_STAND_IN_DEVICES": "1", "CUDA_STAND_IN_MEMORY": str(80 << 30)}
    return {
        **{name: os.environ.get(name, value) for name, value in defaults.items()},
        "CUDA_STAND_IN_DRY": "1",
        "CUDA_STAND_IN_STATIC_RUNTIMES": str(folder / "static_runtimes.json"),
        "LD_LIBRARY_PATH": before("LD_LIBRARY_PATH", folder, driver),
        # Or a wheel's RPATH would find NVIDIA's own, where they are installed.
        "LD_PRELOAD": before("LD_PRELOAD", *sorted(each.name for each in folder.glob("lib*.so.*"))),
        "PYTHONPATH": before("PYTHONPATH", _STARTUP),
        # The stand-in's empty kernels must never reach the caches that a real GPU reads.
        "CUPY_CACHE_IN_MEMORY": "1",
        "USE_PYTORCH_KERNEL_CACHE": "0",
    }


def _binaries_of(*packages: str) -> list[Path]:
    specs = filter(None, map(importlib.util.find_spec, packages))
    folders = [Path(folder) for spec in specs for folder in spec.submodule_search_locations or ()]
    return sorted(file for folder in folders for file in folder.rglob("*.so"))


def _cached_libraries(stand_in: Path, cache: Path) -> Path:
    linking, embedding = _binaries_of("torch"), _binaries_of("cupy", "cupy_backends")
    stripped = _binaries_of("librmm", "rmm")
    files = (stand_in, *sorted(Path(__file__).parent.glob("*.py")), *linking, *embedding, *stripped)
    stamps = [(str(each), each.stat().st_mtime_ns) for each in files]
    folder = cache / hashlib.sha256(repr(stamps).encode()).hexdigest()[:24]
    if folder.is_dir():
        return folder
    cache.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=cache))
    try:
        _build_libraries(draft, stand_in, linking)
        runtimes = {str(each.resolve()): _named_functions(each) for each in embedding}
        runtimes |= {str(each.resolve()): _stripped_functions(each) for each in stripped}
        found = {path: functions for path, functions in runtimes.items() if functions}
        (draft / "static_runtimes.json").write_text(json.dumps(found))
        draft.rename(folder)
    except OSError:
        # Another process may have been quicker.
        if not folder.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return folder


def _needed_libraries(files: dict[str, Elf]) -> dict[str, set[str]]:
    """The symbol versions that are wanted of each of NVIDIA's, unless the wheel brings it."""
    versions: dict[str, set[str]] = defaultdict(set, {name: set() for name in _OPENED})
    for file in files.values():
        for name, wanted in file.needed().items():
            versions[name] |= wanted
    present = {"libcuda.so.1", *map(os.path.basename, files)}
    return {
        name: each for name, each in versions.items() if _NVIDIA_LIBRARY.match(name) and name not in present
    }


def _build_libraries(folder: Path, stand_in: Path, paths: list[Path]) -> None:
    files = {str(each): Elf(each) for each in paths}
    wanted = {name for file in files.values() for name in file.dynamic_symbols(defined=False)}
    missing = {*filter(_NVIDIA_FUNCTION.match, wanted), *_LOOKED_UP}.difference(
        *(file.dynamic_symbols(defined=True) for file in (Elf(stand_in), *files.values()))
    )
    succeeds = {name: name.startswith(_SUCCEEDING) and not _FAILING.match(name) for name in sorted(missing)}
    stubs = "libcuda_stand_in_stubs.so"
    (folder / stubs).write_bytes(shared_library(stubs, [stand_in.name], stubs=succeeds))
    for name, versions in _needed_libraries(files).items():
        (folder / name).write_bytes(shared_library(name, [stand_in.name, stubs], versions))


def _named_functions(file: Path) -> dict[str, int]:
    """The addresses of the runtime's functions in a library that has it linked in."""
    functions = Elf(file).local_functions()
    return {name: address for name, address in functions.items() if _LINKED_FUNCTION.fullmatch(name)}


def _stripped_functions(file: Path) -> dict[str, int]:
    """The same without a symbol table. Each function loads its own name, to tell profilers of the call.

    It takes an offset in the file for an address, as holds for code and constants in GNU ld's output.
    """
    code = file.read_bytes()
    loads = {}
    for load in _ADDRESS_LOAD.finditer(code):
        target = load.start() + _ADDRESS_LOAD_BYTES + int.from_bytes(load[1], "little", signed=True)
        if name := _RUNTIME_FUNCTION.match(code, max(target, 0)):
            loads[name[1].decode()] = load.start()
    if "cudaGetDevice" not in loads:
        return {}
    starts = Elf(file).function_starts()
    return {name: starts[bisect.bisect(starts, place) - 1] for name, place in loads.items()}
