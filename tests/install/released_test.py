"""The first release's traces open whole."""

import csv
import io
import json
import os
import subprocess
import unittest
from pathlib import Path

BUILD = Path(os.environ["BUILD"])
TRACES = sorted(Path(__file__).parent.glob("released/*.csv"))
OPS = {"version", "pool", "held", "alloc", "free", "use", "fail", "reserved", "segment", "release", "step"}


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
        command = [BUILD / "bin/forebay", subcommand, trace, "--source=all", *flags]
        # Text mode would change the line ends inside a trace's labels.
        result = subprocess.run(command, capture_output=True, timeout=120, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertNotIn(b"warning", result.stderr)
        return result.stdout.decode()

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
