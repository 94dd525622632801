import ctypes
import math
import threading
import traceback
import weakref
from pathlib import Path

import numpy as np
import pytest

import forebay
from forebay import sim


def test_work_runs_in_order_and_later():
    first, second, seen = forebay.Stream("sim:0"), forebay.Stream("sim:1"), []
    with sim.hold(first):
        first.call(seen.append, 1)
        event = first.record()
        second.wait(event)
        second.call(seen.append, 2)
        assert not event.done()
        assert seen == []
    second.synchronize()
    assert event.done()
    assert seen == [1, 2]


def test_native_code_takes_an_event_by_its_handle():
    library = ctypes.CDLL(str(Path(forebay.__file__).parent / "lib/libforebay.so"))
    stream, done = forebay.Stream("sim"), ctypes.c_int()

    def is_done(event):
        assert library.forebay_event_done(ctypes.c_void_p(event.c_handle), ctypes.byref(done)) == 0
        return done.value

    with sim.hold(stream):
        event = stream.record()
        assert not is_done(event)
    stream.synchronize()
    assert is_done(event)
    with pytest.raises(TypeError, match="record"):
        forebay.Event(stream)


@pytest.mark.parametrize("seconds", [-1, math.nan, math.inf, 1e13])
def test_a_delay_that_is_no_time_is_refused(seconds):
    with pytest.raises(forebay.ArgumentError, match="seconds"):
        sim.delay(forebay.Stream("sim"), seconds)


def test_what_a_function_raises_is_the_cause_of_the_next_synchronisations_error(device):
    stream = forebay.Stream(device)
    stream.call({}.__getitem__, "key")
    with pytest.raises(forebay.CallbackError) as caught:
        stream.synchronize()
    assert isinstance(caught.value.__cause__, KeyError)
    stream.synchronize()


def test_each_stream_reports_the_very_exception_that_its_function_raised():
    def throw(error):
        raise error

    # They look alike, and are more than a list of recent failures would keep.
    failures = [(forebay.Stream("sim"), ValueError("same")) for _ in range(40)]
    for stream, error in failures:
        stream.call(throw, error)
        stream.record().synchronize()
    for stream, error in failures:
        with pytest.raises(forebay.CallbackError, match="same") as caught:
            stream.synchronize()
        assert caught.value.__cause__ is error
        assert traceback.extract_tb(error.__traceback__)[-1].name == "throw"


def test_an_exception_that_cannot_describe_itself_still_arrives():
    class MuteError(Exception):
        def __repr__(self):
            raise TypeError

        def throw(self):
            raise self

    stream, error = forebay.Stream("sim"), MuteError()
    stream.call(error.throw)
    with pytest.raises(forebay.CallbackError) as caught:
        stream.device.synchronize()
    assert caught.value.__cause__ is error


def test_an_export_leaves_that_error_to_be_reported():
    stream = forebay.Stream("sim")
    buffer = forebay.Pool("sim").buffer(8, stream=stream)
    stream.call(int, "x")
    assert np.asarray(buffer).shape == (8,)
    with pytest.raises(forebay.CallbackError):
        stream.synchronize()


def test_a_copy_goes_through_any_device_and_back(device):
    values, result = np.arange(1000, dtype="int32"), np.zeros(1000, "int32")
    buffer = forebay.Pool(device).buffer(values.nbytes, stream=forebay.Stream(device))
    forebay.copy(buffer, values)
    forebay.fill(buffer.view(offset=4), 0, 8)
    forebay.copy(result, buffer)
    assert result.tolist() == [0, 0, 0, *range(3, 1000)]


def test_a_copy_that_names_no_stream_is_ordered_with_both_sides():
    source, target = (forebay.Pool(on).buffer(4, stream=forebay.Stream(on)) for on in ("sim:0", "sim:1"))
    for slow, value in ((source.stream, 1), (target.stream, 2)):
        sim.delay(slow, 0.03)
        forebay.fill(source, value)
        forebay.copy(target, source)
        forebay.fill(source, 9)
        assert set(bytes(target)) == {value}


def test_a_copy_between_buffers_does_not_wait_and_keeps_their_memory_from_reuse():
    pool, other = forebay.Pool("sim"), forebay.Stream("sim")
    source, target = pool.buffer("1MiB"), forebay.Pool("sim", memory="pinned").buffer("1MiB")
    forebay.fill(source, 1)
    other.wait(source.stream)
    with sim.hold(other):
        forebay.copy(target, source, stream=other)
        del source
        forebay.fill(pool.buffer("1MiB"), 2)
        pool.device.default_stream.synchronize()
    assert set(bytes(target)) == {1}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (lambda buffer: (buffer, bytes(9)), ValueError),
        (lambda buffer: (bytes(8), buffer), ValueError),
        (lambda buffer: (np.zeros(16, "uint8")[::2], buffer), ValueError),
        (lambda buffer: (buffer, 12345, 1), ValueError),
        (lambda buffer: (buffer.address + 4, bytes(5)), ValueError),
        (lambda buffer: (np.zeros(1, object), buffer), ValueError),
        (lambda buffer: (buffer, "text"), TypeError),
    ],
)
def test_a_copy_that_would_corrupt_memory_is_refused(arguments, error):
    buffer = forebay.Pool("sim").buffer(8)
    with pytest.raises(error):
        forebay.copy(*arguments(buffer))


def test_a_buffer_does_not_keep_every_stream_that_ever_used_it():
    buffer, streams = forebay.Pool("sim").buffer(8), weakref.WeakSet()
    for _ in range(100):
        streams.add(stream := forebay.Stream("sim"))
        forebay.fill(buffer, 1, stream=stream)
        stream.synchronize()
    assert len(streams) < 20


def test_a_launch_gets_views_of_strict_memory_for_as_long_as_it_runs():
    stream = forebay.Stream(sim.add_device(strict=True))
    x, y = (forebay.Pool(stream.device).buffer(16, stream=stream).view("float32") for _ in range(2))
    escaped = []

    def double(x, y):
        escaped.append(x)
        np.multiply(x, 2, out=np.asarray(y))

    forebay.copy(x, np.arange(4, dtype="float32"))
    stream.launch(double, reads=[x], writes=[y])
    stream.synchronize()
    assert np.from_dlpack(y, device="cpu").tolist() == [0, 2, 4, 6]
    assert escaped[0].readonly
    with pytest.raises(forebay.StateError, match="launch has finished"):
        memoryview(escaped[0])


def waiting_allocation(stream):
    pool = forebay.Pool("sim", memory="pinned", limit="2MiB")
    pool.buffer("2MiB", stream=stream)
    pool.buffer("2MiB")


def waiting_collection(stream):
    pool = forebay.Pool("sim")
    pool.buffer("2MiB", stream=stream)
    pool.collect()


def waiting_download(stream):
    array = forebay.Array(4, stream=stream)
    forebay.fill(array, 1)
    array.on_host()


@pytest.mark.parametrize(
    "wait",
    [
        forebay.Stream.synchronize,
        lambda stream: stream.record().synchronize(),
        lambda stream: stream.device.synchronize(),
        lambda stream: memoryview(stream.device.default_pool().buffer(8, stream=stream)),
        waiting_allocation,
        waiting_collection,
        waiting_download,
    ],
)
def test_a_wait_lets_the_python_function_that_it_waits_for_run(wait):
    stream, go, seen = forebay.Stream("sim"), threading.Event(), []
    stream.call(lambda: seen.append(go.wait()))
    threading.Timer(0.05, go.set).start()
    wait(stream)
    assert seen == [True]
