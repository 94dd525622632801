"""What only a package that pip installed can show. scripts/test-package runs it."""

import ctypes
import importlib.metadata
import os
import subprocess
import sys
from pathlib import Path

import forebay

PACKAGE = Path(forebay.__file__).parent
COMMAND = Path(sys.prefix, "bin/forebay")


def run(*words):
    return subprocess.run(words, capture_output=True, text=True, timeout=120, check=False)


def test_it_is_in_the_environment_with_the_librarys_version():
    assert PACKAGE.is_relative_to(sys.prefix)
    assert importlib.metadata.version("forebay") == forebay.__version__
    assert (PACKAGE / "py.typed").exists()


def test_both_gpu_back_ends_are_built_in():
    states = {each.name: each.state for each in forebay.backends()}
    assert "left_out" not in (states["cuda"], states["opencl"])


def test_the_command_is_on_the_path_and_keeps_its_exit_status():
    assert "sim" in run(COMMAND, "info").stdout
    assert run(COMMAND, "replay", "no such file").returncode == 2


def test_forebay_run_finds_what_it_starts_programs_with():
    for option in ("--hip", "--pipes"):
        if option in run(COMMAND, "run", "--help").stdout:
            assert run(COMMAND, "run", option, "--", "true").returncode == 0
    program = """
import ctypes, glob, os, forebay
[path] = glob.glob(os.path.dirname(forebay.__file__) + "/lib/forebay/hip/*.so.*")
hip = ctypes.CDLL(os.path.basename(path))
block = ctypes.c_void_p()
assert hip.hipMalloc(ctypes.byref(block), ctypes.c_size_t(100)) == 0
print(forebay.find(block.value).nbytes)
"""
    result = run(COMMAND, "run", "--hip", "--", sys.executable, "-c", program)
    assert result.stdout == "100\n", result.stderr


def test_a_dry_run_finds_the_stand_in_and_gets_as_far_as_pytorch():
    result = run(COMMAND, "run", "--dry-gpu", "T4", "--", sys.executable, "-c", "")
    assert result.returncode == 2 and "has no PyTorch" in result.stderr


def test_the_launcher_records_a_trace_that_the_command_replays(tmp_path):
    script, trace = tmp_path / "script.py", tmp_path / "run.csv"
    script.write_text("import numpy; print(numpy.ones(100000).sum())")
    assert run(sys.executable, "-m", "forebay", "--trace", trace, script).stdout == "100000.0\n"
    assert ",800000," in trace.read_text()
    assert run(COMMAND, "replay", trace).returncode == 0


def test_the_launchers_limit_holds_in_an_isolated_python():
    program = "import numpy; numpy.empty(1 << 30, 'u1')"
    assert "MemoryError" in run(sys.executable, "-Im", "forebay", "--limit=64MiB", "-c", program).stderr


def test_native_code_links_the_one_library_that_python_uses(tmp_path):
    source, library = tmp_path / "client.c", tmp_path / "client.so"
    source.write_text("#include <forebay/forebay.h>\nint knows(void* p) { return !forebay_find(p, 0, 0); }")
    flags = ["-shared", "-fPIC", f"-I{PACKAGE}/include", f"-L{PACKAGE}/lib", "-lforebay"]
    built = run(os.environ.get("CC", "cc"), source, "-o", library, *flags)
    assert built.returncode == 0, built.stderr
    buffer = forebay.Pool("host").buffer(8)
    assert ctypes.CDLL(str(library)).knows(ctypes.c_void_p(buffer.address))
    assert [path.name for path in PACKAGE.glob("lib/libforebay.so.*")] == ["libforebay.so.0"]
