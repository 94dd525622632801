"""A build's public names, and the lists in released/ that keep them. scripts/keep-names runs this."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

RELEASED = Path(__file__).resolve().parent / "released"


def capture(*command: object, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"FOREBAY_OPTIONS": "", "LC_ALL": "C"} | variables
    words = [str(word) for word in command]
    result = subprocess.run(words, env=environment, capture_output=True, timeout=120, check=False)
    # Text mode would change the line ends inside a trace's labels.
    return subprocess.CompletedProcess(
        words, result.returncode, result.stdout.decode(), result.stderr.decode()
    )


def output(*command: object, **variables: str) -> str:
    result = capture(*command, **variables)
    if result.returncode != 0:
        raise RuntimeError(f"{result.args} gave {result.returncode}\n{result.stderr}")
    return result.stdout


def symbols(build: Path) -> set[str]:
    """The strong ones. A weak or unique one comes and goes with inlining, and a program has its own copy."""
    table = output("nm", "--dynamic", "--defined-only", build / "lib/libforebay.so")
    return set(re.findall(r"^\w+ [TDBRi] (\S+)$", table, re.MULTILINE))


def flags(name: str, help_text: str) -> set[str]:
    """The first column of each line that describes a flag, as CLI11 and argparse print them."""
    columns = re.findall(r"^  (-.*?)(?:  |$)", help_text, re.MULTILINE)
    return {f"{name} {flag}" for column in columns for flag in re.findall(r"(?<![\w-])--?\w[\w-]*", column)}


def command(build: Path) -> set[str]:
    forebay = build / "bin/forebay"
    main_help = output(forebay, "--help")
    names = flags("forebay", main_help)
    listing = re.split(r"^subcommands:\n", main_help, flags=re.MULTILINE | re.IGNORECASE)[1].split("\n\n")[0]
    for word in re.findall(r"^  (\w+)", listing, re.MULTILINE):
        names |= {f"forebay {word}", *flags(f"forebay {word}", output(forebay, word, "--help"))}
    return names


def options(build: Path) -> set[str]:
    """As the errors for an unknown key list them."""
    library = ctypes.CDLL(str(build / "lib/libforebay.so"))
    library.forebay_last_error.restype = ctypes.c_char_p
    library.forebay_workspace_create(None, b"unknown=1", None, ctypes.byref(ctypes.c_void_p()))
    forebay = build / "bin/forebay"
    errors = {
        "workspace": library.forebay_last_error().decode(),
        "pool": capture(forebay, "replay", "--options=unknown=1", RELEASED / "recording.csv").stderr,
        "FOREBAY_OPTIONS": capture(forebay, "info", FOREBAY_OPTIONS="unknown=1").stderr,
    }
    return {
        f"{scope} {key}"
        for scope, error in errors.items()
        for key in re.findall(r"[\w.]+", error.partition("the known ones are")[2].partition("\n")[0])
    }


def python(build: Path) -> set[str]:
    cache = (build / "CMakeCache.txt").read_text()
    [interpreter] = re.findall(r"^FOREBAY_PYTHON_EXECUTABLE:INTERNAL=(.*)", cache, re.MULTILINE)
    stage = {"PYTHONPATH": str(build / "python")}
    names = output(interpreter, "-B", Path(__file__).with_name("python_names.py"), **stage).splitlines()
    return {*names, *flags("python -m forebay", output(interpreter, "-Bm", "forebay", "--help", **stage))}


def kept(kind: str) -> set[str]:
    return set((RELEASED / f"{kind}.txt").read_text().splitlines())


def readable(names: set[str]) -> str:
    return output("c++filt", "--", *sorted(names)) if names else ""


def complaints(released: set[str], present: set[str]) -> str:
    """Empty if the two agree. A name that is on no list would be free to go."""
    groups = {
        "These were released, and programs that use them would break. Bring them back": released - present,
        "These are new. If they are meant to be public for good, run scripts/keep-names": present - released,
    }
    return "".join(f"{advice}:\n{readable(names)}" for advice, names in groups.items() if names)


def keep_new_names(build: Path) -> int:
    """Only ever adds. Gives the exit status, which is 1 if a name has gone."""
    status = 0
    for find in symbols, command, options, python:
        released, present = kept(find.__name__), find(build)
        file = RELEASED / f"{find.__name__}.txt"
        file.write_text("".join(f"{name}\n" for name in sorted(released | present)))
        print(f"{file.name}: {len(present - released)} added\n{readable(present - released)}", end="")
        if gone := complaints(released | present, present):
            print(gone, end="", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(keep_new_names(Path(sys.argv[1]).resolve()))
