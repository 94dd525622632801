"""What the tests share. They import the package that PYTHONPATH names: build/release/python under CTest."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import forebay


@pytest.fixture(scope="session")
def build_folder():
    """The folder whose bin/ and lib/ the package uses, and which has the stand-in drivers."""
    return (Path(forebay.__file__).parent / "lib").resolve().parent


@pytest.fixture
def run_python(tmp_path):
    """Runs a program in a new interpreter, with more variables in its environment."""

    def run(program, *, python=sys.executable, **variables):
        return subprocess.run(
            [python, "-c", textwrap.dedent(program)],
            env={**os.environ, "PYTHONPATH": str(Path(forebay.__file__).parents[1]), **variables},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    return run


@pytest.fixture(params=["host", "sim", "strict", "opencl"])
def device(request):
    """Each kind of device that this machine has. The CPU cannot touch the memory of the last two."""
    if request.param == "strict":
        return forebay.sim.add_device(strict=True)
    try:
        return forebay.Device(request.param)
    except forebay.UnavailableError as error:
        pytest.skip(str(error))
