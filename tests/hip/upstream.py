"""Builds ROCm/hip-tests outside the checkout, and runs its kernel-free linear-memory cases on Forebay.

It needs clang-15, lld and libamdhip64-dev. The programs are linked against AMD's library and built only once;
each run finds Forebay's through `forebay run --hip`.
"""

import argparse
import json
import os
import re
import subprocess
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FOLDERS = ("memory", "stream", "event")
NOT_LINEAR_FILE = re.compile(r"Array|Ato[ADH]|HtoA|Symbol|ProcAddress|inlineVar|_[eE]xe")
# A case that can reach one of these needs a kernel, or memory that is not linear.
OUT_OF_SCOPE = re.compile(
    r"__hipPushCallConfiguration|hip(?!LaunchHostFunc)\w*(Launch|Array|Graph|Capture|Symbol|Module|Ato|toA)"
)
CASE_BODY = re.compile(r"_ZL\d+_*C_A_T_C_H_+(?:T_E_M_P_L_A_T_E_+)?T_E_S_T_+(?:F_U_N_C_+)?(\d+)")
NAME_LENGTH = 240  # readelf cuts the names of sections short.
INCLUDES = ("include", "kernels", "external/Catch2", "external/picojson")
HELPERS = {"memory": "DriverContext", "stream": "streamCommon"}
# HIP 5.2 lacks the wall clock, which the suite's shared headers use for their delay kernel.
FLAGS = (
    "-x hip --cuda-host-only -nogpulib --rocm-path=/usr --hip-version=5.2.21153 -std=c++17 -O0 -w -fPIC "
    "-ffunction-sections -D__HIP_PLATFORM_AMD__ -Dwall_clock64=clock64 "
    "-DhipDeviceAttributeWallClockRate=hipDeviceAttributeClockRate"
)
# Most 2D and 3D cases pass without testing anything on a device that has no textures, though they use none.
# The arrays stand for the GPU code, which is not compiled, and for the one kernel that files share.
OVERRIDES = """
namespace HipTest { bool isImageSupported() { return true; } }
extern "C" { char __hip_fatbin[8], _Z3SetPii[8]; }
"""
PRECOMPILED = ("hip_test_common.hh", "vector", "random", "future", "functional", "algorithm")


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class Suite:
    def __init__(self, checkout, build, forebay):
        self.runner = [forebay, "run", "--hip", "--"]
        self.catch, self.build = checkout / "catch", build
        includes = [f"-I{self.catch / each}" for each in INCLUDES]
        self.compiler = ["clang++-15", *FLAGS.split(), *includes]
        self.main = build / "libmain.so"

    def sources(self):
        found = (file for folder in FOLDERS for file in sorted((self.catch / "unit" / folder).glob("*.cc")))
        return [file for file in found if not NOT_LINEAR_FILE.search(file.name)]

    def prepare(self):
        self.build.mkdir(parents=True, exist_ok=True)
        if not (self.build / "pch.pch").exists():
            header = self.build / "pch.hh"
            header.write_text("".join(f"#include <{name}>\n" for name in PRECOMPILED))
            emit = ["-Xclang", "-emit-pch", "-Xclang", "-fpch-instantiate-templates"]
            output_of(*self.compiler, "-c", header, *emit, "-o", self.build / "pch.pch")
        if self.main.exists():
            return
        objects = [self.build / f"{name}.o" for name in ("main", "hip_test_context", "hip_test_features")]
        for each in objects:
            if not each.exists():
                output_of(*self.compiler, "-c", self.catch / "hipTestMain" / f"{each.stem}.cc", "-o", each)
        (self.build / "overrides.cpp").write_text(OVERRIDES)
        output_of("clang++-15", "-fPIC", "-c", self.build / "overrides.cpp", "-o", self.build / "overrides.o")
        output_of("clang++-15", "-fuse-ld=lld", "-shared", *objects, "-o", self.main)

    def compile(self, source):
        """The object file, or None if the source needs newer headers."""
        target = self.build / source.parent.name / f"{source.stem}.o"
        if not target.with_suffix(".log").exists():
            target.parent.mkdir(exist_ok=True)
            precompiled = ["-Xclang", "-include-pch", "-Xclang", self.build / "pch.pch"]
            command = [*self.compiler, *precompiled, "-c", source, "-o", target]
            result = subprocess.run(command, capture_output=True, text=True, check=False)
            target.with_suffix(".log").write_text(result.stderr)
        return target if target.exists() else None

    def link(self, objects):
        program = objects[0].with_suffix("")
        if not program.exists():
            lazy = ["-fuse-ld=lld", "-Wl,-z,lazy,--unresolved-symbols=ignore-all"]
            libraries = [self.build / "overrides.o", self.main, "-lamdhip64"]
            output_of("clang++-15", *lazy, *objects, *libraries, "-o", program)
        return program

    def cases(self, target):
        """Each case's program and name, and whether it is in scope."""
        known = target.with_suffix(".json")
        if not known.exists():
            known.write_text(json.dumps(self.link_and_classify(target)))
        return [(target.with_suffix(""), *case) for case in json.loads(known.read_text())]

    def link_and_classify(self, target):
        helper = target.with_stem(HELPERS.get(target.parent.name, target.stem))
        objects = list(dict.fromkeys([target, helper]))
        calls = references(objects)
        symbols = output_of("nm", "--defined-only", "-j", target).split()
        bodies = sorted((int(match[1]), name) for name in symbols if (match := CASE_BODY.match(name)))
        if not bodies:
            return []
        program = self.link(objects)
        # Catch's exit status is the number of cases.
        command = [*self.runner, program, "--list-test-names-only"]
        listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        # Cases are listed in the order of their bodies' numbers, which a template's instances share.
        outside = {number for number, body in bodies if any(map(OUT_OF_SCOPE.match, reachable(calls, body)))}
        pairs = zip(listing.splitlines(), bodies, strict=True)
        return [(name.strip('"'), number not in outside) for name, (number, _) in pairs]


def references(objects):
    """What each function refers to, from the relocations of its own section."""
    calls, current = defaultdict(set), set()
    for line in output_of("readelf", "--wide", "--relocs", *objects).splitlines():
        if line.startswith("Relocation section"):
            match = re.search(r"'\.rela\.text\.(\S+)'", line)
            current = calls[match[1][:NAME_LENGTH]] if match else set()
        elif len(words := line.split()) > 4:
            current.add(words[4].removeprefix(".text.")[:NAME_LENGTH])
    return calls


def reachable(calls, start):
    seen, waiting = {start}, [start]
    while waiting:
        new = calls.get(waiting.pop(), set()) - seen
        seen |= new
        waiting += new
    return seen


def run_case(runner, program, name, seconds):
    command = [*runner, program, re.sub(r"([,\[\]])", r"\\\1", name)]
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired:
        return "timed out"
    text = result.stdout + result.stderr
    (program.parent / f"{program.name}.{re.sub(r'[^A-Za-z0-9_]', '_', name)}.txt").write_text(text)
    if result.returncode != 0:
        return "failed"
    return "skipped" if "HIP_SKIP_THIS_TEST" in text else "passed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of ROCm/hip-tests")
    parser.add_argument("build", type=Path, help="a folder for the programs and each case's output")
    parser.add_argument(
        "--forebay", type=Path, default=Path(__file__).parents[2] / "build/release/bin/forebay"
    )
    parser.add_argument("--only", default="", help="a regular expression for 'FOLDER/FILE CASE'")
    parser.add_argument("--seconds", type=float, default=120, help="the time-out of one case")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    suite = Suite(arguments.checkout.resolve(), arguments.build.resolve(), arguments.forebay)
    suite.prepare()
    with ThreadPoolExecutor(arguments.jobs) as workers:
        objects = list(workers.map(suite.compile, suite.sources()))
        compiled = [each for each in objects if each]
        cases = [case for each in workers.map(suite.cases, compiled) for case in each]
        print(f"{len(compiled)} of {len(objects)} files compile, with {len(cases)} cases", flush=True)

        def run(case):
            program, name, in_scope = case
            title = f"{program.parent.name}/{program.name} {name}"
            if not in_scope or not re.search(arguments.only, title):
                return "left out"
            outcome = run_case(suite.runner, program, name, arguments.seconds)
            print(f"{outcome}: {title}", flush=True)
            return outcome

        counts = Counter(workers.map(run, cases))
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))


if __name__ == "__main__":
    main()
