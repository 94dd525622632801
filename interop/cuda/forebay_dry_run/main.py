"""What `forebay run --dry-gpu` becomes. That has checked the arguments, and passes them as NAME=VALUE."""

from __future__ import annotations

import functools
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any, NoReturn

from cuda_stand_in.libraries import environment

from .judge import RunAll, Verdict, judge, measure_need, search
from .output import to_json, to_text
from .records import Plan, Run
from .runner import Card, Runner
from .sandbox import NoSandboxError, Sandbox

_STATUSES = {"fits": 0, "does_not_fit": 1, "cannot_tell": 3}
_BAD_INPUT = 2
# Or these would try the network for minutes before they use their caches.
_OFFLINE = {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "offline"}


class _BadInputError(Exception):
    pass


def main() -> NoReturn:
    """No failure of its own ends with 1, which says that the program does not fit."""
    dashes = sys.argv.index("--")
    options = dict(word.split("=", 1) for word in sys.argv[1:dashes])
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _frame: sys.exit(128 + number))
    try:
        with tempfile.TemporaryDirectory(prefix="forebay-dry-") as scratch:
            sys.exit(_dry_run(options, sys.argv[dashes + 1 :], Path(scratch).resolve()))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (_BadInputError, NoSandboxError, OSError) as error:
        _say(str(error))
    except Exception:
        traceback.print_exc()
    sys.exit(_BAD_INPUT)


def _say(text: str) -> None:
    print(f"forebay: {text}", file=sys.stderr, flush=True)


def _dry_run(options: dict[str, str], command: list[str], scratch: Path) -> int:
    _check(options, command)
    card = Card(options["card"], *(int(options[name]) for name in ("bytes", "margin", "capability")))
    sandbox = Sandbox() if "sandbox" in options else None
    variables = {
        "PYTHONHASHSEED": "0",
        **(_OFFLINE if sandbox else {}),
        **_on_stand_in(Path(options["driver"]), scratch),
    }
    runner = Runner(card, int(options["steps"]), int(options["timeout"]), variables, scratch, sandbox)
    found: dict[str, Any] = {}
    if "low" in options:
        verdict, found["search"] = _search(runner, command, int(options["low"]), int(options["high"]))
    else:
        run_all = functools.partial(_run_all, runner, command, "")
        verdict = judge(run_all, card)
        measure_need(run_all, verdict)
    if runner.steps and verdict.answer == "fits" and all(run.ending == "finished" for run in verdict.runs):
        made = max(len(run.steps) for run in verdict.runs)
        verdict.notes.append(
            f"The program ended by itself, after {made} of the {runner.steps} optimizer steps."
        )
    if "Read-only file system" in verdict.reason:
        verdict.notes.append(
            "The sandbox could not lay a scratch copy over that folder. That takes bubblewrap 0.11, "
            "and no mount below the folder. The program may write under $TMPDIR."
        )

    answer = {**to_json(verdict, card), **found, "runs": runner.count}
    report = _report(options, verdict, scratch)
    if "json" in options:
        print(json.dumps({**answer, "report": json.loads(report) if report else None}, indent=2))
    else:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        print(*filter(None, [report, to_text(answer)]), sep="\n")
    if report is None and "page" in options:
        _say(f"{options['page']} was not written")
        return _STATUSES[verdict.answer] or _BAD_INPUT
    return _STATUSES[verdict.answer]


def _check(options: dict[str, str], command: list[str]) -> None:
    if shutil.which(command[0]) is None:
        raise _BadInputError(f"cannot run {command[0]}: there is no such program")
    if (
        command[1:]
        and command[1].endswith(".py")
        and "{}" not in command[1]
        and not os.path.exists(command[1])
    ):
        raise _BadInputError(f"cannot find the script {command[1]}")
    if (page := options.get("page")) is not None:
        if page in ("", "-") or os.path.isdir(page) or not os.access(os.path.dirname(page) or ".", os.W_OK):
            raise _BadInputError(
                f"cannot write the page to '{page}'; name a file in a folder that you can write in"
            )
        if os.path.exists(page) and any(
            os.path.exists(word) and os.path.samefile(word, page) for word in command
        ):
            raise _BadInputError(
                f"-o would overwrite {page}, which is an input of the program; give another name"
            )
    torch = importlib.util.find_spec("torch")
    if not any(
        Path(folder, "lib/libtorch_cuda.so").exists()
        for folder in (torch and torch.submodule_search_locations) or ()
    ):
        has = "has one without CUDA" if torch else "has no PyTorch"
        raise _BadInputError(
            f"a dry run needs PyTorch's CUDA build, and {sys.executable} {has}. Activate the program's "
            "environment, or install PyPI's torch, which needs no GPU"
        )


def _on_stand_in(driver: Path, scratch: Path) -> dict[str, str]:
    if ":" in str(driver):
        raise _BadInputError(f"LD_LIBRARY_PATH cannot hold {driver}; move the install to a path with no ':'")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "forebay/stand-in")
    try:
        variables = environment(driver, cache.absolute())
    except OSError:
        variables = environment(driver, scratch)
    variables["PYTHONPATH"] += f":{driver / 'python'}"
    # The probe tells the program's own files by it.
    return {**os.environ, **variables, "PWD": os.getcwd()}


def _run_all(
    runner: Runner, command: list[str], subject: str, plans: list[Plan], seconds: float | None = None
) -> list[Run]:
    if plans and (runner.count or subject):
        purpose = "with no limit, for its peak" if plans[0].unlimited else "with other invented values"
        _say(f"running it {subject or 'again ' + purpose}" + f", {len(plans)} times" * (len(plans) > 1))
    return runner.run_all(command, plans, seconds)


def _search(runner: Runner, command: list[str], low: int, high: int) -> tuple[Verdict, dict[str, Any]]:
    def runs_of(value: int) -> RunAll:
        return functools.partial(
            _run_all, runner, [word.replace("{}", str(value)) for word in command], f"with {value}"
        )

    value, verdicts = search(runs_of, runner.card, low, high)
    verdict, following = verdicts[value], verdicts.get(value + 1)
    measure_need(runs_of(value), verdict)
    return verdict, {
        "low": low,
        "high": high,
        "largest": value if verdict.answer == "fits" else None,
        "next": following and {"answer": following.answer, "reason": following.reason},
    }


def _report(options: dict[str, str], verdict: Verdict, scratch: Path) -> str | None:
    """Of the run with the highest peak. None is printed of a run that says little of a real one."""
    if not verdict.runs or not verdict.highest.snapshot or not (verdict.is_bounded or "page" in options):
        return None
    snapshot = Path(verdict.highest.snapshot).rename(scratch / "dry-run.pickle")
    words = [f"--{flag}" for flag in ("json", "force") if flag in options]
    if "page" in options:
        words += ["--output", os.path.abspath(options["page"])]
    report = subprocess.run(
        [options["forebay"], "report", snapshot.name, *words],
        cwd=scratch,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    return report.stdout if report.returncode == 0 else None
