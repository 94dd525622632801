"""Forebay: one memory runtime for programs that compute on CPUs and accelerators.

Importing it reads no option and opens no driver; the first device that is named does.
"""

from . import _core
from ._arguments import format_size, parse_size
from ._block import Block, LabelTotal, find, label, live_blocks, lock, record_use, unlock
from ._device import Abilities, BackendStatus, Device, MemoryInfo, backends
from ._errors import (
    ArgumentError,
    CallbackError,
    Error,
    OutOfMemory,
    StateError,
    UnavailableError,
    UnsupportedError,
)
from ._pool import Pool, PoolStats
from ._stream import Event, Stream

__version__: str = _core.version

__all__ = [
    "Abilities",
    "ArgumentError",
    "BackendStatus",
    "Block",
    "CallbackError",
    "Device",
    "Error",
    "Event",
    "LabelTotal",
    "MemoryInfo",
    "OutOfMemory",
    "Pool",
    "PoolStats",
    "StateError",
    "Stream",
    "UnavailableError",
    "UnsupportedError",
    "backends",
    "find",
    "format_size",
    "label",
    "live_blocks",
    "lock",
    "parse_size",
    "record_use",
    "unlock",
]

# So that tracebacks, help() and pickles give the public name.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
