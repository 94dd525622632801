import gc
import pickle
import threading
import weakref

import pytest

import forebay
from forebay import sim

MIB = 1 << 20


@pytest.mark.parametrize(
    ("size", "nbytes"), [("2GiB", 2 << 30), ("1.5 GB", 1_500_000_000), ("64k", 65536), (17, 17), (2e3, 2000)]
)
def test_a_size_is_a_number_or_text(size, nbytes):
    assert forebay.parse_size(size) == nbytes


@pytest.mark.parametrize(
    ("size", "error"),
    [("2 parsecs", ValueError), (-1, ValueError), (1.5, ValueError), (None, TypeError), (2**70, MemoryError)],
)
def test_a_bad_size_is_the_error_that_python_has_for_it(size, error):
    with pytest.raises(error):
        forebay.Pool("host").buffer(size)


def test_a_device_is_one_object_by_any_of_its_names():
    assert (
        forebay.Device("sim") is forebay.Device("sim:0") is pickle.loads(pickle.dumps(forebay.Device("sim")))
    )
    assert forebay.Device("host") in forebay.Device.all()
    assert forebay.Device("host").default_pool() is forebay.Device("host").default_pool()
    assert {each.name: each.state for each in forebay.backends()}["sim"] == "present"
    with pytest.raises(forebay.ArgumentError, match="abacus"):
        forebay.Device("abacus")


def test_counters_follow_allocations(device):
    pool = forebay.Pool(device, step="1KiB")
    address = pool.allocate(1000, alignment="4KiB")
    assert address % 4096 == 0
    assert forebay.find(address + 999) == pool.blocks()[0]
    assert (pool.stats().in_use_blocks, pool.blocks()[0].nbytes, pool.step) == (1, 1000, 1024)
    pool.free(address)
    with pytest.raises(ValueError, match="free"):
        pool.free(address)
    pool.collect()
    pool.validate()
    assert forebay.find(address) is None
    assert pool.stats().reserved_bytes == 0 < pool.stats().peak_reserved_bytes
    pool.reset_peaks()
    assert pool.stats().peak_reserved_bytes == 0


def test_the_limit_is_a_memory_error_with_figures_and_the_program_goes_on():
    pool = forebay.Pool("sim", limit="4MiB")
    held = pool.buffer("3MiB", "weights")
    with pytest.raises(MemoryError, match="weights") as caught:
        pool.buffer("2MiB")
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, forebay.OutOfMemory)
    assert (error.requested_bytes, error.limit_bytes, error.in_use_bytes) == (2 * MIB, 4 * MIB, 3 * MIB)
    held.release()
    assert pool.buffer("4MiB").nbytes == 4 * MIB


def test_a_handler_can_free_memory_and_what_it_raises_reaches_the_caller():
    pool = forebay.Pool("sim", limit="4MiB")
    cache = [pool.buffer("3MiB")]
    pool.set_out_of_memory_handler(lambda nbytes: cache.pop().nbytes >= nbytes)
    held = pool.buffer("2MiB")
    with pytest.raises(IndexError):
        pool.buffer("3MiB")
    pool.set_out_of_memory_handler(None)
    with pytest.raises(forebay.OutOfMemory):
        pool.buffer("3MiB")
    assert held


def test_a_handler_that_names_its_pool_does_not_keep_it():
    pool = forebay.Pool("sim")
    pool.set_out_of_memory_handler(lambda _, pool=pool: pool.collect())
    gone = weakref.ref(pool)
    del pool
    gc.collect()
    assert gone() is None


def test_labels_nest_decorate_and_belong_to_a_thread():
    pool = forebay.Pool("host")
    made = []

    @forebay.label("decorated")
    def make():
        made.append(pool.buffer(1))

    with forebay.label("outer"):
        make()
        made.append(pool.buffer(2))
        thread = threading.Thread(target=lambda: made.append(pool.buffer(3)))
        thread.start()
        thread.join()
    make()
    assert [each.label for each in made] == ["decorated", "outer", "", "decorated"]
    assert forebay.LabelTotal("decorated", 2, 2) in pool.labels()


def test_live_memory_is_totalled_by_label_across_pools():
    device = sim.add_device()
    first, second, pinned = forebay.Pool(device), forebay.Pool(device), forebay.Pool(device, memory="pinned")
    with forebay.label("halo"):
        assert forebay.current_label() == "halo"
        kept = [first.buffer(700), second.buffer(600), pinned.buffer(1000, "staging")]
    assert forebay.current_label() == ""
    halo, staging = forebay.LabelTotal("halo", 1300, 2), forebay.LabelTotal("staging", 1000, 1)
    assert forebay.live_labels(device) == [halo, staging]
    assert forebay.live_labels(device.name, "pinned") == [staging]
    assert halo in forebay.live_labels(memory="device")
    assert forebay.live_blocks(device, "pinned") == [forebay.find(kept[2].address)]
    with pytest.raises(forebay.ArgumentError, match="pinned"):
        forebay.live_labels(memory="fast")


def labelled(text):
    with forebay.label(text):
        yield


def test_labels_may_end_out_of_order_as_those_of_generators_and_tasks_do():
    pool, first, second = forebay.Pool("host"), labelled("first"), labelled("second")
    next(first), next(second)
    first.close()
    assert pool.buffer(1).label == "second"
    second.close()
    assert pool.buffer(1).label == ""


def test_a_label_that_ends_on_another_thread_leaves_that_threads_own():
    pool, theirs = forebay.Pool("host"), labelled("theirs")
    thread = threading.Thread(target=next, args=[theirs])
    with forebay.label("mine"):
        thread.start()
        thread.join()
        theirs.close()
        assert pool.buffer(1).label == "mine"


def test_a_buffer_is_found_from_inside_and_freed_with_its_last_reference(device):
    pool = forebay.Pool(device)
    with pool.buffer("4KiB", "halo") as halo:
        same = forebay.Buffer.find(halo.address + 68)
        assert (same, same.label, same.use_count, same.device) == (halo, "halo", 2, device)
        assert forebay.find(halo.address) in forebay.live_blocks(device, "device")
    with pytest.raises(forebay.StateError, match="released"):
        halo.view()
    assert pool.stats().in_use_blocks == 1
    del same
    assert pool.stats().in_use_blocks == 0


def test_a_locked_buffer_outlives_its_references():
    pool = forebay.Pool("sim")
    with pool.buffer(100) as buffer:
        buffer.lock()
        address = buffer.address
    assert forebay.find(address).locked
    forebay.unlock(address)
    assert pool.stats().in_use_blocks == 0


def test_an_adopted_buffer_holds_its_owner_until_queued_work_is_done():
    numpy = pytest.importorskip("numpy")
    stream, owner = forebay.Stream("host"), numpy.zeros(64, "uint8")
    gone = weakref.ref(owner)
    with sim.hold(stream):
        buffer = forebay.Buffer.adopt(owner.ctypes.data, 64, "theirs", stream, owner=owner)
        forebay.fill(buffer, 7)
        del buffer, owner
        assert gone() is not None
    stream.synchronize()
    assert gone() is None


def test_a_texture_starts_at_a_whole_element():
    buffer = forebay.Pool("sim").buffer(42)
    texture = buffer.texture("float32", offset=8)
    assert (texture.elements.shape, texture.elements.address) == ((8,), buffer.address + 8)
    with pytest.raises(forebay.ArgumentError):
        buffer.texture("float32", offset=2)


def test_a_failure_of_the_driver_loses_nothing():
    device = sim.add_device(memory="64MiB")
    before = sim.driver_calls(device)
    sim.fail_call(device)
    with pytest.raises(forebay.Error):
        forebay.Stream(device)
    forebay.Stream(device).synchronize()
    assert sim.driver_calls(device) > before
    assert device.memory_info() == forebay.MemoryInfo(64 * MIB, 64 * MIB)


def test_reprs_say_what_and_where():
    pool = forebay.Pool("sim")
    buffer = pool.buffer("1MiB", "halo")
    scratch = forebay.Workspace("sim", device_bytes="64KiB", name="step")
    assert [repr(each) for each in (pool.device, pool, buffer, buffer.view("int32", (2, 3)), scratch)] == [
        "Device('sim:0')",
        "<forebay.Pool on sim:0: 1 MiB in use, 2 MiB reserved>",
        "<forebay.Buffer 'halo', 1 MiB on sim:0>",
        "<forebay.View int32[2, 3], 24 B on sim:0>",
        "<forebay.Workspace 'step' on sim:0: device 0 B of 64 KiB, host 0 B of 0 B>",
    ]
    assert repr(forebay.Array((5, 5), place=pool)) == "<forebay.Array float32[5, 5] in a pool on sim:0>"
    assert repr(pool.device.default_stream) == "<forebay.Stream default on sim:0>"
    assert "in_use_bytes=1 MiB" in repr(pool.stats())


def test_a_wrong_type_is_named():
    with pytest.raises(TypeError, match=r"stream must be a forebay\.Stream, not int"):
        forebay.Pool("host").buffer(1, stream=3)
    with pytest.raises(ValueError, match="'device', 'pinned'"):
        forebay.Pool("host", memory="shared")


def test_checked_mode_finds_an_overrun_and_a_finding_that_is_taken_fails_nothing(run_python):
    result = run_python(
        """
        import ctypes, forebay
        with forebay.Pool("host").buffer(100, "halo") as halo:
            ctypes.memset(halo.address, 0, 101)
        print(forebay.checking(), [(each.kind, each.label, each.nbytes) for each in forebay.take_findings()])
        """,
        FOREBAY_OPTIONS="check=on",
    )
    assert (result.returncode, result.stdout) == (0, "True [('overrun', 'halo', 100)]\n"), result.stderr
