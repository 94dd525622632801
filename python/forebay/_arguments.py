"""Sizes, and the checks of arguments that several classes share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Literal, SupportsIndex, TypeVar

from . import _core
from ._errors import ArgumentError

Size = SupportsIndex | float | str
MemoryKind = Literal["device", "pinned"]
MEMORY_KINDS: tuple[MemoryKind, ...] = ("device", "pinned")
SIZE_MAX = 2**64 - 1

_T = TypeVar("_T")


def parse_size(size: Size) -> int:
    """The bytes of a whole number, or of text such as "64MiB", "2G" or "1.5 GB". Every size is read by this.

    K, M, G, T and KiB to TiB are powers of 1,024; KB to TB are powers of 1,000.
    """
    if isinstance(size, str):
        return _core.parse_size(size)
    if isinstance(size, float):
        if not size.is_integer():
            raise ArgumentError(f"a size is a whole number of bytes, not {size}")
        size = int(size)
    try:
        count = operator.index(size)
    except TypeError:
        raise TypeError(f'a size is a number of bytes or text such as "2GiB", not {size!r}') from None
    if count < 0:
        raise ArgumentError(f"a size cannot be negative, and {count} is")
    # What is larger still fails in the same way.
    return min(count, SIZE_MAX)


def format_size(size: Size) -> str:
    """A size for people: "512 B", "2 MiB", "1.51 GiB"."""
    return _core.format_size(parse_size(size))


def optional_size(size: Size | None) -> int | None:
    return None if size is None else parse_size(size)


def unsigned(value: SupportsIndex, what: str) -> int:
    number = operator.index(value)
    if not 0 <= number <= SIZE_MAX:
        raise ArgumentError(f"{what} must be from 0 to 2**64 - 1, not {number}")
    return number


def choice(value: str, choices: Sequence[str], what: str) -> int:
    """The position of a word among those that are allowed."""
    if value not in choices:
        raise ArgumentError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def require(value: object, kind: type[_T], what: str) -> _T:
    if not isinstance(value, kind):
        name = kind.__name__ if kind.__module__ == "builtins" else f"forebay.{kind.__name__}"
        raise TypeError(f"{what} must be a {name}, not {type(value).__name__}")
    return value
