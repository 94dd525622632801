"""Controls for tests of memory logic: simulated devices of a test's own, failures, and stalled streams."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from . import _core, _exit
from ._arguments import Size, optional_size, require, unsigned
from ._device import Device, Stream, device_of
from ._errors import ArgumentError

__all__ = ["add_device", "delay", "driver_calls", "fail_call", "hold"]

_DAY = 24 * 60 * 60


def add_device(
    *, memory: Size | None = None, strict: bool | None = None, virtual_memory: bool | None = None
) -> Device:
    """Adds a simulated device. What is left out takes the value of its `sim.` option."""
    return device_of(_core.sim_add_device(optional_size(memory), strict, virtual_memory))


def fail_call(device: Device | str, n: int = 1) -> None:
    """Makes the `n`-th driver call from now fail, once; 0 cancels. One for memory finds the device full."""
    _core.sim_fail_call(Device(device)._native, unsigned(n, "n"))


def driver_calls(device: Device | str) -> int:
    """The driver calls made on a simulated device so far, by every pool and stream."""
    return _core.sim_driver_calls(Device(device)._native)


def delay(stream: Stream, seconds: float) -> None:
    """Queues a pause, of up to a day, on a stream of any device."""
    if not 0 <= seconds <= _DAY:
        raise ArgumentError(f"a delay is from 0 seconds to a day, not {seconds} seconds")
    _core.sim_delay(require(stream, Stream, "stream")._native, round(seconds * 1e6))


@contextlib.contextmanager
def hold(stream: Stream) -> Iterator[None]:
    """Stops a stream of any device, at the present end of its queue, until the `with` block ends."""
    gate = _core.Hold(require(stream, Stream, "stream")._native)
    releases = _exit.releases
    releases.add(gate.close)
    try:
        yield
    finally:
        releases.discard(gate.close)
        gate.close()
