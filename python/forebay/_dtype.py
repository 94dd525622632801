"""Element types and shapes, with no need of NumPy."""

from __future__ import annotations

import math
import operator
import struct
import sys
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, SupportsIndex

from ._errors import ArgumentError

Shape = SupportsIndex | Iterable[SupportsIndex]
Order = Literal["C", "F"]
ORDERS: tuple[Order, ...] = ("C", "F")
_BYTE_ORDER = "<" if sys.byteorder == "little" else ">"


class DType(NamedTuple):
    name: str
    itemsize: int
    kind: int  # ElementType::Kind
    dlpack_code: int
    letter: str  # Of the array interface.
    format: str  # Of the buffer protocol; empty where it has none.

    @property
    def typestr(self) -> str:
        return f"{'|' if self.itemsize == 1 else _BYTE_ORDER}{self.letter}{self.itemsize}"

    def pack(self, value: Any) -> bytes:
        try:
            if self.letter == "c":
                return struct.pack(2 * self.format[1], value.real, value.imag)
            if self.name == "bfloat16":
                return _to_bfloat16(value)
            return struct.pack(self.format, value)
        except (struct.error, OverflowError, AttributeError) as error:
            raise ArgumentError(f"{self.name} cannot hold {value!r}: {error}") from None

    def unpack(self, data: bytes | memoryview) -> list[Any]:
        if self.letter == "c":
            return [complex(*parts) for parts in struct.iter_unpack(2 * self.format[1], data)]
        if self.name == "bfloat16":
            return [
                struct.unpack("f", struct.pack("I", top << 16))[0] for (top,) in struct.iter_unpack("H", data)
            ]
        return list(struct.unpack(f"{len(data) // self.itemsize}{self.format}", data))


def _to_bfloat16(value: float) -> bytes:
    (bits,) = struct.unpack("I", struct.pack("f", value))
    half_to_even = 0 if math.isnan(value) else 0x7FFF + (bits >> 16 & 1)
    return struct.pack("H", (bits + half_to_even) >> 16)


_LONG = "l" if struct.calcsize("l") == 8 else "q"  # As NumPy has its int64.
_TYPES = {
    each.name: each
    for each in [
        DType("bool", 1, 1, 6, "b", "?"),
        *(DType(f"int{8 << n}", 1 << n, 2, 0, "i", code) for n, code in enumerate("bhi" + _LONG)),
        *(DType(f"uint{8 << n}", 1 << n, 3, 1, "u", code) for n, code in enumerate("BHI" + _LONG.upper())),
        *(DType(f"float{16 << n}", 2 << n, 4, 2, "f", code) for n, code in enumerate("efd")),
        DType("bfloat16", 2, 5, 4, "V", ""),
        DType("complex64", 8, 6, 5, "c", "Zf"),
        DType("complex128", 16, 6, 5, "c", "Zd"),
    ]
}
_ALIASES = {"int": "int64", "float": "float64", "complex": "complex128", "bool_": "bool"}
BYTE = _TYPES["uint8"]


def dtype_of(dtype: object) -> DType:
    """From a name such as "float32", or a type of Python, NumPy, CuPy or PyTorch."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if found := _TYPES.get(_ALIASES.get(name, name)):
        return found
    raise ArgumentError(f"there is no element type {dtype!r}; the known ones are {', '.join(_TYPES)}")


def dtype_in(data: memoryview) -> DType | None:
    """The type of a buffer's elements, if it is one of ours."""
    code = data.format.lstrip("@=" + _BYTE_ORDER)
    if code in ("l", "q", "n", "L", "Q", "N"):
        return _TYPES[f"{'int' if code.islower() else 'uint'}{8 * data.itemsize}"]
    return next((each for each in _TYPES.values() if each.format == code), None)


def require_plain(data: memoryview) -> None:
    # Between colons are the names of a record's fields.
    if any("O" in codes for codes in data.format.split(":")[::2]):
        raise ArgumentError("an array of Python objects cannot be copied as bytes; use a numeric type")


def extents_of(shape: Shape) -> tuple[int, ...]:
    extents = tuple(map(operator.index, shape)) if isinstance(shape, Iterable) else (operator.index(shape),)
    if not all(0 <= extent < 2**63 for extent in extents):
        raise ArgumentError(f"each extent of a shape must be from 0 to 2**63 - 1, unlike those of {extents}")
    return extents


def strides_of(shape: tuple[int, ...], order: Order) -> tuple[int, ...]:
    """In elements."""
    inner = (shape[axis + 1 :] if order == "C" else shape[:axis] for axis in range(len(shape)))
    return tuple(map(math.prod, inner))
