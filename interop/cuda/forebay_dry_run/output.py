"""A verdict, as text and as JSON."""

from __future__ import annotations

import textwrap
from typing import Any

from .judge import Verdict
from .runner import Card
from .sizes import format_size

_ANSWERS = {"fits": "Fits", "does_not_fit": "Does not fit", "cannot_tell": "Cannot tell"}
_MOST_LINES = 5


def to_json(verdict: Verdict, card: Card) -> dict[str, Any]:
    runs = verdict.runs
    peaks = [run.peak_live_bytes for run in runs]
    return {
        "answer": verdict.answer,
        "reason": verdict.reason or None,
        "lines": verdict.lines,
        "notes": verdict.notes,
        "card": card.name or None,
        "card_bytes": card.bytes,
        "margin_bytes": card.margin,
        "stopped_after_steps": max((len(run.steps) for run in runs if run.ending == "stopped"), default=None),
        "peak_live_bytes": peaks[0] if runs else None,
        "peak_allocated_bytes": runs[0].peak_allocated_bytes if runs else None,
        "peak_reserved_bytes": max((run.peak_reserved_bytes for run in runs), default=None),
        "peak_live_range": [min(peaks), max(peaks)] if verdict.is_bounded else None,
        "checked_on_a_card": False,
    }


def to_text(answer: dict[str, Any]) -> str:
    size, margin = format_size(answer["card_bytes"]), format_size(answer["margin_bytes"])
    card = f"the {answer['card']} ({size})" if answer["card"] else size
    steps = answer["stopped_after_steps"]
    if answer["answer"] == "fits":
        headline = f"Fits in {card}" + (f", in the {steps} steps that were run." if steps else ".")
    else:
        joint = "whether it fits in" if answer["answer"] == "cannot_tell" else "in"
        headline = f"{_ANSWERS[answer['answer']]} {joint} {card}: {answer['reason'].rstrip('.')}."
    is_settled = answer["answer"] != "cannot_tell" and len(set(answer["peak_live_range"] or ())) < 2
    lines = [] if is_settled else answer["lines"][:_MOST_LINES]
    rows = [
        *_search_rows(answer.get("search")),
        *_peak_rows(answer),
        *(("" if index else "Depends on", line) for index, line in enumerate(lines)),
        *(("Note", note) for note in answer["notes"]),
        (
            "Margin",
            f"{margin}, which leaves {format_size(answer['card_bytes'] - answer['margin_bytes'])}. It is for "
            "what is not counted: the CUDA context, kernels' code, and libraries' own workspaces.",
        ),
        ("Estimate", "Dry runs have not yet been checked against a real GPU."),
    ]
    wrap = textwrap.TextWrapper(
        110, subsequent_indent=" " * 14, break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(
        [_printable(headline), *(wrap.fill(f"  {name:<12}{_printable(text)}") for name, text in rows)]
    )


def _printable(text: str) -> str:
    """File names and messages are the program's, and must not drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _peak_rows(answer: dict[str, Any]) -> list[tuple[str, str]]:
    if not answer["peak_live_bytes"]:
        return []
    reserved = format_size(answer["peak_reserved_bytes"])
    if answer["peak_live_range"] is None:
        return [
            (
                "Peak",
                f"Unknown. One run reached {format_size(answer['peak_live_bytes'])} live.",
            )
        ]
    live = " to ".join(dict.fromkeys(map(format_size, answer["peak_live_range"])))
    if answer["answer"] == "fits":
        return [("Peak", f"{live} live. The allocator reserved up to {reserved}.")]
    rows = [("Peak", f"With no limit it reaches {live} live, and the allocator reserves up to {reserved}.")]
    if (
        answer["answer"] == "does_not_fit"
        and answer["peak_allocated_bytes"] < answer["card_bytes"] - answer["margin_bytes"]
    ):
        rows.append(
            (
                "Note",
                "The live bytes would fit, and the allocator's gaps take the rest. Try "
                "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or python -m forebay.",
            )
        )
    return rows


def _search_rows(search: dict[str, Any] | None) -> list[tuple[str, str]]:
    if search is None:
        return []
    largest, following = search["largest"], search["next"]
    if largest is None:
        return [("Search", f"That is for {search['low']}, the lowest value.")]
    if following is None:
        return [("Search", f"{largest} fits, and is the highest value of the range.")]
    if following["answer"] == "does_not_fit":
        return [
            (
                "Search",
                f"{largest} is the largest value that fits. With {largest + 1}, {following['reason']}.",
            )
        ]
    return [
        (
            "Search",
            f"{largest} is the largest that is known to fit. {largest + 1} may not: {following['reason']}.",
        )
    ]
