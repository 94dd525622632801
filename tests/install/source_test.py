"""Builds the library inside a user's project, from the files as they are now, committed or not."""

import shutil
import unittest
from pathlib import Path

from includes import ROOT
from install_test import BUILD, CMAKE, PROGRAMS, run
from public_names import complaints, kept, symbols

# Always the same path, so that the compiler cache also serves the next run.
SCRATCH = Path(BUILD) / "consumers"
PROJECT = SCRATCH / "build"

# As on a machine with no vendor's headers. With no build type, nothing is optimised.
OPTIONS = ["-DFOREBAY_CUDA=OFF", "-DFOREBAY_OPENCL=OFF", "-DFOREBAY_UNITY=ON", "-DFOREBAY_CCACHE=ON"]


def commit_a_copy(repository: Path) -> None:
    listing = run("git", "-C", ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in listing.split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    settings = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for words in ["init", "--initial-branch=main"], ["add", "."], ["commit", "-m", "Snapshot"]:
        run("git", "-C", repository, *settings, *words)


class FromSource(unittest.TestCase):
    def build_and_run(self, language: str, option: str) -> None:
        consumer = ["-S", Path(__file__).parent / "consumer", f"-DLANGUAGE={language}"]
        run(CMAKE, *consumer, "-B", PROJECT, "-GNinja", f"-DPROGRAM={PROGRAMS[language]}", option, *OPTIONS)
        run(CMAKE, "--build", PROJECT, "--parallel", 2)
        self.assertIn("in use", run(PROJECT / "consumer"))
        # Neither the optimisation level nor the back ends change what is exported.
        self.assertEqual(complaints(kept("symbols"), symbols(PROJECT / "_deps/forebay-build")), "")

    def test_by_fetch_content_and_then_by_add_subdirectory(self):
        shutil.rmtree(SCRATCH, ignore_errors=True)
        self.addCleanup(shutil.rmtree, SCRATCH)
        repository, source = SCRATCH / "repository", PROJECT / "_deps/forebay-src"
        commit_a_copy(repository)
        self.build_and_run("CXX", f"-DFOREBAY_URL=file://{repository}")

        # A new build, with the sources where the first had them.
        shutil.rmtree(PROJECT)
        shutil.copytree(repository, source)
        self.build_and_run("C", f"-DFOREBAY_SOURCE={source}")
