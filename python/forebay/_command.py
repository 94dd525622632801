"""What the package carries beside its modules: an install of Forebay, with bin/, lib/ and include/."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path

from ._errors import UnavailableError

# Not resolved: in a build tree this file is a link to its source, and the rest is beside the link.
PREFIX = Path(__file__).parent


def command() -> Path:
    """The `forebay` program."""
    path = PREFIX / "bin" / "forebay"
    if not path.exists():
        raise UnavailableError(f"the forebay command is not at {path}; build with -DFOREBAY_BUILD_CLI=ON")
    return path


def main() -> None:
    """The `forebay` that pip puts on the path. It becomes the real one."""
    # Python ignores these, which the program would inherit.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(command(), ["forebay", *sys.argv[1:]])
    except (OSError, UnavailableError) as error:
        print(f"forebay: {error}", file=sys.stderr)
        sys.exit(2)
