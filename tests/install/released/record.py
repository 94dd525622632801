"""Made the traces beside it, with release 0.1.0. They never change: a later format adds files of its own.

FOREBAY_OPTIONS=trace=recording.csv,trace.out_of_memory=state.csv python record.py
forebay convert ../../cli/traces/snapshot.pickle --source all -o converted.csv
"""

import contextlib
import threading

import forebay

LABELS = [
    *(
        "",
        "plain",
        "a,b;c|d",
        'say "so"',
        '"',
        "two\nlines",
        "line\r\nend\r",
        "\ttab",
        " padded ",
        "back\\slash",
    ),
    *(
        "=1+1",
        "+x",
        "-x",
        "@x",
        "'quoted'",
        "''",
        "7.0",
        "0x10",
        "</script><b>&amp;",
        "größe 記憶 🌊",
        "\x1b[31m",
    ),
    "long " * 60,
]

device = forebay.Device("sim:0")
pool, pinned = forebay.Pool(device, limit="8MiB"), forebay.Pool(device, memory="pinned")
first, second = forebay.Stream(device), forebay.Stream(device)

buffers = [pool.buffer(1000 + index, text, first if index % 2 else None) for index, text in enumerate(LABELS)]
buffers[1].record_use(second)
staging = pinned.buffer("3MiB", "staging")
forebay.mark_step("=warm, up")

with contextlib.suppress(forebay.OutOfMemory):
    pool.buffer("1GiB", '-too "large"', second)

thread = threading.Thread(target=lambda: forebay.Pool("host").buffer(1, "another thread").release())
thread.start()
thread.join()
for buffer in [*buffers, staging]:
    buffer.release()
device.synchronize()
pool.collect()
pool.buffer(77, "after a collect").release()
forebay.mark_step()
