"""Keeps a program's meaningless results from the user's files and from the network, with bubblewrap."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

_SYSTEM = {
    "bin",
    "boot",
    "dev",
    "etc",
    "lib",
    "lib32",
    "lib64",
    "proc",
    "run",
    "sbin",
    "snap",
    "sys",
    "usr",
    "var",
}
_MOST_OVERLAYS = 64
# /run has the sockets of the machine's services. Of all else there, programs need only these.
_KEPT_IN_RUN = ("/run/media", "/run/current-system")
_ADVICE = "To let the program change your files and reach the network, pass --no-sandbox"


class NoSandboxError(Exception):
    pass


class Sandbox:
    """Every file is read-only, or under an overlay whose changes end with the program."""

    def __init__(self) -> None:
        bubblewrap = shutil.which("bwrap")
        if bubblewrap is None:
            raise NoSandboxError(
                "a dry run computes garbage, so it needs a sandbox, and there is no bwrap on the path. "
                f"Install bubblewrap (Debian: apt-get install bubblewrap). {_ADVICE}"
            )
        self._bubblewrap = bubblewrap
        self.overlays = list(dict.fromkeys(_folders_to_overlay()))[-_MOST_OVERLAYS:]
        if not self._obstacle(self.overlays):
            return
        if obstacle := self._obstacle([]):
            raise NoSandboxError(
                "a dry run computes garbage, so it needs a sandbox, and bubblewrap cannot make one here "
                f"({obstacle}). A container often forbids the namespaces that it needs. {_ADVICE}"
            )
        # An old bubblewrap has no overlays, and some file systems cannot lie under one.
        self.overlays = [folder for folder in self.overlays if not self._obstacle([folder])]

    def around(self, command: list[str], writable: Path) -> list[str]:
        return [*self._start(self.overlays), "--bind", str(writable), str(writable), "--", *command]

    def _obstacle(self, overlays: list[Path]) -> str:
        trial = subprocess.run(
            [*self._start(overlays), "--", "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        return (trial.stderr.strip() or f"status {trial.returncode}") if trial.returncode else ""

    def _start(self, overlays: list[Path]) -> list[str]:
        words = [self._bubblewrap, "--unshare-all", "--cap-drop", "ALL", "--new-session", "--die-with-parent"]
        words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run"]
        words += ["--dir", "/run/tmp", "--setenv", "TMPDIR", "/run/tmp"]
        for folder in _KEPT_IN_RUN:
            words += ["--ro-bind-try", folder, folder]
        for overlay in map(str, overlays):
            words += ["--overlay-src", overlay, "--tmp-overlay", overlay]
        # A read-only mount does not stop a connection. An overlay does.
        for socket in _sockets_outside([*overlays, Path("/run"), Path("/dev")]):
            words += ["--ro-bind", "/dev/null", str(socket)]
        return [*words, "--chdir", os.getcwd()]


def _folders_to_overlay() -> Iterator[Path]:
    """The working and home folders get their own, since a user cannot copy up the folders above them."""
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    unescaped = (
        re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), line.split()[4]) for line in lines
    )
    above_mounts = {parent for mount in unescaped for parent in Path(os.fsdecode(mount)).parents}

    def without_mounts(folder: Path) -> Iterator[Path]:
        # An overlay would hide a mount below it.
        with contextlib.suppress(OSError):
            if folder.is_symlink() or not folder.is_dir():
                return
            if folder not in above_mounts:
                yield folder
                return
            for child in sorted(folder.iterdir()):
                if folder.parent != folder or child.name not in _SYSTEM:
                    yield from without_mounts(child)

    own = sorted(Path(os.path.realpath(os.path.expanduser(name))) for name in ("/var/tmp", "~", "."))
    for folder in (Path("/"), *own):
        yield from without_mounts(folder)


def _sockets_outside(folders: Iterable[Path]) -> list[Path]:
    rows = [line.split(None, 7) for line in Path("/proc/net/unix").read_bytes().splitlines()]
    named = {
        Path(os.path.realpath(os.fsdecode(row[7]))) for row in rows if row[7:] and row[7].startswith(b"/")
    }
    hidden = set(folders)
    return sorted(
        path
        for path in named
        if hidden.isdisjoint(path.parents) and os.path.exists(path) and path.is_socket()
    )
