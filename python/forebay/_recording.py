"""What Python adds to a recording: source lines and stacks, steps, and a tidy end."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import site
import sys
import sysconfig
import threading
import weakref
from types import ModuleType
from typing import Any, NoReturn

from . import _plugin_core
from ._command import PREFIX
from ._errors import Error
from ._trace import flush_trace, mark_step

# A line of these says little about what a block is for.
_ARRAY_LIBRARIES = ("numpy", "torch", "cupy", "cupyx")


labelling = threading.Event()


def label_by_source_line() -> bool:
    """False where the interpreter's frames cannot be read."""
    packages = [*site.getsitepackages(), site.getusersitepackages()]
    packages += [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
    # The first that matches counts, and packages may lie inside the standard library's folder.
    rules = [
        *(f"-{folder}/{library}/" for folder in sys.path for library in _ARRAY_LIBRARIES),
        f"-{PREFIX}/",
        *(f"?{folder}/" for folder in packages),
        f"?{sysconfig.get_path('scripts')}/",
        f"-{os.path.dirname(os.__file__)}/",
        "-<frozen ",
        "-<__array_function__",
    ]
    text = "\n".join(rule for rule in rules if "\n" not in rule).encode(errors="replace")
    atexit.register(stop_labelling)
    if _plugin_core.start_labels(sys.hexversion, text):
        labelling.set()
    return labelling.is_set()


def stop_labelling() -> None:
    labelling.clear()
    atexit.unregister(stop_labelling)
    _plugin_core.stop_labels()


def mark_optimizer_steps(torch: ModuleType) -> Any:
    """Of several optimizers that take turns, the first to step is followed for as long as it lives.

    Returns the hook's handle.
    """
    followed: weakref.ref[Any] | None = None

    def after_step(optimizer: Any, *_arguments: Any) -> None:
        nonlocal followed
        if torch.compiler.is_compiling():
            return
        if followed is None or followed() is None:
            followed = weakref.ref(optimizer)
        if followed() is optimizer:
            mark_step()

    return sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook(after_step)


def trim_at_abrupt_exits() -> None:
    """Forked workers end with os._exit, which would leave the unwritten end of their files."""
    exit_now = os._exit

    @functools.wraps(exit_now)
    def trim_and_exit(status: int) -> NoReturn:
        with contextlib.suppress(Error):
            flush_trace()
        exit_now(status)

    # Where pickle looks for it, when a program hands it to a worker.
    trim_and_exit.__module__ = "os"
    os._exit = trim_and_exit
