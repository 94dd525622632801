"""Holds a release's two promises: its public names stay, and its traces open."""

import csv
import io
import json
import os
import unittest
from pathlib import Path

import public_names
from public_names import RELEASED, capture, complaints, kept

BUILD = Path(os.environ["BUILD"])
TRACES = sorted(RELEASED.glob("*.csv"))
OPS = {"version", "pool", "held", "alloc", "free", "use", "fail", "reserved", "segment", "release", "step"}


class ReleasedNames(unittest.TestCase):
    def assert_kept(self, find):
        if text := complaints(kept(find.__name__), find(BUILD)):
            self.fail(f"{RELEASED / find.__name__}.txt\n{text}")

    def test_the_librarys_symbols(self):
        self.assert_kept(public_names.symbols)

    @unittest.skipUnless(os.environ["HAS_COMMAND"] == "1", "the command is not built")
    def test_the_commands_flags(self):
        self.assert_kept(public_names.command)

    @unittest.skipUnless(os.environ["HAS_COMMAND"] == "1", "the command is not built")
    def test_the_option_keys(self):
        self.assert_kept(public_names.options)

    @unittest.skipUnless(os.environ["HAS_PYTHON"] == "1", "the Python package is not built")
    def test_the_python_names(self):
        self.assert_kept(public_names.python)

    def test_a_name_that_goes_or_comes_is_told_as_it_is_written(self):
        text = complaints({"_ZN7forebay4Pool4goneEv", "same"}, {"same", "forebay_new"})
        self.assertRegex(text, r"back:\nforebay::Pool::gone\(\)\n.*keep-names:\nforebay_new\n$")


def rows_of(text: str) -> list[dict[str, str]]:
    """Read with none of Forebay's code. A process that was killed leaves zero bytes after its rows."""
    rows = list(csv.DictReader(io.StringIO(text.partition("\0")[0], newline="")))
    return [row | {"label": row["label"].removeprefix("'")} for row in rows]


def meaning(rows: list[dict[str, str]]) -> list[dict[str, object]]:
    """Without what a reader is free to choose: its numbers for things, and the time at which it starts."""
    pools = {row["pool"]: (row["id"], row["size"], row["label"]) for row in rows if row["op"] == "pool"}
    events = [row for row in rows if row["op"] not in ("version", "pool")]
    events.sort(key=lambda row: row["op"] != "held")  # They were there before all else.
    start = min((int(row["time"]) for row in events if row["time"]), default=0)
    streams, threads = {"": 0, "0": 0}, {}
    return [
        {key: row[key] for key in ("op", "id", "label")}
        | {
            "size": None if row["op"] == "use" else row["size"],
            "pool": pools.get(row["pool"]),
            "stream": streams.setdefault(row["stream"], len(streams)),
            "thread": threads.setdefault(row["thread"], len(threads))
            if row["op"] in ("alloc", "free")
            else None,
            "time": int(row["time"] or start) - start,
        }
        for row in events
    ]


class ReleasedTraces(unittest.TestCase):
    def forebay(self, subcommand: str, trace: Path, *flags: str) -> str:
        result = capture(BUILD / "bin/forebay", subcommand, trace, "--source=all", *flags)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertNotIn("warning", result.stderr)
        return result.stdout

    def test_they_have_every_kind_of_row(self):
        self.assertEqual({row["op"] for trace in TRACES for row in rows_of(trace.read_text("utf-8"))}, OPS)

    def test_every_row_is_read_as_it_was_written(self):
        for trace in TRACES:
            with self.subTest(trace.name):
                written = rows_of(trace.read_bytes().decode())
                self.assertEqual(meaning(rows_of(self.forebay("convert", trace))), meaning(written))

    def test_they_are_reported_on_and_replayed(self):
        for trace in TRACES:
            live, peak = {}, 0
            for row in rows_of(trace.read_bytes().decode()):
                if row["op"] in ("held", "alloc", "free"):
                    live[row["pool"], row["id"]] = 0 if row["op"] == "free" else int(row["size"])
                    peak = max(peak, sum(live.values()))
            for subcommand, *flags in ["report"], ["replay", "--device=sim:0", "--verify"]:
                with self.subTest(trace=trace.name, subcommand=subcommand):
                    answer = json.loads(self.forebay(subcommand, trace, "--json", *flags))
                    self.assertEqual((answer["peak_live_bytes"], answer["warnings"]), (peak, []))
