"""Builds the library inside a user's project, from the files as they are now, committed or not."""

import re
import shutil
import unittest
from pathlib import Path

from includes import ROOT
from install_test import BUILD, CMAKE, PROGRAMS, run

# Always the same path, so that the compiler cache also serves the next run.
SCRATCH = Path(BUILD) / "consumers"
PROJECT = SCRATCH / "build"

# As on a machine with no vendor's headers. With no build type, nothing is optimised.
OPTIONS = ["-DFOREBAY_CUDA=OFF", "-DFOREBAY_OPENCL=OFF", "-DFOREBAY_CCACHE=ON"]
CLANG = ["-DCMAKE_C_COMPILER=clang-19", "-DCMAKE_CXX_COMPILER=clang++-19", "-DFOREBAY_WERROR=ON"]


def commit_a_copy(repository: Path) -> None:
    listing = run("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    settings = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for words in ["init", "--initial-branch=main"], ["add", "."], ["commit", "-m", "Snapshot"]:
        run("git", "-C", repository, *settings, *words)


def symbols(build: Path) -> set[str]:
    """The strong ones. A weak one comes and goes with inlining, and a program has its own copy."""
    table = run("nm", "--dynamic", "--defined-only", build / "lib/libforebay.so")
    return set(re.findall(r"^\w+ [TDBRi] (\S+)$", table, re.MULTILINE))


class FromSource(unittest.TestCase):
    def setUp(self):
        shutil.rmtree(SCRATCH, ignore_errors=True)
        self.addCleanup(shutil.rmtree, SCRATCH)
        self.repository = SCRATCH / "repository"
        commit_a_copy(self.repository)

    def build_and_run(self, language: str, *options: str) -> None:
        consumer = ["-S", Path(__file__).parent / "consumer", f"-DLANGUAGE={language}"]
        run(CMAKE, *consumer, "-B", PROJECT, "-GNinja", f"-DPROGRAM={PROGRAMS[language]}", *options, *OPTIONS)
        run(CMAKE, "--build", PROJECT, "--parallel", 2)
        self.assertIn("in use", run(PROJECT / "consumer"))
        # Neither the compiler, the optimisation level nor the back ends change what is exported.
        self.assertEqual(symbols(PROJECT / "_deps/forebay-build"), symbols(Path(BUILD)))

    def test_by_fetch_content_and_then_by_add_subdirectory(self):
        self.build_and_run("CXX", f"-DFOREBAY_URL=file://{self.repository}")

        # A new build, with the sources where the first had them.
        source = PROJECT / "_deps/forebay-src"
        shutil.rmtree(PROJECT)
        shutil.copytree(self.repository, source)
        self.build_and_run("C", f"-DFOREBAY_SOURCE={source}")

    @unittest.skipUnless(shutil.which("clang++-19"), "it needs Clang 19, which scripts/setup --lint installs")
    def test_with_clang_and_no_warning(self):
        self.build_and_run("CXX", f"-DFOREBAY_URL=file://{self.repository}", *CLANG)
