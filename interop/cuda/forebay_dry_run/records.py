"""What a run of the program is told, and what it tells back. Both travel as JSON, in the run's folder."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

FOLDER = "FOREBAY_DRY_RUN"
"""The variable that names that folder."""

Ending = Literal[
    "finished", "stopped", "out_of_memory", "rejected", "failed", "endless", "stalled", "unknowable"
]
"""`stopped` is after the steps that were asked for, and `rejected` by the program's own check of a value.
`stalled` is when a plan's patience ends, and `unknowable` at a size that depends on a value."""


@dataclass(frozen=True)
class Plan:
    """By site, which is one instruction of the program, as called from one other."""

    answers: dict[str, bool] = field(default_factory=dict)
    inventions: dict[str, float] = field(default_factory=dict)
    """Any other number reads as 1, which can divide, and can index a pair."""
    exact: bool = False
    """Whether the inventions are thresholds, which must not drift."""
    unlimited: bool = False
    patience: dict[str, int] = field(default_factory=dict)
    """How often a site may be answered with no step and no growth, where steps are counted."""


@dataclass
class Read:
    """A site that reads from the GPU: to branch, to get numbers, or for an operator's size."""

    kind: Literal["truth", "number", "size"]
    line: str
    answer: bool = True
    count: int = 0
    is_real: bool = False
    """Whether it has read floating-point numbers."""
    trials: list[float] = field(default_factory=list)
    """The numbers that the source compares it with, and those between them."""


class Step(NamedTuple):
    live_bytes: int
    live_blocks: int
    total_bytes: int


@dataclass
class Run:
    plan: Plan = field(default_factory=Plan)
    ending: Ending = "finished"
    error: str = ""
    """Of a run that was stopped, why that was before its steps were made."""
    reads: dict[str, Read] = field(default_factory=dict)
    """In the order of their first use."""
    steps: list[Step] = field(default_factory=list)
    peak_live_bytes: int = 0
    peak_allocated_bytes: int = 0
    peak_reserved_bytes: int = 0
    allocations: int = 0
    total_bytes: int = 0
    processes: int = 0
    host_bytes: int = 0
    seconds: float = 0
    snapshot: str = ""

    @property
    def completed(self) -> bool:
        return self.ending in ("finished", "stopped", "stalled")

    def sites(self, kind: str) -> list[str]:
        return [site for site, read in self.reads.items() if read.kind == kind]

    def answers(self) -> dict[str, bool]:
        return {site: self.reads[site].answer for site in self.sites("truth")}

    def same_way(self, **changes: Any) -> Plan:
        """A plan that takes this run's branches."""
        return Plan(self.answers(), patience=self.plan.patience, **changes)

    def allocates_as(self, other: Run) -> bool:
        figures = ("ending", "allocations", "total_bytes", "peak_live_bytes")
        return all(getattr(self, name) == getattr(other, name) for name in figures)
