"""Forebay: one memory runtime for programs that compute on CPUs and accelerators.

Importing it reads no option and opens no driver; the first device that is named does.
"""

from . import _core, sim
from ._arguments import format_size, parse_size
from ._array import Array, ArrayStats
from ._block import (
    current_label,
    find,
    label,
    live_blocks,
    live_labels,
    lock,
    record_use,
    unlock,
)
from ._buffer import Texture
from ._check import Finding, checking, suppressed_errors, take_findings
from ._device import Buffer, Device, Pool, Stream, backends
from ._errors import (
    ArgumentError,
    CallbackError,
    Error,
    OutOfMemory,
    StateError,
    UnavailableError,
    UnsupportedError,
)
from ._event import Event
from ._group import current_group, group, sleep, wake
from ._info import Abilities, BackendStatus, BlockInfo, LabelTotal, MemoryInfo, PoolStats
from ._managed import Managed, ManagedAttributes, ManagedStats, ManagedSupport, Residence
from ._pipe import Pipe, Reservation
from ._record import Recording, record
from ._share import export_block, import_buffer, revoke_ticket
from ._trace import Report, flush_trace, mark_step, report, trace_has_allocations, trace_path
from ._view import View
from ._work import copy, fill
from ._workspace import ArenaStats, Workspace, WorkspaceStats

__version__: str = _core.version

__all__ = [
    "Abilities",
    "ArenaStats",
    "ArgumentError",
    "Array",
    "ArrayStats",
    "BackendStatus",
    "BlockInfo",
    "Buffer",
    "CallbackError",
    "Device",
    "Error",
    "Event",
    "Finding",
    "LabelTotal",
    "Managed",
    "ManagedAttributes",
    "ManagedStats",
    "ManagedSupport",
    "MemoryInfo",
    "OutOfMemory",
    "Pipe",
    "Pool",
    "PoolStats",
    "Recording",
    "Report",
    "Reservation",
    "Residence",
    "StateError",
    "Stream",
    "Texture",
    "UnavailableError",
    "UnsupportedError",
    "View",
    "Workspace",
    "WorkspaceStats",
    "backends",
    "checking",
    "copy",
    "current_group",
    "current_label",
    "export_block",
    "fill",
    "find",
    "flush_trace",
    "format_size",
    "group",
    "import_buffer",
    "label",
    "live_blocks",
    "live_labels",
    "lock",
    "mark_step",
    "parse_size",
    "record",
    "record_use",
    "report",
    "revoke_ticket",
    "sim",
    "sleep",
    "suppressed_errors",
    "take_findings",
    "trace_has_allocations",
    "trace_path",
    "unlock",
    "wake",
]

# So that tracebacks, help() and pickles give the public name.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
