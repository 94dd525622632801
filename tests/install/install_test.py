"""Installs the build, moves the install, and uses it as a user would. CTest sets the environment."""

import json
import os
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

from includes import ROOT, VENDOR_HEADERS, reach, sources, vendor_headers

BUILD, CMAKE, CC, CXX, VERSION = (os.environ[name] for name in ("BUILD", "CMAKE", "CC", "CXX", "VERSION"))
PROGRAMS = {"C": ROOT / "examples/c_api.c", "CXX": ROOT / "examples/quick_start.cpp"}
COMPILERS = {"C": [CC, "-std=c99"], "CXX": [CXX, "-std=c++20"]}
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name not in {"LD_LIBRARY_PATH", "DESTDIR"}
}


def run(*command: object, **environment: str) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, env=ENVIRONMENT | environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise AssertionError(f"{shlex.join(words)} gave {result.returncode}\n{result.stdout}{result.stderr}")
    return result.stdout


def dynamic_entries(binary: Path, tag: str) -> list[str]:
    return re.findall(rf"\({tag}\).*\[(.*)\]", run("readelf", "--dynamic", binary, LC_ALL="C"))


class InScratchFolder(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="forebay-install-")
        cls.addClassCleanup(folder.cleanup)
        cls.scratch = Path(folder.name).resolve()


class MovedInstall(InScratchFolder):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        run(CMAKE, "--install", BUILD, "--prefix", cls.scratch / "first")
        cls.prefix = (cls.scratch / "first").rename(cls.scratch / "moved here")
        cls.include = cls.prefix / "include"
        cls.lib = cls.prefix / os.environ["LIBDIR"]
        cls.library = cls.lib / "libforebay.so"


class Library(MovedInstall):
    def exports(self) -> set[str]:
        return set(run("nm", "--dynamic", "--defined-only", "--demangle", "-j", self.library).splitlines())

    def test_exports_only_its_own_names(self):
        own = re.compile(r"forebay_|((typeinfo|typeinfo name|vtable) for )?forebay::")
        self.assertEqual([name for name in self.exports() if not own.match(name)], [])

    def test_exports_every_function_of_the_c_api(self):
        text = "".join(header.read_text() for header in self.include.rglob("*.h"))
        declared = set(re.findall(r"FOREBAY_(?:HOT_)?API[^;(]*\b(forebay_\w+)\(", text))
        self.assertIn("forebay_allocate", declared)
        self.assertEqual(declared - self.exports(), set())

    def test_needs_only_the_c_and_cpp_runtimes(self):
        runtime = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+|c\+\+abi)\.so|ld-linux|ld64")
        needed = dynamic_entries(self.library, "NEEDED")
        self.assertTrue(needed)
        self.assertEqual([name for name in needed if not runtime.match(name)], [])

    def test_has_one_soname_and_is_never_unloaded(self):
        self.assertEqual(dynamic_entries(self.library, "SONAME"), ["libforebay.so.0"])
        self.assertIn("NODELETE", run("readelf", "--dynamic", self.library))

    def test_no_package_file_names_the_build_or_the_first_prefix(self):
        files = [*self.lib.rglob("*.cmake"), *self.lib.rglob("*.pc")]
        self.assertTrue(files)
        for file in files:
            for path in (ROOT, BUILD, self.scratch):
                self.assertNotIn(f"{path}/", file.read_text(), file)

    @unittest.skipUnless(os.environ["HAS_COMMAND"] == "1", "the command is not built")
    def test_the_command_runs_on_the_library_beside_it(self):
        command = self.prefix / "bin/forebay"
        self.assertIn(VERSION, run(command, "--version"))
        [loaded] = re.findall(r"libforebay\S* => (.*) \(0x", run("ldd", command))
        self.assertEqual(Path(loaded).resolve(), self.library.resolve())

    @unittest.skipUnless(Path(BUILD, "lib/forebay/cuda/libcuda.so.1").exists(), "the stand-in is not built")
    @unittest.skipUnless(os.environ["HAS_COMMAND"] == "1", "the command is not built")
    def test_a_dry_run_finds_the_stand_in_and_its_modules(self):
        self.assertTrue((self.lib / "forebay/cuda/python/cuda_stand_in/startup/sitecustomize.py").exists())
        # Its modules say this, once the command has found the library.
        with self.assertRaisesRegex(AssertionError, "gave 2\nforebay: cannot find the script"):
            run(self.prefix / "bin/forebay", "run", "--dry-gpu=T4", "--", "python3", "absent.py")


class Headers(MovedInstall):
    def test_each_compiles_alone_without_a_warning(self):
        flags = ["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{self.include}"]
        source = self.scratch / "alone.c"
        for header in sources(self.include):
            if header.suffix == ".cuh" or vendor_headers(self.prefix, header):
                continue  # It needs that vendor's toolkit, and the back end's tests compile it.
            source.write_text(
                f"#include <{header.relative_to(self.include)}>\nint main(void) {{ return 0; }}\n"
            )
            with self.subTest(header.name):
                run(*COMPILERS["CXX"], *flags, "-xc++", source)
                if header.suffix == ".h":
                    run(*COMPILERS["C"], *flags, source)

    def test_the_c_headers_are_strict_c99_together_and_twice(self):
        headers = sorted(self.include.rglob("*.h"))
        self.assertIn(self.include / "forebay/opencl.h", headers)
        source = self.scratch / "together.c"
        source.write_text("".join(f"#include <{each.relative_to(self.include)}>\n" for each in headers) * 2)
        strict = "all extra error strict-prototypes old-style-definition undef conversion redundant-decls"
        flags = ["-fsyntax-only", "-pedantic-errors", *(f"-W{name}" for name in strict.split())]
        run(*COMPILERS["C"], *flags, f"-I{self.include}", source)

    def test_forebay_hpp_includes_all_but_the_opt_in_ones(self):
        everything = self.include / "forebay/forebay.hpp"
        opt_in = re.compile("|".join([*VENDOR_HEADERS, "/detail/"]))
        headers = set(self.include.rglob("*.hpp")) - {everything}
        expected = {header for header in headers if not opt_in.search(str(header.relative_to(self.include)))}
        self.assertTrue(expected)
        self.assertEqual(expected - reach(self.prefix, everything), set())


class Consumers(MovedInstall):
    def configure(self, language: str, *options: str) -> Path:
        build = Path(tempfile.mkdtemp(dir=self.scratch))
        project = ["-S", Path(__file__).parent / "consumer", f"-DCMAKE_PREFIX_PATH={self.prefix}"]
        run(
            CMAKE,
            *project,
            "-B",
            build,
            "-GNinja",
            f"-DLANGUAGE={language}",
            f"-DPROGRAM={PROGRAMS[language]}",
            *options,
        )
        return build

    def test_a_cmake_project_finds_the_package(self):
        for language in PROGRAMS:
            with self.subTest(language):
                build = self.configure(language, f"-DWANTED_VERSION={VERSION}")
                run(CMAKE, "--build", build)
                self.assertIn("in use", run(build / "consumer"))

    def test_a_later_version_is_refused(self):
        with self.assertRaisesRegex(AssertionError, rf"version: {VERSION}"):
            self.configure("C", "-DWANTED_VERSION=99")

    def test_pkg_config_gives_flags_that_link_with_lforebay_alone(self):
        def ask(*options: str) -> list[str]:
            return shlex.split(
                run("pkg-config", *options, "forebay", PKG_CONFIG_PATH=str(self.lib / "pkgconfig"))
            )

        self.assertEqual(ask("--modversion"), [VERSION])
        self.assertEqual(ask("--libs-only-l", "--libs-only-other"), ["-lforebay"])
        for language, source in PROGRAMS.items():
            with self.subTest(language):
                program = self.scratch / language
                run(*COMPILERS[language], source, *ask("--cflags", "--libs"), "-o", program)
                self.assertIn("in use", run(program, LD_LIBRARY_PATH=str(self.lib)))

    def test_as_a_subdirectory_it_adds_only_the_library_and_no_warning_is_an_error(self):
        for language, program in PROGRAMS.items():
            each_source = ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DFOREBAY_UNITY=OFF"]
            build = self.configure(language, f"-DFOREBAY_SOURCE={ROOT}", *each_source)
            entries = json.loads((build / "compile_commands.json").read_text())
            flags = {Path(entry["file"]): shlex.split(entry["command"]) for entry in entries}

            self.assertNotIn("-Wconversion", flags.pop(program))
            self.assertIn("CMAKE_BUILD_TYPE:STRING=\n", (build / "CMakeCache.txt").read_text())
            self.assertTrue(flags)
            for source, words in flags.items():
                self.assertTrue(source.is_relative_to(ROOT / "src"), source)
                self.assertEqual(
                    [word for word in words if word in {"-Werror", "-Wno-error"}][-1], "-Wno-error"
                )
