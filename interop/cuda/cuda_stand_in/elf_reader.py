"""Reads what the stand-in needs of a 64-bit little-endian ELF file, on a machine that has no binutils."""

import mmap
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

SYMBOL = struct.Struct("<IBBHQQ")
DYNAMIC = struct.Struct("<qQ")
_SHT_SYMTAB, _SHT_DYNAMIC, _SHT_DYNSYM, _SHT_GNU_VERNEED = 2, 6, 11, 0x6FFFFFFE
_DT_NEEDED = 1
_LOCAL_FUNCTION = 2


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int


class Elf:
    """Any other file, such as a linker script, reads as one with no sections."""

    def __init__(self, path: Path) -> None:
        self._sections: list[_Section] = []
        with path.open("rb") as file:
            if file.read(6) != b"\x7fELF\x02\x01":
                return
            self._data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        start, each_bytes, count, self._section_names = struct.unpack_from("<Q10xHHH", self._data, 0x28)
        for offset in range(start, start + count * each_bytes, each_bytes or 1):
            self._sections.append(_Section(*struct.unpack_from("<IIQQQQII", self._data, offset)))

    def dynamic_symbols(self, *, defined: bool) -> set[str]:
        return {
            self._text(table.link, name)
            for table in self._of_type(_SHT_DYNSYM)
            for name, _, _, section, _, _ in SYMBOL.iter_unpack(self._contents(table))
            if bool(section) == defined
        }

    def local_functions(self) -> dict[str, int]:
        """With their addresses. A stripped file has none."""
        return {
            self._text(table.link, name): address
            for table in self._of_type(_SHT_SYMTAB)
            for name, kind, _, _, address, _ in SYMBOL.iter_unpack(self._contents(table))
            if kind == _LOCAL_FUNCTION
        }

    def function_starts(self) -> list[int]:
        """In order, from the search table of the unwinder, which stripping leaves."""
        for section in self._sections:
            if self._text(self._section_names, section.name) == ".eh_frame_hdr":
                entries = struct.iter_unpack("<ii", self._contents(section)[12:])
                return [section.address + start for start, _ in entries]
        return []

    def needed(self) -> dict[str, set[str]]:
        """The libraries that it links, and the symbol versions that it wants of each."""
        libraries: dict[str, set[str]] = {
            self._text(table.link, value): set()
            for table in self._of_type(_SHT_DYNAMIC)
            for tag, value in DYNAMIC.iter_unpack(self._contents(table))
            if tag == _DT_NEEDED
        }
        for table in self._of_type(_SHT_GNU_VERNEED):
            for place, (count, file, first) in self._chain(table.offset, table.info, "<2xHIII"):
                versions = self._chain(place + first, count, "<8xII")
                libraries[self._text(table.link, file)] = {
                    self._text(table.link, name) for _, (name,) in versions
                }
        return libraries

    def _chain(self, place: int, count: int, layout: str) -> Iterator[tuple[int, list[int]]]:
        """Records whose last field is the distance to the next."""
        for _ in range(count):
            *fields, step = struct.unpack_from(layout, self._data, place)
            yield place, fields
            place += step

    def _of_type(self, kind: int) -> list[_Section]:
        return [each for each in self._sections if each.type == kind]

    def _contents(self, section: _Section) -> bytes:
        return self._data[section.offset : section.offset + section.size]

    def _text(self, table: int, offset: int) -> str:
        start = self._sections[table].offset + offset
        return self._data[start : self._data.find(b"\0", start)].decode("latin-1")
