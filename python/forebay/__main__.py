"""Runs an unchanged Python program with its array libraries' memory on Forebay's pools."""

from __future__ import annotations

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import zipimport
from importlib.machinery import ModuleSpec, PathFinder
from typing import NoReturn

from . import Error, __version__, parse_size
from ._command import PREFIX
from ._launched import LEADER, SWITCHES
from ._libraries import PLUG_INS

_TAKE_A_VALUE = ("--limit", "--spill", "--trace", "--options", "--without")

# A pair of FOREBAY_OPTIONS; commas inside quotes do not end it.
_PAIR = re.compile(r'(?:"[^"]*"|[^,])+')

_NOT_FOUND = 3
_FIND_MODULE = f"""
import importlib.util, sys
name = sys.argv[1]
try:
    spec = importlib.util.find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        spec = importlib.util.find_spec(name + ".__main__")
except ModuleNotFoundError as error:
    # What a package fails to import is the program's own error.
    spec = not (name + ".").startswith(str(error.name) + ".")
sys.exit(0 if spec else {_NOT_FOUND})
"""


def _size(text: str) -> int:
    try:
        return parse_size(text)
    except Error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the file's name is empty")
    # The program may change its directory before it starts a child.
    return os.path.abspath(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m forebay",
        usage="%(prog)s [options] (script.py | command | -m module | -c code) [arguments]",
        description=__doc__,
        epilog="The program's output and exit status are its own. Its Python children get the plug-ins too.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "--limit",
        type=_size,
        metavar="SIZE",
        help="the maximum memory on each device in each process, such as 8GiB",
    )
    add(
        "--spill",
        type=_size,
        metavar="SIZE",
        help="host memory for what would not fit, for each device in each process",
    )
    add(
        "--trace",
        type=_path,
        metavar="FILE",
        help="record allocations, for forebay report and forebay replay",
    )
    add("--force", action="store_true", help="let the recording overwrite a file that is not a recording")
    add(
        "--options",
        action="append",
        default=[],
        metavar="PAIRS",
        help="add to FOREBAY_OPTIONS, such as check=on",
    )
    add(
        "--without",
        action="append",
        default=[],
        choices=PLUG_INS,
        metavar="NAME",
        help=f"leave out one of the plug-ins {', '.join(PLUG_INS)}; may be repeated",
    )
    add(
        "--labels",
        action=argparse.BooleanOptionalAction,
        help="label blocks by source line, and record stacks and roles; on when recording",
    )
    add(
        "--no-steps",
        action="store_true",
        help="do not mark the steps of PyTorch's optimizers in the recording",
    )
    add("-q", "--quiet", action="store_true", help="print no summary")
    add("--version", action="version", version=f"forebay {__version__}")
    return parser


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Our options, and the program with its own, which argparse would take for ours."""
    position = 0
    while position < len(arguments):
        argument = arguments[position]
        if argument in ("-", "--") or argument.startswith(("-m", "-c")) or not argument.startswith("-"):
            break
        position += 2 if argument in _TAKE_A_VALUE else 1
    return arguments[:position], arguments[position:]


def _command_on_path(program: list[str]) -> list[str] | None:
    """Such as accelerate or torchrun. Its own Python finds the plug-ins as any child does."""
    name, *arguments = program[1:] if program[0] == "--" else program
    if name.startswith("-") or os.sep in name or os.path.isfile(name):
        return [name, *arguments] if _is_another_kind_of_program(name) else None
    # Python would run a folder that has a __main__.py, and a project often has one of its command's name.
    found = None if os.path.isfile(os.path.join(name, "__main__.py")) else shutil.which(name)
    return [found, *arguments] if found else None


def _is_another_kind_of_program(path: str) -> bool:
    """Such as ./train.sh or venv/bin/python, which Python would take for source code."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK)):
        return False
    with open(path, "rb") as file:
        first = file.readline(256)
    is_script = first.startswith(b"#!") and b"python" not in first and not path.endswith(".py")
    return is_script or first.startswith(b"\x7fELF")


def _missing(program: list[str]) -> str | None:
    """Python would say it only after start-up, when the recording has taken a file."""
    first, *rest = program
    if first.startswith("-m"):
        return _missing_module(first[2:] or rest[0])
    script = rest[0] if first == "--" else first
    if script == "-" or first.startswith("-c") or os.path.exists(script) or _is_in_archive(script):
        return None
    return f"cannot find the script {script}, nor a command of that name on PATH"


def _missing_module(name: str) -> str | None:
    top, *inner = name.split(".")
    spec = importlib.util.find_spec(top) if top else None
    if spec is None:
        return f"no module named {top!r}"
    if _has_file_to_run(spec, inner) or _is_found_by_importing(name):
        return None
    return f"no module named {name!r}, or it is a package with no __main__"


def _has_file_to_run(spec: ModuleSpec, inner: list[str]) -> bool:
    """Imports nothing, so that a package's own code runs only once, in the program."""
    if not inner and spec.submodule_search_locations is None:
        return True
    first, *rest = inner or ["__main__"]
    found = PathFinder.find_spec(first, list(spec.submodule_search_locations or []))
    return found is not None and _has_file_to_run(found, rest)


def _is_found_by_importing(name: str) -> bool:
    """A package may extend its path as it runs, and an editable install has a finder of its own."""
    search = subprocess.run(
        [sys.executable, *_interpreter_flags(), "-c", _FIND_MODULE, name],
        env={**os.environ, "FOREBAY_OPTIONS": ""},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    return search.returncode != _NOT_FOUND


def _is_in_archive(path: str) -> bool:
    """Python also runs a folder of a zip file, as app.zip/tool."""
    try:
        zipimport.zipimporter(path)
    except ImportError:
        return False
    return True


def _overwritten_input(pairs: str, program: list[str]) -> str | None:
    """The library judges a file by what it holds. Only the launcher knows what the program is given."""
    values = {
        key.strip(): value.strip() for key, _, value in (p.partition("=") for p in _PAIR.findall(pairs))
    }
    # Also the value in --data=FILE.
    words = [*program, *(word.partition("=")[2] for word in program)]
    for key in ("trace", "trace.out_of_memory"):
        path = values.get(key, "")
        if path.startswith('"'):
            path = path[1:-1].replace('""', '"')
        if path.endswith(".py"):
            return f"{key} would overwrite {path}; name a file such as run.csv first"
        if os.path.isfile(path) and any(os.path.isfile(w) and os.path.samefile(w, path) for w in words):
            return f"{key} would overwrite {path}, which is an input of the program; give another name"
    return None


def _interpreter_flags() -> list[str]:
    """What came before `-m forebay`, which may be written as `-um forebay` or `-mforebay` too."""
    *flags, last = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    joined = (last if last.startswith("-") else flags.pop()).partition("m")[0]
    return flags if joined == "-" else [*flags, joined]


def _environment(options: argparse.Namespace) -> dict[str, str]:
    pairs = [os.environ.get("FOREBAY_OPTIONS", ""), *options.options]
    if options.limit is not None:
        pairs.append(f"limit={options.limit}")
    if options.spill is not None:
        pairs.append(f"spill={options.spill}")
    if options.trace:
        pairs.append('trace="{}"'.format(options.trace.replace('"', '""')))
    if options.force:
        pairs.append("trace.force=on")
    all_pairs = ",".join(filter(None, pairs))
    keys = {pair.partition("=")[0].strip() for pair in all_pairs.split(",")}
    features = {
        "trace": "trace" in keys,
        "steps": "trace" in keys and not options.no_steps,
        "labels": bool(keys & {"trace", "trace.out_of_memory"}) if options.labels is None else options.labels,
        "required": bool(keys & {"limit", "trace", "trace.out_of_memory"}),
        "summary": not options.quiet,
    }
    switches = [name for name in PLUG_INS if name not in options.without]
    switches += [name for name, on in features.items() if on]
    return {
        **{name: value for name, value in os.environ.items() if name != LEADER},
        "FOREBAY_OPTIONS": all_pairs,
        SWITCHES: ",".join(switches),
        "PYTHONPATH": os.pathsep.join([str(PREFIX / "_startup"), *_python_path()]),
    }


def _python_path() -> list[str]:
    folders = [os.environ["PYTHONPATH"]] if os.environ.get("PYTHONPATH") else []
    # `-m` looks in the working directory, where the program's own interpreter will not.
    return [*folders, os.getcwd()] if PREFIX.parent == PREFIX.cwd() else folders


def main() -> NoReturn:
    """Becomes an ordinary interpreter, so the program has its own tracebacks, signals and exit status."""
    parser = _parser()
    ours, program = _split(sys.argv[1:])
    options = parser.parse_args(ours)
    if program in ([], ["--"], ["-m"], ["-c"]):
        parser.error("name the program to run: script.py, a command, -m module or -c code")
    # Only an installed package has the file that starts the plug-ins without PYTHONPATH.
    if sys.flags.no_site or (sys.flags.ignore_environment and not (PREFIX.parent / "forebay.pth").exists()):
        parser.error("python's -E, -I or -S shuts the plug-ins out; leave it out, or call their install()")
    environment = _environment(options)
    command = _command_on_path(program)
    fault = _overwritten_input(environment["FOREBAY_OPTIONS"], program) or (not command and _missing(program))
    if fault:
        parser.error(fault)
    command = command or [sys.executable, *_interpreter_flags(), *program]
    try:
        os.execve(command[0], command, environment)
    except OSError as error:
        parser.error(f"cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main()
