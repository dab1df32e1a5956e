"""The rules of the repository itself."""

import re
import sys
import unittest

from support import BUILD, ROOT, need, run, scratch


class Project(unittest.TestCase):
    def test_the_include_check_finds_a_wrong_direction(self):
        for path, header, status in [
            ("walk/a.c", '"cfi/row.h"', 0),
            ("cfi/a.c", '"walk/space.h"', 1),
            ("rule/a.h", "<stdio.h>", 1),
            ("walk/a.c", "<linux/perf_event.h>", 1),
        ]:
            source = scratch()
            (source / path).parent.mkdir()
            (source / path).write_text(f"#include {header}\n")
            run(sys.executable, ROOT / "scripts/check_includes.py", source, status=status)

    def test_the_library_links_no_libdw(self):
        need("readelf")
        dynamic = run("readelf", "-d", BUILD / "libunspool.so").stdout
        self.assertIn("soname: [libunspool.so.0]", dynamic)
        self.assertNotRegex(dynamic, "libdw|libbpf|curl|protobuf")


class Exports(unittest.TestCase):
    def assert_as_listed(self, library):
        need("nm")
        listing = f"packaging/{library.stem}.symbols"
        listed = set(re.findall(r"(?m)^ (usp_\w+)@Base ", (ROOT / listing).read_text()))
        table = "--extern-only" if library.suffix == ".a" else "--dynamic"
        names = run("nm", table, "--defined-only", "--just-symbols", library).stdout.split()
        exported = {name for name in names if "_asan" not in name}
        self.assertFalse(listed - exported, "programs that use these would no longer run")
        self.assertFalse(exported - listed, f"make these hidden, or add them to {listing}")

    def test_the_shared_library(self):
        self.assert_as_listed(BUILD / "libunspool.so")
        self.assert_as_listed(BUILD / "libunspool-names.so")

    def test_the_static_library(self):
        self.assert_as_listed(BUILD / "libunspool.a")
        self.assert_as_listed(BUILD / "libunspool-names.a")

    def test_a_symbol_that_goes_and_one_that_leaks_are_noticed(self):
        need("objcopy")
        for change, complaint in [
            ("--localize-symbol=usp_backtrace", "usp_backtrace.*no longer run"),
            ("--globalize-symbol=usp_try_zalloc", "usp_try_zalloc.*hidden"),
        ]:
            changed = scratch() / "libunspool.a"
            run("objcopy", change, BUILD / "libunspool.a", changed)
            with self.assertRaisesRegex(AssertionError, complaint):
                self.assert_as_listed(changed)
