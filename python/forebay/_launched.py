"""What each process of a program does under `python -m forebay`, before its first line and after its last."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import shlex
import sys
from collections.abc import Callable
from types import ModuleType

from . import (
    Device,
    Error,
    Pool,
    UnsupportedError,
    _core,
    _plugin_core,
    _plugins,
    _recording,
    format_size,
    trace_has_allocations,
    trace_path,
)
from ._import_hooks import when_imported
from ._libraries import LIBRARIES, PLUG_INS, Library

SWITCHES = "FOREBAY_LAUNCHER"
"""The variable that lists, with commas between, the plug-ins and features that are on."""
LEADER = "FOREBAY_LAUNCHER_RANK"
"""The variable that gives the rank of the nearest ancestor that reports."""

_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
# Less is the interpreter and its libraries.
_NOTABLE_UNSEEN_BYTES = 64 << 20


@functools.cache
def start() -> None:
    """In a virtual environment, Python reads each .pth file twice."""
    _Process(set(os.environ[SWITCHES].split(","))).start()


class _Process:
    def __init__(self, switches: set[str]) -> None:
        self._switches = switches
        self._served: list[Library] = []
        self._rank = next(filter(None, map(os.environ.get, _RANK_VARIABLES)), "")
        # The program itself and each rank report. Their workers would only repeat them.
        self._leader = os.getpid() if os.environ.get(LEADER) != self._rank else None

    def start(self) -> None:
        if self._leader:
            os.environ[LEADER] = self._rank
            self._check_options()
            if "summary" in self._switches:
                atexit.register(self._summarise)
        if "labels" in self._switches and not _recording.label_by_source_line():
            self._say("this version of Python's frames cannot be read, so blocks get no source lines")
        if "trace" in self._switches:
            _recording.trim_at_abrupt_exits()
            if self._leader:
                _core.require_whole_recording()
        for library, hook in (("numpy", self._on_numpy), ("torch", self._on_torch), ("cupy", self._on_cupy)):
            when_imported(library, hook)
        for each in LIBRARIES:
            if each.switch in self._switches:
                when_imported(each.module, functools.partial(self._on_library, each))

    def _check_options(self) -> None:
        """Also claims the trace's own name, before any child can."""
        try:
            Device("host").default_pool()
            trace_path()
        except Error as error:
            self._say(str(error))
            # An exception would not stop the interpreter this early.
            os._exit(2)

    def _on_numpy(self, _numpy: ModuleType) -> None:
        from .numpy import install

        self._try("numpy", "NumPy keeps its own allocator", install)

    def _on_cupy(self, _cupy: ModuleType) -> None:
        from .cupy import install

        self._try("cupy", "CuPy keeps its own allocator", install)

    def _on_library(self, library: Library, _module: ModuleType) -> None:
        def install() -> None:
            if library.install():
                self._served.append(library)

        self._try(library.switch, f"{library.title} keeps its own allocator", install)

    def _on_torch(self, torch: ModuleType) -> None:
        from . import _torch_cpu, _torch_cuda

        def install_on_cuda() -> None:
            if torch.version.hip:
                raise UnsupportedError("it was built for ROCm")
            if not _torch_cuda.obstacle(torch) and (notice := _torch_cuda.install(torch, [])):
                self._say(notice)

        self._try("torch-cpu", "PyTorch keeps its own CPU allocator", lambda: _torch_cpu.install(torch, None))
        self._try("torch-cuda", "PyTorch keeps its own GPU allocator", install_on_cuda)
        self._try("steps", "steps are not marked", functools.partial(_recording.mark_optimizer_steps, torch))
        if "trace" in self._switches and _recording.labelling.is_set():
            self._try("labels", "blocks get no modules or roles", functools.partial(self._watch_roles, torch))

    def _watch_roles(self, torch: ModuleType) -> None:
        from . import _torch_roles

        _torch_roles.start(torch, self._say)
        atexit.register(_torch_roles.stop)

    def _try(self, switch: str, consequence: str, install: Callable[[], object]) -> None:
        """The program's import succeeds, unless that would break a limit or leave a recording short."""
        if switch not in self._switches:
            return
        try:
            with _plugins.installing:
                install()
        except Exception as error:
            if switch not in PLUG_INS or "required" not in self._switches:
                self._say(f"{consequence}: {error}", in_workers_too=True)
                return
            lines = (
                f"cannot limit or record this program, since {consequence}: {error}",
                f"to run it with that memory left out, pass --without {switch}",
            )
            self._say(*lines, in_workers_too=True)
            if self._leader != os.getpid():
                # A pool of workers would wait for ever for one that exits.
                raise ImportError("; ".join(lines)) from None
            # Programs catch what an import raises, and go on.
            os._exit(2)

    def _summarise(self) -> None:
        if self._leader != os.getpid():
            return
        lines, seen = [], 0
        if _plugins.host_pools:
            pool = next(iter(_plugins.host_pools.values()))
            lines.append(_describe(pool, list(_plugins.host_pools)))
            seen = pool.stats().peak_reserved_bytes
        for index in _plugins.used_gpus():
            lines.append(_describe(_plugins.gpu_pool(index), _plugins.libraries_on_gpu(index)))
        lines += [_describe(pool, [library]) for library, pool in _plugins.other_pools]
        if (index := _plugin_core.cuda_pinned_device()) >= 0:
            pool = Device(f"cuda:{index}").default_pool("pinned")
            lines.append(_describe(pool, ["PyTorch's pinned memory"]))
            seen += pool.stats().peak_reserved_bytes
        lines = lines or ["no plug-in was used in this process"]
        lines += [
            f"the program gave {each.title} another allocator, whose own memory was not limited or recorded"
            for each in self._served
            if not each.plug_in.is_installed()
        ]
        if (resident := _peak_resident_bytes()) - seen >= _NOTABLE_UNSEEN_BYTES:
            lines.append(
                f"the process had up to {format_size(resident)} resident; Forebay did not see at least"
                f" {format_size(resident - seen)} of that (code, mapped files, other allocators)"
            )
        count, message = _plugin_core.failures()
        if count:
            lines.append(f"{count} allocation{'s' * (count > 1)} failed. The last: {message}")
        with contextlib.suppress(Error):
            if (path := trace_path()) and trace_has_allocations():
                lines.append(f"recorded; see it with: forebay report {shlex.quote(os.fspath(path))}")
            elif path:
                lines.append(f"this process recorded no allocation, so any earlier recording stays in {path}")
        self._say(*lines)

    def _say(self, *lines: str, in_workers_too: bool = False) -> None:
        if not (in_workers_too or self._leader == os.getpid()) or sys.__stderr__ is None:
            return
        opening = f"forebay (rank {self._rank}): " if self._rank else "forebay: "
        with contextlib.suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()
        with contextlib.suppress(OSError, ValueError):
            # In one write, so that ranks' lines do not mix.
            sys.__stderr__.write("".join(f"{opening}{line}\n" for line in lines))
            sys.__stderr__.flush()


def _peak_resident_bytes() -> int:
    """Not from getrusage, whose figure includes what the process held before `exec`. 0 without /proc."""
    with contextlib.suppress(OSError), open("/proc/self/status", "rb") as status:
        for line in status:
            if line.startswith(b"VmHWM:"):
                return int(line.split()[1]) << 10
    return 0


def _describe(pool: Pool, libraries: list[str]) -> str:
    stats = pool.stats()
    in_use, reserved = format_size(stats.peak_in_use_bytes), format_size(stats.peak_reserved_bytes)
    names = " and ".join(filter(None, [", ".join(libraries[:-1]), *libraries[-1:]])) or "the pool"
    line = f"{names} on {pool.device.name}: at most {in_use} in use and {reserved} reserved"
    return f"{line}, and {format_size(stats.peak_spilled_bytes)} spilled" if stats.spills else line
