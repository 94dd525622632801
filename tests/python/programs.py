"""Runs programs for the plug-ins' tests. A plug-in lasts as long as its process, so each needs its own."""

import csv
import os
import subprocess
import sys
import textwrap


def python(folder, *arguments, stdin=None, **variables):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **variables},
        cwd=folder,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


def write(folder, program, name="program.py"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(program).lstrip("\n"), encoding="utf-8")
    return path


def passed(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def run(folder, program, **variables):
    """Expects the program to succeed, and with it its assertions."""
    return passed(python(folder, write(folder, program), **variables))


def launch(folder, program, *options, **variables):
    return passed(python(folder, "-m", "forebay", *options, write(folder, program), **variables))


def rows(path, op):
    """Also checks that the file was closed properly."""
    text = path.read_text(encoding="utf-8")
    assert "\0" not in text
    return [row for row in csv.DictReader(text.splitlines()) if row["op"] == op]


def sizes(path):
    return {int(row["size"]) for row in rows(path, "alloc")}


def labels_by_size(path):
    return {int(row["size"]): row["label"] for row in rows(path, "alloc")}
