"""The manual's pages, with their links and samples."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r'\]\(([^)\s]+)(?: "([^"]*)")?\)|(?:src|href)="([^"]+)"')


@dataclass(frozen=True)
class Sample:
    page: Path
    line: int
    language: str
    code: str

    def __str__(self) -> str:
        return f"{self.page}:{self.line}"


def pages() -> list[Path]:
    nested = [
        page
        for folder in ("docs", "benchmarks", "examples", "tests")
        for page in (ROOT / folder).rglob("*.md")
    ]
    return sorted([*ROOT.glob("*.md"), *nested])


def samples() -> Iterator[Sample]:
    for page in pages():
        text = page.read_text()
        for fence in FENCE.finditer(text):
            yield Sample(page, text.count("\n", 0, fence.start(3)) + 1, fence[2], fence[3])


def commands() -> Iterator[Sample]:
    """Each line of the shell samples, without its comment."""
    for sample in samples():
        if sample.language == "sh":
            for offset, line in enumerate(sample.code.splitlines()):
                if code := line.partition(" #")[0].strip():
                    yield Sample(sample.page, sample.line + offset, "sh", code)


def program_of(command: Sample) -> str:
    """The first word that sets no variable."""
    return next(word for word in shlex.split(command.code) if not re.match(r"[A-Z_]+=", word))


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def links(page: Path) -> Iterator[tuple[str, str]]:
    """The target and title of each link that stays in the repository."""
    for target, title, in_html in LINK.findall(re.sub(r"`[^`\n]*`", "", prose(page))):
        if not re.match(r"\w+:", target or in_html):
            yield target or in_html, title


def anchors(page: Path) -> set[str]:
    """As GitHub makes them of the headings."""
    headings = [LINK.sub("", each) for each in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)]
    counts = Counter(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)
    return {f"{name}-{repeat}" if repeat else name for name in counts for repeat in range(counts[name])}
