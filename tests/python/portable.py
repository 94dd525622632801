"""The wheel needs only glibc 2.28, GCC 7's libstdc++ and Python. scripts/test-package runs this there."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from programs import passed, python, run, write

import forebay

PACKAGE = Path(forebay.__file__).parent
STAND_IN = PACKAGE / "lib/forebay/cuda"


def command(*words):
    words = [Path(sys.prefix, "bin/forebay"), *words]
    return passed(subprocess.run(words, capture_output=True, text=True, timeout=120, check=False)).stdout


def test_the_system_is_as_old_and_bare_as_the_wheel_allows():
    assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"
    assert "libstdc++.so.6.0.24" in Path("/proc/self/maps").read_text()
    assert not any(map(shutil.which, ("cc", "c++", "gcc", "g++")))


def test_every_library_finds_all_its_symbols_and_shares_the_systems_cpp_runtime(tmp_path):
    libraries = [each for each in PACKAGE.glob("lib/**/*.so*") if each.read_bytes().startswith(b"\x7fELF")]
    assert {"libforebay.so.0", "libcuda.so.1", "libforebay_pipes.so"} <= {each.name for each in libraries}
    for library in libraries:
        run(tmp_path, f"import ctypes, os; ctypes.CDLL({str(library)!r}, os.RTLD_NOW)")
        assert b"libstdc++.so.6\0" in library.read_bytes()
    assert not (PACKAGE.parent / "forebay.libs").exists()


def test_an_exception_crosses_the_libraries_with_its_type():
    with pytest.raises(forebay.OutOfMemory):
        forebay.Pool("sim:0", limit="8MiB").buffer("1GiB")


def test_numpy_is_recorded_by_source_line_and_reported_on(tmp_path):
    program = write(tmp_path, "import numpy\ndef make():\n    return numpy.ones(100000)\nprint(make().sum())")
    trace, page = tmp_path / "run.csv", tmp_path / "report.html"
    assert passed(python(tmp_path, "-m", "forebay", "--trace", trace, program)).stdout == "100000.0\n"
    assert "program.py:3 in make" in command("report", trace, "-o", page)
    assert "dygraph-legend" in page.read_text("utf-8")


def test_a_compressed_trace_is_replayed():
    trace = PACKAGE / "share/forebay/traces/resnet50_train_fixed.csv.gz"
    answer = json.loads(command("replay", "--device=sim:0", "--json", trace))
    assert answer["peak_live_bytes"] == 1_625_141_520


def test_a_gpu_pool_works_on_the_stand_in(tmp_path):
    program = """
        import forebay, numpy
        stream = forebay.Stream("cuda:0")
        buffer, back = forebay.Pool("cuda:0").buffer(64, "numbers", stream), numpy.zeros(8)
        forebay.copy(buffer, numpy.arange(8.0), stream=stream)
        forebay.copy(back, buffer, stream=stream)
        stream.synchronize()
        print(back.sum())
    """
    assert run(tmp_path, program, LD_LIBRARY_PATH=str(STAND_IN)).stdout == "28.0\n"


def test_the_stand_in_makes_nvidias_libraries_with_no_compiler(tmp_path):
    program = """
        import os, pathlib, sys
        from cuda_stand_in.libraries import environment
        calls = "print(CDLL('libnvidia-ml.so.1').nvmlInit(), CDLL('libnvrtc.so.13').cuInit(0))"
        variables = environment(pathlib.Path(os.environ["STAND_IN"]), pathlib.Path.cwd())
        os.execve(sys.executable, [sys.executable, "-c", f"from ctypes import CDLL; {calls}"], variables)
    """
    result = run(tmp_path, program, PYTHONPATH=str(STAND_IN / "python"), STAND_IN=str(STAND_IN))
    assert result.stdout == "0 0\n"


def test_the_pipe_layers_preprocessor_loads():
    loader = ["/lib64/ld-linux-x86-64.so.2", PACKAGE / "lib/forebay/forebay-preprocess"]
    trace = os.environ | {"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1"}
    result = subprocess.run(loader, env=trace, capture_output=True, text=True, timeout=60, check=True)
    assert "libc.so.6 => " in result.stdout
    assert "not found" not in result.stdout and result.stderr == ""
