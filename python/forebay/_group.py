"""Groups, which sleep and wake at the same addresses. A name stands for one in each pool."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from . import _core
from ._arguments import require
from ._errors import ArgumentError


@dataclass(frozen=True)
class _Group:
    name: str
    shareable: bool
    host: bool
    native: _core.GroupName


@dataclass(eq=False)
class _Scope:
    group: _Group | None
    ended: bool = False


class _Scopes(threading.local):
    """Those of generators and tasks need not end in order."""

    def __init__(self) -> None:
        self.open: list[_Scope] = []

    def apply(self) -> None:
        self.open = [each for each in self.open if not each.ended]
        current = self.open[-1].group if self.open else None
        _core.set_thread_group(None if current is None else current.native)


_groups: dict[str, _Group] = {}
_scopes = _Scopes()


def _declare(name: str, shareable: bool | None, host: bool | None) -> _Group:
    known = _groups.get(require(name, str, "a group's name"))
    if known is None:
        # NCCL would register a graph's buffers once, and the graph would hang on the new pages of a wake.
        os.environ.setdefault("NCCL_GRAPH_REGISTER", "0")
        options = bool(shareable), bool(host)
        known = _groups.setdefault(name, _Group(name, *options, _core.GroupName.create(name, *options)))
    for key, given, had in (("shareable", shareable, known.shareable), ("host", host, known.host)):
        if given is not None and bool(given) != had:
            raise ArgumentError(f"the group {name!r} has {key}={had} from its first use; choose another name")
    return known


def _named(name: str) -> _core.GroupName:
    if require(name, str, "a group's name") not in _groups:
        known = f"the groups are {', '.join(map(repr, _groups))}" if _groups else "there is none yet"
        raise ArgumentError(f"no group is named {name!r}; {known}. `with forebay.group(name):` makes one")
    return _groups[name].native


@contextlib.contextmanager
def group(name: str | None, *, shareable: bool | None = None, host: bool | None = None) -> Iterator[None]:
    """Puts in a group what this thread allocates inside the `with` block, or the function that it decorates.

    That is the plug-ins' memory on CUDA, with the temporaries of graphs, and the blocks and buffers of any
    `Pool` that is not pinned. The latest scope that is still open counts, and None is no group.

    shareable: its blocks can be exported, on host and sim too.
    host: its pages are the host's memory, which the device reaches over the bus.

    A group keeps the options of its first use.
    """
    scope = _Scope(None if name is None else _declare(name, shareable, host))
    _scopes.open.append(scope)
    _scopes.apply()
    try:
        yield
    finally:
        scope.ended = True
        _scopes.apply()


def current_group() -> str | None:
    """The group that this thread's blocks go to now. Hand it to a worker thread's `group`."""
    _scopes.apply()
    current = _scopes.open[-1].group if _scopes.open else None
    return None if current is None else current.name


def sleep(name: str, keep: bool = True) -> None:
    """Waits for queued work, and gives a group's memory back. Its tensors may be freed meanwhile, not used.

    With `keep` its contents wait in the host's memory; without, they read as zeros after the wake. It does
    nothing to a group that is asleep.
    """
    _named(name).sleep(bool(keep))


def wake(name: str) -> None:
    """Puts memory behind a group's addresses again. If that raises `OutOfMemory`, nothing is lost."""
    _named(name).wake()
