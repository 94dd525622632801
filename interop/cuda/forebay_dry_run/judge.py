"""Runs the program with different inventions until it is clear whether it fits, or that nobody can tell.

Each truth value is tried both ways. Those runs bound the peak. A number has no bounds, so it must make no
difference on any branch.
"""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from .records import Plan, Run, Step
from .runner import Card
from .sizes import format_size

_MOST_BRANCHES = 48
_TOP_RUNG = 10**9
# Growth counts if a long job would meet it.
_STEPS_OF_A_LONG_JOB = 100_000


class RunAll(Protocol):
    def __call__(self, plans: list[Plan], seconds: float | None = None, /) -> list[Run]: ...


@dataclass
class Verdict:
    answer: Literal["fits", "does_not_fit", "cannot_tell"] = "cannot_tell"
    reason: str = ""
    lines: list[str] = field(default_factory=list)
    """Those whose values change what is allocated."""
    runs: list[Run] = field(default_factory=list)
    """One for each way through the program that gave a peak, in the order tried."""
    is_bounded: bool = False
    """Whether the real peak lies among theirs."""
    notes: list[str] = field(default_factory=list)

    @property
    def highest(self) -> Run:
        return max(self.runs, key=lambda run: (not run.completed, run.peak_live_bytes, run.total_bytes))


class _CannotTellError(Exception):
    def __init__(self, reason: str, lines: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.lines = list(dict.fromkeys(lines))


def judge(run_all: RunAll, card: Card) -> Verdict:
    verdict = Verdict()
    try:
        joint_flips = _try_branches(run_all, verdict)
        if not any(run.peak_reserved_bytes or not run.completed for run in verdict.runs):
            raise _CannotTellError("it put nothing on the GPU with PyTorch")
        _try_numbers(run_all, verdict.runs + joint_flips)
        _conclude(verdict, card)
    except _CannotTellError as doubt:
        verdict.answer, verdict.reason, verdict.lines = (
            "cannot_tell",
            str(doubt),
            doubt.lines or verdict.lines,
        )
    return verdict


def measure_need(run_all: RunAll, verdict: Verdict) -> None:
    """A run that ran out stopped short of its peak, which a card with no limit shows."""
    if not verdict.is_bounded:
        return
    short = [run for run in verdict.runs if not run.completed]
    again = iter(run_all([run.same_way(unlimited=True) for run in short]))
    for index, run in enumerate(verdict.runs):
        if not run.completed:
            whole = next(again)
            verdict.runs[index] = whole if whole.completed else run
            verdict.is_bounded &= whole.completed


def _try_branches(run_all: RunAll, verdict: Verdict) -> list[Run]:
    """A walk of the tree of decisions, in which a site keeps one answer for a whole run.

    Returns the runs that flip several answers at once. They add no peak to the verdict.
    """
    (first,) = run_all([Plan()])
    tried, level = [first], [(first, first.sites("truth"))]
    idle: dict[int, tuple[Run, list[str]]] = {}
    _admit(first, verdict)
    while trials := [(parent, site) for parent, sites in level for site in sites]:
        if len(tried) + len(trials) > _MOST_BRANCHES:
            lines = (parent.reads[site].line for parent, site in trials)
            raise _CannotTellError("it branches on too many values from the GPU to try them all", lines)
        runs = run_all([_flipped(parent, [site]) for parent, site in trials])
        tried, level = tried + runs, []
        for (parent, site), run in zip(trials, runs, strict=True):
            # No real run skips every batch, as after a NaN. But one may skip a few, so a higher peak counts.
            is_higher = parent.completed and run.peak_live_bytes > parent.peak_live_bytes
            if run.ending == "stalled" and not is_higher:
                run.ending = "rejected"
            _admit(run, verdict, parent.reads[site].line)
            sites = run.sites("truth")
            later = sites[sites.index(site) + 1 :] if site in sites else []
            if run.allocates_as(parent):
                # What the parent read too is tried from there.
                later = [each for each in later if each not in parent.reads]
                idle.setdefault(id(parent), (parent, []))[1].append(site)
            elif (
                "rejected" not in (run.ending, parent.ending) and parent.reads[site].line not in verdict.lines
            ):
                verdict.lines.append(parent.reads[site].line)
            level.append((run, later))
    # Answers that make no difference alone may make one together.
    together = [(parent, sites) for parent, sites in idle.values() if len(sites) > 1]
    joint_flips = run_all([_flipped(*each) for each in together])
    for (parent, sites), run in zip(together, joint_flips, strict=True):
        if run.ending != "rejected" and not run.allocates_as(parent):
            raise _CannotTellError(
                "what it allocates depends on several values together",
                (parent.reads[site].line for site in sites),
            )
    if not verdict.runs:
        raise _CannotTellError(f"it fails whatever values are invented: {first.error}")
    return [run for run in joint_flips if run.completed or run.ending == "out_of_memory"]


def _flipped(run: Run, sites: list[str]) -> Plan:
    answers = {site: answer != (site in sites) for site, answer in run.answers().items()}
    # Only beside a run that steps, or runs out, does one that makes no step look like skipping.
    stepping = sites if run.ending in ("stopped", "out_of_memory") else []
    return Plan(
        answers, patience=run.plan.patience | {site: 4 * run.reads[site].count + 64 for site in stepping}
    )


def _admit(run: Run, verdict: Verdict, flipped_line: str = "") -> None:
    """No card would finish a run that the program itself rejects. Any other failure may hide a peak."""
    if run.completed or run.ending == "out_of_memory":
        verdict.runs.append(run)
    if sizes := run.sites("size"):
        raise _CannotTellError(
            "a value that only a real GPU can compute may set a tensor's size",
            (run.reads[site].line for site in sizes),
        )
    if run.ending in ("failed", "endless"):
        with_flip = "with another invented value, " * bool(flipped_line)
        raise _CannotTellError(with_flip + run.error, filter(None, [flipped_line]))


def _conclude(verdict: Verdict, card: Card) -> None:
    short = [run for run in verdict.runs if not run.completed]
    verdict.is_bounded = all(run.processes <= 1 for run in verdict.runs)
    if len(short) == len(verdict.runs):
        verdict.answer, verdict.reason = "does_not_fit", short[0].error
        return
    if short:
        raise _CannotTellError(f"it fits with some invented values, and with others {short[0].error}")
    for run in verdict.runs:
        if run.processes > 1 and run.peak_reserved_bytes + run.processes * card.margin > card.bytes:
            raise _CannotTellError(f"each of its {run.processes} processes fits alone, but not all at once")
        if run.ending == "stopped":
            _look_ahead(run, verdict, card)
    verdict.answer = "fits"


def _try_numbers(run_all: RunAll, runs: list[Run]) -> None:
    """On every branch, since two that allocate alike with the usual number may use it differently."""
    edges: dict[tuple[object, ...], int] = {}
    for usual in runs:
        if not (sites := usual.sites("number")):
            continue
        ladders = [_Ladder(run_all, usual, is_upward, edges) for is_upward in (True, False)]
        extremes = run_all([ladder.plan(ladder.tops) for ladder in ladders], _patience_with(usual))
        for ladder, run in zip(ladders, extremes, strict=True):
            ladder.tried[tuple(ladder.tops.items())] = run
        unsettled = [
            ladder for ladder, run in zip(ladders, extremes, strict=True) if not run.allocates_as(usual)
        ]
        for site in sites:
            for ladder in unsettled:
                ladder.tops[site] = ladder.climb([site])
            if all(ladder.tops[site] == 1 for ladder in ladders):
                raise _CannotTellError(
                    "it runs with only one of the numbers that were invented; with another, "
                    + ladders[0].run_at({site: 2}).error,
                    [usual.reads[site].line],
                )
        # Numbers that make no difference alone may make one together.
        for ladder in unsettled:
            ladder.climb(sites)
        _try_thresholds(run_all, usual)


def _try_thresholds(run_all: RunAll, usual: Run) -> None:
    """The extremes miss a branch that is taken for a narrow range of a number."""
    trials = [
        (site, value) for site in usual.sites("number") for value in usual.reads[site].trials if value != 1
    ]
    if len(trials) > _MOST_BRANCHES:
        lines = (usual.reads[site].line for site, _ in trials)
        raise _CannotTellError("it compares numbers from the GPU with too many values to try them all", lines)
    plans = [usual.same_way(inventions={site: value}, exact=True) for site, value in trials]
    for (site, value), run in zip(trials, run_all(plans, _patience_with(usual)), strict=True):
        if run.ending not in ("failed", "rejected") and not run.allocates_as(usual):
            raise _CannotTellError(
                f"what it allocates changes if a number from the GPU is {value:g}", [usual.reads[site].line]
            )


def _patience_with(usual: Run) -> float:
    """A run that takes far longer is looping over the number."""
    return 10 * usual.seconds + 30


class _Ladder:
    """The numbers above the usual one, or those below it, on one branch. Rung 1 is the usual one."""

    def __init__(
        self, run_all: RunAll, usual: Run, is_upward: bool, edges: dict[tuple[object, ...], int]
    ) -> None:
        self._run_all, self._usual, self._is_upward = run_all, usual, is_upward
        # Where climbs ended on other branches, which is likely where they end on this one.
        self._edges = edges
        # An integer goes no lower than 0.
        self.tops = {
            site: _TOP_RUNG if is_upward or usual.reads[site].is_real else 2 for site in usual.sites("number")
        }
        self.tried: dict[tuple[tuple[str, int], ...], Run] = {(): usual}

    def plan(self, rungs: dict[str, int]) -> Plan:
        def number(rung: int) -> float:
            return rung if self._is_upward else 0.001 if rung == 2 else 3 - rung

        return self._usual.same_way(inventions={site: float(number(rung)) for site, rung in rungs.items()})

    def run_at(self, rungs: dict[str, int]) -> Run:
        key = tuple((site, rung) for site, rung in rungs.items() if rung > 1)
        if key not in self.tried:
            (self.tried[key],) = self._run_all([self.plan(dict(key))], _patience_with(self._usual))
        return self.tried[key]

    def climb(self, sites: list[str]) -> int:
        """The last rung at which the program still runs. It must allocate as usual all the way there."""
        key, top = (self._is_upward, *sites), max(self.tops[site] for site in sites)
        good, bad = 1, top + 1
        guesses = [top, self._edges.get(key, 0), self._edges.get(key, 0) + 1]
        while bad - good > 1:
            rung = next(
                (each for each in guesses if good < each < bad), max(good + 1, math.isqrt(good * bad))
            )
            run = self.run_at({site: min(rung, self.tops[site]) for site in sites})
            if run.ending in ("failed", "rejected"):
                bad = rung
            elif run.allocates_as(self._usual):
                good = rung
            else:
                raise _CannotTellError(
                    "what it allocates changes with a number from the GPU",
                    (self._usual.reads[site].line for site in sites),
                )
        self._edges[key] = good
        return good


def _growth(steps: list[Step]) -> int:
    """The bytes that each step keeps, in new blocks or in larger ones. A single rise may be a warm-up."""
    changes = [after.live_bytes - before.live_bytes for before, after in itertools.pairwise(steps)]
    rises = [change for change in changes[1:] if change > 0]
    if min(changes[-2:]) > 0:
        return min(changes[-2:])
    # Only some steps keep more.
    if len(rises) > 1 and min(changes[1:]) >= 0:
        return min(rises) * len(rises) // len(changes[1:])
    return 0


def _look_ahead(run: Run, verdict: Verdict, card: Card) -> None:
    """The steps that were not run must be like those that were."""
    if run.error:
        raise _CannotTellError(run.error)
    if len(run.steps) < 2:
        raise _CannotTellError(
            "its first step fits, but the optimizer's state is not yet live during that one; give --steps 3"
        )
    room = card.bytes - card.margin - run.peak_allocated_bytes
    if (growth := _growth(run.steps)) * _STEPS_OF_A_LONG_JOB > max(room, 0):
        raise _CannotTellError(
            f"{len(run.steps)} steps fit, but each keeps {format_size(growth)} more, which at that rate "
            f"fills the GPU by step {len(run.steps) + room // growth + 1:,}"
        )
    totals = [after.total_bytes - before.total_bytes for before, after in itertools.pairwise(run.steps)]
    if max(totals) > 1.01 * min(totals):
        if run.peak_live_bytes - min(step.live_bytes for step in run.steps) > room:
            raise _CannotTellError(
                f"{len(run.steps)} steps fit, but they differ in size, and there is no room for one twice as "
                "large; put the largest batch in every step, or leave --steps out"
            )
        verdict.notes = ["The steps differ in size. One twice as large has room, but a later one may not."]


def search(
    runs_of: Callable[[int], RunAll], card: Card, low: int, high: int
) -> tuple[int, dict[int, Verdict]]:
    """The largest value that fits, or else `low`, and the verdicts on all that were tried."""
    verdicts: dict[int, Verdict] = {}

    def fits(value: int) -> bool:
        verdicts[value] = judge(runs_of(value), card)
        return verdicts[value].answer == "fits"

    def runs_through(value: int) -> bool:
        (run,) = runs_of(value)([dearest.same_way()])
        is_certain = run.ending == "out_of_memory" and not verdicts[low].lines
        verdicts[value] = Verdict(
            "does_not_fit" if is_certain else "cannot_tell", run.error, verdicts[low].lines
        )
        return run.completed

    def last(test: Callable[[int], bool], end: int) -> int:
        return low + bisect.bisect_left(range(low + 1, end + 1), True, key=lambda value: not test(value))

    if not fits(low):
        return low, verdicts
    # One run of the dearest branches finds the edge. Only a whole verdict confirms it.
    dearest = verdicts[low].highest
    while (best := last(runs_through, high)) > low and not fits(best):
        if all(run.completed for run in verdicts[best].runs):
            return last(fits, best - 1), verdicts
        dearest, high = verdicts[best].highest, best - 1
    return best, verdicts
