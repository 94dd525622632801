import copy
import ctypes
import gc
import hashlib
import importlib.util
import pickle

import numpy as np
import pytest

import forebay
from forebay import sim

TYPES = ["bool", "complex64", "complex128", "float16", "float32", "float64"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


class Unversioned:
    """As a consumer from before DLPack 1.0 asks."""

    def __init__(self, producer):
        self.producer = producer

    def __dlpack__(self, stream=None):
        return self.producer.__dlpack__(stream=stream)


@pytest.fixture(params=[np.asarray, np.from_dlpack, lambda producer: np.from_dlpack(Unversioned(producer))])
def export(request):
    return request.param


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("order", "CF")
def test_numpy_sees_the_same_memory_with_its_type_and_shape(export, dtype, order):
    view = forebay.Pool("host").buffer(1024).view(np.dtype(dtype), (2, 3, 4), offset=32, order=order)
    array = export(view)
    assert (array.ctypes.data, array.dtype, array.shape) == (view.address, dtype, (2, 3, 4))
    assert array.strides == view.strides == np.empty((2, 3, 4), dtype, order).strides


@pytest.mark.parametrize("shape", [(), (0,), (3, 0)])
def test_scalars_and_empty_arrays_are_exported(export, shape):
    assert export(forebay.Array(shape, place=forebay.Pool("sim"))).shape == shape
    assert export(forebay.Pool("host").buffer(0)).shape == (0,)


def test_an_export_keeps_the_memory_and_then_lets_it_go(export):
    pool = forebay.Pool("sim")
    with pool.buffer("1MiB") as buffer:
        forebay.fill(buffer, 5)
        array = export(buffer)[10:]
    del buffer
    gc.collect()
    pool.collect()
    assert (pool.stats().in_use_blocks, set(array)) == (1, {5})
    del array
    assert pool.stats().in_use_blocks == 0


@pytest.mark.parametrize("version", [None, (1, 0), (2, 7)])
def test_a_capsule_that_nobody_takes_lets_the_memory_go(version):
    pool = forebay.Pool("host")
    capsule = pool.buffer(8).__dlpack__(max_version=version)
    assert ('"dltensor_versioned"' if version else '"dltensor"') in repr(capsule)
    assert pool.stats().in_use_blocks == 1
    del capsule
    assert pool.stats().in_use_blocks == 0


def test_an_export_waits_for_queued_work_on_any_stream(export):
    own, other = forebay.Stream("sim"), forebay.Stream("sim")
    buffer = forebay.Pool("sim", memory="pinned").buffer(2, stream=own)
    for stream in (own, other):
        sim.delay(stream, 0.03)
        forebay.fill(buffer, 1 + (stream is other), stream=stream)
        assert set(export(buffer)) == {1 + (stream is other)}


def test_a_read_only_view_stays_so():
    view = forebay.Array(4, place=forebay.Pool("host")).on_host("read")
    assert not np.asarray(view).flags.writeable
    assert not np.from_dlpack(view).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        view.__dlpack__()
    with pytest.raises(TypeError):
        ctypes.c_char.from_buffer(view)
    with pytest.raises(ValueError, match="read-only"):
        forebay.fill(view, 1)


def test_a_consumer_of_plain_bytes_gets_them_only_in_order():
    buffer = forebay.Pool("host").buffer(24)
    forebay.copy(buffer, bytes(range(24)))
    assert hashlib.sha1(buffer.view("int32", (2, 3))).digest() == hashlib.sha1(bytes(range(24))).digest()
    with pytest.raises(BufferError, match="order"):
        hashlib.sha1(buffer.view("int32", (2, 3), order="F"))


def test_a_copy_is_made_only_when_asked_for_or_needed(device):
    buffer = forebay.Pool(device).buffer(4)
    forebay.copy(buffer, b"\1\2\3\4")
    copied = np.from_dlpack(buffer, device="cpu", copy=True)
    assert copied.tolist() == [1, 2, 3, 4]
    assert copied.ctypes.data != buffer.address
    if device.abilities.host_accessible:
        assert np.from_dlpack(buffer, device="cpu", copy=False).ctypes.data == buffer.address
        return
    assert np.from_dlpack(buffer, device="cpu").tolist() == [1, 2, 3, 4]
    for refused in (
        np.asarray,
        np.from_dlpack,
        memoryview,
        lambda x: np.from_dlpack(x, device="cpu", copy=False),
    ):
        with pytest.raises(BufferError, match=device.name):
            refused(buffer)


def test_what_is_not_on_cuda_has_no_stream_and_no_cuda_interface():
    buffer = forebay.Pool("sim").buffer(4)
    assert not hasattr(buffer, "__cuda_array_interface__")
    with pytest.raises(ValueError, match="stream=None"):
        buffer.__dlpack__(stream=1)


@pytest.mark.parametrize(
    "arguments",
    [{"shape": 5}, {"offset": 2}, {"offset": 20}, {"shape": (-1,)}, {"order": "K"}, {"dtype": ">f4"}],
)
def test_a_view_that_cannot_be_is_refused(arguments):
    with pytest.raises(forebay.ArgumentError):
        forebay.Pool("host").buffer(16).view(**{"dtype": "float32", **arguments})


def test_pytorch_shares_a_buffer_by_dlpack(run_python):
    if not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    # A new interpreter imports Forebay first, which must not load a C++ runtime too old for PyTorch.
    result = run_python(
        """
        import forebay, torch
        pool = forebay.Pool("host")
        view = pool.buffer(48).view(torch.float32, (3, 4))
        tensor = torch.from_dlpack(view).fill_(1.5)
        assert (tensor.data_ptr(), memoryview(view)[2, 3]) == (view.address, 1.5)
        del view
        assert (pool.stats().in_use_blocks, tensor.sum()) == (1, 18)
        del tensor
        assert pool.stats().in_use_blocks == 0
        array = forebay.Array(2, "bfloat16", pool)
        array[1] = 3.14159
        left = torch.from_dlpack(array)
        assert left.equal(torch.tensor([0, 3.14159], dtype=torch.bfloat16))
        """
    )
    assert result.returncode == 0, result.stderr


def test_an_export_waits_for_work_that_was_queued_through_another_reference():
    buffer, other = forebay.Pool("sim").buffer(8), forebay.Stream("sim")
    forebay.fill(buffer, 1)
    other.wait(buffer.stream)
    forebay.sim.delay(other, 0.05)
    forebay.fill(buffer, 2, stream=other)
    assert set(bytes(forebay.Buffer.find(buffer.address))) == {2}


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, pickle.dumps])
def test_pythons_own_copies_are_refused_rather_than_share_the_memory(duplicate):
    buffer = forebay.Pool("host").buffer(8)
    for memory in (buffer, buffer.view(), forebay.Array(2), forebay.Managed(8, "sim")):
        with pytest.raises(TypeError, match=r"use forebay\.copy"):
            duplicate(memory)
