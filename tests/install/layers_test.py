"""The rules on what may include what."""

import re
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

from includes import ROOT, includes, sources, vendor_headers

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
    "src/device/embedder.hpp",
    "src/pool/named_groups.hpp",
    "src/trace/facts.hpp",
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


def broken_rules_of(files: dict[str, str]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return list(broken_rules(root))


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
