"""Runs a program beside this file under its own allocator and under Forebay, and compares what they print.

For scripts/gpu-check. It exits with 77 if the library is missing or sees no GPU.
usage: check.py torch|cupy [VARIABLE=VALUE...], the variables being for the run under Forebay
"""

import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SKIPPED = 77


def output_of(arguments, variables):
    result = subprocess.run(
        [sys.executable, *arguments], env=os.environ | variables, capture_output=True, text=True, check=False
    )
    print("$ python", *arguments, f"\n{result.stdout}{result.stderr}", flush=True)
    if result.returncode != 0:
        sys.exit(result.returncode)
    return result


def main(library, *settings):
    if importlib.util.find_spec(library) is None:
        print(f"there is no {library}")
        sys.exit(SKIPPED)
    program = str(Path(__file__).with_name(f"{library}_program.py"))
    expected = output_of([program], {})
    with tempfile.TemporaryDirectory() as folder:
        launcher = ["-m", "forebay", "--limit", "4GiB", "--trace", f"{folder}/run.csv"]
        variables = dict(each.split("=", 1) for each in settings)
        result = output_of([*launcher, program, "--forebay"], variables)
    if "on cuda:0: at most" not in result.stderr:
        sys.exit("Forebay did not serve the GPU")
    if result.stdout != expected.stdout:
        sys.exit("the results differ from those under the library's own allocator")


if __name__ == "__main__":
    main(*sys.argv[1:])
