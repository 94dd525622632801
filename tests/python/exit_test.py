"""The end of the interpreter, and forks, with work and memory outstanding."""

import pytest
from programs import run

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
    "a reader whose writer has gone": """
stream.launch(list, writes=[forebay.Pipe(4, "int32")])
stream.call(int)
""",
    "a long queue": """
for _ in range(2000):
    stream.call(int)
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
    assert (result.returncode, result.stderr) == (3, "")


@pytest.mark.parametrize("ending", ["", "sys.exit(3)", "1 / 0"])
def test_queued_functions_run_before_the_program_ends(run_python, ending):
    result = run_python(
        f"""{PROLOGUE}
hold = forebay.sim.hold(stream)
hold.__enter__()
stream.call(print, "first")
stream.launch(lambda: print("second"))
{ending}"""
    )
    assert result.stdout == "first\nsecond\n"


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_they_run_before_a_worker_ends_and_it_does_not_wait_for_its_parents(tmp_path, method):
    program = f"""
        import multiprocessing, forebay
        kept = []
        def work():
            stream = forebay.Stream("host")
            kept.append(forebay.sim.hold(stream))
            kept[0].__enter__()
            stream.call(print, "worker")
        if __name__ == "__main__":
            stream = forebay.Stream("host")
            with forebay.sim.hold(stream):
                stream.call(print, "parent")
                worker = multiprocessing.get_context("{method}").Process(target=work)
                worker.start()
                worker.join()
    """
    assert run(tmp_path, program, PYTHONUNBUFFERED="").stdout == "worker\nparent\n"


def test_a_pipe_stays_open_at_exit_while_a_queued_function_may_serve_it(run_python):
    result = run_python(
        f"""{PROLOGUE}
pipe, writer = forebay.Pipe(4, "int32"), forebay.Stream("sim")
stream.launch(lambda pipe: print(sum(pipe)), writes=[pipe])
forebay.sim.delay(writer, 0.8)
writer.launch(lambda pipe: pipe.write(range(100)), writes=[pipe])
"""
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "4950\n", "")


@pytest.mark.parametrize("stream", ["stream", "stream.device.default_stream"])
def test_a_failure_that_no_synchronize_reported_is_told_once_at_exit(run_python, stream):
    result = run_python(f"{PROLOGUE}{stream}.call(int, 'seven')")
    assert result.stderr.count("seven") == 1


@pytest.mark.parametrize("when", ["stream.synchronize()", ""])
def test_ctrl_c_ends_a_program_whose_function_never_does_and_says_what_is_lost(run_python, when):
    result = run_python(
        f"""{PROLOGUE}
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
def spin():
    main, waits = threading.main_thread().ident, ("synchronize", "_wait_for")
    while not (frame := sys._current_frames().get(main)) or frame.f_code.co_name not in waits:
        time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait()
stream.call(spin)
stream.call(print, "never")
{when}"""
    )
    assert result.stdout == "" and "interrupted, with 2 queued functions unfinished" in result.stderr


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
