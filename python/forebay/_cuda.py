"""The streams of CUDA consumers."""

from __future__ import annotations

import _thread
import contextlib
import functools
import operator
import sys
import time
from typing import TYPE_CHECKING

from ._device import Device
from ._errors import ArgumentError, Error
from ._stream import Stream, known_stream, known_streams

if TYPE_CHECKING:
    import ctypes

NO_STREAM = -1
LEGACY_STREAM = 1
_CAPTURE_POLL_SECONDS = 0.01

# What could not be shown to be idle, and so is never freed.
_kept: list[object] = []


def is_cuda(device: Device) -> bool:
    return device.name.startswith("cuda:")


def number_of(device: Device) -> int:
    return int(device.name.partition(":")[2] or 0)


def make_consumer_wait(device: Device, handle: int | None, producers: list[Stream]) -> Stream | None:
    """Follows DLPack's rules for `stream`. Gives that stream if it is sure to outlive the export."""
    handle = LEGACY_STREAM if handle is None else operator.index(handle)
    if handle == NO_STREAM:
        return None
    if handle <= 0:
        raise ArgumentError(f"DLPack has no stream {handle} on CUDA; the default stream is 1, or None")
    lasting = device.default_stream if handle == LEGACY_STREAM else known_stream(device, handle)
    consumer = lasting or Stream._borrow(device, handle)
    for producer in producers:
        if producer != consumer:
            consumer.wait(producer)
    return lasting


def keep_until_idle(device: Device, memory: object) -> None:
    """Holds `memory`, on another thread, until all the work that a GPU has now is done, on every stream."""
    if sys.is_finalizing():
        _kept.append(memory)
        return
    # Not threading.Thread, which takes locks that the thread that runs a finaliser may be holding.
    try:
        _thread.start_new_thread(_hold, (device, memory))
    except RuntimeError:
        _kept.append(memory)


def capture_under_way(device: Device) -> bool:
    """Whether a graph is being captured on a live `Stream`. CUDA cannot be asked about the others."""
    if not (streams := known_streams(device)):
        return False
    import ctypes

    driver, context = _primary_context(number_of(device))
    status = ctypes.c_int()
    if driver.cuCtxPushCurrent_v2(context):
        return False
    try:
        for stream in streams:
            driver.cuStreamIsCapturing(ctypes.c_void_p(stream.native_handle), ctypes.byref(status))
            if status.value:
                return True
        return False
    finally:
        driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))


def _hold(device: Device, memory: object) -> None:
    with contextlib.suppress(OSError, Error):
        # A wait for the whole GPU would spoil a capture.
        while capture_under_way(device):
            time.sleep(_CAPTURE_POLL_SECONDS)
        if _synchronize(number_of(device)):
            return
    _kept.append(memory)


@functools.cache
def _primary_context(number: int) -> tuple[ctypes.CDLL, ctypes.c_void_p]:
    import ctypes

    driver, device, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    if driver.cuDeviceGet(ctypes.byref(device), number) or driver.cuDevicePrimaryCtxRetain(
        ctypes.byref(context), device
    ):
        raise OSError(f"cuda:{number} has no context")
    return driver, context


def _synchronize(number: int) -> bool:
    # The thread ends after this, and its stack of contexts with it.
    driver, context = _primary_context(number)
    return not (driver.cuCtxPushCurrent_v2(context) or driver.cuCtxSynchronize())
