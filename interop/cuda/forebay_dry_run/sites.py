"""Which place in the program is reading a value."""

from __future__ import annotations

import dis
import os
import sys
import sysconfig
import threading
from collections.abc import Iterable
from types import FrameType

# With the stand-in's package, which is beside this one.
_OWN = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, "<frozen ")
_START = os.path.join(os.environ.get("PWD", ""), "")
_PACKAGES = ("/site-packages/", "/dist-packages/")


def _torch_folder() -> str:
    return f"{sys.modules['torch'].__path__[0]}/" if "torch" in sys.modules else _OWN


def stack() -> list[FrameType]:
    """Innermost first. Autograd's threads have no frames of their own, so they get the main thread's."""
    frames = _frames_from(sys._getframe())
    return frames or _frames_from(sys._current_frames().get(threading.main_thread().ident or 0))


def _frames_from(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        if not frame.f_code.co_filename.startswith(_OWN):
            frames.append(frame)
        frame = frame.f_back
    return frames


def is_within(frames: Iterable[FrameType], modules_of_torch: tuple[str, ...]) -> bool:
    files = tuple(_torch_folder() + module for module in modules_of_torch)
    return any(frame.f_code.co_filename in files for frame in frames)


def is_standard(file: str) -> bool:
    return file.startswith(_STANDARD) and not any(folder in file for folder in _PACKAGES)


def is_users(file: str) -> bool:
    return not (file.startswith((_torch_folder(), *_STANDARD)) or any(folder in file for folder in _PACKAGES))


def position(frame: FrameType) -> int:
    """The running instruction's offset. Python 3.11 reports another once it has specialised a call."""
    code, offset = frame.f_code.co_code, frame.f_lasti
    while dis.opname[code[offset]] == "CACHE":
        offset -= 2
    return offset + 4 if dis.opname[code[offset]] == "PRECALL" else offset


def instruction(frame: FrameType, offset: int | None = None) -> str:
    return dis.opname[frame.f_code.co_code[position(frame) if offset is None else offset]]


def caller_of_torch(frames: list[FrameType]) -> FrameType | None:
    skipped = (_torch_folder(), _OWN)
    return next((frame for frame in frames if not frame.f_code.co_filename.startswith(skipped)), None)


def site_of(frames: list[FrameType]) -> str:
    """With one caller, since a helper may test unrelated values. With all, sites would multiply."""
    outside = [frame for frame in frames if not frame.f_code.co_filename.startswith(_torch_folder())]
    chosen = dict.fromkeys([*frames[:1], *outside[:2]])
    return " ".join(
        f"{each.f_code.co_filename}:{each.f_code.co_firstlineno}+{position(each)}" for each in chosen
    )


def line_of(places: Iterable[tuple[FrameType, int]]) -> str:
    """The innermost line outside PyTorch, and the user's own line if that is another."""
    lines = []
    for frame, number in places:
        file = frame.f_code.co_filename
        if file.startswith((_torch_folder(), _OWN)) or is_standard(file):
            continue
        folder = next((folder for folder in _PACKAGES if folder in file), None)
        lines.append(f"{file.rpartition(folder)[2] if folder else file.removeprefix(_START)}:{number}")
        if folder is None:
            return lines[0] + f" (from {lines[-1]})" * (len(lines) > 1)
    return lines[0] if lines else "a line of PyTorch's own"
