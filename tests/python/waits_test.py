"""Waits: a signal ends each, and none holds the GIL."""

import contextlib
import signal
import sys
import threading

import numpy as np
import pytest
from programs import launch

import forebay
from forebay import sim


@contextlib.contextmanager
def alarm(handler):
    """Runs `handler` once this thread is blocked, which is when two signals find it at one instruction."""
    places = [None]

    def tick(number, frame):
        places.append((id(frame), frame.f_code, frame.f_lasti))
        if places[-1] == places[-2]:
            handler(number, frame)
        else:
            signal.setitimer(signal.ITIMER_REAL, 0.01)

    previous = signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


class Stalled:
    """Memory with work on it that a hold is about to keep from running."""

    def __init__(self, device):
        self.stream = forebay.Stream(device)
        self.pool = forebay.Pool(device, memory="pinned", limit="6MiB")
        self.freed = self.pool.buffer("4MiB", stream=self.stream)
        self.buffer = forebay.Pool(device).buffer(4, stream=self.stream)
        self.array = forebay.Array(4, "uint8", stream=self.stream)
        self.pipe = forebay.Pipe(4, "uint8", forebay.Pool(device), self.stream)

    def queue(self):
        for each in (self.freed, self.buffer, self.array):
            forebay.fill(each, 7)
        self.freed.release()


WAITS = {
    "stream": lambda it: it.stream.synchronize(),
    "event": lambda it: it.stream.record().synchronize(),
    "device": lambda it: it.stream.device.synchronize(),
    "the calling thread": lambda it: forebay.Device("host").default_stream.wait(it.stream),
    "allocation": lambda it: it.pool.buffer("4MiB"),
    "collect": lambda it: it.pool.collect(),
    "copy": lambda it: forebay.copy(bytearray(4), it.buffer),
    "export": lambda it: np.from_dlpack(it.buffer, device="cpu"),
    "array": lambda it: it.array.on_host(),
    "numpy.asarray": lambda it: np.asarray(it.array),
    "element": lambda it: it.array[0],
    "drain": lambda it: it.pipe.drain(),
}


def interrupt(wait, device):
    stalled = Stalled(device)
    with sim.hold(stalled.stream):
        stalled.queue()
        with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
            wait(stalled)
    wait(stalled)
    assert stalled.array[3] == np.from_dlpack(stalled.buffer, device="cpu")[3] == 7
    stalled.pool.validate()


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait_and_loses_nothing(wait):
    interrupt(WAITS[wait], sim.add_device())


def test_a_write_through_a_host_view_outlasts_a_fill_that_ctrl_c_ended(device):
    array = forebay.Array(4, "uint8", stream=forebay.Stream(device))
    view = np.asarray(array)
    with sim.hold(array.stream), pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
        forebay.fill(array, 7)
    view[0] = 1
    array.stream.synchronize()
    assert [array[0], array[1]] == view[:2].tolist() == [1, 0]


def test_a_write_through_a_host_view_outlasts_a_launch_that_ctrl_c_ended():
    array, go = forebay.Array(4, "uint8", stream=forebay.Stream(sim.add_device())), threading.Event()
    view = np.asarray(array)

    def kernel(values):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        go.wait(60)
        np.asarray(values)[:] = 7

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        array.stream.launch(kernel, writes=[array])
    signal.signal(signal.SIGINT, previous)
    view[0] = 1
    go.set()
    copied = bytearray(4)
    forebay.copy(copied, array)
    assert list(copied) == view.tolist() == [1, 0, 0, 0]


def test_it_ends_a_wait_for_any_device(device):
    interrupt(WAITS["stream"], device)


def test_it_ends_a_wait_for_the_size_of_a_pipe_that_kernels_use():
    try:
        device = forebay.Device("opencl")
    except forebay.UnavailableError as error:
        pytest.skip(str(error))
    interrupt(lambda it: it.pipe.size(), device)


def test_it_reaches_the_caller_from_a_function_that_runs_at_once():
    stream = forebay.Device("host").default_stream
    for queue in (stream.call, stream.launch):
        with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):
            queue(threading.Event().wait)
    stream.synchronize()


def test_a_handler_that_raises_nothing_runs_and_the_wait_goes_on():
    stream, signalled, done = forebay.Stream("sim"), threading.Event(), []
    stream.call(lambda: done.append(signalled.wait()))
    with alarm(lambda *_: signalled.set()):
        stream.synchronize()
    assert done == [True]


def test_an_interrupted_copy_keeps_pythons_memory_until_it_has_run():
    stream, target = forebay.Stream("sim"), np.zeros(4, "uint8")
    source, references = forebay.Pool("sim").buffer(4, stream=stream), sys.getrefcount(target)
    with sim.hold(stream):
        with contextlib.suppress(KeyboardInterrupt), alarm(signal.default_int_handler):
            forebay.copy(target, source)
        assert sys.getrefcount(target) > references
    stream.synchronize()
    assert sys.getrefcount(target) == references


# NumPy's array is freed behind a function that cannot finish until `go` is set.
PENDING = """
import signal, threading, numpy as np, forebay
stream, go = forebay.Stream("sim"), threading.Event()
arrays = [np.empty({size} << 20, "u1") for _ in range(2)]
stream.call(go.wait)
for array in arrays:
    forebay.record_use(array.ctypes.data, stream)
del arrays, array
"""


@pytest.mark.parametrize("option", ["--limit=24MiB", "--options=pending_limit=0"])
def test_numpy_waits_for_memory_without_the_gil(tmp_path, option):
    program = """
threading.Timer(0.1, go.set).start()
array = np.empty(10 << 20, "u1")
assert go.is_set() and forebay.find(array.ctypes.data)
"""
    launch(tmp_path, PENDING.format(size=10) + program, option)


def test_numpy_does_not_wait_for_memory_that_it_can_do_without(tmp_path):
    launch(tmp_path, PENDING.format(size=600) + 'np.empty(600 << 20, "u1"); go.set()')


def test_ctrl_c_ends_numpys_wait_for_memory(tmp_path):
    program = """
signal.signal(signal.SIGALRM, signal.default_int_handler)
for make in (np.empty, np.zeros):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        make(10 << 20, "u1")
    except KeyboardInterrupt:
        print("interrupted")
go.set()
"""
    assert launch(tmp_path, PENDING.format(size=10) + program, "--limit=24MiB").stdout == "interrupted\n" * 2


@pytest.mark.parametrize("check", ["off", "on"])
def test_numpy_allocates_inside_a_queued_function_up_to_the_limit(tmp_path, check):
    program = """
        import numpy as np, forebay, pytest
        stream = forebay.Stream("sim")
        values = forebay.Pool("sim").buffer("8MiB", stream=stream)
        def kernel(view):
            array = np.asarray(view)
            array[:] = array * 2 + np.ones(1, "u1") + np.zeros(8 << 20, "u1")
        def greedy():
            with pytest.raises(MemoryError):
                np.empty(60 << 20, "u1"), np.empty(60 << 20, "u1")
        forebay.fill(values, 1)
        stream.launch(kernel, writes=[values])
        stream.call(greedy)
        stream.synchronize()
        assert set(np.asarray(values)[::4096]) == {3}
    """
    result = launch(tmp_path, program, "--limit=64MiB", f"--options=check={check}")
    assert "1 allocation failed" in result.stderr and "the pool's limit" in result.stderr


def test_ctrl_c_ends_a_managed_scopes_wait_for_an_earlier_function():
    stream, gate = forebay.Stream(sim.add_device()), threading.Event()
    memory = forebay.Managed(4096, stream.device)
    stream.call(gate.wait, 60)
    with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler), memory.open(stream):
        gate.set()
    gate.set()
    with memory.open(stream) as scope:
        forebay.fill(scope, 7, stream=stream)
    stream.synchronize()
    assert np.asarray(memory)[0] == 7


def test_ctrl_c_ends_a_managed_scopes_wait_for_room():
    device = sim.add_device()
    busy, stream, memory = forebay.Stream(device), forebay.Stream(device), forebay.Managed("4MiB", device)
    forebay.Managed.set_limit(device, "2MiB")
    with sim.hold(busy):
        with memory.open(busy, size="2MiB") as scope:
            forebay.fill(scope, 7)
        with (
            pytest.raises(KeyboardInterrupt),
            alarm(signal.default_int_handler),
            memory.open(stream, offset="2MiB"),
        ):
            pass
    with memory.open(stream, offset="2MiB") as scope:
        forebay.fill(scope, 8)
    assert np.asarray(memory)[[0, -1]].tolist() == [7, 8]


def test_ctrl_c_ends_a_managed_scopes_wait_for_another_threads_scope():
    memory, opened, gate = forebay.Managed(4096, "sim:0"), threading.Event(), threading.Event()

    def keep_open():
        with memory.open(forebay.Stream("sim:1")) as scope:
            forebay.fill(scope, 7)
            opened.set()
            gate.wait(60)

    other = threading.Thread(target=keep_open)
    other.start()
    opened.wait()
    with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler), memory.open():
        pass
    assert other.is_alive()
    gate.set()
    other.join()
    assert np.asarray(memory)[0] == 7
