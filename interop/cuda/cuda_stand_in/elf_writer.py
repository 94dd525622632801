"""Writes a shared library of stub functions, on a machine that has no compiler.

It has only what the dynamic loader reads: a writable segment with the headers, one pointer and the
dynamic table, and an executable one with the rest.
"""

import os
import struct
from collections.abc import Collection, Mapping, Sequence

from .elf_reader import DYNAMIC, SYMBOL

# Segments are this far apart in memory, so that they share no page of any size.
_PAGE = 1 << 16
_POINTER, _DYNAMIC, _REST = 0x120, 0x130, 0x400
# The ELF machine, and its relocation for a 64-bit address.
_MACHINES = {"x86_64": (62, 1), "aarch64": (183, 257)}
_GLOBAL_FUNCTION = 0x12
_HANDLER = "cuda_stand_in_missing"


def _hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte & 0xFFFFFFFF
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value


def _code(machine: str, name: str, succeeds: bool, address: int) -> bytes:
    """Returns 0, or else jumps through the pointer with the name, which follows, as its argument."""
    text = name.encode() + b"\0"
    if machine == "x86_64":
        # xor %eax, %eax; ret. Or: lea text(%rip), %rdi; jmp *pointer(%rip).
        jump = struct.pack("<3si2si", b"\x48\x8d\x3d", 6, b"\xff\x25", _POINTER - address - 13)
        return b"\x31\xc0\xc3" if succeeds else jump + text
    # mov w0, #0; ret. Or: adr x0, text; ldr x16, pointer; br x16.
    load = 0x58000010 | ((_POINTER - address - 4) // 4 & 0x7FFFF) << 5
    words = (0x52800000, 0xD65F03C0) if succeeds else (0x10000060, load, 0xD61F0200)
    return struct.pack(f"<{len(words)}I", *words) + (b"" if succeeds else text)


def _hash_table(names: Sequence[str]) -> bytes:
    buckets, chains = [0] * len(names), [0] * len(names)
    for index, name in enumerate(names):
        bucket = _hash(name) % len(buckets)
        chains[index], buckets[bucket] = buckets[bucket], index
    return struct.pack(f"<{2 + 2 * len(names)}I", len(buckets), len(chains), *buckets, *chains)


def shared_library(
    soname: str,
    needed: Sequence[str],
    versions: Collection[str] = (),
    stubs: Mapping[str, bool] | None = None,
    machine: str = os.uname().machine,
) -> bytes:
    """`stubs` says of each function whether it succeeds. The others call the stand-in, which reports them.

    The versions hold no symbol. The loader only checks that they exist, and then takes a symbol of that name
    from any library that has no versions.
    """
    if machine not in _MACHINES:
        raise OSError(f"the mock CUDA driver runs on x86-64 and Arm64, not on {machine}")
    stubs = stubs or {}
    rest, strings = bytearray(), bytearray(b"\0")

    def add(part: bytes) -> int:
        start = _PAGE + _REST + len(rest)
        rest.extend(part + bytes(-len(part) % 8))
        return start

    def string(text: str) -> int:
        strings.extend(text.encode() + b"\0")
        return len(strings) - len(text.encode()) - 1

    symbols = [bytes(SYMBOL.size), SYMBOL.pack(string(_HANDLER), _GLOBAL_FUNCTION, 0, 0, 0, 0)]
    for name, succeeds in stubs.items():
        address = add(_code(machine, name, succeeds, add(b"")))
        symbols.append(SYMBOL.pack(string(name), _GLOBAL_FUNCTION, 0, 1, address, 0))

    tags = [(1, string(each)) for each in needed]  # DT_NEEDED
    if versions:
        # The first one names the library itself.
        definitions = b"".join(
            struct.pack(
                "<4H5I",
                1,
                index == 1,
                index,
                1,
                _hash(name),
                20,
                28 * (index <= len(versions)),
                string(name),
                0,
            )
            for index, name in enumerate([soname, *sorted(versions)], 1)
        )
        tags += [
            (0x6FFFFFFC, add(definitions)),  # DT_VERDEF
            (0x6FFFFFFD, 1 + len(versions)),  # DT_VERDEFNUM
            (0x6FFFFFF0, add(b"\1\0" * len(symbols))),  # DT_VERSYM
        ]
    number, relocation = _MACHINES[machine]
    tags += [
        (14, string(soname)),  # DT_SONAME
        (4, add(_hash_table(["", _HANDLER, *stubs]))),  # DT_HASH
        (6, add(b"".join(symbols))),  # DT_SYMTAB
        (11, SYMBOL.size),  # DT_SYMENT
        (7, add(struct.pack("<QIIq", _POINTER, relocation, 1, 0))),  # DT_RELA
        (8, 24),  # DT_RELASZ
        (9, 24),  # DT_RELAENT
        (5, add(bytes(strings))),  # DT_STRTAB
        (10, len(strings)),  # DT_STRSZ
        (0, 0),
    ]
    table = b"".join(DYNAMIC.pack(*each) for each in tags)

    # Each is a type, the rights, an offset, an address, a size and an alignment.
    segments = [
        (1, 6, 0, 0, _REST, _PAGE),  # PT_LOAD
        (1, 5, _REST, _PAGE + _REST, len(rest), _PAGE),
        (2, 6, _DYNAMIC, _DYNAMIC, len(table), 8),  # PT_DYNAMIC
        (0x6474E551, 6, 0, 0, 0, 16),  # PT_GNU_STACK, without which the stack would be made executable
    ]
    headers = struct.pack(
        "<16sHHIQQQI6H", b"\x7fELF\2\1\1", 3, number, 1, 0, 64, 0, 0, 64, 56, len(segments), 64, 0, 0
    )
    for kind, rights, offset, address, size, alignment in segments:
        headers += struct.pack("<II6Q", kind, rights, offset, address, address, size, size, alignment)
    return (headers.ljust(_DYNAMIC, b"\0") + table).ljust(_REST, b"\0") + rest
