"""The manual's samples of C, C++, CUDA and OpenCL C compile.

The samples of one language are compiled together, each as the body of a function, after the file of context/
that declares what they take for granted. One that is an excerpt of an example is compiled as part of that.
commands_test.py runs the shell samples, and tests/python/manual_test.py those of Python.
"""

import ctypes
import os
import re
import shlex
import subprocess
import tempfile
import unittest
from functools import cache
from pathlib import Path

from manual import ROOT, Sample, samples

CONTEXT = Path(__file__).parent / "context"
CUDA = re.compile(r"__global__|<<<|forebay/cuda/|\bcuda[A-Z]")
OPENCL_KERNEL = re.compile(r"^ *kernel void", re.MULTILINE)
# What cannot stand inside a function.
INCLUDE = re.compile(r"^#include.*", re.MULTILINE)
CUDA_KERNEL = re.compile(r"^__global__.*?^}$", re.MULTILINE | re.DOTALL)


def lines_of(code: str) -> list[str]:
    return [line for each in code.splitlines() if (line := each.partition("//")[0].strip())]


def is_excerpt(code: str, whole: str) -> bool:
    rest = iter(lines_of(whole))
    return all(line in rest for line in lines_of(code))


@cache
def examples() -> list[str]:
    return [file.read_text() for file in ROOT.glob("examples/**/*.*")]


def kind_of(sample: Sample) -> str:
    if sample.language in {"c", "cpp"} and any(is_excerpt(sample.code, each) for each in examples()):
        return "excerpt"
    if sample.language == "cpp" and CUDA.search(sample.code):
        return "cuda"
    if sample.language == "c" and OPENCL_KERNEL.search(sample.code):
        return "opencl"
    return sample.language


def samples_of(kind: str) -> list[Sample]:
    found = [sample for sample in samples() if kind_of(sample) == kind]
    assert found, f"the manual has no {kind} sample"
    return found


def as_source(sample: Sample, number: int) -> str:
    """Errors in it name the page and line."""

    def place(offset: int) -> str:
        line = sample.line + sample.code.count("\n", 0, offset)
        return f'\n#line {line} "{sample.page}"\n'

    includes, kernels = (
        "".join(place(part.start()) + part[0] for part in pattern.finditer(sample.code))
        for pattern in (INCLUDE, CUDA_KERNEL)
    )
    rest = CUDA_KERNEL.sub(lambda part: "\n" * part[0].count("\n"), INCLUDE.sub("", sample.code))
    body = "{" + place(0) + rest + "}"
    whole = (
        f"struct Test{number} : Fixture {body};" if " override " in body else f"void run{number}(void) {body}"
    )
    if sample.language == "cpp":
        whole = f"namespace manual::{sample.page.stem.replace('-', '_')}_page {{{kernels}\n{whole}}}"
    return f"{includes}\n{whole}\n"


def tool(variable: str) -> str:
    if variable not in os.environ:
        raise unittest.SkipTest(f"this build has no {variable}")
    return os.environ[variable]


def run(*command: str, text: str = "", **environment: str) -> str:
    result = subprocess.run(
        command, input=text, capture_output=True, text=True, check=False, env=os.environ | environment
    )
    assert result.returncode == 0, f"{shlex.join(command)}\n{result.stderr}"
    return result.stdout


def compile_together(chosen: list[Sample], context: str, *compiler: str) -> None:
    bodies = "".join(as_source(sample, number) for number, sample in enumerate(chosen))
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "samples")
        source.write_text(f'#include "{CONTEXT / context}"\n{bodies}')
        run(*compiler, f"-I{ROOT / 'include'}", str(source), "-o", f"{source}.out")


class Languages(unittest.TestCase):
    def test_every_sample_is_output_or_of_a_kind_that_is_checked(self):
        known = {"", "text", "excerpt", "c", "cpp", "cuda", "opencl", "python", "sh", "csv"}
        self.assertEqual([str(sample) for sample in samples() if kind_of(sample) not in known], [])

    def test_an_excerpt_may_skip_lines_but_not_change_or_reorder_them(self):
        whole = "int a;\n  int b;  // why\nint c;\n"
        self.assertTrue(is_excerpt("int a;\n// ...\nint c;  // what\n", whole))
        self.assertFalse(is_excerpt("int c;\nint a;\n", whole))
        self.assertFalse(is_excerpt("int a;\nlong b;\n", whole))

    def test_c_compiles_as_c99(self):
        strict = ("-std=c99", "-pedantic", "-Werror", "-fsyntax-only")
        compile_together(samples_of("c"), "c.h", tool("CC"), "-xc", *strict)

    def test_a_fault_is_reported_at_its_page_and_line(self):
        faulty = Sample(Path("page.md"), 7, "c", "#include <stdio.h>\nforebay_pool_collect();\n")
        with self.assertRaisesRegex(AssertionError, r"page\.md:8:"):
            compile_together([faulty], "c.h", tool("CC"), "-xc", "-fsyntax-only")


class Cpp(unittest.TestCase):
    def test_samples_compile(self):
        flags = ("-xc++", "-std=c++20", "-fsyntax-only", "-Werror", "-idirafter", tool("OPENCL_HEADERS"))
        compile_together(samples_of("cpp"), "cpp.hpp", tool("CXX"), *flags)


class Cuda(unittest.TestCase):
    def test_samples_compile(self):
        # The device's front end reads the host's code too.
        flags = ("-x", "cu", "-std=c++20", "-ptx", "-fdevice-syntax-only", "-ccbin", tool("CXX"))
        compile_together(samples_of("cuda"), "cuda.cuh", tool("NVCC"), *flags)


class OpenCl(unittest.TestCase):
    def test_kernels_build(self):
        library = ctypes.CDLL(tool("LIBRARY"))
        library.forebay_last_error.restype = ctypes.c_char_p
        quoted = [
            text for each in samples_of("cpp") for text in re.findall(r'R"\((.*?)\)"', each.code, re.DOTALL)
        ]
        kernels = [sample.code for sample in samples_of("opencl")] + list(
            filter(OPENCL_KERNEL.search, quoted)
        )
        source = "\n".join(kernels).encode()
        program = ctypes.c_void_p()
        status = library.forebay_opencl_build_program(b"opencl:0", source, b"", ctypes.byref(program))
        self.assertEqual(status, 0, library.forebay_last_error().decode())
