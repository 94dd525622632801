"""Events."""

from __future__ import annotations

from . import _core


class Event:
    """A point in a stream's work, made by `Stream.record`. It may outlive its stream."""

    __slots__ = ("_native",)

    def __init__(self, native: _core.Event) -> None:
        if not isinstance(native, _core.Event):
            raise TypeError("an event is made by Stream.record")
        self._native = native

    def done(self) -> bool:
        """Whether everything queued before it has finished. Never blocks."""
        return self._native.done()

    def synchronize(self) -> None:
        """Blocks until `done`."""
        self._native.synchronize()

    @property
    def native_handle(self) -> int:
        """The driver's own event (CUevent, cl_event), valid while this object is."""
        return self._native.native_handle()

    @property
    def c_handle(self) -> int:
        """The `forebay_event*` of the C API, valid while this object is. Do not destroy it."""
        return self._native.c_handle()

    def __repr__(self) -> str:
        return f"<forebay.Event {self.native_handle:#x}>"
