"""The rules for the modules of the Python package."""

import ast
import graphlib
from collections.abc import Iterator
from pathlib import Path

FOREIGN_FUNCTIONS = {"ctypes", "cffi"}


def running_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Those in functions too, but not what only a type checker sees."""
    yield node
    typing_only = isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING")
    for child in node.orelse if isinstance(node, ast.If) and typing_only else ast.iter_child_nodes(node):
        yield from running_nodes(child)


def imported_names(tree: ast.AST) -> Iterator[tuple[str, list[str]]]:
    """Each name that an import binds, and the full path of what it names."""
    for node in running_nodes(tree):
        if isinstance(node, ast.Import):
            yield from ((each.asname or each.name.split(".")[0], each.name.split(".")) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = ["forebay"] * bool(node.level) + (node.module.split(".") if node.module else [])
            yield from ((each.asname or each.name, [*source, each.name]) for each in node.names)


def broken_python_rules(package: Path) -> Iterator[str]:
    trees = {file.stem: ast.parse(file.read_text()) for file in sorted(package.glob("*.py"))}
    modules = {*trees, *(stub.stem for stub in package.glob("*.pyi"))}
    graph: dict[str, set[str]] = {}
    for module, tree in trees.items():
        imported = list(imported_names(tree))
        for library in sorted({path[0] for _, path in imported} & FOREIGN_FUNCTIONS):
            yield f"{module} imports {library}, but the package's one binding is nanobind"
        ours = [(name, path[1:]) for name, path in imported if path[0] == "forebay"]
        graph[module] = {path[0] if path and path[0] in modules else "__init__" for _, path in ours}
        for node in running_nodes(tree):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                target = ast.unparse(node)
                if target.split(".")[0] in dict(ours):
                    yield f"{module} assigns to {target}, which belongs to a module that it imports"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"an import cycle: {' imports '.join(reversed(error.args[1]))}"
