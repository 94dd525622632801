"""Runs scripts/setup as a user with no rights, on a pretended Debian that has nothing installed."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from includes import ROOT

NOBODY = 65534


class SetupWithoutRoot(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="forebay-setup-")
        self.addCleanup(folder.cleanup)
        self.scratch = Path(folder.name)
        self.bin = self.scratch / "bin"
        self.bin.mkdir()
        shutil.copytree(ROOT / "scripts", self.scratch / "scripts")
        for name in "awk", "bash", "dirname", "readlink", "xargs", "echo":
            (self.bin / name).symlink_to(shutil.which(name))
        # Hides the machine's own CUDA headers.
        self.pretend("grep", f'[[ $* != *cudaTypedefs.h ]] && exec {shutil.which("grep")} "$@"')
        self.pretend("apt-get", "exit 100")
        self.install([])

    def pretend(self, program: str, script: str) -> None:
        (self.bin / program).write_text(f"#!{self.bin}/bash\n{script}\n")
        for path in self.scratch, *self.scratch.rglob("*"):
            if not path.is_symlink():
                path.chmod(0o755)

    def install(self, packages: list[str]) -> None:
        self.pretend("dpkg-query", f"printf 'installed %s\\n' base-files {' '.join(packages)}")
        self.pretend("python3", "true" if "python3-pip" in packages else "false")

    def setup(self, *flags: str) -> tuple[int, list[str]]:
        """Its exit status, and the packages that it asks for."""
        result = subprocess.run(
            [self.bin / "bash", self.scratch / "scripts/setup", *flags],
            env={"PATH": str(self.bin)},
            cwd=self.scratch,
            user=NOBODY if os.geteuid() == 0 else None,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        lists = re.findall(r"apt-get install --no-install-recommends (.*)", result.stderr)
        return result.returncode, " ".join(lists).split()

    def test_one_answer_names_all_that_the_main_job_and_the_tests_need(self):
        status, asked = self.setup()
        self.assertEqual(status, 2)
        self.assertLessEqual({"g++", "libfmt-dev", "python3-pip", "python3-venv"}, set(asked))
        self.assertCountEqual(self.setup("--python")[1], asked)
        self.install(asked)
        self.assertEqual(self.setup(), (0, []))

    def test_only_what_is_missing_is_named_also_when_sudo_refuses(self):
        self.install([name for name in self.setup()[1] if name != "libcsv-dev"])
        self.assertEqual(self.setup(), (2, ["libcsv-dev"]))
        self.pretend("sudo", "exit 1")
        self.assertEqual(self.setup(), (2, ["libcsv-dev"]))
