"""`unspool record` while programs are overwritten in place, as cp does it."""

import os
import shutil
import unittest

from support import build, functions, need_perf_events, report, scratch, unspool

NO_BUILD_ID = "-Wl,--build-id=none"


class Overwriting(unittest.TestCase):
    def setUp(self):
        need_perf_events()

    def record(self, script, *flags, size=None):
        """Runs a script beside programs `a` and `b`, whose hot functions differ in name.

        Returns, for each run of `./x` in turn, which of those names it got; and the summary.
        """
        folder = scratch()
        for name in "ab":
            own = f"-Dspin=spin_{name}", f"-Wl,--build-id=0x{name * 40}"
            shutil.copy(build("chain.c", "-O2", *own, *flags), folder / name)
            if size:
                os.truncate(folder / name, size)
        summary = unspool("record", "--", "sh", "-ec", script, cwd=folder).stderr
        runs = {}
        for sample in report(folder / "unspool.usp"):
            if sample["comm"] == "x":
                names = runs.setdefault(sample["pid"], set())
                names.update({"spin_a", "spin_b"}.intersection(functions(sample)))
        return list(runs.values()), summary

    def test_each_run_has_its_own_names(self):
        script = "for p in a b a; do cp $p x; ./x plain; done; : > x"
        for flags in [], ["-g"], [NO_BUILD_ID], ["-Wl,--build-id=0xabcdef01"]:
            with self.subTest(flags):
                runs, summary = self.record(script, *flags)
                self.assertEqual(runs, [{"spin_a"}, {"spin_b"}, {"spin_a"}])
                self.assertNotRegex(summary, "overwritten|cut short")

    def test_a_file_that_is_copied_in_the_background_keeps_its_names(self):
        script = "for p in a b; do cp $p x; ./x plain; sleep 0.5; done; : > x"
        runs, summary = self.record(script, size=4 << 20)
        self.assertEqual(runs, [{"spin_a"}, {"spin_b"}])
        self.assertNotRegex(summary, "overwritten|cut short")

    def test_a_file_too_large_to_copy_loses_its_names(self):
        # The first run is named only if a chunk happens to end before the second cp.
        script = "cp a x; ./x plain; cp b x; ./x plain"
        for flags in [], [NO_BUILD_ID]:
            with self.subTest(flags):
                (first, second), summary = self.record(script, *flags, size=33 << 20)
                self.assertEqual((first - {"spin_a"}, second), (set(), {"spin_b"}))
                self.assertTrue(first or "x was overwritten" in summary, summary)

    def test_a_large_file_that_is_cut_short(self):
        (names,), summary = self.record("cp a x; ./x plain; : > x", size=33 << 20)
        self.assertTrue(names == {"spin_a"} or "x was overwritten" in summary, summary)

    def test_a_file_that_is_overwritten_before_the_recorder_sees_it(self):
        script = "cp a x; kill -STOP $PPID; ./x plain; cp b x; kill -CONT $PPID; ./x plain"
        for flags in [], [NO_BUILD_ID]:
            with self.subTest(flags):
                runs, summary = self.record(script, *flags)
                self.assertEqual(runs, [set(), {"spin_b"}])
                self.assertIn("x: not the file that ran", summary)
