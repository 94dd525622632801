"""The end of the interpreter, and forks, with work and memory outstanding."""

import pytest

PROLOGUE = """
import atexit, os, sys, threading, time
import numpy as np
import forebay
stream, pool = forebay.Stream("sim"), forebay.Pool("sim")
"""

ENDINGS = {
    "exports": """
buffer = pool.buffer("1MiB")
kept = [np.asarray(buffer), np.from_dlpack(buffer), buffer.__dlpack__()]
kept += [np.asarray(forebay.Managed(64, "sim")), kept]
scope = forebay.Workspace(stream).open()
scope.__enter__()
sys.kept = np.from_dlpack(forebay.Array(3))
""",
    "a held stream": """
hold = forebay.sim.hold(stream)
hold.__enter__()
buffer = pool.buffer(8, stream=stream)
stream.call(buffer.release)
""",
    "a function that never ends": """
began = threading.Event()
def spin():
    began.set()
    while True:
        pool.stats()
stream.call(spin)
began.wait()
""",
    "a long queue": """
for _ in range(2000):
    stream.call(time.sleep, 0.002)
""",
    "daemon threads": """
def churn():
    while True:
        np.from_dlpack(pool.buffer(64, stream=stream))
        memoryview(pool.buffer(64))
        stream.synchronize()
for _ in range(4):
    threading.Thread(target=churn, daemon=True).start()
time.sleep(0.1)
""",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_program_ends_with_its_own_status(run_python, ending):
    result = run_python(f"{PROLOGUE}{ENDINGS[ending]}sys.exit(3)")
    assert result.returncode == 3, result.stderr
    # A function that is dropped unrun is the one thing that may be reported.
    assert [line for line in result.stderr.splitlines() if "was not run" not in line] == []


def test_functions_of_atexit_can_use_streams_whenever_they_were_registered(run_python):
    result = run_python(
        """
        import atexit
        atexit.register(lambda: (stream.call(print, "late"), stream.synchronize()))
        import forebay
        stream = forebay.Stream("sim")
        """
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "late\n", "")


def test_a_finaliser_that_waits_for_a_function_is_told_that_it_did_not_run(run_python):
    result = run_python(
        """
        import os, forebay
        class Last:
            def __del__(self, write=os.write, Error=forebay.CallbackError):
                self.stream.call(int)
                try:
                    self.stream.synchronize()
                except Error as error:
                    write(1, str(error).encode())
        last = Last()
        last.stream = forebay.Stream("sim")
        """
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "the interpreter is shutting down" in result.stdout


def test_a_forked_child_has_host_memory_and_streams_and_is_refused_a_devices(run_python):
    result = run_python(
        f"""{PROLOGUE}
import multiprocessing
theirs = pool.buffer(8)
def child():
    global theirs
    del theirs
    own = forebay.Stream("host")
    own.call(print, len(forebay.Pool("host").buffer(5)))
    own.synchronize()
    try:
        pool.buffer("8MiB")
    except forebay.StateError:
        print("refused")
process = multiprocessing.get_context("fork").Process(target=child)
process.start()
process.join()
sys.exit(process.exitcode)
"""
    )
    assert (result.returncode, result.stdout) == (0, "5\nrefused\n"), result.stderr
