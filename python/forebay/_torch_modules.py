"""The paths of a PyTorch program's modules, as a recording names them."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from . import _plugin_core

# Wrappers keep the real module under these names. A path leaves them out, so that it stays the same when a
# program is compiled, sharded or checkpointed.
_WRAPPED = frozenset(("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module"))
_PARALLEL = frozenset(("DistributedDataParallel", "DataParallel"))


def members(module: Any, table: str) -> Iterable[tuple[str, Any]]:
    """Runs none of the program's code, and takes a module that is only half made."""
    found = vars(module).get(table)
    return [] if not found else [each for each in list(found.items()) if each[1] is not None]


def _is_wrapped(parent: Any, name: str) -> bool:
    return name in _WRAPPED or (name == "module" and type(parent).__name__ in _PARALLEL)


def _is_compilers(module: Any) -> bool:
    """A graph of torch.compile's, which stands for the module or the function that was compiled."""
    is_graph = any(kind.__module__ == "torch.fx.graph_module" for kind in type(module).__mro__)
    return is_graph and not members(module, "_modules") and not members(module, "_parameters")


def _has_weights(module: Any, seen: set[int]) -> bool:
    seen.add(id(module))
    children = (child for _, child in members(module, "_modules") if id(child) not in seen)
    own = members(module, "_parameters") or members(module, "_buffers")
    return bool(own) or any(_has_weights(child, seen) for child in children)


def _class_name(module: Any) -> str:
    inner = next((child for name, child in members(module, "_modules") if _is_wrapped(module, name)), None)
    return type(module).__name__.removeprefix("FSDP") if inner is None else _class_name(inner)


class Modules:
    """Keeps no module alive."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._references: dict[int, weakref.ref[Any]] = {}
        self._with_parameters: dict[int, weakref.ref[Any]] = {}

    def alive(self) -> Iterator[Any]:
        return (module for each in list(self._references.values()) if (module := each()) is not None)

    def with_parameters(self) -> list[tuple[int, weakref.ref[Any]]]:
        """Those that had some of their own when they were last named, by their addresses."""
        return list(self._with_parameters.items())

    def name_calls(self, calls: list[Any]) -> list[Any]:
        """Names the modules that a thread is in, outermost first. Returns those that are new."""
        named: dict[int, Any] = {}
        for caller, module in itertools.pairwise([None, *calls]):
            if id(module) in self._names:
                continue
            if _is_compilers(module):
                name = self._names.get(id(caller), "")
            elif caller is None:
                name = self._root_name(module)
            else:
                held_as = (name for name, child in members(caller, "_modules") if child is module)
                name = f"{self._names[id(caller)]}.{next(held_as, _class_name(module))}".removeprefix(".")
            self._name_tree(module, name, named)
        return list(named.values())

    def name_all(self, modules: list[Any]) -> None:
        """Each module is named from the outermost that has it. One with no weights waits for its call."""
        children = {id(child) for module in modules for _, child in members(module, "_modules")}
        roots = [each for each in modules if id(each) not in children and _has_weights(each, set())]
        named: dict[int, Any] = {}
        # A model that has been called keeps its name, ahead of a copy that has not.
        for root in sorted(roots, key=lambda each: id(each) not in self._names):
            self._name_tree(root, self._names.get(id(root)) or self._root_name(root), named)

    def _root_name(self, root: Any) -> str:
        if not _has_weights(root, set()):
            return _class_name(root)
        name, inside = _class_name(root), {id(child) for _, child in members(root, "_modules")}
        taken = {each for key, each in list(self._names.items()) if key not in inside}
        candidates = itertools.chain([name], (f"{name}#{number}" for number in itertools.count(2)))
        return next(each for each in candidates if each not in taken)

    def _name_tree(self, module: Any, name: str, named: dict[int, Any]) -> None:
        key = id(module)
        if key in named:
            return
        named[key] = module
        if key not in self._references:
            self._references[key] = weakref.ref(module, lambda _: self._forget(key))
        if vars(module).get("_parameters"):
            self._with_parameters[key] = self._references[key]
        if self._names.get(key) != name:
            self._names[key] = name
            _plugin_core.name_module(key, name.encode(errors="replace"))
        for attribute, child in members(module, "_modules"):
            self._name_tree(child, name if _is_wrapped(module, attribute) else f"{name}.{attribute}", named)

    def _forget(self, key: int) -> None:
        self._names.pop(key, None)
        self._references.pop(key, None)
        self._with_parameters.pop(key, None)
        _plugin_core.name_module(key, None)

    def close(self) -> None:
        """No module's end is told any longer."""
        self._references.clear()
        self._with_parameters.clear()
