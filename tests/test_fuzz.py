"""What the fuzzers have found, and seeded mutants of their seeds. fuzz/ holds the properties."""

import os
import unittest

import fuzz_seeds
import jdks
from scripts import ALWAYS
from support import BUILD, LIBRARIES, ROOT, run, scratch
from test_foreign_tables import AARCH64, ARM, I386, libc

REGRESSIONS = ROOT / "fuzz/regressions"
MUTANTS = 600
RUNTIMES = {"hotspot": [jdks.ALWAYS], "v8": ALWAYS, "cpython": ALWAYS, "ruby": ALWAYS}


def replay(target, fixtures, paths, mutant_count=0):
    environment = {**os.environ, "FUZZ_TARGET": target, "FUZZ_FIXTURES": str(fixtures)}
    return int(run(BUILD / "fuzz/replay", mutant_count, *paths, env=environment).stdout)


class Fuzz(unittest.TestCase):
    def try_target(self, target):
        folder = scratch()
        versions = [RUNTIMES[target]] if target in RUNTIMES else []
        seeds = fuzz_seeds.make(folder, target, *versions)
        found = sorted(REGRESSIONS.glob(f"{target}-*"))
        self.assertEqual(replay(target, folder / "fixtures", found), len(found))
        count = MUTANTS // len(seeds) // (4 if versions else 1)
        self.assertEqual(
            replay(target, folder / "fixtures", seeds, count), len(seeds) * (count + 1)
        )

    def test_each_regression_has_a_target(self):
        targets = {path.name.partition("-")[0] for path in REGRESSIONS.iterdir()}
        self.assertTrue(targets)
        self.assertLessEqual(targets, set(fuzz_seeds.MAKERS))

    def test_the_table_of_a_real_library_answers_as_the_interpreter_at_every_address(self):
        paths = [LIBRARIES / "libc.so.6", LIBRARIES / "libcrypto.so.3"]
        paths += map(libc, (I386, AARCH64, ARM))
        self.assertEqual(replay("cfi", scratch(), paths), len(paths))


for name in fuzz_seeds.MAKERS:
    setattr(Fuzz, f"test_{name}", lambda self, target=name: self.try_target(target))
