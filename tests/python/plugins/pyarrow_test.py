"""PyArrow and pandas on the host's pool."""

from programs import labels_by_size, launch, python, run, write

WORK = """
    import hashlib, io
    import numpy as np, pandas as pd, pyarrow as pa, pyarrow.compute as pc, pyarrow.csv, pyarrow.parquet as pq
    random = np.random.default_rng(3)
    words = pd.Series([f"w{each}" * (each % 9) for each in random.integers(0, 999, 50_000)], dtype="str")
    table = pa.table({"word": words.str.upper(), "value": random.random(50_000), "none": [None] * 50_000})
    for write, read in ((pq.write_table, pq.read_table), (pa.csv.write_csv, pa.csv.read_csv)):
        file = io.BytesIO()
        write(table, file)
        table = read(io.BytesIO(file.getvalue()))
    table = table.filter(pc.greater(table["value"], 0.25))
    table = table.sort_by([("word", "ascending"), ("value", "ascending")])
    counts = table.group_by("word").aggregate([("value", "count")]).sort_by("word")
    print(hashlib.sha256(repr([table.to_pylist(), counts.to_pylist()]).encode()).hexdigest())
"""


def test_results_equal_those_under_arrows_own_pool_and_checked_mode_finds_nothing(tmp_path):
    checked = launch(tmp_path, WORK, "--options", "check=on")
    assert "NumPy and PyArrow on host" in checked.stderr
    assert checked.stdout == run(tmp_path, WORK).stdout


def test_pandas_strings_are_recorded_and_the_limit_raises_arrows_own_error(tmp_path):
    program = """
        import forebay, pandas as pd, pyarrow as pa, pytest
        text = pd.Series(["x" * 1000] * 1000, dtype="str")
        assert forebay.find(pa.array(text).buffers()[2].address)
        kept = pa.allocate_buffer((40 << 20) + 64, resizable=True)
        memoryview(kept).cast("B")[:2] = b"ok"
        with pytest.raises(pa.ArrowMemoryError, match="64 MiB"):
            pa.allocate_buffer(40 << 20)
        with pytest.raises(pa.ArrowMemoryError):
            kept.resize(100 << 20)
        kept.resize(30 << 20, shrink_to_fit=True)
        kept.resize(2, shrink_to_fit=True)
        assert kept.to_pybytes() == b"ok"
        pa.allocate_buffer(50 << 20)
        assert forebay.suppressed_errors() == 0
    """
    launch(tmp_path, program, "--limit=64MiB", "--trace=run.csv")
    assert labels_by_size(tmp_path / "run.csv")[(40 << 20) + 64] == "program.py:4"


def test_arrows_counters_are_exact_and_earlier_buffers_stay_valid(tmp_path):
    program = """
        import forebay, forebay.pyarrow, pyarrow as pa, pytest
        earlier = pa.array(range(1000))
        pool = forebay.pyarrow.install(forebay.Pool("host"))
        arrow = pa.default_memory_pool()
        empty, buffer = pa.allocate_buffer(0, resizable=True), pa.allocate_buffer(640, resizable=True)
        assert empty.address % 64 == buffer.address % 64 == 0 and pool.stats().in_use_blocks == 1
        buffer.resize(6400)
        empty.resize(64)
        buffer.resize(0, shrink_to_fit=True)
        figures = arrow.bytes_allocated(), arrow.max_memory(), arrow.total_bytes_allocated()
        assert (arrow.backend_name, figures) == ("forebay", (64, 6464, 6464))
        assert earlier.to_pylist() == list(range(1000))
        del earlier, empty, buffer
        arrow.release_unused()
        assert pool.stats().reserved_bytes == arrow.bytes_allocated() == forebay.suppressed_errors() == 0
        with pytest.raises(forebay.StateError):
            forebay.pyarrow.install(forebay.Pool("host"))
    """
    run(tmp_path, program)


def test_buffers_cross_threads_and_a_fork_and_outlive_a_change_of_pool_and_the_modules(tmp_path):
    program = """
        import os, sys, pyarrow as pa
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(4) as threads:
            arrays = list(threads.map(lambda count: pa.repeat(count, count), range(1, 20_000, 100)))
        if os.fork() == 0:
            del arrays[1:]
            os._exit(pa.concat_arrays(arrays * 2).to_pylist() != [1, 1])
        assert os.wait()[1] == 0
        sys.kept = arrays.pop()
        ours = pa.default_memory_pool()
        pa.set_memory_pool(pa.system_memory_pool())
        del arrays
        assert 0 <= ours.bytes_allocated() - sys.kept.nbytes < 64
    """
    assert "the program gave PyArrow another allocator" in launch(tmp_path, program).stderr


def test_an_unknown_pyarrow_ends_a_program_only_under_a_limit(tmp_path):
    imitation = """
        import types, _ctypes
        __version__ = "99.0"
        lib = types.SimpleNamespace(__file__=getattr(_ctypes, "__file__", "none"), __pyx_capi__={})
    """
    write(tmp_path, imitation, "pyarrow.py")
    result = launch(tmp_path, "import pyarrow; print('ran')")
    assert result.stdout == "ran\n"
    assert "PyArrow keeps its own allocator" in result.stderr and "PyArrow 99.0" in result.stderr
    result = python(tmp_path, "-m", "forebay", "--limit=1GiB", "program.py")
    assert (result.returncode, result.stdout) == (2, "") and "--without pyarrow" in result.stderr


def test_a_pool_that_the_environment_asks_for_stays(tmp_path):
    program = "import pyarrow; print(pyarrow.default_memory_pool().backend_name)"
    result = launch(tmp_path, program, ARROW_DEFAULT_MEMORY_POOL="system")
    assert result.stdout == "system\n"
    assert "ARROW_DEFAULT_MEMORY_POOL asks for" in result.stderr
