"""Records profile.json.gz and profile_stacks.json.gz with PyTorch's profiler. Run it in this folder."""

import contextlib
import gzip
import json
from pathlib import Path

import torch
from torch.profiler import profile, record_function, schedule


def save(recording, name):
    """Leaves the text as PyTorch wrote it, but for this machine's name."""
    recording.export_chrome_trace(name)
    text = Path(name).read_text()
    Path(name).unlink()
    text = text.replace(json.dumps(json.loads(text).get("host_name", "host")), '"host"')
    Path(name + ".gz").write_bytes(gzip.compress(text.encode(), mtime=0))


def train(model):
    with record_function("forward"):
        loss = model(torch.ones(4, 16)).sum()
    loss.backward()


def overreach():
    with contextlib.suppress(RuntimeError):
        torch.empty(1 << 50, dtype=torch.uint8)


model = torch.nn.Linear(16, 8)
# On the CPU, the totals count only what was allocated under a profiler.
with profile(profile_memory=True):
    kept, dropped = torch.ones(1000), torch.ones(250)

with profile(
    profile_memory=True,
    schedule=schedule(wait=0, warmup=0, active=2, repeat=1),
    on_trace_ready=lambda recording: save(recording, "profile.json"),
) as steps:
    for _ in range(2):
        train(model)
        dropped = None
        steps.step()

with profile(profile_memory=True, with_stack=True) as stacks:
    train(model)
    overreach()
save(stacks, "profile_stacks.json")
