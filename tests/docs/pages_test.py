"""The manual's links lead somewhere, and its lists are whole."""

import re
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

from manual import ROOT, anchors, links, pages
from public_names import c_names, cpp_names, python_names


def broken_links(page: Path) -> Iterator[str]:
    """A link's title, if it has one, is a name that the target must hold."""
    for target, title in links(page):
        path, _, anchor = target.partition("#")
        file = page.parent / path if path else page
        if not file.exists():
            yield f"{page}: there is no {path}"
        elif anchor and anchor not in anchors(file):
            yield f"{page}: no heading gives {target}"
        elif title and title not in file.read_text():
            yield f"{page}: {path} has no {title}"


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))


def names_in_reference() -> set[str]:
    return words(" ".join(re.findall(r"`([^`]+)`", (ROOT / "docs/api.md").read_text())))


class Links(unittest.TestCase):
    def test_every_link_and_anchor_resolves(self):
        self.assertTrue(list(links(ROOT / "README.md")))
        broken = [fault for page in pages() for fault in broken_links(page)]
        self.assertFalse(broken, "\n" + "\n".join(broken))

    def test_a_missing_file_heading_or_name_is_caught(self):
        good = "# A pool's `--fit`\n## Two\n## Two\n[a](#a-pools---fit) [b](a.md#two-1) `[c](code)`\n"
        for bad in ("[a](b.md)", '<img src="b.png">', "[a](#two-2)", '[a](empty.cpp "Name")'):
            with self.subTest(bad), tempfile.TemporaryDirectory() as folder:
                Path(folder, "empty.cpp").touch()
                page = Path(folder, "a.md")
                page.write_text(good + bad)
                self.assertEqual(len(list(broken_links(page))), 1)


class Lists(unittest.TestCase):
    def assert_all_listed(self, wanted: set[str], listed: set[str], where: str):
        self.assertTrue(wanted)
        self.assertFalse(sorted(wanted - listed), f"add these to {where}")

    def test_the_readme_lists_every_page(self):
        wanted = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
        self.assert_all_listed(wanted, {target for target, _ in links(ROOT / "README.md")}, "README.md")

    def test_the_reference_has_every_public_name(self):
        for names in (cpp_names, c_names, python_names):
            with self.subTest(names.__name__):
                self.assert_all_listed(names(), names_in_reference(), "docs/api.md")

    def test_the_reference_has_no_name_that_the_sources_lack(self):
        sources = [*ROOT.glob("include/forebay/**/*.*"), *ROOT.glob("python/forebay/*.py")]
        known = words("".join(file.read_text() for file in sources))
        self.assertFalse(sorted(names_in_reference() - known), "take these out of docs/api.md")

    def test_contributing_names_every_script_and_stage(self):
        scripts = {f"scripts/{script.name}" for script in ROOT.glob("scripts/*") if script.is_file()}
        stages = set(re.findall(r"^stage (.*)", (ROOT / ".ci/run").read_text(), re.MULTILINE))
        commands = re.findall(r"`([^`]+)`", (ROOT / "CONTRIBUTING.md").read_text())
        self.assert_all_listed(scripts, {command.split()[0] for command in commands}, "CONTRIBUTING.md")
        self.assert_all_listed(stages, set(commands), "CONTRIBUTING.md")
