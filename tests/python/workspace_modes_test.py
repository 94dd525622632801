import numpy as np
import pytest

import forebay
from forebay import sim


@pytest.fixture
def stream():
    return forebay.Stream(sim.add_device(strict=True))


def test_a_cyclic_workspaces_arrays_expire_in_turn_and_their_exports_never_do(stream):
    ring = forebay.Workspace(stream, slots=3, host_bytes="12KiB", device_bytes="12KiB")
    arrays, exports = [], []
    for cycle in range(7):
        with ring.open():
            arrays.append(forebay.Array.copy_of(np.full(100, cycle)))
        exports.append(np.asarray(arrays[-1]))
    assert [each.valid for each in arrays] == [False] * 4 + [True] * 3
    assert [each[-1] for each in exports] == list(range(7))
    with pytest.raises(forebay.StateError, match="slot"):
        arrays[0][0]


def test_an_array_moves_outward_through_workspaces_and_streams(stream):
    outer, inner = forebay.Workspace(stream), forebay.Workspace(forebay.Stream(stream.device))
    with outer.open():
        with inner.open():
            array = forebay.Array(4, "uint8")
            forebay.fill(array, 7)
            array.move_to_outer_scope()
        assert (array.workspace, array.stream) == (outer, stream)
        with inner.open():
            array.move_to(inner)
            view = np.asarray(array)
            with pytest.raises(BufferError, match="writable"):
                array.move_to_outer_scope()
            view[0] = 1
            del view
            array.move_to(outer)
        array.move_to_outer_scope()
    assert array.workspace is None
    assert np.asarray(array).tolist() == [1, 7, 7, 7]


def test_a_named_file_keeps_its_contents_for_numpy_and_for_the_next_workspace(tmp_path):
    path = tmp_path / 'a,"b"\udcff.bin'
    np.asarray(forebay.Workspace("host", file=path, host_bytes="1MiB").allocate(10, "host"))[:] = 5
    assert np.fromfile(path, "uint8", count=11, offset=4096).tolist() == [5] * 10 + [0]
    assert np.asarray(forebay.Workspace("host", file=path).allocate(10, "host")).tolist() == [5] * 10


def test_in_a_directory_an_export_outlives_its_cycle(tmp_path):
    scratch = forebay.Workspace("host", file=tmp_path, host_bytes="1MiB")
    exports = []
    for cycle in range(3):
        with scratch.open():
            exports.append(np.asarray(forebay.Array.copy_of(np.full(1000, cycle))))
    del scratch
    assert [each[-1] for each in exports] == [0, 1, 2]
    assert not list(tmp_path.iterdir())


def test_a_directory_stays_the_same_after_a_chdir_and_no_file_takes_its_name(tmp_path, monkeypatch):
    (tmp_path / "first/scratch").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "first")
    scratch = forebay.Workspace("host", file="scratch", host_bytes="1MiB")
    monkeypatch.chdir(tmp_path)
    exports = []
    for cycle in range(3):
        with scratch.open():
            exports.append(np.asarray(forebay.Array.copy_of(np.full(10, cycle))))
    (tmp_path / "first/scratch").rmdir()
    with pytest.raises(forebay.ArgumentError, match="No such file"):
        scratch.allocate(10, "host")
    assert [each[-1] for each in exports] == [0, 1, 2]
    assert [each.name for each in tmp_path.rglob("*")] == ["first"]


def test_an_empty_name_does_not_put_the_arena_in_ram():
    with pytest.raises(forebay.ArgumentError, match="empty name"):
        forebay.Workspace("host", file="", host_bytes="1MiB")


def test_another_file_and_a_full_disk_are_errors(tmp_path):
    (tmp_path / "data").write_text("precious")
    with pytest.raises(forebay.ArgumentError, match="not a workspace's file"):
        forebay.Workspace("host", file=tmp_path / "data", host_bytes=4)
    with pytest.raises(forebay.OutOfMemory, match="disk"):
        forebay.Workspace("host", file=tmp_path, host_bytes=1 << 62)
    assert (tmp_path / "data").read_text() == "precious"
