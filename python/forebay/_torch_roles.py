"""Tells a recording which of PyTorch's blocks are parameters, gradients and an optimizer's state.

No hook is put on a module or a tensor. plugins/python_origins.cpp asks for an inspection when it meets a new
module or a backward pass, and an optimizer's step is the only other occasion.
"""

from __future__ import annotations

import array
import bisect
import collections
import contextlib
import gc
import itertools
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, ClassVar

from . import _plugin_core, _torch_shims
from ._errors import UnavailableError
from ._torch_modules import Modules, members

# As src/trace/roles.hpp and plugins/python_origins.cpp have them.
_PARAMETER, _GRADIENT, _OPTIMIZER_STATE, _BUFFER = 1, 2, 3, 6
_NAMES, _GRADIENTS, _ALL = 1, 2, 4
# Each takes a tenth of a second, and a program may make a model at every step. Later ones grow ever rarer.
_FREE_SEARCHES = 8

# A tensor or None, its role, and the address of its module or 0.
_Tag = tuple[Any, int, int]


def start(torch: ModuleType, warn: Callable[[str], None], *, late: bool = False) -> None:
    """Call it once the recording has begun. `late` says that the program may have models already."""
    _torch_shims.require_supported(torch)
    watcher = _Watcher.current = _Watcher(torch, warn)
    _plugin_core.use_modules(watcher.module_call, _inspect, torch._C._dynamo.eval_frame.set_eval_frame)
    try:
        _torch_shims.load(torch, "torch_autograd", ["libc10.so", "libtorch_cpu.so"])()
    except UnavailableError as error:
        warn(f"the backward pass's blocks are not tied to their modules: {error}")
    if late:
        watcher.guarded(watcher.inspect_all, True)


def stop() -> None:
    if watcher := _Watcher.current:
        # A forked worker has only copies of its parent's models.
        if watcher.process == os.getpid():
            watcher.guarded(watcher.inspect_all, True)
        watcher.close()
        _Watcher.current = None


def _inspect(wishes: int) -> None:
    if watcher := _Watcher.current:
        watcher.guarded(watcher.inspect, wishes)


def _mapped_files() -> list[tuple[int, int, str]]:
    """The start, end and path of each, in order."""
    found = []
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            addresses, *fields = line.split(maxsplit=5)
            if len(fields) == 5 and fields[4].startswith(b"/"):
                start, end = (int(each, 16) for each in addresses.split(b"-"))
                found.append((start, end, os.fsdecode(fields[4])))
    return found


def _instances_of(*bases: type) -> list[Any]:
    """Not by isinstance, which would wake every lazy proxy."""
    kinds, unseen = set(), list(bases)
    while unseen:
        if (kind := unseen.pop()) not in kinds:
            kinds.add(kind)
            unseen += type.__subclasses__(kind)
    # These are lazy, so that all objects are listed, sifted and dropped in one native call. Another thread
    # that is building a tuple would fail if it ran while that had a second reference.
    objects: list[Any] = []
    listing: Iterator[Any] = filter(None, map(objects.extend, itertools.starmap(gc.get_objects, [()])))
    sifting = itertools.compress(objects, map(kinds.__contains__, map(type, objects)))
    dropping: Iterator[Any] = filter(None, map(list.clear, [objects]))
    return list(itertools.chain(listing, sifting, dropping))


def _owned(modules: Iterable[Any], table: str, role: int) -> Iterable[_Tag]:
    """A shared tensor belongs to its first module. None is kept: swap_tensors refuses a weak reference."""
    found: dict[int, _Tag] = {}
    for module in modules:
        for _, tensor in members(module, table):
            found.setdefault(id(tensor), (tensor, role, id(module)))
    return found.values()


class _Watcher:
    current: ClassVar[_Watcher | None] = None

    def __init__(self, torch: ModuleType, warn: Callable[[str], None]) -> None:
        self._torch = torch
        self._warn: Callable[[str], None] | None = warn
        self._plain = (torch.Tensor, torch.nn.Parameter)
        self.module_call = torch.nn.Module._wrapped_call_impl.__code__
        self.process = self._recorded_process = os.getpid()
        self._begin_file()
        hooks = sys.modules["torch.optim.optimizer"]
        self._hooks = [
            hooks.register_optimizer_step_pre_hook(self._before_step),
            hooks.register_optimizer_step_post_hook(self._after_step),
        ]

    def _begin_file(self) -> None:
        self._modules = Modules()
        self._searches = 0
        self._has_stepped = self._has_loose_parameters = False
        # Each optimizer's steps, the one after which its state is next read, and its entries then.
        self._optimizers: weakref.WeakKeyDictionary[Any, list[int]] = weakref.WeakKeyDictionary()
        self._outside: dict[tuple[str, int, str], int] = {}

    def close(self) -> None:
        self._modules.close()
        for hook in self._hooks:
            hook.remove()

    def guarded(self, work: Callable[[Any], None], argument: Any) -> None:
        """This runs in the middle of the program, which must not meet its errors."""
        if self._recorded_process != os.getpid():
            self._recorded_process = os.getpid()
            self._modules.close()
            self._begin_file()
        try:
            with self._torch._C.DisableTorchFunction():
                work(argument)
        except Exception as error:
            if warn := self._warn:
                self._warn = None
                warn(f"some blocks may lack their module or role: {error!r}")

    def inspect(self, wishes: int) -> None:
        if wishes & _NAMES:
            # A variable that held this very frame would be a cycle, and keep the program's tensors alive.
            for calls in list(map(self._calls_in, sys._current_frames().values())):
                if new := self._modules.name_calls(calls):
                    self._tag(self._weights(new), note_outside=True)
        if wishes & _ALL:
            self._searches += 1
            self.inspect_all(self._searches <= _FREE_SEARCHES or self._searches.bit_count() == 1)
        # A hook of the backward pass has come to the pending call. That pass will ask again.
        elif wishes & _GRADIENTS and self._torch._C._current_graph_task_id() == -1:
            self._tag(self._gradients())

    def _calls_in(self, frame: FrameType | None) -> list[Any]:
        calls = []
        while frame is not None:
            if frame.f_code is self.module_call:
                calls.append(frame.f_locals["self"])
            frame = frame.f_back
        return calls[::-1]

    def _before_step(self, _optimizer: Any, *_arguments: Any) -> None:
        if not self._torch.compiler.is_compiling():
            self.guarded(self.inspect, _plugin_core.take_wishes())

    def _after_step(self, optimizer: Any, *_arguments: Any) -> None:
        if not self._torch.compiler.is_compiling():
            self.guarded(self._inspect_optimizer, optimizer)

    def _inspect_optimizer(self, optimizer: Any) -> None:
        """Most make their state once, so one that has nothing new is read half as often."""
        counts = self._optimizers.setdefault(optimizer, [0, 0, 0])
        if not self._has_stepped:
            self._has_stepped = True
            self.inspect_all(True)
        counts[0] += 1
        steps, due, entries = counts
        if steps >= due or len(optimizer.state) != entries:
            news = self._tag([*self._weights(self._modules.alive()), *self._state_of(optimizer)])
            counts[1:] = steps + 1 if news else 2 * steps, len(optimizer.state)

    def inspect_all(self, search: bool) -> None:
        """A search also finds what is never called, such as a moving average of the model."""
        module, optimizer = self._torch.nn.Module, self._torch.optim.Optimizer
        objects = _instances_of(module, optimizer) if search else list(self._optimizers)
        self._modules.name_all([each for each in objects if issubclass(type(each), module)])
        tags = self._weights(self._modules.alive())
        for each in objects:
            if issubclass(type(each), optimizer) and {"state", "param_groups"} <= vars(each).keys():
                self._optimizers.setdefault(each, [0, 0, 0])
                tags += self._state_of(each)
        self._tag([*tags, *self._gradients()], note_outside=True)

    def _weights(self, modules: Iterable[Any]) -> list[_Tag]:
        return [
            *_owned(modules := list(modules), "_parameters", _PARAMETER),
            *_owned(modules, "_buffers", _BUFFER),
        ]

    def _parameters(self) -> list[_Tag]:
        """With those that an optimizer has and no module does."""
        found = list(_owned(self._modules.alive(), "_parameters", _PARAMETER))
        known = {id(tensor) for tensor, _, _ in found}
        groups = (group["params"] for each in list(self._optimizers) for group in each.param_groups)
        loose = [(each, _PARAMETER, 0) for group in groups for each in group if id(each) not in known]
        self._has_loose_parameters = bool(loose)
        return found + loose

    def _gradients(self) -> list[_Tag]:
        """This runs at every step. In reverse, so that a shared weight's first module is told last."""
        tags = [
            (each.grad, _GRADIENT, key)
            for key, reference in reversed(self._modules.with_parameters())
            if (module := reference()) is not None
            for each in list(module._parameters.values())
            if each is not None and each.is_leaf
        ]
        if self._has_loose_parameters:
            tags += [
                (each.grad, _GRADIENT, 0) for each, _, key in self._parameters() if not key and each.is_leaf
            ]
        return tags

    def _state_of(self, optimizer: Any) -> list[_Tag]:
        tags = self._parameters()
        owners = {id(tensor): module for tensor, _, module in tags}
        for parameter, state in list(optimizer.state.items()):
            tags += [
                (each, _OPTIMIZER_STATE, owners.get(id(parameter), 0)) for each in self._tensors_in(state)
            ]
        return tags

    def _tensors_in(self, value: Any) -> Iterator[Any]:
        if issubclass(type(value), self._torch.Tensor):
            yield value
        elif issubclass(type(value), (dict, list, tuple)):
            for each in list(value.values() if isinstance(value, dict) else value):
                yield from self._tensors_in(each)

    def _dense_parts(self, tensor: Any) -> list[Any]:
        """The tensors that hold the bytes of a sharded, quantised or sparse one."""
        if hasattr(tensor, "fake_mode"):
            return []
        if hasattr(type(tensor), "__tensor_flatten__"):
            inner = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
            return [part for each in self._tensors_in(list(inner)) for part in self._dense_parts(each)]
        if tensor.is_sparse:
            return [tensor._indices(), tensor._values()]
        return [tensor]

    def _tag(self, tags: Iterable[_Tag], *, note_outside: bool = False) -> int:
        """Returns how many blocks have a new role or module."""
        tensors = []
        numbers: list[int] = []
        for tensor, role, module in tags:
            if tensor is None:
                continue
            if type(tensor) in self._plain:
                try:
                    numbers += tensor.data_ptr(), role, module
                    tensors.append(tensor)
                    continue
                except RuntimeError:
                    pass  # It is sparse, or a wrapper of torch.func.
            for part in self._dense_parts(tensor):
                with contextlib.suppress(RuntimeError):
                    numbers += part.data_ptr(), role, module
                    tensors.append(part)
        table = array.array("Q", numbers)
        news = _plugin_core.tag(table.buffer_info()[0], len(tensors))
        if note_outside:
            self._note_outside(
                [(each, table[3 * at + 1]) for at, each in enumerate(tensors) if table[3 * at]]
            )
        return news

    def _note_outside(self, tensors: list[tuple[Any, int]]) -> None:
        """Weights that are mapped from a file, or older than the plug-in, are no pool's blocks."""
        files = _mapped_files() if tensors else []
        totals: collections.Counter[tuple[str, int, str]] = collections.Counter()
        for start, (tensor, role) in {each.data_ptr(): (each, role) for each, role in tensors}.items():
            at = bisect.bisect(files, start, key=lambda each: each[0]) - 1
            mapped = tensor.is_cpu and at >= 0 and start < files[at][1]
            device = "host" if tensor.is_cpu else str(tensor.device)
            # Not its storage's size, which may be that of the whole file.
            totals[device, role, files[at][2] if mapped else ""] += tensor.numel() * tensor.element_size()
        for key, total in totals.items():
            if total > self._outside.get(key, 0):
                self._outside[key] = total
                _plugin_core.note_outside(key[0], key[1], total, os.fsencode(key[2]))
