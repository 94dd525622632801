"""usage: python -m cuda_stand_in DRIVER COMMAND...

Runs a command on the stand-in, whose libcuda.so.1 is in the folder DRIVER. The libraries that it replaces are
those of the PyTorch, CuPy and RMM that this Python would import.
"""

import os
import sys
from pathlib import Path

from .libraries import environment

if len(sys.argv) < 3 or not Path(sys.argv[1], "libcuda.so.1").is_file():
    sys.exit(__doc__)
os.execvpe(sys.argv[2], sys.argv[2:], {**os.environ, **environment(Path(sys.argv[1]).resolve())})
