"""The manual's shell samples run, and the commands and traces that it shows are ones that Forebay takes."""

import re
import shlex
import shutil
import sys
import tempfile
import unittest
from pathlib import Path

from manual import ROOT, Sample, commands, pages, program_of, prose
from samples_test import run, samples_of, tool

SYNOPSIS = re.compile(r" \[-")

# How each command starts that is not run here, and what stands for it.
RUN_ELSEWHERE = {
    r"scripts/(run|test|build|setup)$": "The stages of .ci/run",
    r"FOREBAY_SOAK_SECONDS=\d+ .*scripts/test |scripts/soak ": "The same, for a few rounds",
    r"cmake --install ": "install.Library",
    r".*\(scripts/deb\)": "install.Deb",
    r"python3 -m venv |pip (install|wheel) (\.|dist/)|scripts/wheel|cmake -S python ": "scripts/test-package",
    r"python -m |torchrun ": "python.manual",
    r"\S+ build/release/bin/forebay_conformance_tests$": "The conformance suite on PoCL",
    r"scripts/test-torch run(-all)? ": "scripts/test-torch",
    r"forebay run --dry-gpu ": "scripts/test-torch",
    r"mpirun |forebay report \S+\.rank\*": "mpi.TwoRanks",
    r"scripts/gpu-check": "Nothing: it needs a GPU",
    r".*benchmark|.* forebay bench |micromamba create ": "Nothing: a benchmark needs a quiet machine",
}

HIP_PROGRAM = """
import ctypes, sys
block = ctypes.c_void_p()
hip = ctypes.CDLL({soname!r})
sys.exit(hip.hipMalloc(ctypes.byref(block), ctypes.c_size_t(100)) or hip.hipFree(block))
"""


class Command(unittest.TestCase):
    def setUp(self):
        self.command = tool("COMMAND")
        in_prose = [text for page in pages() for text in re.findall(r"`(forebay [^`]+)`", prose(page))]
        self.text = "\n".join([*(each.code for each in commands()), *in_prose])

    def test_each_subcommand_and_flag_exists(self):
        call = r"(?:(?<!-m )\bforebay|scripts/run) ([a-z]+\b)(.*?)(?: -- |\||$)"
        calls = set(re.findall(call, self.text, re.MULTILINE))
        self.assertTrue(calls)
        for subcommand, arguments in sorted(calls):
            with self.subTest(subcommand + arguments):
                usage = run(self.command, subcommand, "--help")
                self.assertIn(f"Usage: forebay {subcommand}", usage)
                flags = set(re.findall(r"[ \[](--?[a-z][\w-]*)", arguments))
                self.assertLessEqual(flags, set(re.findall(r"--?[\w-]+", usage)))

    def test_traces_are_read(self):
        for sample in samples_of("csv"):
            with self.subTest(str(sample)):
                self.assertIn("\nalloc,", run(self.command, "convert", "-", text=sample.code))


class Shell(unittest.TestCase):
    """The lines run in order, in a folder that has the files and programs that they take for granted."""

    def setUp(self):
        self.build = Path(tool("BUILD"))
        self.folder = Path(tempfile.mkdtemp(prefix="forebay-manual-"))
        self.addCleanup(shutil.rmtree, self.folder)

        shutil.copy(ROOT / "tests/cli/traces/snapshot.pickle", self.folder)
        shutil.copy(ROOT / "tests/cli/traces/own.csv", self.folder / "trace.csv")
        programs = {
            "forebay": self.build / "bin/forebay",
            "scripts/run": self.build / "bin/forebay",
            "ctest": Path(tool("CTEST")),
            "program": self.build / "bin/example_quick_start",
            "my_program": self.build / "bin/example_pipes_layer",
        }
        (self.folder / "scripts").mkdir()
        for name, target in programs.items():
            (self.folder / name).symlink_to(target)
        (self.folder / "CTestTestfile.cmake").write_text("add_test(program ./program)\n")

        soname = min(path.name for path in self.build.glob("lib/forebay/hip/libamdhip64.so.*"))
        hip_tests = self.folder / "my_hip_tests"
        hip_tests.write_text(f"#!{sys.executable}{HIP_PROGRAM.format(soname=soname)}")
        hip_tests.chmod(0o755)

    def run_line(self, command: Sample) -> None:
        line = command.code.replace("/opt/forebay", shlex.quote(str(self.build)))
        run("bash", "-c", f'cd "$FOLDER" && PATH=$PWD:$PATH && {line}', FOLDER=str(self.folder))

    def test_each_line_runs_here_unless_it_is_listed(self):
        elsewhere = re.compile("|".join(RUN_ELSEWHERE))
        chosen = [each for each in commands() if not elsewhere.match(each.code)]
        self.assertTrue(chosen)
        for command in chosen:
            with self.subTest(str(command)):
                # Anything else would be the machine's own program, and could change the machine.
                self.assertTrue(
                    (self.folder / program_of(command)).exists(), "add it to setUp or RUN_ELSEWHERE"
                )
                if not SYNOPSIS.search(command.code):
                    self.run_line(command)
        self.assertIn("\nalloc,", (self.folder / "run.csv").read_text("utf-8"))
        self.assertIn("</html>", (self.folder / "report.html").read_text("utf-8"))

    def test_the_other_lines_parse_and_name_files_that_exist(self):
        for command in commands():
            with self.subTest(str(command)):
                run("bash", "-n", text=command.code)
                for path in re.findall(r"(?<![\w/])(?:scripts|benchmarks)/[\w./-]+", command.code):
                    self.assertTrue((ROOT / path).exists(), path)

    def test_a_line_that_fails_is_caught(self):
        with self.assertRaisesRegex(AssertionError, "no_such_key"):
            self.run_line(Sample(Path("page.md"), 1, "sh", "FOREBAY_OPTIONS=no_such_key=on ./program"))
