import csv
import html.parser
import json
import subprocess
from unittest import mock

import pytest

import forebay

LABEL = '</iframe>"&amp;'


def rows_of(path):
    with open(path, newline="") as file:
        return [(row["op"], row["size"], row["label"]) for row in csv.DictReader(file)]


def test_steps_and_labels_reach_the_recording_and_its_report(run_python, tmp_path):
    result = run_python(
        """
        import forebay, json
        with forebay.label("forward"):
            buffer = forebay.Pool("sim").buffer(1000)
        forebay.mark_step("first")
        print(forebay.trace_path().name)
        print(json.dumps(forebay.report().findings))
        """,
        FOREBAY_OPTIONS="trace=run.csv",
    )
    assert result.returncode == 0, result.stderr
    name, findings = result.stdout.splitlines()
    assert (name, json.loads(findings)["peak_live_bytes"]) == ("run.csv", 1000)
    assert {("alloc", "1000", "forward"), ("step", "", "first")} <= set(rows_of(tmp_path / "run.csv"))


def test_with_no_recording_a_step_does_nothing_and_a_report_says_what_to_do():
    forebay.mark_step()
    assert forebay.trace_path() is None
    with pytest.raises(forebay.StateError, match="trace=FILE"):
        forebay.report()


def test_a_pools_state_is_a_trace_of_what_it_holds(tmp_path):
    pool = forebay.Pool("sim")
    with pool.buffer(500, LABEL):
        pool.write_state(tmp_path / "-state.csv")
    assert ("held", "500", LABEL) in rows_of(tmp_path / "-state.csv")
    assert forebay.report(tmp_path / "-state.csv", fit=False, limit="1GiB").findings["peak_live_bytes"] == 500
    with pytest.raises(forebay.Error, match="missing"):
        pool.write_state(tmp_path / "missing/state.csv")


def test_a_report_is_text_in_a_terminal_and_one_frame_in_a_notebook(tmp_path):
    pool, tags = forebay.Pool("sim"), []
    with pool.buffer("3MiB", LABEL):
        report = pool.report()
    assert LABEL in repr(report)
    assert " -o " not in repr(report)
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(report._repr_html_())
    [(tag, attributes)] = tags
    report.save(tmp_path / "page.html")
    assert (tag, attributes["srcdoc"]) == ("iframe", (tmp_path / "page.html").read_text(encoding="utf-8"))


def test_a_report_runs_the_command_once_and_has_its_text(tmp_path):
    pool = forebay.Pool("sim")
    with pool.buffer(500, "</pre>" + LABEL):
        pool.write_state(tmp_path / "state.csv")
    with mock.patch("subprocess.run", wraps=subprocess.run) as run:
        report = forebay.report(tmp_path / "state.csv")
    run.assert_called_once()
    command = run.call_args.args[0][0]
    printed = subprocess.check_output([command, "report", tmp_path / "state.csv"], text=True, timeout=120)
    assert repr(report) == printed.rstrip().replace("Add -o report.html", 'Call save("report.html")')


def test_an_empty_pool_has_a_report_too():
    assert "no blocks" in forebay.Pool("host").report()._repr_html_()


def test_a_file_that_is_no_trace_is_a_value_error(tmp_path):
    with pytest.raises(ValueError, match=r"absent\.csv"):
        forebay.report(tmp_path / "absent.csv")
