"""Links between the layers of src/ that no include shows, as the compiled objects have them."""

import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

# Each thread's state is base's own. Every layer reads it inline, for the sake of the fast paths.
SHARED_VARIABLES = {"forebay::detail::current_thread"}


def symbols(objects: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """The name and the section of each global symbol."""
    table = subprocess.check_output(
        ["nm", "--extern-only", "--demangle", "--format=sysv", *objects], text=True
    )
    for line in table.splitlines():
        if len(fields := line.rsplit("|", 6)) == 7:
            yield fields[0].strip(), fields[6].strip()


def is_variable(name: str, section: str) -> bool:
    writable = section.startswith((".bss", ".data", ".tbss", ".tdata")) and not section.startswith(
        ".data.rel.ro"
    )
    return writable and name.startswith("forebay::")


def hidden_links(objects: Mapping[str, Sequence[Path]]) -> Iterator[str]:
    """`objects` has those of each layer, lowest first."""
    layers = list(objects)
    users: dict[str, list[str]] = defaultdict(list)
    definers: dict[str, str] = {}
    variables = set()
    for layer in layers:
        for name, section in symbols(objects[layer]):
            if layer not in users[name]:
                users[name].append(layer)
            if section != "*UND*":
                definers.setdefault(name, layer)
            if is_variable(name, section):
                variables.add(name)
    for name, definer in definers.items():
        if "forebay" in name and users[name][0] != definer:
            yield f"{users[name][0]} uses {name}, which the later layer {definer} defines"
        # An object does not say who writes a variable, so none may be shared.
        elif name in variables - SHARED_VARIABLES and len(users[name]) > 1:
            yield f"{' and '.join(users[name])} share the variable {name}; give {definer} a function for it"
