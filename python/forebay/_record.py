"""`with forebay.record(...)`: a recording of one part of a running program."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from types import ModuleType

from . import _core
from ._arguments import Size
from ._errors import ArgumentError, Error, StateError
from ._import_hooks import when_imported
from ._libraries import LIBRARIES, PLUG_INS, Library
from ._trace import FilePath, Report, encoded_path, flush_trace, report

# What the recording that is running does with each library as it is imported.
_on_import: dict[str, Callable[[ModuleType], None]] = {}


class Recording:
    """What `record` gives."""

    __slots__ = ("_path",)

    def __init__(self, path: Path) -> None:
        self._path = path

    @property
    def path(self) -> Path:
        """The file, with a suffix if the process is one of several ranks."""
        return self._path

    def report(self, *, fit: bool = True, source: str | None = None, limit: Size | None = None) -> Report:
        """As `forebay.report`, of what has been recorded so far."""
        flush_trace()
        return report(self._path, fit=fit, source=source, limit=limit)

    def __repr__(self) -> str:
        return f"<forebay.Recording in {os.fspath(self._path)!r}>"


@contextlib.contextmanager
def record(
    path: FilePath, *, force: bool = False, steps: bool = True, without: Collection[str] = ()
) -> Iterator[Recording]:
    """Records every pool and thread of the process inside the `with` block, with stacks, modules and roles.

    It installs the plug-in of each library that the program imports, and they stay.

    force: also replace a file that is no earlier recording.
    steps: mark the steps of PyTorch's optimizers.
    without: plug-ins to leave out, by the names of the launcher's --without.

    Raises `StateError` if the process is being recorded already, or PyTorch has started CUDA on its own
    allocator. At the end it raises `Error` if the file lacks rows, as after a full disk.
    """
    from . import _recording

    without = [without] if isinstance(without, str) else list(without)
    if unknown := [name for name in without if name not in PLUG_INS]:
        raise ArgumentError(
            f"there is no plug-in {unknown[0]!r} to leave out; they are {', '.join(PLUG_INS)}"
        )
    encoded = encoded_path(path)
    # First, so that a plug-in that fails leaves an earlier recording as it was.
    for library in ("numpy", "torch", "cupy"):
        if sys.modules.get(library):
            serve(library, without)
    taken = Path(os.fsdecode(_core.start_recording(encoded, bool(force))))
    try:
        with contextlib.ExitStack() as ends:
            if not _recording.labelling.is_set():
                ends.callback(_recording.stop_labelling)
                if not _recording.label_by_source_line():
                    _warn("this version of Python's frames cannot be read, so blocks get no stacks")
            _follow_libraries(ends, without, steps)
            yield Recording(taken)
    finally:
        whole = _core.stop_recording()
    if not whole:
        raise Error(f"the recording in {taken} is not whole; make room for it, or record elsewhere")


def serve(library: str, without: Collection[str] = ()) -> None:
    """Installs a library's plug-in, unless that is done."""
    plug_in = importlib.import_module(f"{__package__}.{library}")
    if library != "torch":
        if library not in without:
            plug_in.install()
        return
    try:
        plug_in.install(cpu="torch-cpu" not in without, cuda=False if "torch-cuda" in without else None)
    except StateError as error:
        raise StateError(
            f'cannot record PyTorch: {error}. To record without the GPU, give record without=["torch-cuda"]'
        ) from None


def _follow_libraries(ends: contextlib.ExitStack, without: Collection[str], steps: bool) -> None:
    from . import _recording, _torch_roles

    def on_import(library: str, module: ModuleType) -> None:
        serve(library, without)
        if library != "torch":
            return
        if steps:
            ends.callback(_recording.mark_optimizer_steps(module).remove)
        if _recording.labelling.is_set():
            ends.callback(_torch_roles.stop)
            _torch_roles.start(module, _warn, late=True)

    ends.callback(_on_import.clear)
    for library in ("numpy", "torch", "cupy"):
        if module := sys.modules.get(library):
            on_import(library, module)
        else:
            _on_import[library] = functools.partial(on_import, library)
            _await_import(library)
    for each in (each for each in LIBRARIES if each.switch not in without):
        if module := sys.modules.get(each.module):
            _serve_if_possible(each, module)
        else:
            _on_import[each.module] = functools.partial(_serve_if_possible, each)
            _await_import(each.module)


def _serve_if_possible(library: Library, _module: ModuleType) -> None:
    try:
        if not library.plug_in.is_installed():
            library.install()
    except Exception as error:
        _warn(f"{library.title} keeps its own allocator, which is neither limited nor recorded: {error}")


@functools.cache
def _await_import(library: str) -> None:
    when_imported(library, lambda module: _on_import[library](module) if library in _on_import else None)


def _warn(message: str) -> None:
    warnings.warn(f"forebay: {message}", RuntimeWarning, stacklevel=2)
