"""`forebay run --dry-gpu` with the real PyTorch. scripts/test-torch runs it on the stand-in.

A start of PyTorch takes seconds, so most tests judge a function, which runs in a fork of this process.
"""

import atexit
import contextlib
import importlib
import json
import math
import multiprocessing
import os
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import pytest
import torch
import torch._dynamo  # Each child's first optimizer would import it.
from forebay_dry_run import judge, probe, runner
from forebay_dry_run.output import to_json, to_text
from forebay_dry_run.records import Plan

import forebay
from forebay._command import command

MIB, GIB = 1 << 20, 1 << 30
CARD = runner.Card("", 2 * GIB, GIB, 90)


def runs_of(program, card=CARD, steps=0):
    def child(variables):
        os.environ.update(variables)
        atexit._clear()
        probe.start()
        try:
            program()
        except SystemExit:
            pass
        except Exception as error:
            sys.last_value = error
        atexit._run_exitfuncs()

    def run(plan):
        folder = Path(tempfile.mkdtemp())
        variables = runner.prepare(folder, plan, card, steps)
        process = multiprocessing.get_context("fork").Process(target=child, args=[variables])
        process.start()
        process.join(120)
        process.kill()
        assert process.exitcode == 0
        return runner.collect(folder, plan, "")

    return lambda plans, _seconds=None: [run(plan) for plan in plans]


@pytest.fixture(autouse=True)
def _own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def answer_for(program, card=CARD, steps=0):
    verdict = judge.judge(runs_of(program, card, steps), card)
    judge.measure_need(runs_of(program, card, steps), verdict)
    answer = to_json(verdict, card)
    print(to_text(answer))
    return answer


def take(size):
    return torch.empty(int(size), dtype=torch.uint8, device="cuda")


def values(*shape, dtype=torch.float32):
    return torch.ones(*shape, dtype=dtype, device="cuda")


def too_much_if(condition):
    take(4 * GIB if condition else MIB)


def source_of(line):
    file, _, number = line.partition(" (from")[0].rpartition(":")
    assert Path(file).name == Path(__file__).name
    return Path(__file__).read_text().splitlines()[int(number) - 1]


def train(batch_of=lambda step: 64, after_step=lambda loss: None, steps=5):
    with torch.device("cuda"):
        model = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 1))
    optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler()
    for step in range(steps):
        loss = model(values(batch_of(step), 1024)).mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        after_step(loss)


def test_the_margin_is_all_that_the_program_cannot_have():
    assert answer_for(lambda: take(GIB))["answer"] == "fits"
    answer = answer_for(lambda: take(GIB + 1))
    assert (answer["answer"], answer["peak_live_range"]) == ("does_not_fit", [GIB + 1, GIB + 1])


def test_the_program_sees_the_cards_size_and_capability():
    def program():
        assert torch.cuda.get_device_capability() == (8, 6)
        assert torch.cuda.mem_get_info() == (GIB, 2 * GIB)
        take(1)

    assert answer_for(program, runner.Card("", 2 * GIB, GIB, 86))["answer"] == "fits"


def test_the_allocators_gaps_count():
    def program():
        take(600 * MIB)
        return take(2 * MIB), take(700 * MIB)

    answer = answer_for(program)
    assert (answer["answer"], answer["peak_live_bytes"]) == ("does_not_fit", 702 * MIB)
    assert "expandable_segments" in to_text(answer)


def test_a_program_that_spills_does_not_fit():
    def program(blocks):
        importlib.import_module("forebay.torch").install(forebay.Pool("cuda:0", spill="2GiB"), cpu=False)
        return [take(256 * MIB) for _ in range(blocks)]

    assert answer_for(lambda: program(3))["answer"] == "fits"
    answer = answer_for(lambda: program(6))
    assert (answer["answer"], answer["peak_live_bytes"]) == ("does_not_fit", 1536 * MIB)
    assert "by spilling 512 MiB to the host" in answer["reason"]


def test_a_failure_that_is_caught_and_a_peak_that_is_reset_still_count():
    def program():
        with contextlib.suppress(torch.OutOfMemoryError):
            take(4 * GIB)

    assert answer_for(program)["answer"] == "does_not_fit"
    assert (
        answer_for(lambda: (take(GIB).shape, torch.cuda.reset_peak_memory_stats()))["peak_live_bytes"] == GIB
    )


SIZED_BY_A_VALUE = {
    "nonzero": lambda: values(9).nonzero(),
    "mask": lambda: values(9)[values(9) > 0],
    "unique": lambda: values(9, dtype=torch.long).unique(),
    "repeat": lambda: values(9).repeat_interleave(values(9, dtype=torch.long)),
    "item": lambda: take(values(1, dtype=torch.long).item()),
    "int": lambda: take(int(values(1))),
    "slice": lambda: values(99)[: values((), dtype=torch.long)].clone(),
    "range": lambda: [take(MIB) for _ in range(values((), dtype=torch.int8))],
    "tolist": lambda: take(sum(values(9, dtype=torch.long).tolist())),
    "distinct": lambda: take(len(set(values(9, dtype=torch.long).cpu().numpy()))),
    "flags": lambda: take(values(9, dtype=torch.bool).cpu().sum()),
    "copy": lambda: take(torch.empty(9).copy_(values(9)).abs().max().clamp(max=99)),
    "numpy": lambda: too_much_if(values(9).numpy(force=True).mean() > 1000),
    "negative": lambda: too_much_if(float(values(1)) < 0),
    "bucket": lambda: take(next(size for size in (128, 130) if size >= int(values(1, dtype=torch.long)))),
    "below": lambda: too_much_if(math.log(float(values(1)) + 99) < 1),
    "fraction": lambda: too_much_if(math.log(float(values(1))) < -2),
    "window": lambda: too_much_if(0.3 < values(1).item() / 2 < 0.4),
    "equal": lambda: too_much_if(values(1, dtype=torch.long).item() == 7),
    "narrow": lambda: too_much_if(0.3 < float(values(1)) < 0.4),
    "exactly": lambda: too_much_if(int(values(1, dtype=torch.long).item()) == -7),
    "false": lambda: too_much_if(not values(9).any()),
    "allclose": lambda: too_much_if(not torch.equal(values(9), values(9))),
    "both": lambda: too_much_if(not (bool(values(1)) | bool(values(1)))),
    "mixed": lambda: too_much_if(True if values(1) and not values(1) else False),  # noqa: SIM210
}


@pytest.mark.parametrize("name", SIZED_BY_A_VALUE)
def test_a_value_that_may_change_the_answer_is_named_by_its_line(name):
    answer = answer_for(SIZED_BY_A_VALUE[name])
    assert answer["answer"] == "cannot_tell"
    assert f'"{name}"' in source_of(answer["lines"][0])


def test_a_narrow_range_is_found_through_variables_and_calls(tmp_path):
    source = """
def is_in_band(level): return band.low < level < band.high
def measure(): return float(values(1))
def program():
    loss = measure()
    too_much_if(is_in_band(loss))
"""
    (tmp_path / "band.py").write_text(source)
    scope = {**globals(), "band": types.SimpleNamespace(low=20, high=21)}
    exec(compile(source, tmp_path / "band.py", "exec"), scope)
    answer = answer_for(scope["program"])
    assert answer["answer"] == "cannot_tell" and "is 20.5" in answer["reason"]


def test_of_two_numbers_only_the_one_that_matters_is_named():
    def program():
        print(math.exp(values(1).item()))
        take(values(1, dtype=torch.long).item())

    assert ["take(" in source_of(line) for line in answer_for(program)["lines"]] == [True]


@pytest.mark.parametrize("fixed", [1, MIB])
def test_a_number_is_tried_on_every_branch(fixed):
    def program():
        longest = int(values(1, dtype=torch.long))
        take(fixed if values(1) else longest)

    answer = answer_for(program)
    assert answer["answer"] == "cannot_tell" and "longest =" in source_of(answer["lines"][0])


def test_a_number_that_overflows_does_not_hide_two_that_matter_together():
    def program():
        math.exp(values(1).item())
        take(min(int(values(1, dtype=torch.long)), int(values(1, dtype=torch.long))))

    assert answer_for(program)["answer"] == "cannot_tell"


def test_a_branch_gives_a_range_and_an_answer_if_both_ends_agree():
    for least, most, expected in (MIB, 9 * MIB, "fits"), (3 * GIB, 4 * GIB, "does_not_fit"):
        answer = answer_for(lambda least=least, most=most: take(least if values(1) else most))
        assert (answer["answer"], answer["peak_live_range"]) == (expected, [least, most])


def test_logging_and_checks_do_not_stand_in_the_way():
    def after_step(loss):
        assert torch.isfinite(loss)
        if loss.isnan():
            sys.exit("diverged")
        print(loss, f"{loss:.3f}", json.dumps({"perplexity": math.exp(loss.item())}, indent=1))
        print({0: "no", 1: "yes"}[values(1, dtype=torch.long).item()])

    answer = answer_for(lambda: train(after_step=after_step), steps=2)
    assert (answer["answer"], answer["stopped_after_steps"], answer["lines"]) == ("fits", 2, [])


def test_a_branch_that_skips_every_batch_neither_runs_for_ever_nor_hides_the_answer():
    def program(size, copies=1):
        weights = values(size // 4).requires_grad_()
        optimizer = torch.optim.SGD([weights])
        while True:
            loss = (weights.repeat(copies).sin() if copies > 1 else weights).sum()
            if loss.isnan():
                continue
            loss.backward()
            optimizer.step()

    assert answer_for(lambda: program(MIB), steps=3)["answer"] == "fits"
    assert answer_for(lambda: program(600 * MIB), steps=3)["answer"] == "does_not_fit"
    # A skipped batch's activations last through the next forward pass.
    answer = answer_for(lambda: program(MIB, copies=100), steps=3)
    assert answer["answer"] == "fits" and answer["peak_live_range"][1] > 300 * MIB


def test_a_failure_on_one_branch_is_not_taken_for_a_check():
    answer = answer_for(lambda: values(1) or values(8).view(3))
    assert answer["answer"] == "cannot_tell" and "RuntimeError" in answer["reason"]


def test_a_function_that_the_stand_in_lacks_counts_even_if_its_error_is_caught():
    def program():
        with contextlib.suppress(RuntimeError):
            torch.fft.fft(values(8))

    assert "it calls cufft" in answer_for(program)["reason"]


def test_a_loop_that_waits_for_a_value_is_ended(monkeypatch):
    def program():
        error = values(1)
        while error:
            pass

    monkeypatch.setattr(probe, "_MOST_IDLE_ANSWERS", 100)
    assert "does not end" in answer_for(program)["reason"]


def test_steps_that_were_not_run_must_be_like_those_that_were():
    kept = []
    assert (
        "each keeps 8 MiB more"
        in answer_for(lambda: train(after_step=lambda _: kept.append(take(8 * MIB))), steps=3)["reason"]
    )
    assert "differ in size" in answer_for(lambda: train(lambda step: 12_000 * (step + 1)), steps=3)["reason"]
    assert "--steps 3" in answer_for(train, steps=1)["reason"]


@pytest.mark.parametrize(("period", "steps", "rate"), [(1, 3, "4 MiB"), (2, 6, "2 MiB")])
def test_one_block_that_keeps_growing_is_a_leak(period, steps, rate):
    def program():
        optimizer, seen = torch.optim.SGD([values(1).requires_grad_()]), take(1)
        for step in range(99):
            if (step + 1) % period == 0:
                seen = torch.cat([seen, take(4 * MIB)])
            optimizer.step()

    assert f"each keeps {rate} more" in answer_for(program, steps=steps)["reason"]


def test_every_live_optimizer_makes_its_steps():
    def adam(size):
        weights = values(size // 4).requires_grad_()
        weights.grad = torch.zeros_like(weights)
        return torch.optim.Adam([weights])

    def gan(size, turns=5):
        critic = adam(MIB)
        generator = adam(size)
        while True:
            for _ in range(turns):
                critic.step()
            generator.step()

    def anew():
        while True:
            adam(MIB).step()

    assert answer_for(lambda: gan(300 * MIB), steps=3)["answer"] == "does_not_fit"
    for program in lambda: gan(MIB), anew:
        answer = answer_for(program, steps=3)
        assert (answer["answer"], answer["stopped_after_steps"]) == ("fits", 3)
    answer = answer_for(lambda: gan(300 * MIB, turns=10**9), steps=3)
    assert answer["answer"] == "cannot_tell" and "makes no step while another makes 32" in answer["reason"]


def test_convolutions_and_their_normalisation_get_an_answer():
    def program():
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 64, 3), torch.nn.BatchNorm2d(64)).cuda()
        model(values(8, 3, 64, 64)).mean().backward()

    answer = answer_for(program)
    # In outputs of one layer.
    assert answer["answer"] == "fits" and 2 <= answer["peak_live_bytes"] / (8 * 64 * 62 * 62 * 4) < 4


def test_a_program_that_leaves_the_gpu_alone_or_uses_an_rnn_gets_no_answer():
    assert "nothing on the GPU" in answer_for(lambda: torch.ones(1))["reason"]
    assert answer_for(lambda: torch.nn.LSTM(8, 8, device="cuda")(values(2, 2, 8)))["answer"] == "cannot_tell"


def test_a_search_ends_at_the_largest_value_that_fits_on_every_branch():
    def search(size_of, low=1):
        value, verdicts = judge.search(lambda value: runs_of(lambda: take(size_of(value))), CARD, low, 16)
        return value, verdicts[value].answer

    assert search(lambda value: value * 100 * MIB) == (10, "fits")
    assert search(lambda value: value * MIB) == (16, "fits")
    assert search(lambda value: value * 100 * MIB, low=11) == (11, "does_not_fit")
    assert search(lambda value: value * MIB * (100 if value < 3 or values(1) else 200)) == (5, "fits")


def hugging_face(name, dtype=torch.float32, work=None):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 2, "vocab_size": 1000}
    config = getattr(transformers, f"{name}Config")(num_attention_heads=4, num_key_value_heads=4, **sizes)
    model_type = getattr(transformers, f"{name}ForCausalLM")

    def program():
        with torch.device("cuda"):
            model = model_type(config).to(dtype)
        if work:
            return work(model)
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(2):
            batch = values(4, 512, dtype=torch.long)
            model(input_ids=batch, labels=batch, use_cache=False).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return torch.cuda.memory_stats()["requested_bytes.all.peak"], torch.cuda.max_memory_allocated()

    return program


def test_a_dense_llama_has_the_peak_of_pytorchs_own_allocator():
    program = hugging_face("Llama")
    with multiprocessing.get_context("fork").Pool(1, globals().update, [{"_program": program}]) as pool:
        own = pool.apply(_run_inherited_program)
    answer = answer_for(program)
    assert (answer["answer"], answer["peak_live_bytes"], answer["peak_allocated_bytes"]) == ("fits", *own)


def _run_inherited_program():
    return globals()["_program"]()


@pytest.mark.parametrize("capability", [75, 80, 86, 89, 100, 120])
def test_a_llama_trains_on_each_generation_of_card(capability):
    card = runner.Card("", 2 * GIB, GIB, capability)
    (run,) = runs_of(hugging_face("Llama", torch.float16), card)([Plan()])
    assert (run.ending, run.error) == ("finished", "")


def test_generation_ranges_from_one_token_to_its_limit():
    def generate(model):
        model.generate(values(64, 2, dtype=torch.long), max_new_tokens=9, pad_token_id=0)

    answer = answer_for(hugging_face("Llama", work=generate))
    least, most = answer["peak_live_range"]
    # Eight more tokens' keys and values for each sequence and layer, less the prompt's larger temporaries.
    assert answer["answer"] == "fits" and most - least >= 7 * 64 * 2 * 2 * 256 * 4


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_mixture_of_experts_gets_no_answer(dtype):
    answer = answer_for(hugging_face("Mixtral", dtype))
    assert answer["answer"] == "cannot_tell" and "transformers/" in answer["lines"][0]


def dry_run(folder, program, *options, nested=False):
    (folder / "train.py").write_text(f"import torch\n{program}\n")
    words = [command(), "run", "--dry-gpu", "RTX 4090", *options, "--", sys.executable, "train.py"]
    # As a user has it: the command finds the stand-in by itself.
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith(("LD_", "CUDA_STAND_IN"))
    }
    variables["PYTHONPATH"] = str(Path(torch.__file__).parents[1])
    return subprocess.run(
        words,
        cwd=folder,
        env=None if nested else variables,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


# dry_run_sandbox_test.py is reported as skipped there.
SANDBOX = ["--no-sandbox"] * (
    os.system("bwrap --unshare-all --ro-bind / / --proc /proc true 2>/dev/null") != 0
)


def test_the_command_answers_with_a_report_and_changes_no_file(tmp_path):
    program = (
        "kept = torch.ones(1 << 28, device='cuda'); open('weights', 'w').write('rubbish'); print('said')"
    )
    (tmp_path / "weights").write_text("precious")
    result = dry_run(tmp_path, program, "--json", "-o", "page.html", *SANDBOX)
    assert result.returncode == 0, result.stderr
    answer = json.loads(result.stdout)
    assert (answer["peak_live_bytes"], answer["card"], answer["runs"]) == (GIB, "RTX-4090", 1)
    assert answer["report"] and "train.py" in (tmp_path / "page.html").read_text() and "said" in result.stderr
    assert (tmp_path / "weights").read_text() == ("rubbish" if SANDBOX else "precious")


def test_the_commands_status_is_1_if_it_does_not_fit(tmp_path):
    result = dry_run(tmp_path, "torch.ones(6 << 30, device='cuda')", *SANDBOX)
    assert result.returncode == 1 and "at train.py:2" in result.stdout and "24 GiB live" in result.stdout


def test_the_commands_status_is_3_for_an_unknown_size_also_from_within_the_stand_in(tmp_path):
    program = "if torch.ones(1, device='cuda'): torch.ones(9, device='cuda').nonzero()"
    result = dry_run(tmp_path, program, "--json", *SANDBOX, nested=True)
    assert (result.returncode, json.loads(result.stdout)["lines"]) == (3, ["train.py:2"]), result
