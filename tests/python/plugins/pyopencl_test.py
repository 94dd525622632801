"""PyOpenCL's arrays, on the first OpenCL device. A user event holds a queue for as long as a test needs."""

import textwrap

import pytest
from programs import labels_by_size, launch, python, run, sizes

OPENING = """
    import time, forebay, forebay.pyopencl, pytest
    import numpy as np, pyopencl as cl, pyopencl.array as cla
    MIB = 1 << 20
    device = cl.get_platforms()[0].get_devices()[0]
    context = cl.Context([device])
    queue = cl.CommandQueue(context)

    def fill(on, array, value, **options):
        return cl.enqueue_fill_buffer(on, array.data, np.uint8(value), 0, array.nbytes, **options)

    def filled(on, size, value):
        array = cla.empty(on, size, np.uint8)
        fill(on, array, value).wait()
        return array

    def place_of(array):
        return array.data.int_ptr

    def busy_places(on, gate, sizes):
        # Drops arrays that `on` will write to once the gate opens.
        arrays = [cla.empty(context, size, np.uint8) for size in sizes]
        for each in arrays:
            fill(on, each, 1, wait_for=[gate])
        return set(map(place_of, arrays))
"""


def program(body):
    return textwrap.dedent(OPENING) + textwrap.dedent(body)


def test_results_equal_those_with_no_pool_and_checked_mode_finds_nothing(tmp_path):
    body = """
        import hashlib
        random, digest = np.random.default_rng(5), hashlib.sha256()
        for _ in range(30):
            a, b = (cla.to_device(queue, random.random(int(2 ** random.uniform(0, 18)), np.float32)),) * 2
            for _ in range(5):
                a = a * b + a
            digest.update(a.get())
        print(digest.hexdigest(), a.allocator)
    """
    expected = run(tmp_path, program(body)).stdout
    for options in ("check=off", "check=on"):
        result = launch(tmp_path, program(body), "--options", options)
        assert result.stdout == expected
        assert "PyOpenCL on opencl:" in result.stderr


def test_arrays_are_recorded_and_one_limit_bounds_every_context_of_a_device(tmp_path):
    body = """
        kept = cla.empty(queue, 40 * MIB + 1, np.uint8)
        other = cl.CommandQueue(cl.Context([device]))
        for each in (queue, other, context):
            with pytest.raises(cl.MemoryError, match="limit") as raised:
                cla.empty(each, 40 * MIB, np.uint8)
            assert raised.value.code == cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE
        cycle = [kept]
        cycle.append(cycle)
        del kept, cycle, raised
        for each in (queue, other) * 2:
            assert filled(each, 50 * MIB, 7).get().min() == 7
            pools = map(forebay.pyopencl.pool, (queue, other))
            assert sum(pool.stats().reserved_bytes for pool in pools) <= 64 * MIB
        assert forebay.suppressed_errors() == 0
    """
    said = launch(tmp_path, program(body), "--limit=64MiB", "--trace=run.csv", "--without=numpy").stderr
    assert "3 allocations failed" in said
    assert labels_by_size(tmp_path / "run.csv")[(40 << 20) + 1].startswith("program.py:")


def test_a_single_queue_reuses_a_block_at_once(tmp_path):
    body = """
        gate = cl.UserEvent(context)
        assert len({place for _ in range(50) for place in busy_places(queue, gate, [8 * MIB])}) == 1
        gate.set_status(0)
        queue.finish()
    """
    launch(tmp_path, program(body))


QUEUES = {
    "a second queue": ("slow = cl.CommandQueue(context)", ""),
    "a queue that is dropped": ("slow = cl.CommandQueue(context)", "del slow"),
    "an out-of-order queue": ("del queue; slow = queue = cl.CommandQueue(context, properties=1)", ""),
    "a queue that is made after the free": ("slow = queue", "queue = cl.CommandQueue(context)"),
}


@pytest.mark.parametrize("case", QUEUES)
def test_a_block_is_not_overwritten_by_work_that_its_last_owner_queued(case, tmp_path):
    before, after = QUEUES[case]
    body = f"""
        {before}
        gate, sizes = cl.UserEvent(context), (256, 4 * MIB)
        busy = busy_places(slow, gate, sizes)
        {after}
        cl.CommandQueue(cl.Context([device]))  # Makes the plug-in forget the queues that are gone.
        arrays = [cla.empty(queue, size, np.uint8) for size in sizes * 3]
        # A driver may order the commands on one buffer by itself, so the contents alone would prove little.
        if {"after" in case}:
            waiting = cl.enqueue_marker(queue)
            time.sleep(0.1)
            assert waiting.command_execution_status != cl.command_execution_status.COMPLETE
        else:
            assert not busy & set(map(place_of, arrays))
        done = [fill(queue, each, 2) for each in arrays]
        gate.set_status(0)
        cl.wait_for_events(done)
        assert all((each.get() == 2).all() for each in arrays)
    """
    launch(tmp_path, program(body))


def test_maps_regions_and_images_keep_their_block_and_release_frees_it(tmp_path):
    body = """
        pool, step = forebay.pyopencl.pool(queue), device.mem_base_addr_align // 8
        padding = filled(queue, 4 * step, 0)
        mapped = filled(queue, 4 * step, 1).map_to_host()
        whole = cla.to_device(queue, np.repeat(np.uint8([5, 6, 7, 8]), step))
        regions = [whole.data.get_sub_region(step, step), whole.data[-step:]]
        with pytest.raises(cl.LogicError):
            whole.data.get_sub_region(3 * step, 2 * step)
        bytes_ = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT8)
        image = cl.create_image(context, 1, bytes_, (step,), buffer=filled(queue, 4 * step, 9).data)
        del whole
        others = [filled(queue, 4 * step, 3) for _ in range(8)]
        assert pool.stats().in_use_blocks == 12 and (mapped == 1).all()
        for region, value in zip(regions, (6, 8)):
            assert (cla.Array(queue, step, np.uint8, data=region).get() == value).all()
        del mapped, regions, region, image, others
        padding.data.release()
        cla.empty(queue, 0, np.uint8)
        assert pool.stats().in_use_blocks == 0
    """
    launch(tmp_path, program(body))


def test_a_buffer_has_its_arrays_size_and_copies_touch_no_more(tmp_path):
    body = """
        short, long = filled(queue, 6, 1), filled(queue, 12, 2)
        assert short.data.size == short.data.get_info(cl.mem_info.SIZE) == short.data[:].size == 6
        cl.enqueue_copy(queue, long.data, short.data)
        assert long.get().tolist() == [1] * 6 + [2] * 6
        cl.enqueue_copy(queue, short.data, long.data, src_origin=(0, 3), dst_origin=(0, 0), region=(2, 2))
        assert short.get().tolist() == [2] * 4 + [1] * 2
    """
    launch(tmp_path, program(body))


def test_a_command_that_ends_past_an_array_fails_as_it_does_with_no_pool(tmp_path):
    body = """
        data, big = filled(queue, 60, 1).data, cl.Buffer(context, 1, 999)
        texels = cl.ImageFormat(cl.channel_order.R, cl.channel_type.UNSIGNED_INT8)
        image, host = cl.create_image(context, 1, texels, (64, 64)), np.zeros(999, np.uint8)
        copy = lambda *ends, **named: cl.enqueue_copy(queue, *ends, **named)
        rows = {"region": (10, 3), "host_origin": (0, 0), "buffer_pitches": (20,)}
        planes = {"region": (5, 2, 2), "src_pitches": (10, 20), "dst_pitches": (10, 20)}
        commands = [
            lambda more: copy(data, bytes(60 + more)),
            lambda more: copy(data, np.zeros(7, "M8[s]"), dst_offset=np.uint8(4 + more)),
            lambda more: copy(host[:50], data, src_offset=10 + more),
            lambda more: copy(big, data, byte_count=60 + more),
            lambda more: copy(data, big, dst_offset=more),
            lambda more: copy(data, host, buffer_origin=(10 + more,), **rows),
            lambda more: copy(host, data, buffer_origin=(10 + more, 0), **rows),
            lambda more: copy(big, data, src_origin=(5 + more, 0, 1), dst_origin=(0,), **planes),
            lambda more: copy(data, big, dst_origin=(5 + more, 0, 1), src_origin=(0,), **planes),
            lambda more: copy(image, data, offset=more, origin=(0, 0), region=(6, 10)),
            lambda more: copy(data, image, offset=more, origin=(0, 0), region=(6, 10)),
            lambda more: cl.enqueue_fill_buffer(queue, data, np.uint8(3), 20, 40 + more),
            lambda more: cl.enqueue_map_buffer(queue, data, 1, more, (5, 3), dtype=np.int32),
            lambda more: data.get_sub_region(0, 60 + more),
            lambda more: cl.create_image(context, 1, texels, (60 + more,), buffer=data),
            lambda more: data[60 * more :],
        ]
        for number, command in enumerate(commands):
            command(0)
            queue.finish()
            with pytest.raises(cl.Error) as raised:
                command(1)
            print(number, raised.type)
    """
    assert launch(tmp_path, program(body)).stdout == run(tmp_path, program(body)).stdout


def test_sizes_that_keep_changing_do_not_fill_the_device(tmp_path):
    body = """
        for step in range(200):
            cla.empty(queue, 8 * MIB + 4096 * step, np.uint8)
        assert forebay.pyopencl.pool(queue).stats().peak_reserved_bytes < 128 * MIB
    """
    launch(tmp_path, program(body))


def test_the_programs_own_allocator_wins_and_ours_can_be_passed_by_hand(tmp_path):
    body = """
        import pyopencl.tools
        pool = forebay.pyopencl.pool(queue)
        plain = filled(queue, 8, 1)
        ours = cla.to_device(queue, np.ones(8, np.float32), allocator=forebay.pyopencl.allocator(queue))
        result = ours * ours + ours
        assert pool.stats().in_use_blocks == 2 and not forebay.pyopencl.is_installed()
        forebay.pyopencl.install()
        theirs = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
        kept = cla.empty(queue, 8, np.uint8, allocator=theirs)
        assert (theirs.active_blocks, pool.stats().in_use_blocks) == (1, 2)
        with pytest.raises(TypeError, match="CommandQueue or Context"):
            forebay.pyopencl.allocator(device)
        with pytest.raises(TypeError, match="cq may be a queue"):
            cla.Array("queue", 8, np.uint8)
    """
    run(tmp_path, program(body))


def test_arrays_cross_threads_and_a_fork_and_outlive_the_modules(tmp_path):
    body = """
        import os, sys
        from concurrent.futures import ThreadPoolExecutor

        def work(value):
            own = cl.CommandQueue(context)
            for size in range(1, 100_000, 9000):
                assert (filled(own, size, value).get() == value).all()
            return cla.empty(context, 100, np.uint8)
        with ThreadPoolExecutor(4) as threads:
            arrays = list(threads.map(work, range(16)))
        if os.fork() == 0:
            del arrays
            os._exit(0)
        assert os.wait()[1] == 0
        sys.kept = arrays.pop()
        del arrays
        assert forebay.pyopencl.pool(context).stats().in_use_blocks == 1
        assert forebay.suppressed_errors() == 0
    """
    assert launch(tmp_path, program(body), "-q").stderr == ""


@pytest.mark.parametrize("options", ["check=off", "check=on"])
def test_a_dead_context_is_released_and_its_pool_serves_the_next(options, tmp_path):
    body = """
        for _ in range(50):
            cl.CommandQueue(cl.Context([device]))
        assert len(forebay._opencl_contexts._contexts) <= 2, "contexts with no array were kept"
        contexts = [cl.Context([device]) for _ in range(40)]
        for value, each in enumerate(contexts * 2):
            queues = [cl.CommandQueue(each) for _ in range(1 + value % 2)]
            array = filled(queues[-1], 1000 + value, value)
            assert array.data.context == each and array.get().min() == value
            del array, queues
        # Checked mode has a queue of its own in each context.
        assert sum(each.reference_count > 1 for each in contexts) <= 3 or forebay.checking()
        assert forebay.suppressed_errors() == 0
    """
    said = launch(tmp_path, program(body), "--trace=run.csv", "--without=numpy", "--options", options).stderr
    assert said.count("PyOpenCL on opencl:") == 1 or options == "check=on"
    assert sizes(tmp_path / "run.csv") == set(range(1000, 1080))


def test_contexts_that_take_turns_need_no_more_pools_than_were_busy_at_once(tmp_path):
    body = """
        a, b, c = (cl.Context([device]) for _ in range(3))
        for turn, busy in enumerate([(a, b), (c,), (b, a), (c,)] * 3):
            arrays = [filled(cl.CommandQueue(each), 1000, turn) for each in busy]
            assert [(each.data.context, each.get().min()) for each in arrays] == [(on, turn) for on in busy]
            del arrays
    """
    assert launch(tmp_path, program(body)).stderr.count("PyOpenCL on opencl:") == 2


def test_a_request_succeeds_if_another_thread_has_just_won_its_context_a_share_of_the_limit(tmp_path):
    body = """
        import concurrent.futures, gc
        first = cla.empty(queue, 8, np.uint8)
        other = cla.empty(cl.Context([device]), 8, np.uint8)
        collect = gc.collect

        def overtake():
            gc.collect = collect
            with concurrent.futures.ThreadPoolExecutor() as threads:
                first.kept = threads.submit(cla.empty, queue, 40 * MIB, np.uint8).result()

        cla.empty(other.context, 63 * MIB, np.uint8)
        gc.collect = overtake
        cla.empty(queue, 10 * MIB, np.uint8)
        assert first.kept.nbytes == 40 * MIB
    """
    launch(tmp_path, program(body), "--limit=64MiB", "--without=numpy")


def test_contexts_that_grow_side_by_side_do_not_take_the_limit_from_each_other(tmp_path):
    body = """
        import gc
        shortages = []
        gc.collect = lambda: shortages.append(1)
        contexts = context, cl.Context([device])
        arrays = [cla.empty(each, MIB, np.uint8) for _ in range(10) for each in contexts]
        assert not shortages
        arrays.append(cla.empty(context, 44 * MIB - 1, np.uint8))
    """
    launch(tmp_path, program(body), "--limit=64MiB", "--without=numpy")


def test_a_context_keeps_its_pool_while_anything_of_it_is_left(tmp_path):
    body = """
        by_array, by_allocator, by_stream = (cl.Context([device]) for _ in range(3))
        array = cla.empty(by_array, 8, np.uint8)
        allocator = forebay.pyopencl.allocator(by_allocator)
        pool = forebay.pyopencl.pool(by_stream)
        stream = forebay.Stream(pool.device)
        for _ in range(3):
            filled(cl.CommandQueue(cl.Context([device])), 8, 1)
        assert allocator(8).context == by_allocator
        assert filled(cl.CommandQueue(by_array), 8, 5).data.context == array.data.context == by_array
        forebay.fill(pool.buffer(8, stream=stream), 1, stream=stream)
        stream.synchronize()
    """
    launch(tmp_path, program(body))


def test_many_live_contexts_are_all_pooled_under_one_limit(tmp_path):
    body = """
        arrays = [filled(cl.CommandQueue(cl.Context([device])), MIB, value) for value in range(40)]
        assert [each.get().max() for each in arrays] == list(range(40))
        assert all(forebay.pyopencl.pool(each.queue).stats().in_use_bytes == MIB for each in arrays)
        with pytest.raises(cl.MemoryError, match="limit"):
            cla.empty(queue, 24 * MIB + 1, np.uint8)
        cla.empty(queue, 24 * MIB, np.uint8)
    """
    launch(tmp_path, program(body), "--limit=64MiB", "--without=numpy")


def test_a_context_that_cannot_have_a_pool_is_an_error_only_under_a_limit(tmp_path):
    body = "filled(queue, 8, 1)"
    no_loader = "--options=opencl.library=absent.so"
    assert "absent.so" in launch(tmp_path, program(body), no_loader).stderr
    result = python(tmp_path, "-m", "forebay", no_loader, "--limit=1GiB", "program.py")
    assert result.returncode == 1 and "--without pyopencl" in result.stderr
