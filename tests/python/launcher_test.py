"""python -m forebay, with NumPy programs."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import venv
import zipfile
from pathlib import Path

import pytest
from programs import labels_by_size, launch, passed, python, rows, run, sizes, write

import forebay

numpy = pytest.importorskip("numpy")

SHOW_SURROUNDINGS = """
    import sys
    print(sys.argv, sys.path, __name__, sys.flags, sys.warnoptions, sys._xoptions, sys.stdin.read())
    print("numpy" in sys.modules)
    import numpy
    print(type(numpy.__loader__), type(numpy.__spec__.loader))
"""


@pytest.mark.parametrize(
    ("flags", "command"),
    [
        (["-m", "forebay"], ["folder/show.py", "--limit", "x", "--", "-h"]),
        (["-O", "-X", "utf8", "-Wignore", "-mforebay"], ["-m", "folder.show", "-m", "--trace"]),
        (["-Bum", "forebay"], ["-c", "import folder.show", "-q"]),
        (["-m", "forebay"], ["--", "folder/show.py"]),
    ],
)
def test_the_program_sees_what_it_would_without_the_launcher(tmp_path, flags, command):
    write(tmp_path, SHOW_SURROUNDINGS, "folder/show.py")
    plain_flags = [
        {"-Bum": "-Bu"}.get(flag, flag) for flag in flags if flag != "-m" and "forebay" not in flag
    ]
    expected = passed(python(tmp_path, *plain_flags, *command, stdin="input"))
    result = passed(python(tmp_path, *flags, "--limit", "1GiB", *command, stdin="input"))
    assert result.stdout == expected.stdout
    assert re.fullmatch(r"forebay: NumPy on host: at most .* in use and .* reserved\n", result.stderr)


@pytest.mark.parametrize(
    ("program", "status"),
    [
        ("raise SystemExit(7)", 7),
        ("raise SystemExit('why')", 1),
        ("import numpy\nnumpy.ones(3)[4]", 1),
        ("def (", 1),
        ("import os\nos._exit(3)", 3),
        ("import os, signal\nos.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("import sys\nsys.stderr.close()\nsys.stdout.close()", 0),
    ],
)
def test_the_exit_status_and_the_traceback_are_the_programs(tmp_path, program, status):
    path = write(tmp_path, program)
    result = python(tmp_path, "-m", "forebay", "--trace", "run.csv", path)
    assert result.returncode == status
    assert re.sub(r"(?m)^forebay: .*\n", "", result.stderr) == python(tmp_path, path).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name the program"),
        (["-m"], "name the program"),
        (["--limit"], "expected one argument"),
        (["--limit", "lots", "program.py"], "lots"),
        (["--limit", "1KiB", "program.py"], "2 MiB"),
        (["--options", "colour=red", "program.py"], "colour"),
        (["--trace", "no/such/folder.csv", "program.py"], "no/such/folder.csv"),
        (["--trace", "", "program.py"], "empty"),
        (["--trace", "program.py", "argument"], "would overwrite"),
        (["--without", "jax", "program.py"], "torch-cpu"),
        (["--limt", "1G", "program.py"], "--limt"),
        (["missing.py"], "missing.py"),
    ],
)
def test_bad_arguments_are_explained_before_the_program_runs(tmp_path, arguments, words):
    path = write(tmp_path, "print('ran')")
    result = python(tmp_path, "-m", "forebay", *arguments)
    assert (result.returncode, result.stdout, path.read_text()) == (2, "", "print('ran')")
    assert words in result.stderr and "Traceback" not in result.stderr


def test_a_command_on_the_path_runs_with_the_plug_ins_and_a_local_script_comes_first(tmp_path):
    program = """
        import sys, forebay, numpy
        array = numpy.ones(9)
        print(bool(forebay.find(array.ctypes.data)), sys.argv[1:])
    """
    write(tmp_path, f"#!{sys.executable}\n{textwrap.dedent(program)}", "bin/tool").chmod(0o755)
    write(tmp_path, "#!/bin/sh\nexec tool $1 twice", "bin/wrapper").chmod(0o755)
    write(tmp_path, "neither", "bin/broken").chmod(0o755)
    (tmp_path / "tool").mkdir()

    def start(*command):
        return python(tmp_path, "-m", "forebay", *command, PATH=f"{tmp_path}/bin:{os.environ['PATH']}")

    assert start("tool", "--limit", "a b").stdout == "True ['--limit', 'a b']\n"
    assert start("--", "wrapper", "once").stdout == "True ['once', 'twice']\n"
    assert start("bin/wrapper", "path").stdout == "True ['path', 'twice']\n"
    assert start(sys.executable, "bin/tool").stdout == "True []\n"
    assert "cannot run" in start("broken").stderr
    write(tmp_path, "print('local')", "wrapper")
    assert start("wrapper").stdout == "local\n"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["missing.py"], "cannot find the script missing.py"),
        (["--", "missing.py"], "cannot find the script missing.py"),
        (["-m", "missing.train"], "no module named 'missing'"),
        (["-mmissing"], "no module named 'missing'"),
        (["-m", "package.missing"], "no module named 'package.missing'"),
        (["-m", "package.missing.train"], "no module named 'package.missing.train'"),
        (["-m", "package.train.py"], "no module named 'package.train.py'"),
        (["-m", "package"], "no __main__"),
        (["--limit", "1KiB", "-c", "pass"], "2 MiB"),
    ],
)
def test_a_program_that_cannot_start_leaves_the_earlier_recording(tmp_path, arguments, words):
    earlier = write(tmp_path, "earlier", "run.csv")
    write(tmp_path, "", "package/__init__.py")
    write(tmp_path, "", "package/train.py")
    result = python(tmp_path, "-m", "forebay", "--trace", "run.csv", *arguments)
    assert (result.returncode, earlier.read_text()) == (2, "earlier")
    assert words in result.stderr


@pytest.mark.parametrize("module", ["package", "package.folder.train"])
def test_looking_for_a_module_does_not_run_its_package(tmp_path, module):
    write(tmp_path, "with open('log', 'a') as log: log.write('once')", "package/__init__.py")
    write(tmp_path, "print('ran')", "package/__main__.py")
    write(tmp_path, "print('ran')", "package/folder/train.py")
    assert passed(python(tmp_path, "-m", "forebay", "-m", module)).stdout == "ran\n"
    assert (tmp_path / "log").read_text() == "once"


def test_a_module_may_be_where_only_its_package_knows(tmp_path):
    write(tmp_path, "print('package'); __path__.append('elsewhere')", "package/__init__.py")
    write(tmp_path, "print('ran')", "elsewhere/train.py")
    assert passed(python(tmp_path, "-m", "forebay", "-m", "package.train")).stdout == "package\nran\n"


def test_a_package_that_fails_to_import_gives_its_own_error(tmp_path):
    write(tmp_path, "import absent", "package/__init__.py")
    result = python(tmp_path, "-m", "forebay", "-m", "package.train")
    assert result.returncode == 1 and "No module named 'absent'" in result.stderr


@pytest.mark.parametrize("program", ["-", "tool", "app.zip/tool"])
def test_a_program_need_not_be_a_file(tmp_path, program):
    main = write(tmp_path, "print('ran')", "tool/__main__.py")
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.write(main, "tool/__main__.py")
    assert passed(python(tmp_path, "-m", "forebay", program, stdin="print('ran')")).stdout == "ran\n"


def test_the_limit_can_be_caught_and_the_summary_says_why(tmp_path):
    program = """
        import numpy
        held = numpy.ones(10 << 20, "u1")
        try:
            numpy.ones(10 << 20, "u1")
        except MemoryError:
            print(numpy.ones(1 << 20, "u1").sum())
    """
    result = launch(tmp_path, program, "--limit=16MiB", "--labels")
    assert result.stdout == "1048576\n"
    assert re.search(r"1 allocation failed.*a limit of 16 MiB.*\"program.py:2\" 10 MiB", result.stderr)


def test_plug_ins_and_the_summary_can_be_left_out(tmp_path):
    program = "import forebay, numpy; a = numpy.ones(3); print(forebay.find(a.ctypes.data) is None, end='')"
    quiet = launch(tmp_path, program, "-q")
    assert (quiet.stdout, quiet.stderr) == ("False", "")
    without = launch(tmp_path, program, "--without", "numpy")
    assert (without.stdout, without.stderr) == ("True", "forebay: no plug-in was used in this process\n")


def test_a_plug_in_that_fails_is_reported_and_the_import_succeeds(tmp_path):
    write(tmp_path, "", "cupy.py")
    result = launch(tmp_path, "import cupy; print('ran')")
    assert result.stdout == "ran\n" and "forebay: CuPy keeps its own allocator" in result.stderr


@pytest.mark.parametrize("option", ["--limit=1GiB", "--trace=run.csv", "--options=limit=1GiB"])
def test_a_plug_in_that_fails_ends_a_program_that_is_limited_or_recorded(tmp_path, option):
    write(tmp_path, "", "cupy.py")
    program = write(tmp_path, "try:\n    import cupy\nexcept BaseException:\n    pass\nprint('ran')")
    result = python(tmp_path, "-m", "forebay", option, program)
    assert (result.returncode, result.stdout) == (2, "") and "--without cupy" in result.stderr
    assert passed(python(tmp_path, "-m", "forebay", option, "--without=cupy", program)).stdout == "ran\n"


def test_a_plug_in_that_fails_is_no_error_where_its_library_has_no_device(tmp_path):
    write(tmp_path, "class Error(Exception): pass\ndef get_platforms(): raise Error", "pyopencl.py")
    write(tmp_path, "", "rmm.py")
    program = """
        import forebay._plugin_core
        forebay._plugin_core.has_cuda_driver = lambda: False
        import pyopencl, rmm
    """
    assert launch(tmp_path, program, "--limit=1GiB", "-q").stderr == ""


def test_a_plug_in_that_fails_in_a_worker_fails_every_import_there_and_hangs_no_pool(tmp_path):
    write(tmp_path, "", "cupy.py")
    program = """
        import importlib, multiprocessing, pytest
        with multiprocessing.get_context("fork").Pool(1) as workers:
            for _ in range(2):
                with pytest.raises(ImportError, match="--without cupy"):
                    workers.apply_async(importlib.import_module, ["cupy"]).get(120)
    """
    launch(tmp_path, program, "--limit=1GiB")


def test_a_rank_names_its_own_file_when_it_may_not_replace_that(tmp_path):
    path = write(tmp_path, "a,b", "run.rank1.csv")
    result = python(tmp_path, "-m", "forebay", "--trace=run.csv", "-c", "pass", RANK="1")
    assert (result.returncode, path.read_text()) == (2, "a,b") and "run.rank1.csv" in result.stderr


@pytest.mark.parametrize(("own", "status"), [(0, 2), (5, 5)])
def test_a_recording_that_stops_early_fails_the_run_once_the_program_has_finished(tmp_path, own, status):
    program = f"""
        import numpy, resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        for _ in range(20_000):
            numpy.empty(1)
        print("ran")
        raise SystemExit({own})
    """
    result = python(tmp_path, "-m", "forebay", "--trace", "run.csv", write(tmp_path, program))
    assert (result.returncode, result.stdout) == (status, "ran\n") and "has stopped" in result.stderr


def test_looking_a_library_up_or_failing_to_import_it_does_not_use_up_the_hook(tmp_path):
    write(tmp_path, "raise ImportError", "broken/numpy.py")
    program = """
        import contextlib, importlib.util, sys, forebay
        assert importlib.util.find_spec("numpy").loader.get_filename().endswith("__init__.py")
        sys.path.insert(0, "broken")
        with contextlib.suppress(ImportError):
            import numpy
        del sys.path[0]
        import numpy
        array = numpy.ones(3)
        assert forebay.find(array.ctypes.data)
    """
    launch(tmp_path, program)


def test_the_users_own_sitecustomize_still_runs(tmp_path):
    write(tmp_path, "import numpy\nmark = 'theirs'", "site/sitecustomize.py")
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    result = launch(tmp_path, "import sitecustomize; print(sitecustomize.mark)", PYTHONPATH=path)
    assert result.stdout == "theirs\n" and "NumPy on host" in result.stderr


def test_a_recording_is_labelled_by_source_line_and_can_be_replayed(tmp_path, build_folder):
    write(tmp_path, "import numpy\ndef make(n):\n    return numpy.ones(n, 'u1')", "site-packages/library.py")
    program = """
        import threading, forebay, library, numpy
        def größe_函数():
            return numpy.ones(1001, "u1")
        größe_函数()
        library.make(1002)
        with forebay.label("mine"):
            numpy.ones(1003, "u1")
        threading.Thread(target=library.make, args=[1004]).start()
        forebay.mark_step("end")
    """
    path = os.pathsep.join([str(tmp_path / "site-packages"), os.environ.get("PYTHONPATH", "")])
    trace = tmp_path / 'a, "b".csv'
    result = launch(tmp_path, program, "--trace", trace.name, PYTHONPATH=path)
    assert list(tmp_path.glob("*.csv")) == [trace] and f"forebay report '{trace}'" in result.stderr
    labels = labels_by_size(trace)
    assert [labels[size] for size in range(1001, 1005)] == [
        "program.py:3 in größe_函数",
        "program.py:5",
        "mine",
        "library.py:3 in make",
    ]
    assert [row["label"] for row in rows(trace, "step")] == ["end"]
    replay = subprocess.run(
        [build_folder / "bin/forebay", "replay", "--json", trace],
        capture_output=True,
        timeout=120,
        check=True,
    )
    assert json.loads(replay.stdout)["allocations"] == len(rows(trace, "alloc"))


def test_labels_are_right_while_code_comes_and_goes(tmp_path):
    program = """
        import numpy
        for line in range(1, 200):
            exec(compile("\\n" * (line - 1) + f"numpy.empty({5000 + line}, 'u1')", "made.py", "exec"))
    """
    launch(tmp_path, program, "--trace", "run.csv")
    labels = labels_by_size(tmp_path / "run.csv")
    assert all(labels[5000 + line] == f"made.py:{line}" for line in range(1, 200))
    launch(tmp_path, program, "--trace", "run.csv", "--no-labels")
    assert set(labels_by_size(tmp_path / "run.csv").values()) == {""}


def test_labels_are_right_while_hidden_and_shown_files_take_turns(tmp_path):
    program = """
        import numpy
        for turn in range(200):
            name = ("<frozen " if turn % 2 else "<thawed ") + f"{turn:03}>"
            exec(compile(f"(lambda: numpy.empty({5000 + turn}, 'u1'))()", name, "exec"))
    """
    launch(tmp_path, program, "--trace", "run.csv")
    labels = labels_by_size(tmp_path / "run.csv")
    expected = ["program.py:4" if turn % 2 else f"<thawed {turn:03}>:1 in <lambda>" for turn in range(200)]
    assert [labels[5000 + turn] for turn in range(200)] == expected


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_each_child_has_the_plug_ins_and_a_file_of_its_own(tmp_path, method):
    program = f"""
        import multiprocessing, os
        def work(size):
            import numpy
            numpy.ones(size, "u1")
        if __name__ == "__main__":
            os.chdir("/")
            for size in (7001, 7002):
                child = multiprocessing.get_context("{method}").Process(target=work, args=[size])
                child.start()
                child.join()
                print(child.pid)
                work(7000)
    """
    result = launch(tmp_path, program, "--trace", "run.csv")
    files = [tmp_path / "run.csv", *(tmp_path / f"run.pid{pid}.csv" for pid in result.stdout.split())]
    assert [sizes(file) & {7000, 7001, 7002} for file in files] == [{7000}, {7001}, {7002}]
    assert sorted(tmp_path.glob("*.csv")) == sorted(files)
    assert result.stderr.count("NumPy on host") == 1


def test_an_installed_package_serves_children_that_ignore_or_replace_pythonpath(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    [packages] = tmp_path.glob("venv/lib/*/site-packages")
    package = Path(forebay.__file__).parent
    (packages / "forebay").symlink_to(package)
    shutil.copy(package / "_startup/forebay.pth", packages)
    write(packages, str(Path(numpy.__file__).parents[1]), "libraries.pth")
    write(tmp_path, "import numpy; numpy.ones(7001, 'u1'); numpy.empty(1 << 30, 'u1')", "child.py")
    program = """
        import os, subprocess, sys
        for flag in ("-E", "-I", "-B"):
            os.environ["PYTHONPATH"] = "elsewhere"
            assert b"MemoryError" in subprocess.run([sys.executable, flag, "child.py"], stderr=-1).stderr
    """
    command = [tmp_path / "venv/bin/python", "-Im", "forebay", "--limit=64MiB", "--trace=run.csv"]
    result = subprocess.run(
        [*command, write(tmp_path, program)],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert passed(result).stderr.count("no plug-in was used") == 1
    assert [7001 in sizes(each) for each in tmp_path.glob("run.pid*.csv")] == [True] * 3


def test_a_python_without_forebay_says_so_if_it_is_the_program_but_not_if_it_is_a_tool(tmp_path):
    passed(python(tmp_path, "-m", "venv", "--without-pip", "bare"))
    script = '#!/bin/sh\nPYTHONPATH="${PYTHONPATH%%:*}" exec bare/bin/python -c pass'
    write(tmp_path, script, "job.sh").chmod(0o755)
    said = passed(python(tmp_path, "-m", "forebay", "--limit=1GiB", "./job.sh")).stderr
    assert "runs without the plug-ins: No module named 'forebay'" in said
    assert not launch(tmp_path, "import subprocess; subprocess.check_call('./job.sh')", "-q").stderr


def test_a_spawned_worker_can_be_given_os_exit_while_recording(tmp_path):
    program = """
        import multiprocessing, os
        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=os._exit, args=[5])
            child.start()
            child.join()
            print(child.exitcode)
    """
    assert launch(tmp_path, program, "--trace", "run.csv").stdout == "5\n"


def test_ranks_report_and_other_children_do_not(tmp_path):
    program = """
        import os, subprocess, sys
        for rank in ({}, {"RANK": "0", "WORLD_SIZE": "2"}, {"RANK": "1", "WORLD_SIZE": "2"}):
            subprocess.run([sys.executable, "-c", "import numpy; numpy.ones(1)"], env=os.environ | rank)
    """
    result = launch(tmp_path, program, "--trace", "run.csv")
    assert re.findall(r"(?m)^(.*): NumPy on host", result.stderr) == ["forebay (rank 0)", "forebay (rank 1)"]
    assert all(sizes(tmp_path / f"run.rank{rank}.csv") for rank in (0, 1))


def test_options_in_the_environment_are_kept_and_the_command_line_wins(tmp_path):
    program = "import numpy; numpy.ones(9 << 20, 'u1')"
    launch(tmp_path, program, "--limit", "64MiB", FOREBAY_OPTIONS="limit=2MiB,trace=run.csv")
    assert labels_by_size(tmp_path / "run.csv")[9 << 20] == "program.py:1"


def test_recording_needs_no_launcher(tmp_path):
    run(
        tmp_path,
        "import forebay.numpy, numpy; forebay.numpy.install(); numpy.ones(77, 'u1')",
        FOREBAY_OPTIONS="trace=a.csv",
    )
    assert 77 in sizes(tmp_path / "a.csv")
