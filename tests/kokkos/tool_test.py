"""`forebay run --kokkos` records Kokkos programs."""

import csv
import json
import os
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

BIN = Path(os.environ["BIN"])
UNCHANGED = str(BIN / "forebay_kokkos_unchanged")
PEAK = 5_030_000


class Tool(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def forebay(self, *arguments: str, status: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
        result = subprocess.run(
            [BIN / "forebay", *arguments],
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def record(self, *program: str, status: int = 0, **variables: str) -> str:
        return self.forebay("run", "--kokkos", "--", *program, status=status, **variables).stderr

    def report(self, *arguments: str) -> dict:
        return json.loads(self.forebay("report", "--json", "--no-fit", *arguments).stdout)

    def blocks(self, file: str = "kokkos.csv") -> list[tuple[str, int, str]]:
        """The label, size and region of each allocation but Kokkos's own."""
        rows = list(csv.DictReader(self.forebay("convert", file, "--source", "all").stdout.splitlines()))
        regions = {row["id"]: row["label"] for row in rows if row["op"] == "module"}
        return [
            (row["label"], int(row["size"]), regions.get(row["module"], ""))
            for row in rows
            if row["op"] == "alloc" and not row["label"].startswith(("Kokkos::", "[unlabeled]"))
        ]

    def test_a_second_program_of_one_command_does_not_replace_the_firsts_trace(self):
        self.record("sh", "-c", '"$0" && "$0"', UNCHANGED)
        (second,) = self.folder.glob("kokkos.pid*.csv")
        self.assertEqual(self.blocks(second.name), self.blocks())

    def test_blocks_have_their_labels_regions_and_kernels(self):
        self.assertIn(f"recording Kokkos in {self.folder.resolve()}/kokkos.csv", self.record(UNCHANGED))
        expected = [
            ("mesh", 1_000_000, ""),
            ("matrix", 4_000_000, "solve.assemble"),
            ("other thread", 10, ""),
            ("scratch", 2_000, "solve.smooth"),
            ("residual", 30_000, "solve"),
        ]
        self.assertEqual(self.blocks(), expected)
        self.assertAlmostEqual(self.report("kokkos.csv")["peak"]["live_bytes"], PEAK, delta=25_000)
        self.assertRegex(self.forebay("report", "kokkos.csv").stdout, r"allocated in .solve\.assemble")

    def test_a_view_with_no_label_is_named_by_the_function_that_made_it(self):
        self.record(UNCHANGED, "unlabelled")
        [label] = (label for label, size, _ in self.blocks() if size == 9_000_000)
        self.assertRegex(label, r"^(unchanged.cpp:\d+ in )?main$")

    def test_a_killed_program_keeps_its_rows(self):
        self.record(UNCHANGED, "kill", status=-signal.SIGKILL)
        self.assertEqual(self.blocks()[-1], ("residual", 30_000, "solve"))

    def test_the_exit_status_is_the_programs(self):
        self.record(UNCHANGED, "fail", status=7)

    def test_spaces_are_sources_and_events_need_not_pair(self):
        self.record(UNCHANGED, "gpu")
        self.assertEqual(self.report("kokkos.csv")["peak"]["live_bytes"], 70_000)
        self.assertEqual(self.report("kokkos.csv", "--source", "CudaHostPinned")["peak"]["live_bytes"], 300)
        self.assertIn(('\'=on,"gpu"', 70_000, ""), self.blocks())

    def test_a_forked_child_has_its_own_file_with_what_it_inherited(self):
        self.record(UNCHANGED, "fork")
        [child] = self.folder.glob("kokkos.pid*.csv")
        self.assertEqual(self.blocks(child.name), [("child's mesh", 64, "")])
        self.assertGreater(self.report(child.name)["peak"]["live_bytes"], PEAK)
        self.assertEqual(len(self.blocks()), 5)

    def test_a_block_in_a_pool_is_recorded_once_with_its_region(self):
        self.record(str(BIN / "example_kokkos"))
        heat = [(size, region) for label, size, region in self.blocks() if label == "heat"]
        self.assertEqual(heat, [(800_128, "diffuse"), (800_000, "diffuse")])
        self.assertEqual((self.folder / "kokkos.csv").read_text().count("\nstep,"), 40)

    def test_the_flag_or_the_option_names_the_file_wherever_the_program_goes(self):
        (self.folder / "inner").mkdir()
        moving = ("sh", "-c", 'cd inner && exec "$0"', UNCHANGED)
        self.forebay("run", "--kokkos", "--trace", 'a,"b".csv', "--", *moving, FOREBAY_OPTIONS="trace=no.csv")
        self.record(UNCHANGED, FOREBAY_OPTIONS="trace=option.csv")
        self.record(*moving, OMPI_COMM_WORLD_RANK="3")
        written = {file.name for file in self.folder.glob("**/*.csv")}
        self.assertEqual(written, {'a,"b".csv', "option.csv", "kokkos.rank3.csv"})
        self.assertEqual(list((self.folder / "inner").iterdir()), [])

    def test_without_the_tool_only_pools_are_recorded(self):
        self.forebay("run", "--trace", "pools.csv", "--", str(BIN / "example_kokkos"))
        self.assertEqual(
            [block for block in self.blocks("pools.csv") if block[0] == "heat"], [("heat", 800_128, "")]
        )

    def test_another_file_is_not_replaced(self):
        (self.folder / "kokkos.csv").write_text("my results\n")
        self.assertIn("trace.force=on", self.record(UNCHANGED, status=2))
        self.assertEqual((self.folder / "kokkos.csv").read_text(), "my results\n")

    def test_another_tool_is_not_displaced(self):
        self.assertIn("only one tool", self.record(UNCHANGED, status=2, KOKKOS_TOOLS_LIBS="libother.so"))
        self.record(str(BIN / "forebay"), "run", "--kokkos", "--", UNCHANGED)
        self.assertEqual(len(self.blocks()), 5)
