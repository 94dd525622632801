"""The cache of PyTorch's shims. Nothing is compiled or loaded, so this needs no PyTorch."""

import os

import pytest

from forebay import _torch_shims


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Loads a shim, and says whether that had to build it."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(_torch_shims._plugin_core, "load_shim", os.stat)

    def load():
        built = []
        _torch_shims._load_cached("shim.so", lambda path: built.append(path.touch()))
        return bool(built)

    return load


def test_only_the_owner_can_change_the_cache_whatever_the_umask(tmp_path, builds):
    umask = os.umask(0)
    try:
        assert [builds(), builds()] == [True, False]
    finally:
        os.umask(umask)
    parts = ("forebay", "forebay/torch", "forebay/torch/shim.so")
    assert [(tmp_path / part).stat().st_mode & 0o777 for part in parts] == [0o755] * 3


@pytest.mark.parametrize("part", ["forebay", "forebay/torch", "forebay/torch/shim.so"])
def test_a_shim_that_anyone_could_have_written_is_not_loaded(tmp_path, builds, part):
    builds()
    (tmp_path / part).chmod(0o777)
    assert builds()


def test_another_users_cache_is_not_loaded(tmp_path, builds, monkeypatch):
    builds()
    if os.geteuid() == 0:
        os.chown(tmp_path / "forebay", 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert builds()
