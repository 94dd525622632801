import signal
import time

import numpy as np
import pytest
from programs import python, run, write

import forebay
from forebay import sim

PAGE = 4096
HOST = forebay.Device("host")


def slowly_add_one(values):
    time.sleep(0.03)
    np.asarray(values)[...] += 1


def test_attributes_are_what_a_range_has_in_common():
    memory, device = forebay.Managed(4 * PAGE, "sim"), forebay.Device("sim")
    memory.advise("read_mostly", size=2 * PAGE)
    memory.advise("accessed_by", device)
    memory.advise("preferred_location", "host", size=PAGE)
    memory.prefetch(device, size=PAGE)
    assert memory.attributes(size=1) == forebay.ManagedAttributes(True, HOST, (device,), device, "fine")
    assert memory.attributes() == forebay.ManagedAttributes(False, None, (device,), None, "fine")
    memory.advise("read_mostly", unset=True)
    assert not memory.attributes(size=1).read_mostly
    with pytest.raises(ValueError, match="not a range"):
        memory.attributes(offset=4 * PAGE)


def test_pages_follow_their_use_under_a_numpy_array(device):
    stream, memory = forebay.Stream(device), forebay.Managed(16 * PAGE, device)
    values = np.asarray(memory.view("int32"))
    values[:] = 7
    with memory.open(stream, size=PAGE) as on_device:
        forebay.fill(on_device, 0)
    stream.synchronize()
    if forebay.Managed.support(device).migrates:
        assert memory.residence()[0] == forebay.Residence(0, PAGE, (device,))
        assert memory.stats().bytes_to_device == PAGE
    assert (values[PAGE // 4 - 1], values[PAGE // 4]) == (0, 7)


@pytest.mark.parametrize("trap", [None, "protection"])
@pytest.mark.parametrize("exported_first", [True, False])
def test_touching_a_page_that_a_python_function_holds_up_is_no_deadlock(trap, exported_first):
    stream, memory = forebay.Stream("sim"), forebay.Managed(PAGE, "sim", trap=trap)
    values = np.asarray(memory) if exported_first else None
    with memory.open(stream) as on_device:
        stream.launch(slowly_add_one, writes=[on_device])
    assert (values if exported_first else np.asarray(memory))[0] == 1


# If a fault waited with the GIL, only faulthandler's own thread could end these programs.
WATCHED = """
import faulthandler, resource, sys, threading, time, numpy as np, forebay
faulthandler.dump_traceback_later(120, exit=True)
stream, memory = forebay.Stream("sim"), forebay.Managed(8192, "sim")
values = np.asarray(memory)
"""


def test_touching_a_page_is_no_deadlock_while_its_stream_still_drops_a_function(tmp_path):
    program = """
class Function:
    def __call__(self):
        go.wait()
    def __del__(self):
        dropping.set()
        time.sleep(0.2)

go, dropping = threading.Event(), threading.Event()
with memory.open(stream) as on_device:
    forebay.fill(on_device, 7)
    stream.call(Function())
    go.set()
    dropping.wait()
assert values[0] == 7
"""
    run(tmp_path, WATCHED + program)


def test_touching_a_page_is_no_deadlock_while_another_range_has_a_scope(tmp_path):
    program = """
with memory.open(forebay.Stream("sim"), offset=4096):
    with memory.open(stream, size=4096) as on_device:
        stream.launch(lambda view: time.sleep(0.2) or np.asarray(view).fill(7), writes=[on_device])
    assert values[0] == 7
"""
    run(tmp_path, WATCHED + program)


TRAPS = ["", "system.userfaultfd=user", "managed.trap=protection"]
TOUCHERS = {
    "thread": "other = threading.Thread(target=touch); other.start(); finish = other.join",
    "function": 'other = forebay.Stream("sim"); other.call(touch); finish = other.synchronize',
}


@pytest.mark.parametrize("options", TRAPS)
@pytest.mark.parametrize("toucher", TOUCHERS)
def test_a_touch_during_a_scope_waits_for_its_work_without_the_gil(tmp_path, toucher, options):
    program = f"""
def touch():
    values[1] = 9
    seen.append(values[0])

for value in range(1, 6):
    seen, faults = [], memory.stats().faults
    with memory.open(stream) as on_device:
        {TOUCHERS[toucher]}
        while memory.stats().faults == faults:
            time.sleep(0.001)
        stream.launch(lambda view: np.asarray(view).fill(value), writes=[on_device])
        assert not seen
    finish()
    assert (seen, values[1], values[2]) == ([value], 9, value)
"""
    assert run(tmp_path, WATCHED + program, FOREBAY_OPTIONS=options).stderr == ""


@pytest.mark.parametrize("options", TRAPS)
def test_a_touch_after_ctrl_c_ended_a_scopes_wait_lets_the_function_run(tmp_path, options):
    program = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
def kernel(view):
    main = threading.main_thread().ident
    while sys._current_frames()[main].f_code.co_name != "after_work" or not on_device._region.ended:
        time.sleep(0.001)
    faults = memory.stats().faults
    signal.pthread_kill(main, signal.SIGINT)
    while memory.stats().faults == faults:
        time.sleep(0.001)
    np.asarray(view).fill(7)
try:
    with memory.open(stream) as on_device:
        stream.launch(kernel, writes=[on_device])
except KeyboardInterrupt:
    print(values[0])
"""
    assert run(tmp_path, WATCHED + program, FOREBAY_OPTIONS=options).stdout == "7\n"


@pytest.mark.parametrize("options", TRAPS)
@pytest.mark.parametrize("touch", ["values[0]", "stream.call(values.item, 0); stream.synchronize()"])
def test_a_touch_that_could_never_go_on_ends_the_program_and_says_why(tmp_path, touch, options):
    program = (
        f"{WATCHED}resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\nwith memory.open(stream):\n {touch}"
    )
    result = python(tmp_path, write(tmp_path, program), FOREBAY_OPTIONS=options)
    assert result.returncode == -signal.SIGABRT and "deadlock: " in result.stderr


def test_a_system_call_on_another_thread_still_waits_for_a_scope(tmp_path):
    if not forebay.Managed.support("sim").migrates:
        pytest.skip("userfaultfd does not serve the kernel here")
    program = """
with open("values", "wb", buffering=0) as file:
    with memory.open(stream) as on_device:
        other = threading.Thread(target=file.write, args=[values])
        other.start()
        while not memory.stats().faults:
            time.sleep(0.001)
        forebay.fill(on_device, 7)
    other.join()
"""
    run(tmp_path, WATCHED + program)
    assert (tmp_path / "values").read_bytes() == b"\7" * 8192


@pytest.mark.parametrize("trap", [None, "protection"])
def test_files_take_and_give_a_synchronised_array(trap, tmp_path):
    size, path = 64 * PAGE, tmp_path / "values.npy"
    stream, memory = forebay.Stream("sim"), forebay.Managed(size, "sim", trap=trap)

    def filled_on_device(value):
        with memory.open(stream) as on_device:
            forebay.fill(on_device, value)
        stream.synchronize()
        return np.asarray(memory)

    np.save(path, filled_on_device(7))
    assert np.array_equal(np.load(path), np.full(size, 7))
    path.write_bytes(b"\5" * size)
    with path.open("rb", buffering=0) as file:
        assert file.readinto(filled_on_device(8)) == size
    assert (np.asarray(memory) == 5).all()


def test_a_scope_refuses_exports_that_would_abort_or_dangle():
    memory = forebay.Managed(PAGE, "sim")
    with memory.open() as on_device:
        for side in (memory, on_device):
            with pytest.raises(BufferError):
                np.asarray(side)
    with pytest.raises(forebay.StateError, match="has closed"):
        forebay.fill(on_device, 1)


def test_an_export_keeps_the_allocation():
    values = np.from_dlpack(forebay.Managed("1MiB", "sim"))
    address = values.ctypes.data
    assert forebay.find(address).managed
    del values
    assert forebay.find(address) is None


def test_a_limit_evicts():
    device = sim.add_device()
    memory = forebay.Managed("4MiB", device)
    np.asarray(memory)[:] = 1
    memory.prefetch(device)
    device.synchronize()
    forebay.Managed.set_limit(device, 0)
    assert memory.stats().evictions == (1024 if forebay.Managed.support(device).migrates else 0)
    with pytest.raises(NotImplementedError):
        forebay.Managed.set_limit("host", 0)
