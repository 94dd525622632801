"""The rules on what may include, link to or import what."""

import contextlib
import os
import re
import subprocess
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

from imports import broken_python_rules
from includes import ROOT, includes, sources, vendor_headers
from symbols import hidden_links

# The public headers, then the folders of src/. Each may include itself and those before it.
LAYERS = [
    *("include", "base", "backend", "device", "pool", "framework", "buffer", "share"),
    *("workspace", "managed", "pipe", "trace", "check", "adapters", "c_api"),
]
# These use the library as any program does, but for the headers that are written to be shared.
CLIENTS = ("cli", "examples", "interop", "python")
SHARED = (
    "src/adapters/interop_options.hpp",
    "src/backend/host/huge_pages.hpp",
    "src/base/borrowed_labels.hpp",
    "src/base/hash.hpp",
    "src/base/immortal.hpp",
    "src/base/run_map.hpp",
    "src/base/strings.hpp",
    "src/buffer/ordering.hpp",
    "src/device/embedder.hpp",
    "src/device/ordered_memory.hpp",
    "src/pool/named_groups.hpp",
    "src/trace/facts.hpp",
    "src/trace/foreign_rows.hpp",
    "src/trace/format.hpp",
    "src/trace/origins.hpp",
    "src/trace/output_file.hpp",
    "src/trace/output_rules.hpp",
    "src/trace/roles.hpp",
)


def layer_of(root: Path, file: Path) -> str:
    parts = file.relative_to(root).parts
    return parts[1] if parts[0] == "src" else parts[0]


def private_includes_of_clients(root: Path) -> Iterator[str]:
    private = set(sources(root / "src")) - {root / name for name in SHARED}
    for file in (file for folder in CLIENTS for file in sources(root / folder)):
        for header in includes(root, file):
            if isinstance(header, Path) and header in private:
                yield f"{file.relative_to(root)} includes {header.relative_to(root)}, which is not public"


def broken_rules(root: Path) -> Iterator[str]:
    yield from private_includes_of_clients(root)
    for file in sources(root / "include") + sources(root / "src"):
        name, layer = file.relative_to(root), layer_of(root, file)
        if layer not in LAYERS:
            yield f"{name} is in no layer: give its folder a place in LAYERS"
            continue
        allowed = LAYERS[: LAYERS.index(layer) + 1]
        for header in includes(root, file):
            if isinstance(header, Path) and layer_of(root, header) not in allowed:
                yield f"{name} includes {header.relative_to(root)}, of a later layer"
        for vendor, header in vendor_headers(root, file).items():
            if not re.search(vendor, str(name)):
                yield f"{name} reaches <{header}>, but is not part of that vendor's back end or adapters"


@contextlib.contextmanager
def tree_of(files: dict[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        yield root


def broken_rules_of(files: dict[str, str]) -> list[str]:
    with tree_of(files) as root:
        return list(broken_rules(root))


def broken_python_rules_of(**modules: str) -> list[str]:
    with tree_of({f"{name}.py": text for name, text in modules.items()}) as package:
        return list(broken_python_rules(package))


def hidden_links_of(**layers: str) -> list[str]:
    with tree_of({f"{name}.cpp": f"namespace forebay {{ {text} }}" for name, text in layers.items()}) as root:
        subprocess.run([os.environ["CXX"], "-std=c++20", "-c", *root.iterdir()], cwd=root, check=True)
        return list(hidden_links({name: [root / f"{name}.o"] for name in layers}))


def objects_by_layer() -> dict[str, list[Path]]:
    """An object's path has its folder of src/ first, and so has the name of a unit that joins a folder."""
    objects: dict[str, list[Path]] = {layer: [] for layer in LAYERS[1:]}
    for path in (Path(os.environ["BUILD"]) / "tests/install/library_objects.txt").read_text().splitlines():
        name = re.sub(r".*forebay_objects\.dir/(\./)?(Unity/\w*?src_)?", "", path)
        [layer] = (each for each in objects if re.match(rf"{each}[/_.]", name))
        objects[layer].append(Path(path))
    return objects


class Layers(unittest.TestCase):
    def test_the_sources_keep_the_rules(self):
        self.assertTrue(sources(ROOT / "src"))
        broken = list(broken_rules(ROOT))
        self.assertFalse(broken, "\n" + "\n".join(broken))

    def test_including_a_later_layer_is_caught(self):
        for file, spelling in [
            ("src/base/a.cpp", '"pool/b.hpp"'),
            ("src/device/a.cpp", '"../pool/b.hpp"'),
            ("include/forebay/a.hpp", "<pool/b.hpp>"),
        ]:
            with self.subTest(file):
                broken = broken_rules_of({file: f"#include {spelling}", "src/pool/b.hpp": ""})
                self.assertEqual(broken, [f"{file} includes src/pool/b.hpp, of a later layer"])

    def test_a_vendor_header_that_leaks_through_another_is_caught(self):
        [broken] = broken_rules_of(
            {
                "src/backend/cuda/api.hpp": "#include <cuda.h>",
                "src/pool/a.cpp": '#include "backend/cuda/api.hpp"',
            }
        )
        self.assertIn("src/pool/a.cpp reaches <cuda.h>", broken)

    def test_a_client_that_includes_an_internal_header_is_caught(self):
        broken = broken_rules_of({"cli/a.cpp": '#include "../src/pool/b.hpp"', "src/pool/b.hpp": ""})
        self.assertEqual(broken, ["cli/a.cpp includes src/pool/b.hpp, which is not public"])

    def test_a_folder_with_no_layer_is_caught(self):
        [broken] = broken_rules_of({"src/misc/a.cpp": ""})
        self.assertIn("src/misc/a.cpp is in no layer", broken)

    def test_the_objects_have_no_upward_link(self):
        objects = objects_by_layer()
        self.assertTrue(all(objects.values()))
        links = list(hidden_links(objects))
        self.assertFalse(links, "\n" + "\n".join(links))

    def test_a_function_that_a_later_layer_defines_is_caught(self):
        links = hidden_links_of(
            low="void up(); void down() { up(); }", high="void down(); void up() { down(); }"
        )
        self.assertEqual(links, ["low uses forebay::up(), which the later layer high defines"])

    def test_a_global_that_a_later_layer_sets_is_caught(self):
        header = "inline void (*hook)(); inline constexpr int table[]{1, 2};"
        [link] = hidden_links_of(
            low=header + "int run(int i) { hook(); return table[i]; }",
            high=header + "int set(int i) { hook = [] {}; return table[i]; }",
        )
        self.assertIn("low and high share the variable forebay::hook", link)

    def test_the_python_package_keeps_its_rules(self):
        broken = list(broken_python_rules(ROOT / "python/forebay"))
        self.assertFalse(broken, "\n" + "\n".join(broken))

    def test_an_import_cycle_is_caught_inside_a_function_too(self):
        for upward in ["from . import b", "def f():\n from .b import c", "import forebay.b"]:
            with self.subTest(upward):
                [broken] = broken_python_rules_of(a=upward, b="from .a import f")
                self.assertIn("an import cycle", broken)
        self.assertEqual(
            broken_python_rules_of(a="if TYPE_CHECKING:\n from . import b", b="from . import a"), []
        )

    def test_a_second_binding_and_a_write_to_another_module_are_caught(self):
        second, write = broken_python_rules_of(
            a="", b="from ctypes import CDLL\nfrom . import a\na.hook = CDLL"
        )
        self.assertIn("b imports ctypes", second)
        self.assertIn("b assigns to a.hook", write)
