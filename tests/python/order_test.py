"""Python and C++ order a copy alike. copy_order.cpp has the same steps in C++."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import forebay
from forebay import sim


class Scene:
    def __init__(self):
        self.device = sim.add_device()
        self.pool, self.third = forebay.Pool(self.device), forebay.Stream(self.device)
        self.source = self.pool.buffer(1, "source", forebay.Stream(self.device))
        self.target = self.pool.buffer(1, "target", forebay.Stream(self.device))


def after_the_source(scene):
    forebay.fill(scene.source, 3)
    forebay.copy(scene.target, scene.source)


def before_later_work(scene):
    forebay.copy(scene.target, scene.source)
    forebay.fill(scene.source, 4)


def after_a_third(scene):
    forebay.fill(scene.source, 5, stream=scene.third)
    forebay.copy(scene.target, scene.source)


def before_reuse(scene):
    forebay.copy(scene.target, scene.source, stream=scene.third)
    scene.source.release()
    forebay.fill(scene.pool.buffer(1, "next", scene.source.stream), 6)
    scene.source.stream.synchronize()


# The stream that is held, the work, and the byte that the target must end with.
CASES = {
    "after the source's stream": (lambda scene: scene.source.stream, after_the_source, 3),
    "before the source's later work": (lambda scene: scene.target.stream, before_later_work, 1),
    "after a third stream": (lambda scene: scene.third, after_a_third, 5),
    "on a named stream, before reuse": (lambda scene: scene.third, before_reuse, 1),
}


def outcome(held, work):
    scene, byte = Scene(), bytearray(1)
    forebay.fill(scene.source, 1)
    forebay.fill(scene.target, 2)
    scene.device.synchronize()
    with sim.hold(held(scene)):
        before = sim.driver_calls(scene.device)
        work(scene)
        calls = sim.driver_calls(scene.device) - before
    forebay.copy(byte, scene.target)
    return byte[0], calls


def test_both_languages_give_the_same_bytes_by_as_many_driver_calls(build_folder):
    if not (program := build_folder / "bin/forebay_copy_order").exists():
        pytest.skip("the C++ program is not built")
    lines = []
    for name, (held, work, expected) in CASES.items():
        # The main thread's waits make more calls, since they poll for signals.
        with ThreadPoolExecutor() as other_thread:
            byte, calls = other_thread.submit(outcome, held, work).result()
        assert byte == expected, name
        lines.append(f"{name}: {byte} after {calls} driver calls")
    native = subprocess.check_output([program], text=True, timeout=120)
    assert native.splitlines() == lines


def test_an_export_waits_for_a_stream_that_was_declared_before_its_work():
    buffer, other = forebay.Pool("sim").buffer(1), forebay.Stream("sim")
    buffer.record_use(other)
    sim.delay(other, 0.03)
    forebay.fill(buffer.address, 7, stream=other)
    assert bytes(buffer) == b"\7"


def test_an_export_does_not_wait_for_a_streams_later_work_on_other_memory():
    buffer, other = forebay.Pool("sim").buffer(1), forebay.Stream("sim")
    forebay.fill(buffer, 7, stream=other)
    with sim.hold(other):
        assert bytes(buffer) == b"\7"


def test_an_export_waits_for_each_of_many_streams_that_have_gone():
    buffer = forebay.Pool("sim").buffer(40)
    for index in range(40):
        stream = forebay.Stream("sim")
        sim.delay(stream, 0.05 * (index % 7 == 0))
        forebay.fill(buffer.view(shape=1, offset=index), index + 1, stream=stream)
    assert list(bytes(buffer)) == list(range(1, 41))
