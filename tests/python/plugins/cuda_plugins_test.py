"""What the plug-ins of Numba, cuda.core and RMM all owe, on the stand-in, which aborts at a race."""

import textwrap

import pytest
from cuda_libraries import LIBRARIES, MIB
from programs import labels_by_size, launch, python, rows, run, write

every_library = pytest.mark.parametrize("name", LIBRARIES)


def program_for(name, body):
    opening = f"""
        import forebay
        import numpy as np
        from cuda_libraries import GIB, LIBRARIES, MIB, handle
        from cuda_stand_in import controls
        library = LIBRARIES[{name!r}]()
    """
    return textwrap.dedent(opening) + textwrap.dedent(body)


@every_library
def test_blocks_are_recorded_and_the_limit_raises_the_librarys_own_error(name, tmp_path):
    body = """
        assert not controls.take_calls(), "installing the plug-in started CUDA"
        kept = library.empty(40 * MIB + 1)
        assert forebay.find(library.address(kept)).device.name == "cuda:0"
        try:
            library.empty(40 * MIB)
        except library.out_of_memory as error:
            assert "64 MiB" in str(error) and not isinstance(error, forebay.Error), error
        else:
            raise AssertionError("the limit did not hold")
        del kept
        library.empty(60 * MIB)
        library.empty(0)
        assert forebay.Device("cuda:0").default_pool().stats().in_use_bytes == 0
        assert forebay.suppressed_errors() == 0
    """
    summary = launch(tmp_path, program_for(name, body), "--limit", "64MiB", "--trace", "run.csv").stderr
    assert f"forebay: {LIBRARIES[name].title} on cuda:0: at most 60 MiB in use" in summary
    assert "failed. The last: out of memory on cuda:0" in summary
    assert "another allocator" not in summary
    assert labels_by_size(tmp_path / "run.csv")[40 * MIB + 1].startswith("cuda_libraries.py:")
    assert rows(tmp_path / "run.csv", "free")


@pytest.mark.parametrize(
    ("name", "module"), [("numba", "numba.cuda"), ("cuda-core", "cuda.core"), ("rmm", "rmm")]
)
def test_a_plug_in_that_cannot_be_installed_ends_a_program_with_a_limit(name, module, tmp_path):
    if name != "numba":
        write(tmp_path, "__version__ = '0.1'", module.replace(".", "/") + "/__init__.py")
    program = write(tmp_path, f"import {module}; print('ran')")
    result = python(tmp_path, "-m", "forebay", "--limit=1GiB", program, NUMBA_CUDA_MEMORY_MANAGER="theirs")
    assert (result.returncode, result.stdout) == (2, "") and f"--without {name}" in result.stderr


@every_library
def test_contents_equal_those_under_the_librarys_own_allocator(name, tmp_path):
    body = """
        import hashlib
        random, live, digest = np.random.default_rng(7), {}, hashlib.sha256()
        for step in range(300):
            values = random.integers(0, 256, int(2 ** random.uniform(0, 22)), np.uint8)
            if earlier := live.get(step % 23):
                assert np.array_equal(library.download(earlier[0]), earlier[1])
                digest.update(library.download(earlier[0]))
            live[step % 23] = library.upload(values), values
        print(digest.hexdigest(), forebay.find(library.address(live[0][0])) is not None)
    """
    program = program_for(name, body)
    own = launch(tmp_path, program, "--without", name, CUDA_STAND_IN_DRY="0").stdout.split()
    ours = launch(tmp_path, program, CUDA_STAND_IN_DRY="0").stdout.split()
    assert (own[1], ours) == ("False", [own[0], "True"])


@every_library
def test_a_block_is_not_reused_while_queued_work_uses_it(name, tmp_path):
    body = """
        import gc
        def write(stream, size, hold=False):
            block = library.empty(size, stream)
            if hold:
                controls.hold(handle(stream))
            controls.launch(handle(stream), writes=[(library.address(block), size)])
            return library.address(block)

        for size in (512, 8 * MIB):
            first, second = library.stream(), library.stream()
            busy = write(first, size, hold=True)
            assert busy not in [write(second, size) for _ in range(8)]
            # The stand-in gives a destroyed stream's handle to the next one.
            del first
            gc.collect()
            assert busy not in [write(library.stream(), size) for _ in range(8)]
            assert controls.forced_waits() == 0
            controls.release_holds()
        pool = forebay.Device("cuda:0").default_pool()
        pool.collect()
        assert pool.stats().reserved_bytes == 0
    """
    launch(tmp_path, program_for(name, body))


@pytest.mark.parametrize("name", ["cuda-core", "rmm"])
def test_a_stream_reuses_its_own_block_at_once(name, tmp_path):
    body = """
        stream = library.stream()
        controls.hold(handle(stream))
        assert len({library.address(library.empty(8 * MIB, stream)) for _ in range(50)}) == 1
        assert controls.forced_waits() == 0
        controls.release_holds()
    """
    launch(tmp_path, program_for(name, body))


@every_library
def test_threads_a_second_gpu_a_fork_and_the_exit_lose_nothing(name, tmp_path):
    body = """
        import os, sys, threading
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(4) as threads:
            blocks = list(threads.map(library.empty, range(1, 200_000, 1000)))
        assert len({forebay.find(library.address(each)).address for each in blocks}) == len(blocks)
        if os.fork() == 0:
            sys.unraisablehook = lambda error: os._exit(1)
            if library.title == "Numba":  # The others call the driver as they drop a buffer.
                blocks.clear()
            os._exit(0)
        assert os.wait()[1] == 0
        del blocks
        assert forebay.Device("cuda:0").default_pool().stats().in_use_bytes == 0

        def on_second_gpu():
            library.use_gpu(1)
            block = library.empty(MIB)
            assert controls.is_accessible(library.address(block), 0)
            return forebay.find(library.address(block)).device.name
        with ThreadPoolExecutor(1) as threads:
            assert threads.submit(on_second_gpu).result() == "cuda:1"
        library.use_gpu(0)
        sys.outlives_the_modules = cycle = [library.empty(MIB)]
        cycle.append(cycle)
    """
    result = launch(tmp_path, program_for(name, body), "-q", CUDA_STAND_IN_DEVICES="2")
    assert result.stderr == ""


@every_library
def test_install_takes_a_pool_and_record_installs_the_plug_in(name, tmp_path):
    body = f"""
        from forebay import {name.replace("-", "_")} as plug_in
        assert not plug_in.is_installed()
        pool = forebay.Pool("cuda:0", limit="32MiB")
        earlier = library.title == "Numba" or library.empty(8)
        with forebay.record("run.csv", without="numpy"):
            assert plug_in.is_installed()
            plug_in.install(pool)
            block = library.empty(12345)
        assert pool.stats().in_use_blocks == 1
    """
    run(tmp_path, program_for(name, body))
    assert 12345 in labels_by_size(tmp_path / "run.csv")


@every_library
def test_a_block_sleeps_with_its_group_and_an_oversized_one_spills(name, tmp_path):
    body = """
        values = np.arange(8 * MIB).astype(np.uint8)
        with forebay.group("weights"):
            block = library.upload(values)
        forebay.sleep("weights")
        assert controls.bytes_used() == 0
        forebay.wake("weights")
        assert np.array_equal(library.download(block), values)
        large = library.empty(100 * MIB)
        assert forebay.Device("cuda:0").default_pool().stats().spilled_bytes >= 100 * MIB
    """
    launch(tmp_path, program_for(name, body), "--limit=64MiB", "--spill=1GiB", CUDA_STAND_IN_DRY="0")


def test_five_libraries_each_use_most_of_the_card_in_turn(tmp_path):
    program = """
        import cupy, torch
        from cuda_libraries import GIB, LIBRARIES
        makers = [lambda size: torch.empty(size, dtype=torch.uint8, device="cuda")]
        makers += [lambda size: cupy.empty(size, cupy.uint8), *(each().empty for each in LIBRARIES.values())]
        for turn, make in enumerate(makers * 2):
            pieces = 4 << turn % 4
            held = [make(64 * GIB // pieces) for _ in range(pieces)]
            del held
    """
    summary = launch(tmp_path, program, "--limit", "70GiB", "--without", "torch-cpu").stderr
    line = next(each for each in summary.splitlines() if "on cuda:0" in each)
    assert all(each in line for each in ("PyTorch", "CuPy", "Numba", "cuda.core", "RMM", "64 GiB in use"))
    assert "failed" not in summary


def test_cupys_own_limit_does_not_bound_another_library(tmp_path):
    body = """
        import cupy
        cupy.get_default_memory_pool().set_limit(16 * MIB)
        small, large = cupy.empty(1), library.empty(GIB)
    """
    launch(tmp_path, program_for("rmm", body))


# Numba


def test_numbas_views_keep_their_block_and_close_spares_the_other_libraries(tmp_path):
    body = """
        cuda, other = library.cuda, LIBRARIES["cuda-core"]()
        pool = forebay.Device("cuda:0").default_pool()
        view = cuda.to_device(np.arange(1000))[500:]
        assert pool.stats().in_use_blocks == 1 and view.copy_to_host()[0] == 500
        assert cuda.cudadrv.driver.device_memory_size(library.empty(40)) == 40
        assert cuda.current_context().get_memory_info().total == 256 * MIB
        theirs, large = other.empty(8), library.empty(100 * MIB)
        assert 150 * MIB < cuda.current_context().get_memory_info().free <= 156 * MIB
        cuda.pinned_array(8), cuda.managed_array(8)
        controls.take_calls()
        cuda.close()
        assert "cuDevicePrimaryCtxReset" not in controls.take_calls()
        assert pool.stats().reserved_bytes < 8 * MIB and forebay.find(other.address(theirs))
        del view, large
        assert forebay.find(library.address(library.empty(8))) is None and pool.stats().in_use_blocks == 1
    """
    assert (
        launch(tmp_path, program_for("numba", body), "-q", "--limit=256MiB", CUDA_STAND_IN_DRY="0").stderr
        == ""
    )


def test_numba_does_not_fill_the_card_when_the_host_runs_ahead(tmp_path):
    body = """
        stream = library.stream()
        for _ in range(100):
            controls.hold(handle(stream))
            library.empty(256 * MIB)
        assert forebay.Device("cuda:0").default_pool().stats().peak_reserved_bytes <= 3 * GIB
        with library.cuda.defer_cleanup():
            controls.take_calls()
            for _ in range(10):
                library.empty(256 * MIB)
            assert "cuCtxSynchronize" not in controls.take_calls()
        controls.release_holds()
    """
    launch(tmp_path, program_for("numba", body))


def test_numbas_ipc_handle_opens_in_another_process(tmp_path):
    body = """
        import pickle, subprocess, sys
        library.empty(512)
        array = library.cuda.to_device(np.arange(100))
        child = (
            "import pickle, sys\\n"
            "with pickle.load(sys.stdin.buffer) as part:\\n"
            "    print(part.copy_to_host().sum()); part.copy_to_device(-part.copy_to_host())"
        )
        sent = pickle.dumps(array[90:].get_ipc_handle())
        assert subprocess.run([sys.executable, "-c", child], input=sent, timeout=300).returncode == 0
        assert array.copy_to_host()[89:91].tolist() == [89, -90]
    """
    assert launch(tmp_path, program_for("numba", body), CUDA_STAND_IN_DRY="0").stdout == "945\n"


def test_numba_refuses_a_late_install_and_keeps_a_manager_that_was_asked_for(tmp_path):
    body = """
        import forebay.numba, pytest
        library.empty(8)
        with pytest.raises(forebay.StateError, match="has a context already"):
            forebay.numba.install()
    """
    run(tmp_path, program_for("numba", body))
    chosen = {"NUMBA_CUDA_MEMORY_MANAGER": "rmm.allocators.numba"}
    assert "Numba keeps its own allocator" in launch(tmp_path, "import numba.cuda", **chosen).stderr
    assert launch(tmp_path, "import numba.cuda", "-q", NUMBA_ENABLE_CUDASIM="1").stderr == ""


# cuda.core and RMM


def test_cuda_core_orders_a_free_on_the_stream_that_close_names(tmp_path):
    body = """
        import pytest
        device, first, second = library.device(), library.stream(), library.stream()
        block = library.empty(8 * MIB, first)
        address = library.address(block)
        assert (block.device_id, block.is_device_accessible, block.is_host_accessible) == (0, True, False)
        assert block.memory_resource is device.memory_resource
        second.wait(first)
        controls.hold(handle(second))
        controls.launch(handle(second), writes=[(address, 8 * MIB)])
        block.close(second)
        assert library.address(library.empty(8 * MIB, first)) != address
        controls.release_holds()
        for wrong in (None, "stream", handle(first)):
            with pytest.raises(TypeError):
                device.memory_resource.allocate(8, stream=wrong)
        device.memory_resource.trim()
        assert controls.bytes_used() == 0
    """
    launch(tmp_path, program_for("cuda-core", body))


def test_cuda_cores_graphs_keep_their_memory_and_it_is_free_once_they_are_closed(tmp_path):
    body = """
        device, refused = library.device(), 0
        for _ in range(100):
            builder = device.create_graph_builder().begin_building()
            block = device.allocate(40 * MIB, stream=builder)
            address = library.address(block)
            block.close(builder)
            builder.end_building()
            assert library.address(library.empty(8 * MIB)) != address
            builder.close()
            try:
                device.allocate(60 * MIB, stream=device.default_stream)
            except library.out_of_memory:
                refused += 1
                while not forebay.Device("cuda:0").default_pool().stats().reserved_bytes == 0:
                    device.memory_resource.trim()
        # The pool does not wait for ever for the driver's thread, which a loaded machine may stall.
        assert refused <= 2, refused
    """
    launch(tmp_path, program_for("cuda-core", body), "--limit=64MiB")


def test_rmms_adaptors_and_its_allocator_for_cupy_work_on_top(tmp_path):
    body = """
        import cupy, rmm.allocators.cupy, rmm.statistics
        rmm.statistics.enable_statistics()
        cupy.cuda.set_allocator(rmm.allocators.cupy.rmm_cupy_allocator)
        array = cupy.empty(MIB, cupy.uint8)
        assert forebay.find(array.data.ptr) and rmm.statistics.get_statistics().current_bytes == MIB
    """
    assert "another allocator" not in launch(tmp_path, program_for("rmm", body)).stderr


@pytest.mark.parametrize(
    ("name", "replacement"),
    [
        ("rmm", "library.rmm.reinitialize()"),
        ("cuda-core", "library.device().memory_resource = library.core.LegacyPinnedMemoryResource()"),
    ],
)
def test_an_allocator_that_the_program_sets_later_wins_and_is_reported(name, replacement, tmp_path):
    body = f"""
        earlier = library.empty(MIB)
        {replacement}
        later = library.empty(MIB)
        assert forebay.find(library.address(earlier)) and not forebay.find(library.address(later))
        del earlier
        assert forebay.Device("cuda:0").default_pool().stats().in_use_bytes == 0
    """
    said = launch(tmp_path, program_for(name, body)).stderr
    assert f"the program gave {LIBRARIES[name].title} another allocator" in said


@pytest.mark.parametrize(
    ("name", "choice"),
    [
        ("rmm", "library.rmm.reinitialize(managed_memory=True)"),
        ("cuda-core", "library.device().memory_resource = library.core.LegacyPinnedMemoryResource()"),
        ("numba", "library.cuda.set_memory_manager(type('Own', (NumbaCUDAMemoryManager,), {}))"),
    ],
)
def test_a_recording_keeps_an_allocator_that_the_program_chose_earlier(name, choice, tmp_path):
    body = f"""
        if library.title == "Numba":
            from numba.cuda.cudadrv.driver import NumbaCUDAMemoryManager
        {choice}
        with forebay.record("run.csv", without="numpy"):
            block = library.empty(MIB)
        assert not forebay.find(library.address(block))
    """
    said = run(tmp_path, program_for(name, body)).stderr
    assert name == "cuda-core" or f"{LIBRARIES[name].title} keeps its own allocator" in said
