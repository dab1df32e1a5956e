"""
Recordings that the first release (commit 3232377) made, in each mode and with each runtime. Beside
each in tests/recordings/released/ is what that release's own `report -f jsonl` printed for it.
"""

import unittest

from support import ROOT, json_lines, need, report, run, scratch, unspool

RECORDINGS = sorted((ROOT / "tests/recordings/released").glob("*.usp"))


def as_released(path):
    need("zstd")
    return json_lines(run("zstd", "-dc", path.with_suffix(".jsonl.zst")).stdout)


class Released(unittest.TestCase):
    def test_they_cover_each_mode_and_runtime(self):
        samples = [sample for path in RECORDINGS for sample in as_released(path)]
        events = {sample["event"] for sample in samples}
        kinds = {frame["kind"] for sample in samples for frame in sample["frames"]}
        self.assertEqual(events, {"cpu-clock", "cpu-time", "wall-time", "off-cpu"})
        self.assertEqual(kinds, {"native", "kernel", "java", "js", "python", "ruby"})

    def test_each_gives_the_samples_that_it_gave_then(self):
        for path in RECORDINGS:
            with self.subTest(path.name):
                self.assertEqual(report(path), as_released(path))

    def test_and_still_does_once_it_is_written_again(self):
        for path in RECORDINGS:
            with self.subTest(path.name):
                again = scratch() / "again.usp"
                again.touch(mode=0o600)  # Only a private file keeps kernel addresses.
                unspool("report", path, "-o", again)
                self.assertEqual(report(again), as_released(path))
