"""Configures the project where the headers of its optional parts are missing or unusable."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from includes import ROOT
from install_test import CMAKE, ENVIRONMENT

PARTS = {
    "CUDA": "the CUDA back end",
    "OPENCL": "the OpenCL back end",
    "HIP": "the HIP runtime",
    "PIPES": "the OpenCL pipe layer",
}
VENDORS = ["CUDA", "OPENCL", "HIP"]
BROKEN = '#error "from another age; [sorry"\n#include <no/such/header.h>\n'


class OptionalParts(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="forebay-parts-")
        self.addCleanup(folder.cleanup)
        self.scratch = Path(folder.name)

    def configure(self, *options: str, require: str = "", **variables: str) -> tuple[int, str]:
        """Its exit status, and its messages on one line."""
        command = [CMAKE, "-S", ROOT, "-B", self.scratch / "build", "-GNinja", "-DFOREBAY_BUILD_CLI=OFF"]
        command.append("-DFOREBAY_UNITY=OFF")  # So that the rules name each source.
        environment = ENVIRONMENT | {"FOREBAY_REQUIRE_PARTS": require} | variables
        result = subprocess.run(
            [*command, *options], env=environment, capture_output=True, text=True, check=False
        )
        return result.returncode, " ".join(result.stderr.split())

    def assert_leaves_out(self, parts: list[str], *options: str) -> str:
        status, messages = self.configure(*options)
        self.assertEqual(status, 0, messages)
        self.assertCountEqual(re.findall(r"Leaving out (.+?)\.", messages), [PARTS[part] for part in parts])
        rules = (self.scratch / "build/build.ninja").read_text()
        self.assertNotRegex(rules, r"interop/\S+\.cpp")
        for part in {"CUDA", "OPENCL"} & set(parts):
            self.assertEqual(set(re.findall(rf"backend/{part.lower()}/(\w+)\.cpp", rules)), {"left_out"})
        return messages

    def write(self, *names: str) -> None:
        for name in names:
            (self.scratch / name).parent.mkdir(exist_ok=True)
            (self.scratch / name).write_text(BROKEN)

    def test_usable_headers_leave_nothing_out(self):
        if not os.environ.get("FOREBAY_REQUIRE_PARTS"):
            self.skipTest("only CI is sure to have every part's headers")
        self.assertEqual(self.configure(), (0, ""))
        self.assertIn("interop/hip/memory.cpp", (self.scratch / "build/build.ninja").read_text())

    def test_missing_headers_leave_a_part_out_unless_it_was_asked_for(self):
        nowhere = [f"-DCMAKE_FIND_ROOT_PATH={self.scratch}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
        self.assertIn("libamdhip64-dev", self.assert_leaves_out(VENDORS, *nowhere))
        self.assertEqual(self.configure(require="1")[0], 1)
        for part in VENDORS:
            status, messages = self.configure(f"-DFOREBAY_{part}=ON")
            self.assertEqual(status, 1)
            self.assertIn(f"Cannot build {PARTS[part]}", messages)
            self.assertNotIn(PARTS[part], self.configure(f"-DFOREBAY_{part}=OFF")[1])

    def test_headers_that_do_not_compile_leave_a_part_out_with_the_compilers_reason(self):
        self.write("cuda.h", "cudaTypedefs.h", "CL/cl.h", "hip/hip_runtime_api.h")
        messages = self.assert_leaves_out(
            VENDORS, *(f"-DFOREBAY_{part}_INCLUDE_DIR={self.scratch}" for part in VENDORS)
        )
        self.assertEqual(messages.count("from another age"), 3)

    def test_the_pipe_layer_needs_headers_with_layers_and_clang(self):
        self.write("CL/cl_layer.h")
        others = ["-DFOREBAY_CUDA=OFF", "-DFOREBAY_HIP=OFF", f"-DFOREBAY_OPENCL_INCLUDE_DIR={self.scratch}"]
        self.assert_leaves_out(["PIPES"], *others)
        self.assertIn("libclang-19-dev", self.assert_leaves_out(["PIPES"], "-DFOREBAY_LLVM_CONFIG=OFF"))

    def test_a_build_by_pip_names_all_that_is_missing_in_one_error(self):
        nowhere = [f"-DCMAKE_FIND_ROOT_PATH={self.scratch}", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
        by_pip = ["-DSKBUILD=2", f"-DPython_EXECUTABLE={sys.executable}", "-DFOREBAY_BUILD_CLI=ON"]
        status, messages = self.configure(*by_pip, *nowhere, CXX=str(self.scratch / "absent"))
        self.assertEqual((status, messages.count("CMake Error")), (1, 1), messages)
        [line] = re.findall(r"apt-get install (.*) Fedora", messages)
        self.assertLessEqual({"g++", "python3-dev", "libfmt-dev", "libcsv-dev"}, set(line.split()))
