"""`python -m forebay` puts this folder on PYTHONPATH, so that every Python of the program runs this."""

import importlib
import importlib.util
import os
import sys


def _start_forebay() -> None:
    if "FOREBAY_LAUNCHER" not in os.environ:
        return
    # A Python program may start tools that have an interpreter of their own, with no Forebay.
    if "FOREBAY_LAUNCHER_RANK" in os.environ and importlib.util.find_spec("forebay") is None:
        return
    try:
        launched = importlib.import_module("forebay._launched")
    except (ImportError, SyntaxError) as error:
        print(f"forebay: {sys.executable} runs without the plug-ins: {error}", file=sys.stderr)
    else:
        launched.start()


def _run_the_hidden_sitecustomize() -> None:
    this = sys.modules.pop("sitecustomize")
    try:
        if importlib.util.find_spec("sitecustomize") is not None:
            importlib.import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", this)


sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
try:
    _run_the_hidden_sitecustomize()
finally:
    _start_forebay()
