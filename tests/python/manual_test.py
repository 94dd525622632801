"""Runs the manual's Python samples, and its commands that start Python. scripts/test-torch has PyTorch."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys

import pytest
from manual import commands, program_of, samples
from programs import passed, run, write

SAMPLES = [each for each in samples() if each.language == "python"]
COMMANDS = [each for each in commands() if re.match(r"python -m |torchrun ", each.code)]
NEEDS_A_GPU = re.compile(r"import .*(cupy|numba|tinygpu)|\(\"cuda:")
NEEDS_TORCH = re.compile(r"import .*torch|^torchrun")
HAS_TORCH = importlib.util.find_spec("torch") is not None
TRAINING = "import numpy; print('trained', numpy.ones(100000).sum())"


def place(sample):
    return f"{sample.page.name}:{sample.line}"


def can_run(sample):
    return not NEEDS_A_GPU.search(sample.code) and (HAS_TORCH or not NEEDS_TORCH.search(sample.code))


def require_what_it_needs(sample):
    if not can_run(sample):
        pytest.skip("it needs a GPU" if NEEDS_A_GPU.search(sample.code) else "run scripts/test-torch")


def test_there_are_samples_and_those_for_a_gpu_compile_too():
    assert SAMPLES
    assert COMMANDS
    for sample in SAMPLES:
        compile(sample.code, str(sample), "exec")


@pytest.mark.parametrize("sample", SAMPLES, ids=place)
def test_a_sample_runs_after_those_above_it_on_its_page(sample, tmp_path):
    require_what_it_needs(sample)
    so_far = [each for each in SAMPLES if each.page == sample.page and each.line <= sample.line]
    run(tmp_path, "".join(each.code for each in so_far if can_run(each)), XDG_CACHE_HOME=str(tmp_path))


@pytest.mark.parametrize("command", COMMANDS, ids=place)
def test_a_command_runs(command, tmp_path):
    require_what_it_needs(command)
    for name in "train.py", "package/train.py":
        write(tmp_path, TRAINING, name)
    start = {"python": [sys.executable], "torchrun": [sys.executable, "-m", "torch.distributed.run"]}
    # The ranks meet on any free port of this machine.
    meeting = {"PET_RDZV_BACKEND": "c10d", "PET_RDZV_ENDPOINT": "127.0.0.1:0", "PET_LOCAL_ADDR": "127.0.0.1"}
    result = subprocess.run(
        [*start[program_of(command)], *shlex.split(command.code)[1:]],
        env=os.environ | meeting,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=240,
        check=False,
    )
    assert re.search("trained 100000.0|per loop", passed(result).stdout)
