#!/usr/bin/env python3
"""Shows what the driver's virtual-memory calls cost, which of them wait for a kernel, and what they allow.

PyTorch provides the context and the kernels. It takes up to 4 GiB of the GPU.
"""

from __future__ import annotations

import ctypes
import importlib
import os
import struct
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_char_p, c_int, c_uint64

torch = importlib.import_module("torch")
driver = ctypes.CDLL("libcuda.so.1")
MIB, GIB = 1 << 20, 1 << 30
# From cuda.h.
PINNED, FILE_DESCRIPTOR, READ_WRITE = 1, 1, 3
ON_DEVICE, ON_HOST = 1, 3


def call(name: str, *arguments: object) -> None:
    if result := getattr(driver, name)(
        *(c_uint64(each) if isinstance(each, int) else each for each in arguments)
    ):
        text = c_char_p(b"an unknown error")
        driver.cuGetErrorName(result, byref(text))
        raise OSError(f"{name}: {(text.value or b'').decode()}")


def made_by(name: str, *arguments: object) -> int:
    made = c_uint64()
    call(name, byref(made), *arguments)
    return made.value


def reserve(size: int) -> int:
    return made_by("cuMemAddressReserve", size, 0, 0, 0)


def create(size: int, place: int = ON_DEVICE, handle_types: int = 0) -> int:
    return made_by("cuMemCreate", size, struct.pack("4i16x", PINNED, handle_types, place, 0), 0)


def grant(address: int, size: int) -> None:
    call("cuMemSetAccess", address, size, struct.pack("3i", ON_DEVICE, 0, READ_WRITE), 1)


def back(address: int, size: int, handle: int) -> int:
    call("cuMemMap", address, size, 0, handle, 0)
    grant(address, size)
    return address


def life_of_pages(size: int, total: int) -> Iterator[str]:
    """Names each step once it has taken it."""
    start = reserve(total)
    addresses = range(start, start + total, size)
    yield "reserve"
    handles = [create(size) for _ in addresses]
    yield "create"
    for address, handle in zip(addresses, handles, strict=True):
        call("cuMemMap", address, size, 0, handle, 0)
    yield "map"
    grant(start, total)
    yield "set access"
    for address in addresses:
        call("cuMemUnmap", address, size)
    yield "unmap"
    for handle in handles:
        call("cuMemRelease", handle)
    yield "release"


def show_times(title: str, steps: Iterator[str], scale: float, before_each: Callable[[], object]) -> None:
    cells: list[str] = []
    while True:
        torch.cuda.synchronize()
        before_each()
        start = time.perf_counter()
        if (step := next(steps, None)) is None:
            return print(f"  {title:16}", *cells, flush=True)
        cells.append(f"{step} {(time.perf_counter() - start) * 1000 * scale:8.2f} ")


def tensor_at(address: int, size: int) -> object:
    interface = {"shape": (size,), "typestr": "|u1", "data": (address, False), "version": 2}
    return torch.as_tensor(type("Pages", (), {"__cuda_array_interface__": interface})(), device="cuda")


def maps_part_of_a_handle() -> bool:
    return bool(back(reserve(2 * MIB), 2 * MIB, create(64 * MIB)))


def maps_a_handle_twice() -> bool:
    handle = create(2 * MIB)
    first, second = (tensor_at(back(reserve(2 * MIB), 2 * MIB, handle), 2 * MIB) for _ in range(2))
    torch.Tensor.fill_(first, 3)
    return bool(torch.eq(second, 3).all())


def exports_a_handle() -> bool:
    descriptor = c_int()
    handle = create(2 * MIB, handle_types=FILE_DESCRIPTOR)
    call("cuMemExportToShareableHandle", byref(descriptor), handle, FILE_DESCRIPTOR, 0)
    return bool(made_by("cuMemImportFromShareableHandle", descriptor.value, FILE_DESCRIPTOR))


def replays_a_graph_after_its_pages_moved_to_the_host() -> bool:
    address, graph = back(reserve(2 * MIB), 2 * MIB, create(2 * MIB)), torch.cuda.CUDAGraph()
    tensor = tensor_at(address, 2 * MIB)
    with torch.cuda.graph(graph):
        torch.Tensor.fill_(tensor, 5)
    call("cuMemUnmap", address, 2 * MIB)
    back(address, 2 * MIB, create(2 * MIB, ON_HOST))
    graph.replay()
    return bool(torch.eq(tensor, 5).all())


def main() -> None:
    torch.cuda._sleep(1)
    print("Milliseconds for each GiB, by the size of a handle")
    for mebibytes in (2, 2, 8, 64, 1024):
        show_times(f"{mebibytes} MiB", life_of_pages(mebibytes * MIB, 4 * GIB), 1 / 4, lambda: None)
    print("Milliseconds for each call while a kernel of about 100 ms runs")
    torch.cuda.set_stream(torch.cuda.Stream())
    show_times("64 MiB", life_of_pages(64 * MIB, 64 * MIB), 1, lambda: torch.cuda._sleep(190_000_000))
    if "CUDA_STAND_IN_DRY" in os.environ:
        return
    trials = maps_part_of_a_handle, maps_a_handle_twice, exports_a_handle
    for trial in (*trials, replays_a_graph_after_its_pages_moved_to_the_host):
        try:
            answer = "yes" if trial() else "with wrong values"
        except OSError as error:
            answer = f"no, {error}"
        print(f"It {trial.__name__.replace('_', ' ')}: {answer}", flush=True)


if __name__ == "__main__":
    main()
