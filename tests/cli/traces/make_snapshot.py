"""Writes snapshot.pickle, a small snapshot in PyTorch's layout. Tests import this to write others."""

import pickle
from pathlib import Path

TORCH = "/env/lib/python3.12/site-packages/torch"
BASE = 0x7F0000000000


def frame(filename, line, name):
    return {"filename": filename, "line": line, "name": name}


UNWIND = frame("??", 0, "torch::unwind::unwind()")
FORWARD = [
    UNWIND,
    frame(f"{TORCH}/nn/linear.py", 5, "forward"),
    frame("/job/model.py", 12, "forward"),
    frame("/job/train.py", 40, "<module>"),
]
BACKWARD = [
    UNWIND,
    frame("??", 0, "torch::autograd::generated::MulBackward0::apply(std::vector<at::Tensor>&&)"),
]


def event(action, offset, size, time_us, frames=(), stream=0):
    return {
        "action": action,
        "addr": BASE + offset,
        "size": size,
        "stream": stream,
        "time_us": time_us,
        "frames": list(frames),
    }


def block(offset, requested, state="active_allocated", frames=()):
    return {
        "address": BASE + offset,
        "size": -(-requested // 512) * 512,
        "requested_size": requested,
        "state": state,
        "frames": list(frames),
    }


def segment(offset, size, blocks, device=0):
    return {
        "device": device,
        "address": BASE + offset,
        "total_size": size,
        "stream": 0,
        "segment_pool_id": (0, 0),
        "is_expandable": False,
        "blocks": blocks,
    }


def snapshot():
    """On cuda:0, 1,000 and 300 bytes are live before the recording, and the peak is 8,300."""
    history = [
        event("alloc", 2048, 2000, 10, FORWARD),
        event("segment_alloc", 0x10000, 8192, 11),
        event("alloc", 0x10000, 5000, 12, BACKWARD, stream=0x55D0),
        event("free_requested", 1024, 300, 13),
        event("free_completed", 1024, 300, 14),
        event("free_requested", 0x10000, 5000, 15, stream=0x55D0),
        event("free_completed", 0x10000, 5000, 16, stream=0x55D0),
        event("segment_free", 0x10000, 8192, 18),
        {"action": "oom", "size": 1 << 20, "stream": 0, "device_free": 777, "time_us": 19, "frames": FORWARD},
        event("free_requested", 2048, 2000, 20),
        event("snapshot", 0, 0, 21),
    ]
    blocks = [
        block(0, 1000),
        block(1024, 1024, "inactive"),
        block(2048, 2000, "active_pending_free", FORWARD),
    ]
    return {
        "segments": [
            segment(0, 4096, blocks),
            segment(0x20000, 512, [block(0x20000, 64, frames=FORWARD)], device=2),
        ],
        "device_traces": [history, [], [event("alloc", 0x20000, 64, 13, FORWARD)]],
        "allocator_settings": {"max_split_size": -1, "garbage_collection_threshold": 0.0},
        "external_annotations": [
            {"stage": stage, "name": "Optimizer.step#SGD.step", "device": 0, "time_us": time_us}
            for stage, time_us in (("START", 16), ("END", 17))
        ],
    }


if __name__ == "__main__":
    Path("snapshot.pickle").write_bytes(pickle.dumps(snapshot(), protocol=4))
