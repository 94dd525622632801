"""Trains a small model with two streams and a graph, and prints results that no allocator may change."""

import os
import sys

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch
from torch import nn

MIB = 1 << 20
# Long enough for the host to run far ahead.
STALL_CYCLES = 200_000_000


def new_trainer():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(512, 1024), nn.GELU(), nn.Linear(1024, 1)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def step(batch):
        optimizer.zero_grad()
        loss = (model(batch) - batch[:, :1]).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def train_with_two_streams():
    """One stream makes batches for a late one. Without record_stream, each would overwrite the last."""
    step, loader, losses = new_trainer(), torch.cuda.Stream(), []
    torch.cuda._sleep(STALL_CYCLES)
    for rows in range(4096, 2048, -100):
        with torch.cuda.stream(loader):
            batch = torch.randn(rows, 512, device="cuda")
        torch.cuda.current_stream().wait_stream(loader)
        batch.record_stream(torch.cuda.current_stream())
        losses.append(step(batch))
    return torch.stack(losses).tolist()


def train_with_a_graph():
    """Between replays, other tensors would take the graph's temporaries if they could."""
    step, side, losses = new_trainer(), torch.cuda.Stream(), []
    batch = torch.randn(2048, 512, device="cuda")
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        step(batch)
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step(batch)
    for _ in range(5):
        torch.cuda.empty_cache()
        bystanders = [torch.ones(MIB, device="cuda") for _ in range(16)]
        graph.replay()
        losses.append((loss.item(), all(each.eq(1).all() for each in bystanders)))
    # The graph is destroyed with a replay still queued.
    torch.cuda._sleep(STALL_CYCLES)
    graph.replay()
    return losses


def convolve_with_benchmark():
    torch.use_deterministic_algorithms(False)
    torch.backends.cudnn.benchmark = True
    ones = torch.ones(8, 8, 3, 3, device="cuda")
    return round(nn.functional.conv2d(torch.ones(4, 8, 32, 32, device="cuda"), ones).mean().item())


def count_a_tensor():
    before = torch.cuda.memory_allocated()
    tensor = torch.empty(256 * MIB, dtype=torch.uint8, device="cuda")
    grown, reserved = torch.cuda.memory_allocated() - before, torch.cuda.memory_reserved()
    del tensor
    torch.cuda.empty_cache()
    return grown, reserved - torch.cuda.memory_reserved() >= 250 * MIB, bool(torch.cuda.memory_summary())


def run_out_of_memory():
    try:
        torch.empty((8 << 30) if "--forebay" in sys.argv else (1 << 42), dtype=torch.uint8, device="cuda")
    except RuntimeError as error:
        print("caught", type(error).__name__, file=sys.stderr)
        return str(error).startswith("CUDA out of memory."), torch.ones(5, device="cuda").sum().item()
    raise AssertionError("the limit did not hold")


if not torch.cuda.is_available():
    print("PyTorch sees no GPU")
    sys.exit(77)
torch.use_deterministic_algorithms(True)
for part in (
    count_a_tensor,
    train_with_two_streams,
    train_with_a_graph,
    convolve_with_benchmark,
    run_out_of_memory,
):
    print(part.__name__, part())
