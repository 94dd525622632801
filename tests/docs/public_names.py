"""The public names of each language, read from the sources."""

import ast
import re

from manual import ROOT

# The others serve the kernel headers.
C_HEADERS = ("c/*.h", "opencl.h", "shape.h")
HIDDEN = re.compile(r"^( *) (private|protected):.*?^\1};", re.MULTILINE | re.DOTALL)


def without_comments(code: str) -> str:
    return re.sub(r"//[^\n]*|/\*.*?\*/", "", code, flags=re.DOTALL)


def without_details(code: str) -> str:
    """A namespace ends with a comment that names it, unless it holds one declaration."""
    start = r"^namespace ([\w:]*detail[\w:]*) {"
    return re.sub(start + r"(\n[^{}]*^}$|.*?^}  // namespace \1$)", "", code, flags=re.MULTILINE | re.DOTALL)


def c_names() -> set[str]:
    """Functions and types."""
    code = "".join(
        header.read_text() for pattern in C_HEADERS for header in (ROOT / "include/forebay").glob(pattern)
    )
    return set(re.findall(r"\bforebay_\w+", without_comments(code)))


def cpp_names() -> set[str]:
    """Types, functions and member functions. It relies on the layout that clang-format gives."""
    names = set()
    for header in (ROOT / "include").rglob("*.[hc][pu][ph]"):
        code = HIDDEN.sub("", without_comments(without_details(header.read_text())))
        names |= set(
            re.findall(
                r"^ *(?:enum )?(?:class|struct) (?:FOREBAY_API |\[\[.*\]\] )?([A-Z]\w+) [{:f]",
                code,
                re.MULTILINE,
            )
        )
        names |= set(re.findall(r"^(?:  )?[\[\w][^=(\n]* ([a-z]\w+)\(", code, re.MULTILINE))
    return names - {"operator", "bool", "get_property"}


def python_names() -> set[str]:
    """What the package exports, and the methods and properties of those classes."""
    package = ROOT / "python/forebay"
    modules = {file.stem: ast.parse(file.read_text()).body for file in package.glob("*.py")}
    exported = {
        name
        for module in ("__init__", "sim")
        for node in modules[module]
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
        for name in ast.literal_eval(node.value)
    }
    classes = [node for body in modules.values() for node in body if isinstance(node, ast.ClassDef)]
    members = [
        member for each in classes if each.name.removesuffix("Base") in exported for member in each.body
    ]
    return exported | {
        each.name for each in members if isinstance(each, ast.FunctionDef) and each.name[0] != "_"
    }
