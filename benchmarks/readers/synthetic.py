"""One made-up program's events, of any length, in each format."""

import json
import pickle
import random
import struct
from collections.abc import Callable, Iterator

Event = tuple[int, bool, int, int]  # Its number, whether it allocates, its address and its size.
SITES = 200


def events(count: int) -> Iterator[Event]:
    """About 8,000 blocks are live at a time, and addresses are reused."""
    draw = random.Random(1).getrandbits
    sizes = [0] * (1 << 14)
    for number in range(count):
        slot = draw(14)
        size = sizes[slot] or 1 + draw(20)
        yield number, not sizes[slot], 0x7F0000000000 + (slot << 20), size
        sizes[slot] = 0 if sizes[slot] else size


def own(count: int) -> Iterator[bytes]:
    yield b"op,id,size,stream,time,thread,pool,label\nversion,1,,,,,,\n"
    for number, allocates, address, size in events(count):
        if allocates:
            yield b"alloc,%#x,%d,0,%d,7,1,layer%d\n" % (address, size, number * 1000, size % SITES)
        else:
            yield b"free,%#x,%d,0,%d,7,1,\n" % (address, size, number * 1000)


def rmm(count: int) -> Iterator[bytes]:
    yield b"Thread,Time,Action,Pointer,Size,Stream\n"
    for number, allocates, address, size in events(count):
        action = b"allocate" if allocates else b"free"
        yield b"7,14:03:%09.6f,%s,%#x,%d,0\n" % (number * 1e-6, action, address, size)


def lifetimes(count: int) -> Iterator[bytes]:
    yield b"id,lower,upper,size\n"
    for number, _, _, size in events(count // 2):
        yield b"%d,%d,%d,%d\n" % (number, number, number + 1 + size % 20000, size)


def umpire(count: int) -> Iterator[bytes]:
    for number, allocates, address, size in events(count):
        action = b'"allocate","numeric_args":{"size":%d}' % size if allocates else b'"deallocate"'
        yield (
            b'{"category":"operation","name":%s,"string_args":{"allocator_ref":"0x10","pointer":"%#x"},'
            b'"timestamp":%d}\n' % (action, address, number * 1000)
        )


def profile(count: int) -> Iterator[bytes]:
    """Every fourth event has an operator around it, and neighbours are out of time order."""
    yield b'{"traceEvents": ['
    total = 0
    for number, allocates, address, size in events(count):
        change = size if allocates else -size
        total += change
        if number % 4 == 0:
            yield b'{"ph":"X","cat":"cpu_op","name":"op%d","tid":7,"ts":%d,"dur":3},\n' % (
                size % SITES,
                number,
            )
        yield (
            b'{"ph":"i","name":"[memory]","tid":7,"ts":%d,"args":{"Device Type":1,"Device Id":0,"Addr":%d,'
            b'"Bytes":%d,"Total Allocated":%d}},\n'
            % (number + 2 * (number % 1000 == 1), address, change, total)
        )
    yield json.dumps({"ph": "i", "name": "Record Window End"}).encode() + b"]}"


def snapshot(count: int) -> Iterator[bytes]:
    """Written instruction by instruction, since pickle.dump would need ten million events in memory."""

    def text(word: str) -> bytes:
        return pickle.SHORT_BINUNICODE + bytes([len(word)]) + word.encode()

    def shared(slot: int) -> bytes:
        return pickle.BINGET + bytes([slot])

    def integer(value: int) -> bytes:
        return pickle.LONG1 + b"\x07" + struct.pack("<q", value)[:7]

    words = [
        "action",
        "addr",
        "size",
        "stream",
        "time_us",
        "frames",
        "free_completed",
        "alloc",
        "filename",
        "line",
        "name",
    ]
    key = {word: shared(slot) for slot, word in enumerate(words)}
    yield pickle.PROTO + b"\x04" + b"".join(text(word) + pickle.MEMOIZE + pickle.POP for word in words)
    for site in range(SITES):
        frame = (
            key["filename"] + text("model.py") + key["line"] + integer(site) + key["name"] + text("forward")
        )
        yield b"}\x94(" + frame + pickle.SETITEMS + pickle.POP
    yield b"}(" + text("segments") + b"]" + text("device_traces") + b"]]("
    for number, allocates, address, size in events(count):
        fields = (
            key["action"], key["alloc" if allocates else "free_completed"], key["addr"], integer(address),
            key["size"], integer(size), key["stream"], b"K\0", key["time_us"], integer(number), key["frames"],
        )  # fmt: skip
        stack = b"]\x94(" + shared(len(words) + size % SITES) * 4 + pickle.APPENDS
        yield (
            b"}\x94(" + b"".join(fields) + stack + pickle.SETITEMS + (b"e(" if number % 1000 == 999 else b"")
        )
    yield pickle.APPENDS + pickle.APPEND + pickle.SETITEMS + pickle.STOP


FORMATS: dict[str, Callable[[int], Iterator[bytes]]] = {
    make.__name__: make for make in (own, rmm, lifetimes, umpire, profile, snapshot)
}
