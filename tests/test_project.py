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

    def test_the_library_exports_only_its_own_names_and_links_no_libdw(self):
        need("nm", "readelf")
        library = BUILD / "libunspool.so"
        exported = re.findall(r" T (\w+)", run("nm", "-D", library).stdout)
        self.assertIn("usp_version", exported)
        self.assertEqual([name for name in exported if not name.startswith("usp_")], [])
        self.assertNotRegex(run("readelf", "-d", library).stdout, "libdw|libbpf|curl|protobuf")
