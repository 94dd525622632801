"""forebay.cupy.install, on the CUDA stand-in.

CuPy's own runtime cannot run there, so a model of the few calls that the plug-in makes takes its place.
scripts/gpu-check runs the real one.
"""

import textwrap

import pytest
from programs import launch, run, write

MODEL = """
    import threading, types
    import forebay

    local, log = threading.local(), []

    class Stream:
        def __init__(self, ptr=None):
            self.owner = forebay.Stream("cuda:0") if ptr is None else None
            self.ptr = self.owner.native_handle if ptr is None else ptr
        def __enter__(self):
            local.stream = self
        def __exit__(self, *_):
            del local.stream

    class OutOfMemoryError(MemoryError):
        def __init__(self, size, total, limit=0):
            super().__init__(f"{size} {total}")

    Names = types.SimpleNamespace
    cuda = Names(
        Device=lambda index: Names(synchronize=lambda: log.append("synchronize")),
        MemoryPointer=lambda memory, offset: Names(ptr=memory.ptr + offset, mem=memory),
        UnownedMemory=lambda ptr, size, owner, device_id: Names(ptr=ptr, owner=owner),
        driver=Names(ctxGetCurrent=lambda: 1),
        get_current_stream=lambda device, local=local, null=Stream(0): getattr(local, "stream", null),
        memory=Names(OutOfMemoryError=OutOfMemoryError),
        runtime=Names(is_hip=False, getDevice=lambda: 0),
        set_allocator=lambda allocator: setattr(cuda, "alloc", allocator),
    )

    def get_default_memory_pool():
        return Names(free_all_blocks=lambda: log.append("free_all_blocks"))
"""

PRELUDE = """
import gc, threading, weakref
import cupy, forebay, forebay.cupy, pytest

MIB = 1 << 20

def stall(stream):
    gate = threading.Event()
    stream.owner.call(lambda: gate.wait(60))
    return gate
"""


@pytest.fixture
def stand_in(tmp_path, build_folder):
    folder = build_folder / "tests/cuda/stand_in"
    if not (folder / "libcuda.so.1").exists():
        pytest.skip("the CUDA stand-in is not built")
    write(tmp_path, MODEL, "cupy.py")
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture
def check(tmp_path, stand_in):
    return lambda program: run(tmp_path, PRELUDE + textwrap.dedent(program), **stand_in)


def test_a_block_is_ordered_by_the_streams_of_its_allocation_and_its_free(check):
    check("""
        forebay.cupy.install()
        assert cupy.log == ["free_all_blocks"]
        first, second = cupy.Stream(), cupy.Stream()
        with first:
            block = cupy.cuda.alloc(8 * MIB)
            address, gate = block.ptr, stall(first)
            del block
        assert cupy.cuda.alloc(8 * MIB).ptr != address
        with first:
            block = cupy.cuda.alloc(8 * MIB)
        assert block.ptr == address
        gate.set()
        with second:
            gate = stall(second)
            del block
        with first:
            assert cupy.cuda.alloc(8 * MIB).ptr != address
        gate.set()
    """)


def test_a_block_keeps_its_stream_alive_and_may_outlive_the_interpreter(check):
    result = check("""
        forebay.cupy.install()
        stream = cupy.Stream()
        with stream:
            block = cupy.cuda.alloc(100)
        stream = weakref.ref(stream)
        assert stream() and forebay.find(block.ptr).device.name == "cuda:0"
        del block
        assert not stream()
        kept = cupy.cuda.alloc(100)
    """)
    assert result.stderr == ""


def test_a_block_in_a_dead_cycle_outlasts_the_finalisers_there(check):
    check("""
        forebay.cupy.install()
        class Holder:
            def __del__(self):
                cupy.log.append(forebay.find(self.block.ptr) is not None)
        block = cupy.cuda.alloc(100)
        holder, address = Holder(), block.ptr
        holder.block, holder.cycle = block, holder
        del block, holder
        gc.collect()
        assert cupy.log[-1] is True and forebay.find(address) is None
        assert cupy.cuda.alloc(0).ptr == 0
    """)


def test_a_free_for_another_threads_own_stream_waits_for_the_device(check):
    check("""
        forebay.cupy.install()
        with cupy.Stream(2):
            blocks = [cupy.cuda.alloc(100), cupy.cuda.alloc(100)]
        blocks.pop()
        assert "synchronize" not in cupy.log
        thread = threading.Thread(target=blocks.clear)
        thread.start()
        thread.join()
        assert "synchronize" in cupy.log
    """)


def test_a_thread_is_not_taken_for_an_ended_one_that_had_its_number(check):
    check("""
        from unittest import mock
        forebay.cupy.install()
        blocks = []
        def allocate():
            with cupy.Stream(2):
                blocks.append(cupy.cuda.alloc(100))
        def with_the_same_number(action):
            with mock.patch("threading.get_ident", lambda: 7):
                action()
        for action in (allocate, blocks.clear):
            thread = threading.Thread(target=with_the_same_number, args=[action])
            thread.start()
            thread.join()
        assert "synchronize" in cupy.log
    """)


def test_the_limit_collects_garbage_and_then_raises_cupys_error(check):
    check("""
        forebay.cupy.install(forebay.Pool("cuda:0", limit="8MiB"))
        cycle = [cupy.cuda.alloc(8 * MIB)]
        cycle.append(cycle)
        with pytest.raises(cupy.OutOfMemoryError, match="a limit of 8 MiB"):
            cupy.cuda.alloc(MIB)
        del cycle
        assert cupy.cuda.alloc(8 * MIB).ptr
    """)


def test_a_pool_that_cannot_serve_is_refused(check):
    check("""
        for pool in (forebay.Pool("host"), forebay.Pool("cuda:0", memory="pinned")):
            with pytest.raises(ValueError, match="device memory of a CUDA GPU"):
                forebay.cupy.install(pool)
        forebay.cupy.install()
        cupy.cuda.alloc(1)
        with pytest.raises(forebay.StateError, match="before that GPU's first allocation"):
            forebay.cupy.install(forebay.Pool("cuda:0"))
    """)


def test_the_launcher_reports_the_gpu(tmp_path, stand_in):
    result = launch(tmp_path, "import cupy; cupy.cuda.alloc(6 << 20)", **stand_in)
    assert result.stderr == "forebay: CuPy on cuda:0: at most 6 MiB in use and 6 MiB reserved\n"
