"""Groups, spilling and sharing."""

import json
import multiprocessing
import os
import subprocess
import sys
import threading

import numpy
import pytest
from programs import run

import forebay

MIB = 1 << 20


@pytest.fixture(params=["host", "sim"])
def pool(request):
    return forebay.Pool(request.param)


@pytest.fixture
def name(request):
    """A name keeps its options for the life of the process."""
    return request.node.name


def filled(pool, size, value):
    buffer = pool.buffer(size, "data")
    numpy.asarray(buffer.view())[:] = value
    return buffer


def holds(buffer, value):
    return bool((numpy.asarray(buffer.view()) == value).all())


@pytest.mark.parametrize("chosen", [None, "1"])
def test_a_group_keeps_nccl_from_registering_a_graphs_buffers(monkeypatch, name, chosen):
    monkeypatch.setattr(os, "environ", {"NCCL_GRAPH_REGISTER": chosen} if chosen else {})
    with forebay.group(name):
        assert os.environ["NCCL_GRAPH_REGISTER"] == (chosen or "0")


@pytest.mark.parametrize("keep", [True, False])
def test_a_group_wakes_at_the_same_addresses(pool, name, keep):
    with forebay.group(name):
        small, large = filled(pool, 100, 1), filled(pool, 5 * MIB, 2)
    outside, address = filled(pool, 100, 3), large.address
    before = pool.stats()
    forebay.sleep(name, keep)
    asleep = pool.stats()
    assert asleep.reserved_bytes == 2 * MIB and asleep.in_use_bytes == before.in_use_bytes
    assert asleep.sleeping_bytes > 5 * MIB and (asleep.kept_bytes > 0) == keep and holds(outside, 3)
    forebay.wake(name)
    assert large.address == address and holds(small, 1 * keep) and holds(large, 2 * keep)


def test_a_sleeping_group_is_named_by_what_it_refuses(pool, name):
    with forebay.group(name):
        buffer = pool.buffer(MIB)
        forebay.sleep(name)
        for action in (lambda: pool.buffer(1), lambda: forebay.fill(buffer, 0)):
            with pytest.raises(forebay.StateError, match="test_a_sleeping_group"):
                action()
    with pytest.raises(forebay.ArgumentError, match="no group is named 'typo'"):
        forebay.wake("typo")
    with pytest.raises(forebay.ArgumentError, match="host=False"), forebay.group(name, host=True):
        pass


def test_scopes_nest_and_belong_to_their_thread():
    seen = []
    with forebay.group("outer"):
        with forebay.group("inner"), forebay.group(None):
            seen.append(forebay.current_group())
        worker = threading.Thread(target=lambda: seen.append(forebay.current_group()))
        worker.start()
        worker.join()
        seen.append(forebay.current_group())
    assert [*seen, forebay.current_group()] == [None, None, "outer", None]


def test_a_touch_of_a_sleeping_block_names_its_group(run_python):
    result = run_python("""
        import forebay
        with forebay.group("kv cache"):
            view = memoryview(forebay.Pool("sim").buffer(100).view())
        forebay.sleep("kv cache")
        view[0]
    """)
    assert result.returncode != 0 and "kv cache" in result.stderr


def test_a_device_without_pages_refuses_by_name(name):
    device = forebay.sim.add_device(virtual_memory=False)
    with pytest.raises(forebay.UnsupportedError, match="virtual memory"), forebay.group(name):
        forebay.Pool(device).buffer(1)
    with pytest.raises(forebay.UnsupportedError, match="spill"):
        forebay.Pool(device, spill="1GiB")


SPILLS = """
    import forebay
    pool = forebay.Pool("sim")
    with forebay.group("weights"):
        weights = pool.buffer(10 << 20, "weights")
    for step in range(4):
        pool.buffer((40 if step > 1 else 1) << 20, "=batch").release()
        forebay.mark_step()
    forebay.sleep("weights")
"""


def test_spills_are_told_once_and_reach_the_report(run_python, build_folder, tmp_path):
    result = run_python(SPILLS, FOREBAY_OPTIONS="limit=32MiB,spill=64MiB,trace=run.csv")
    assert result.returncode == 0 and result.stderr.count('40 MiB (41943040 bytes) labelled "=batch"') == 1

    def command(*arguments):
        arguments = [build_folder / "bin/forebay", *arguments]
        return subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    command("convert", "run.csv", "-o", "again.csv")
    for file in ("run.csv", "again.csv"):
        report = json.loads(command("report", file, "--json"))
        (spill,), (sleep,) = report["spills"], report["sleeps"]
        assert (spill["name"], spill["count"], spill["first_step"]) == ("=batch", 2, 3)
        assert (sleep["name"], sleep["largest_bytes"]) == ("weights", 10 * MIB)
        assert report["peak_spilled_bytes"] == 40 * MIB and report["failed_requests"] == 0
    assert "2 blocks spilled to the host" in command("report", "run.csv")


@pytest.mark.parametrize(("flags", "status"), [(["--spill", "64MiB"], 0), ([], 1), (["--spill", "much"], 2)])
def test_the_launcher_lets_a_program_spill(tmp_path, flags, status):
    program = tmp_path / "program.py"
    program.write_text("import numpy; assert numpy.ones(40 << 20, 'u1').all()")
    command = [sys.executable, "-m", "forebay", "--limit", "32MiB", *flags, program]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == status, result.stderr


def add_one(ticket):
    numpy.asarray(forebay.import_buffer(ticket).view())[:] += 1


def test_another_process_writes_the_very_block(pool, name):
    with forebay.group(name, shareable=True):
        buffer = filled(pool, 3 * MIB, 1)
    child = multiprocessing.get_context("spawn").Process(target=add_one, args=[forebay.export_block(buffer)])
    child.start()
    child.join(120)
    assert child.exitcode == 0 and holds(buffer, 2)


def test_bad_tickets_are_clear_errors(pool, name):
    with pytest.raises(forebay.Error, match="shareable"):
        forebay.export_block(pool.buffer(1))
    with forebay.group(name, shareable=True):
        buffer = pool.buffer(1)
    ticket = forebay.export_block(buffer)
    for bad, words in (
        (ticket[:-1], "128"),
        (ticket[:40] + bytes([ticket[40] ^ 1]) + ticket[41:], "damaged"),
    ):
        with pytest.raises(forebay.ArgumentError, match=words):
            forebay.import_buffer(bad)
    forebay.revoke_ticket(buffer)
    with pytest.raises(forebay.Error, match="stale"):
        forebay.import_buffer(ticket)


def test_a_sleep_does_not_change_what_fits_afterwards(name):
    pool = forebay.Pool("sim:0", limit="256MiB")
    with forebay.group(name):
        buffers = [pool.buffer(2 * MIB) for _ in range(120)]
    forebay.sleep(name, keep=False)
    forebay.wake(name)
    buffers = buffers[::3]
    assert pool.buffer(160 * MIB).nbytes == 160 * MIB


def test_a_signals_handler_may_drop_an_import_while_another_waits(tmp_path):
    program = """
        import os, signal, subprocess, sys, forebay
        if sys.argv[1:]:
            with forebay.group("shared", shareable=True):
                buffer = forebay.Pool("host").buffer(100)
            print(forebay.export_block(buffer).hex(), flush=True)
            sys.exit(sys.stdin.read() != "")
        with subprocess.Popen([sys.executable, __file__, "export"], stdin=-1, stdout=-1, text=True) as other:
            ticket = bytes.fromhex(other.stdout.readline())
            imported = [forebay.import_buffer(ticket)]
            signal.signal(signal.SIGALRM, lambda *_: (imported.clear(), other.send_signal(signal.SIGCONT)))
            other.send_signal(signal.SIGSTOP)
            os.waitpid(other.pid, os.WUNTRACED)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            assert forebay.import_buffer(ticket).nbytes == 100 and not imported
    """
    run(tmp_path, program)
