"""Exports of CUDA memory, against the stand-in for the driver: this file plays the consumer."""

import ctypes
import threading
import time

import numpy as np
import pytest

import forebay
from forebay import sim

CUDA, MANAGED = 2, 13


@pytest.fixture(scope="module", autouse=True)
def driver(build_folder):
    path = build_folder / "lib/forebay/cuda/libcuda.so.1"
    if not path.exists() or "libcuda" in open("/proc/self/maps").read():  # noqa: SIM115
        pytest.skip("the stand-in for the CUDA driver is not built, or a driver is loaded already")
    # Forebay then finds it loaded, under the driver's name.
    driver, context = ctypes.CDLL(str(path)), ctypes.c_void_p()
    forebay.Stream("cuda")
    assert (
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == driver.cuCtxPushCurrent_v2(context) == 0
    )
    return driver


@pytest.fixture
def foreign(driver):
    """The handle of a stream that Forebay did not make, and that does not wait for the default one."""
    handle = ctypes.c_void_p()
    assert driver.cuStreamCreate(ctypes.byref(handle), 1) == 0
    return handle.value


def is_idle(driver, handle):
    return driver.cuStreamQuery(ctypes.c_void_p(handle)) == 0


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def test_each_kind_of_memory_names_its_device():
    pinned = forebay.Pool("cuda", memory="pinned").buffer(8)
    assert forebay.Pool("cuda:1").buffer(8).__dlpack_device__() == (CUDA, 1)
    assert forebay.Array(2, place=forebay.Pool("cuda")).__dlpack_device__() == (CUDA, 0)
    assert forebay.Managed(8, "cuda").__dlpack_device__() == (MANAGED, 0)
    assert np.from_dlpack(pinned).ctypes.data == pinned.address


@pytest.mark.parametrize("kind", ["foreign", "ours", "legacy", "default", "per thread"])
def test_the_consumers_stream_waits_and_the_host_does_not(driver, foreign, kind):
    stream, ours = forebay.Stream("cuda"), forebay.Stream("cuda")
    handle = {"foreign": foreign, "ours": ours.native_handle, "legacy": 1, "default": None, "per thread": 2}[
        kind
    ]
    buffer = forebay.Pool("cuda").buffer(8, stream=stream)
    with sim.hold(stream):
        capsule = buffer.__dlpack__(stream=handle)
        assert not is_idle(driver, handle or 1)
    assert eventually(lambda: is_idle(driver, handle or 1))
    del capsule


def test_stream_minus_one_orders_nothing_and_zero_is_refused(driver):
    stream = forebay.Stream("cuda")
    buffer = forebay.Pool("cuda").buffer(8, stream=stream)
    with sim.hold(stream):
        buffer.__dlpack__(stream=-1)
        assert is_idle(driver, 1)
    with pytest.raises(ValueError, match="no stream 0"):
        buffer.__dlpack__(stream=0)


def test_memory_is_not_reused_while_a_known_consumer_may_be_at_work():
    pool, consumer = forebay.Pool("cuda"), forebay.Stream("cuda")
    with pool.buffer("1MiB") as buffer:
        address, capsule = buffer.address, buffer.__dlpack__(stream=consumer.native_handle)
    with sim.hold(consumer):
        del capsule
        assert pool.stats().in_use_blocks == 0
        assert pool.buffer("1MiB").address != address


def test_memory_is_held_for_an_unknown_consumer_whose_stream_is_then_destroyed(driver, foreign):
    pool, go = forebay.Pool("cuda"), threading.Event()
    capsule = pool.buffer("1MiB").__dlpack__(stream=foreign)
    kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: go.wait())
    assert driver.cuLaunchHostFunc(ctypes.c_void_p(foreign), kernel, None) == 0
    assert driver.cuStreamDestroy_v2(ctypes.c_void_p(foreign)) == 0
    del capsule
    time.sleep(0.05)
    held = pool.stats().in_use_blocks
    go.set()
    assert held == 1
    assert eventually(lambda: pool.stats().in_use_blocks == 0)


@pytest.mark.parametrize("consumer", ["captured", "unknown"])
def test_an_export_that_is_dropped_during_a_capture_leaves_the_graph_whole(driver, foreign, consumer):
    pool, captured = forebay.Pool("cuda"), forebay.Stream("cuda")
    handle = ctypes.c_void_p(captured.native_handle)
    scratch = forebay.Workspace(forebay.Stream("cuda"), device_bytes="4KiB", device_pool=pool)
    with scratch.open():
        capsule = scratch.allocate(8).__dlpack__(stream=handle.value if consumer == "captured" else foreign)
    del scratch
    graph = ctypes.c_void_p()
    assert driver.cuStreamBeginCapture_v2(handle, 0) == 0
    del capsule
    time.sleep(0.05)
    assert driver.cuStreamEndCapture(handle, ctypes.byref(graph)) == 0
    assert driver.cuGraphDestroy(graph) == 0
    assert eventually(lambda: pool.stats().in_use_blocks == 0)


def test_a_synchronisation_releases_what_an_unknown_consumer_has_dropped():
    pool, busy = forebay.Pool("cuda"), forebay.Stream("cuda")
    with sim.hold(busy):
        pool.buffer(8).__dlpack__(stream=-1)
        assert pool.stats().in_use_blocks == 1
    pool.device.synchronize_all()
    assert pool.stats().in_use_blocks == 0


def test_an_older_driver_releases_an_unknown_consumers_memory_too(build_folder, run_python):
    result = run_python(
        """
        import time, forebay
        pool, busy = forebay.Pool("cuda"), forebay.Stream("cuda")
        capsule = pool.buffer(8).__dlpack__(stream=-1)
        with forebay.sim.hold(busy):
            del capsule
            time.sleep(0.05)
            assert pool.stats().in_use_blocks == 1
        while pool.stats().in_use_blocks:
            time.sleep(0.005)
        assert forebay.suppressed_errors() == 0
        """,
        LD_LIBRARY_PATH=str(build_folder / "lib/forebay/cuda"),
        CUDA_STAND_IN_VERSION="12040",
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_a_wait_for_all_streams_covers_a_foreign_one_and_spares_a_capture(driver, foreign):
    device, done = forebay.Device("cuda"), []
    kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: done.append(time.sleep(0.05)))
    assert driver.cuLaunchHostFunc(ctypes.c_void_p(foreign), kernel, None) == 0
    device.synchronize_all()
    assert done
    captured, graph = forebay.Stream(device), ctypes.c_void_p()
    handle = ctypes.c_void_p(captured.native_handle)
    assert driver.cuStreamBeginCapture_v2(handle, 0) == 0
    with pytest.raises(forebay.StateError, match="end the capture"):
        device.synchronize_all()
    assert driver.cuStreamEndCapture(handle, ctypes.byref(graph)) == driver.cuGraphDestroy(graph) == 0


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_copy_in_a_capture_joins_the_graph_and_an_export_waits_for_its_launch(driver, foreign, wrapped):
    captured = forebay.Stream.wrap("cuda", foreign) if wrapped else forebay.Stream("cuda")
    graph, runnable = ctypes.c_void_p(), ctypes.c_void_p()
    buffer, handle = forebay.Pool("cuda").buffer(2), ctypes.c_void_p(captured.native_handle)
    assert driver.cuStreamBeginCapture_v2(handle, 0) == 0
    forebay.fill(buffer, 7, stream=captured)
    assert driver.cuStreamEndCapture(handle, ctypes.byref(graph)) == 0
    assert driver.cuGraphInstantiateWithFlags(ctypes.byref(runnable), graph, ctypes.c_ulonglong(0)) == 0
    sim.delay(captured, 0.03)
    assert driver.cuGraphLaunch(runnable, handle) == 0
    assert bytes(np.from_dlpack(buffer, device="cpu")) == b"\7\7"
    assert driver.cuGraphExecDestroy(runnable) == driver.cuGraphDestroy(graph) == 0


def test_a_captured_copy_does_not_keep_a_wrapped_stream_in_use(driver, foreign):
    captured, graph, handle = (
        forebay.Stream.wrap("cuda", foreign),
        ctypes.c_void_p(),
        ctypes.c_void_p(foreign),
    )
    buffer, errors = forebay.Pool("cuda").buffer(2), forebay.suppressed_errors()
    forebay.copy(buffer, b"ab")
    assert driver.cuStreamBeginCapture_v2(handle, 0) == 0
    forebay.fill(buffer, 7, stream=captured)
    assert driver.cuStreamEndCapture(handle, ctypes.byref(graph)) == 0
    del captured
    assert driver.cuStreamDestroy_v2(handle) == 0
    assert bytes(np.from_dlpack(buffer, device="cpu")) == b"ab"
    assert driver.cuGraphDestroy(graph) == 0
    del buffer
    assert forebay.suppressed_errors() == errors


def test_the_array_interface_describes_finished_data_that_outlives_its_scope():
    pool, stream = forebay.Pool("cuda"), forebay.Stream("cuda")
    scratch = forebay.Workspace(stream, device_bytes="4KiB", device_pool=pool)
    with scratch.open():
        array = forebay.Array((2, 3), "int16", order="F")
        sim.delay(stream, 0.03)
        forebay.fill(array, 1)
        filled = stream.record()
        interface = array.__cuda_array_interface__
        assert filled.done()
    address, readonly = interface.pop("data")
    assert interface == {"version": 3, "shape": (2, 3), "typestr": "<i2", "strides": (2, 4), "stream": None}
    with scratch.open():
        forebay.fill(forebay.Array((2, 3), "int16"), 2)
    result = bytearray(12)
    forebay.copy(result, address, 12, stream=stream)
    assert (set(result), readonly) == ({1}, False)


def test_the_cpu_gets_a_copy_or_the_host_side_and_never_a_device_address():
    pool = forebay.Pool("cuda")
    buffer, array = pool.buffer(2), forebay.Array.copy_of(b"ab", pool)
    forebay.copy(buffer, array)
    with pytest.raises(BufferError, match="cuda:0"):
        np.asarray(buffer)
    assert bytes(np.from_dlpack(buffer, device="cpu")) == b"ab"
    assert np.from_dlpack(array, device="cpu", copy=False).ctypes.data == array.on_host().address


def test_managed_memory_is_one_address_for_numpy_and_for_cuda():
    memory = forebay.Managed(64, "cuda")
    forebay.fill(memory, 3)
    values = np.from_dlpack(memory)
    assert (values.ctypes.data, set(values)) == (memory.address, {3})
    assert memory.__cuda_array_interface__["data"] == (memory.address, False)
    with memory.open() as on_device:
        assert (on_device.__dlpack_device__(), on_device.address) == ((CUDA, 0), memory.address)


def test_another_librarys_stream_is_wrapped_once(foreign):
    class Theirs:
        cuda_stream = foreign

    stream = forebay.Stream.wrap("cuda", Theirs())
    assert stream.__cuda_stream__() == (0, foreign)
    assert forebay.Stream.wrap("cuda", stream) is stream
