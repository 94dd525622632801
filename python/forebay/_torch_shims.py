"""Compiles the sources in _shims/ against the installed PyTorch, once for each build of it."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import re
import shlex
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType

from . import _plugin_core
from ._command import PREFIX
from ._errors import UnavailableError, UnsupportedError

_SOURCES = PREFIX / "_shims"
_OLDEST_VERSION = (2, 3)
_COMPILE_SECONDS = 600
_OWNER_WRITES = 0o755
_COMMENT = re.compile(rb"//[^\n]*|/\*.*?\*/", re.DOTALL)


def require_supported(torch: ModuleType) -> None:
    if tuple(map(int, torch.__version__.split(".")[:2])) < _OLDEST_VERSION:
        raise UnsupportedError(f"the plug-in needs PyTorch 2.3 or later, and this is {torch.__version__}")


def load(
    torch: ModuleType,
    name: str,
    library_names: Iterable[str],
    more_headers: Iterable[Path] = (),
    interfaces: Iterable[str] = (),
) -> Callable[[], bool]:
    """The function that installs a shim. Raises `UnavailableError` if that cannot be built.

    interfaces: headers of PyTorch's. The shim's macro HAS_name is defined if one of them has that name.
    """
    require_supported(torch)
    libraries = [_loaded_library(each) for each in library_names]
    flags = ["-std=c++20", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-plt", "-w"]
    flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}")
    sources = [*sorted(_SOURCES.glob("*.[ch]*")), PREFIX / "include/forebay/detail/framework.hpp"]
    code = b"".join(each.read_bytes() for each in sources)

    def build(output: Path) -> None:
        theirs = _headers(torch, libraries[0])
        headers = [f"-I{folder}" for folder in (theirs, PREFIX / "include", *more_headers)]
        declared = b"".join((theirs / each).read_bytes() for each in interfaces if (theirs / each).is_file())
        names = set(re.findall(rb"\bHAS_(\w+)", code)) & set(re.findall(rb"\w+", _COMMENT.sub(b"", declared)))
        macros = [f"-DHAS_{each.decode()}" for each in names]
        inputs = [_SOURCES / f"{name}.cpp", *libraries, _plugin_core.__file__]
        _compile(torch, [*flags, *macros, *headers, *map(str, inputs), "-o", str(output)])

    # A development build can keep its version, so the libraries themselves count too.
    stamps = [(str(each), each.stat().st_size, each.stat().st_mtime_ns) for each in libraries]
    # The name of the library that a shim links includes the version of Python and the machine.
    ours = os.path.basename(_plugin_core.__file__)
    facts = repr([str(torch.__version__), torch.version.git_version, ours, flags, stamps])
    digest = hashlib.sha256(facts.encode() + code)
    return _load_cached(f"{name}-{digest.hexdigest()[:24]}.so", build)


def _load_cached(file_name: str, build: Callable[[Path], None]) -> Callable[[], bool]:
    with contextlib.suppress(OSError):
        return _load_trusted(_cache_folder() / file_name)
    with _work_folder() as folder, _locked(folder / f"{file_name}.lock"):
        path = folder / file_name
        # Another rank may have built it while this one waited.
        with contextlib.suppress(OSError):
            return _load_trusted(path)
        # It gets its name only once it is whole, so where locks do not work, ranks merely repeat the work.
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch, file_name)
            build(draft)
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.chmod(_OWNER_WRITES)
            draft.replace(path)
        try:
            return _plugin_core.load_shim(os.fsencode(path))
        except OSError as error:
            raise UnavailableError(
                f"cannot load the shim that was compiled for PyTorch: {error}. Set CXX to a compiler whose "
                "C++ library this Python has, or XDG_CACHE_HOME to a folder from which programs may run"
            ) from None


def _load_trusted(path: Path) -> Callable[[], bool]:
    _require_trusted(path)
    return _plugin_core.load_shim(os.fsencode(path))


def _require_trusted(path: Path) -> None:
    """XDG_CACHE_HOME may be a folder that all users share, and whoever can write a shim runs code here."""
    status = path.stat()
    if status.st_uid not in (0, os.geteuid()) or status.st_mode & stat.S_IWOTH:
        raise PermissionError(f"another user can change {path}")


def _cache_folder() -> Path:
    """Makes it if need be. Raises `OSError` if there is none that can be trusted."""
    base = os.environ.get("XDG_CACHE_HOME", "")
    folder = Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "forebay", "torch")
    if not folder.is_absolute():
        raise FileNotFoundError("this user has no home")
    for each in (folder.parent, folder):
        each.mkdir(_OWNER_WRITES, parents=True, exist_ok=True)
        _require_trusted(each)
    return folder


@contextlib.contextmanager
def _work_folder() -> Iterator[Path]:
    """The cache, or if that cannot be written or trusted, a folder for this process alone."""
    try:
        folder = _cache_folder()
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        pass
    else:
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="forebay-") as scratch:
        yield Path(scratch)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            # Unlike flock's, this lock is not kept alive by a child that another thread forks.
            fcntl.lockf(stack.enter_context(path.open("a")), fcntl.LOCK_EX)
        yield


def _loaded_library(name: str) -> Path:
    """Wheels, conda and distributions each keep it elsewhere, and it must be the one in use."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        path = Path(os.fsdecode(line.split(maxsplit=5)[-1]))
        if path.name.startswith(name) and path.is_file():
            return path
    raise UnavailableError(
        f"this PyTorch has not loaded {name}, or that was replaced since; start Python again"
    )


def _headers(torch: ModuleType, library: Path) -> Path:
    folders = [Path(torch.__path__[0], "include"), *(each / "include" for each in list(library.parents)[1:3])]
    for folder in folders:
        if (folder / "c10/core/Allocator.h").is_file():
            return folder
    raise UnavailableError(
        f"PyTorch's C++ headers are not in {' or '.join(map(str, folders))}; install its development package"
    )


def _compile(torch: ModuleType, arguments: list[str]) -> None:
    task = f"cannot compile the allocator's shim for PyTorch {torch.__version__}"
    found = [path for name in ("c++", "g++", "clang++") if (path := shutil.which(name))]
    compiler = shlex.split(os.environ.get("CXX", "")) or found[:1]
    if not compiler:
        raise UnavailableError(
            f"{task}: there is no C++ compiler. Install g++ (RHEL 8: gcc-toolset-12-gcc-c++), "
            "or name one for C++20 in CXX"
        )
    try:
        result = subprocess.run(
            [*compiler, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMPILE_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"{task}: {error}. Name a working C++ compiler in CXX") from None
    if result.returncode != 0:
        lines = result.stderr.splitlines() or [f"exit status {result.returncode}"]
        first = next((line for line in lines if "error" in line), lines[-1])
        raise UnavailableError(
            f"{task}: {compiler[0]} says: {first}. The shim needs C++20, so name another compiler in CXX; "
            "or, if this PyTorch is newer than this Forebay, upgrade Forebay"
        )
