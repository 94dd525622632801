"""Finds the numbers that a program compares a value from the GPU with, so that each range gets a trial.

`float`, `int` and NumPy return plain numbers, whose comparisons cannot be observed. So this reads the
source: a taint analysis over each of the user's files that is on the stack.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import itertools
import linecache
from collections.abc import Iterable, Iterator
from types import FrameType

from . import sites

# A variable is its function and its name. An attribute, whatever object has it, has no function.
_Variable = tuple[ast.AST | None, str]


def trial_values(frames: list[FrameType]) -> list[float]:
    """Each threshold of the read that `frames` are making, and a value between each pair of neighbours."""
    found: set[float] = set()
    for frame in frames:
        if not sites.is_users(frame.f_code.co_filename):
            continue
        compared, is_returned = _source(frame.f_code.co_filename).follow(frame.f_lineno)
        found.update(value for node in compared for value in _numbers_in(_evaluate(node, frame)))
        if not is_returned:
            break
    return sorted(found.union((low + high) / 2 for low, high in itertools.pairwise(sorted(found))))


class _Source:
    """Where values flow in one file."""

    def __init__(self, file: str) -> None:
        self._function: dict[ast.AST, ast.AST] = {}
        with contextlib.suppress(SyntaxError, ValueError):
            self._visit(ast.parse("".join(linecache.getlines(file))))
        self._flows = [(value, self._variables(value), set(to)) for value, to in self._assignments()]

    def follow(self, line: int) -> tuple[list[ast.AST], bool]:
        """The parts of every comparison that a value made on `line` reaches, and whether it is returned."""
        tainted: set[_Variable] = set()

        def is_tainted(node: ast.expr, variables: set[_Variable]) -> bool:
            return node.lineno <= line <= (node.end_lineno or 0) or not tainted.isdisjoint(variables)

        while (
            new := {each for node, read, to in self._flows if is_tainted(node, read) for each in to} - tainted
        ):
            tainted |= new
        tests = [each for each in self._function if isinstance(each, ast.Compare)]
        reached = [each for each in tests if is_tainted(each, self._variables(each))]
        return [node for each in reached for node in ast.walk(each)], (None, "return") in tainted

    def _visit(self, function: ast.AST) -> None:
        waiting = list(ast.iter_child_nodes(function))
        while waiting:
            node = waiting.pop()
            self._function[node] = function
            if isinstance(node, ast.FunctionDef):
                self._visit(node)
            else:
                waiting.extend(ast.iter_child_nodes(node))

    def _variables(self, node: ast.AST) -> set[_Variable]:
        return {self._variable(each) for each in ast.walk(node)} - {(None, "")}

    def _variable(self, node: ast.AST) -> _Variable:
        if isinstance(node, ast.Subscript):
            return self._variable(node.value)
        return (
            (self._function[node], node.id)
            if isinstance(node, ast.Name)
            else (None, getattr(node, "attr", ""))
        )

    def _assignments(self) -> Iterator[tuple[ast.expr, Iterable[_Variable]]]:
        """Each expression, with the variables that take its value."""
        functions = {each.name: each for each in self._function if isinstance(each, ast.FunctionDef)}
        for node in self._function:
            if isinstance(node, ast.Return) and node.value:
                yield node.value, [(None, "return")]
            elif isinstance(node, ast.Call):
                if callee := functions.get(self._variable(node.func)[1]):
                    names = (each.arg for each in callee.args.args if each.arg != "self")
                    passed = [
                        *zip(names, node.args, strict=False),
                        *((k.arg, k.value) for k in node.keywords),
                    ]
                    yield from ((value, [(callee, name)]) for name, value in passed if name)
            elif value := getattr(node, "iter", None) or getattr(node, "value", None):
                for target in getattr(node, "targets", [node.target] if hasattr(node, "target") else []):
                    yield value, map(self._variable, getattr(target, "elts", [target]))


_source = functools.cache(_Source)


def _evaluate(node: ast.AST, frame: FrameType) -> object:
    """Literals, variables and plain attributes. It runs none of the program's code."""
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id))
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_evaluate(node.value, frame), node.attr, None)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return [-each for each in _numbers_in(_evaluate(node.operand, frame))]
    return node.value if isinstance(node, ast.Constant) else None


def _numbers_in(value: object) -> Iterable[float]:
    members = value if isinstance(value, tuple | list | set) and len(value) <= 8 else [value]
    return [float(each) for each in members if type(each) in (int, float) and abs(each) < 2**63]
