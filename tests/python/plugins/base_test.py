"""forebay.plugin, and the manual's sample of a new plug-in."""

import re
from pathlib import Path

from programs import launch, run, write

PAGE = Path(__file__).parents[3] / "docs/writing-a-plugin.md"

TINYGPU = """
    class OutOfMemoryError(RuntimeError):
        pass

    def set_allocator(device, allocator):
        allocators[device] = allocator

    allocators = {}

    class Array:
        def __init__(self, size, device=0):
            self.address = None
            self.allocator, self.size = allocators[device], size
            self.address = self.allocator.allocate(size)

        def __del__(self):
            if self.address:
                self.allocator.deallocate(self.address, self.size)
"""


def test_the_manuals_plug_in_is_limited_recorded_and_named_in_the_summary(tmp_path):
    write(tmp_path, TINYGPU, "tinygpu.py")
    sample = re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1]
    checks = """
import pytest
array = tinygpu.Array(40 << 20)
assert forebay.find(array.address)
with pytest.raises(tinygpu.OutOfMemoryError, match="64 MiB"):
    tinygpu.Array(40 << 20)
del array
tinygpu.Array(50 << 20)
"""
    said = launch(tmp_path, sample + checks, "--limit=64MiB", "--trace=run.csv").stderr
    assert "tinygpu on cuda:0: at most 50 MiB in use" in said
    assert "recorded; see it with" in said


def test_bad_arguments_are_refused_and_a_forked_childs_free_does_nothing(tmp_path):
    program = """
        import os, forebay, pytest
        from cuda.core import Device
        from forebay.plugin import CudaAllocator
        with pytest.raises(forebay.ArgumentError, match="index"):
            CudaAllocator("mine", -1)
        with pytest.raises(forebay.Error, match="cuda:5"):
            CudaAllocator("mine", 5).allocate(8)
        allocator = CudaAllocator("mine")
        assert allocator.allocate(0) == 0 and not allocator.is_open
        for size, stream in ((-1, None), (1 << 64, None), (8, -1), (8, "stream")):
            with pytest.raises(TypeError):
                allocator.allocate(size, stream)
        with pytest.raises(forebay.OutOfMemory):
            allocator.allocate((1 << 64) - 1)
        Device(0).set_current()
        for stream in (None, 0, 2, Device(0).create_stream()):
            address = allocator.allocate(8, stream)
            if os.fork() == 0:
                allocator.free(address, 8, stream)
                os._exit(0)
            assert os.wait()[1] == 0
            allocator.free(address, 8, stream)
            with pytest.raises(forebay.ArgumentError):
                allocator.free(address, 8, stream)
        assert allocator.pool.stats().in_use_blocks == 0 and forebay.suppressed_errors() == 0
    """
    run(tmp_path, program)
