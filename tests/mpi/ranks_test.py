"""Two ranks under Open MPI, on this machine alone."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

BIN = Path(os.environ["BIN"])
# No network but the loopback, and no busy waiting, since the ranks may share a core.
LOCAL = {
    "plm": "isolated",
    "oob_tcp_if_include": "lo",
    "btl_tcp_if_include": "lo",
    "pml": "ob1",
    "osc": "sm",
    "btl": "self,vader",
    "mpi_yield_when_idle": "1",
}


class TwoRanks(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_here(self, *command: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            command, cwd=self.folder, env=os.environ | variables, capture_output=True, text=True, check=False
        )
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result

    def mpirun(self, *program: str | Path, options: str = "", **parameters: str) -> list[str]:
        """The ranks' own lines, sorted. UCX prints its warnings among them."""
        flags = ("--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--timeout", "240", "-n", "2")
        variables = {f"OMPI_MCA_{name}": value for name, value in (LOCAL | parameters).items()}
        variables |= {"FOREBAY_OPTIONS": options, "HWLOC_COMPONENTS": "-gl,-opencl", "UCX_TLS": "self,sm"}
        result = self.run_here(os.environ["MPIRUN"], *flags, *program, **variables)
        # Open MPI prints this for a copy that faulted, and then tries another way.
        self.assertNotRegex(result.stderr, r"errno = 14\b")
        return sorted(line for line in result.stdout.splitlines() if line.startswith("rank "))

    def assert_all_arrive(self, **parameters: str):
        lines = self.mpirun(BIN / "forebay_mpi_exchange", **parameters)
        self.assertEqual(lines, ["rank 0: 77 messages", "rank 1: 77 messages"])

    def report(self, pattern: str) -> dict:
        files = sorted(self.folder.glob(pattern))
        result = self.run_here(BIN / "forebay", "report", "--json", "--no-fit", "-o", "report.html", *files)
        self.assertIn("</html>", (self.folder / "report.html").read_text("utf-8"))
        return json.loads(result.stdout)

    def test_messages_arrive_by_single_copy(self):
        self.assert_all_arrive()

    def test_messages_arrive_through_a_shared_segment(self):
        self.assert_all_arrive(btl_vader_single_copy_mechanism="none")

    def test_messages_arrive_over_tcp(self):
        self.assert_all_arrive(btl="self,tcp")

    def test_messages_arrive_under_ucx_and_its_memory_hooks(self):
        self.assert_all_arrive(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any", memory="^patcher")

    def test_the_example_takes_a_device_a_rank_and_gives_one_report(self):
        printed = self.mpirun(BIN / "example_mpi", options="device=sim:0,sim.devices=2,trace=run.csv")
        self.assertEqual(printed, ["rank 0 uses sim:0", "rank 1 uses sim:1"])
        ranks = self.report("run*.csv")["traces"]
        found = [(rank["name"], rank["sources"], rank["peak"]["live_bytes"]) for rank in ranks]
        self.assertEqual(found, [("run.rank0", ["sim:0"], 4 << 20), ("run.rank1", ["sim:1"], 4 << 20)])

    def test_the_files_of_an_earlier_and_larger_run_are_not_mixed_in(self):
        larger = {"RANK": "2", "WORLD_SIZE": "3", "FOREBAY_OPTIONS": "trace=run.csv"}
        self.run_here(BIN / "example_quick_start", **larger)
        self.mpirun(BIN / "example_mpi", options="device=sim:0,trace=run.csv")
        with self.assertRaisesRegex(AssertionError, "rank2.csv is from a run of 3 ranks, .*rank0.csv .* 2;"):
            self.report("run*.csv")
        (self.folder / "run.rank2.csv").rename(self.folder / "run-before.rank2.csv")
        self.assertEqual(len(self.report("run*.csv")["traces"]), 3)

    @unittest.skipUnless((BIN / "forebay_kokkos_unchanged").exists(), "this build has no Kokkos")
    def test_each_rank_of_a_kokkos_program_is_recorded(self):
        self.mpirun(BIN / "forebay", "run", "--kokkos", "--", BIN / "forebay_kokkos_unchanged")
        names = [rank["name"] for rank in self.report("kokkos*.csv")["traces"]]
        self.assertEqual(names, ["kokkos.rank0", "kokkos.rank1"])
