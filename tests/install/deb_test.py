"""Makes the Debian package, unpacks it away from the checkout, and does the main job with it."""

import json
import re
import shutil
import unittest
from pathlib import Path

from install_test import BUILD, CMAKE, COMPILERS, PROGRAMS, VERSION, InScratchFolder, dynamic_entries, run


@unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "this system does not have Debian's tools")
class Deb(InScratchFolder):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        run(Path(CMAKE).with_name("cpack"), "--config", f"{BUILD}/CPackConfig.cmake", "-B", cls.scratch)
        [cls.deb] = cls.scratch.glob(f"forebay_{VERSION}_*.deb")
        run("dpkg-deb", "--extract", cls.deb, cls.scratch / "root")
        cls.usr = cls.scratch / "root/usr"
        [cls.library] = cls.usr.rglob("libforebay.so.0")
        files = [path for path in cls.usr.rglob("*") if path.is_file()]
        cls.binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]

    def test_the_command_replays_and_reports_on_a_trace_that_came_with_it(self):
        forebay, page = self.usr / "bin/forebay", self.scratch / "report.html"
        trace = self.usr / "share/forebay/traces/resnet50_train_fixed.csv.gz"
        answer = json.loads(run(forebay, "replay", "--device=sim:0", "--fit", "--compare", "--json", trace))
        self.assertEqual(answer["peak_live_bytes"], 1_625_141_520)
        self.assertLess(answer["smallest_limit_over_live"], 1.1)
        self.assertEqual({peer["status"] for peer in answer["peers"]} - {"missing"}, {"ok"})
        run(forebay, "report", "--no-fit", trace, "-o", page)
        self.assertIn("resnet50_train_fixed", page.read_text("utf-8"))

    def test_a_program_builds_on_it(self):
        program, folder = self.scratch / "program", self.library.parent
        run(
            *COMPILERS["C"], PROGRAMS["C"], f"-I{self.usr}/include", f"-L{folder}", "-lforebay", "-o", program
        )
        self.assertIn("in use", run(program, LD_LIBRARY_PATH=str(folder)))

    def test_no_binary_looks_for_a_library_outside_the_package(self):
        self.assertIn(self.usr / "bin/forebay", self.binaries)
        for binary in self.binaries:
            for path in dynamic_entries(binary, "RUNPATH") + dynamic_entries(binary, "RPATH"):
                self.assertRegex(path, r"^\$ORIGIN[^:]*$", binary)

    def test_it_depends_on_the_c_and_cpp_runtimes_alone(self):
        depends = run("dpkg-deb", "--field", self.deb, "Depends")
        self.assertEqual(set(re.findall(r"(\S+) \(>= ", depends)), {"libc6", "libgcc-s1", "libstdc++6"})
        self.assertEqual(depends.count(","), 2, depends)

    def test_it_offers_other_packages_only_libforebay(self):
        self.assertEqual(
            run("dpkg-deb", "--info", self.deb, "shlibs"), f"libforebay 0 forebay (>= {VERSION})\n"
        )
        self.assertEqual(list(self.library.parent.glob("libamdhip64*")), [])

    def test_its_files_are_roots_and_only_root_can_change_them(self):
        for line in run("dpkg-deb", "--contents", self.deb).splitlines():
            self.assertRegex(line, r"^(drwxr-xr-x|-rw[x-]r-[x-]r-[x-]|lrwxrwxrwx) root/root .* \./usr/")

    def test_it_has_the_notice_of_all_that_is_compiled_in(self):
        folder = self.usr / "share/doc/forebay"
        names = {"fmt", "cli11", "libcsv", "rapidjson", "utfcpp", "zlib"}
        contents = b"".join(binary.read_bytes() for binary in self.binaries)
        optional = {
            b"dygraph-legend": {"dygraphs"},
            b"backtrace_create_state": {"libbacktrace"},
            b"LLVM": {"clang", "llvm"},
        }
        names.update(*(parts for mark, parts in optional.items() if mark in contents))
        for name in names:
            self.assertRegex((folder / f"{name}-copyright").read_text("utf-8"), "(?i)copyright")
            self.assertIn(name, (folder / "copyright").read_text())
        self.assertIn("Apache License", (folder / "LICENSE").read_text())
