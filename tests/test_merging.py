"""`report` with several files."""

import json
import random
import unittest
from collections import Counter

from recording_builder import Trace, recording_of
from support import ROOT, full_only, functions, report, scratch, unspool, write
from test_outputs import profile as perf_data
from test_views import MS, VIEWS, folded, lines_of, ms

S = 1000 * MS
DATE = 1_700_000_000 * S


def dated(*traces, host="a", epoch=DATE, title="app"):
    return recording_of(*traces, facts=(title, 0, host, epoch, 0, 0, "", 0, 0, 1))


def at(stack, *seconds, **fields):
    return Trace(stack, (MS,) * len(seconds), times=[each * S for each in seconds], **fields)


def stored(*paths):
    unspool("report", *paths, "-o", path := scratch() / "merged.usp")
    return path


class Merging(unittest.TestCase):
    @full_only
    def test_every_sample_of_the_released_recordings_keeps_its_frames(self):
        def contents(*paths):
            samples = report(*paths)
            for sample in samples:
                del sample["time_ns"]
                for frame in sample["frames"]:
                    if frame["kind"] == "kernel":
                        del frame["address"]
            return Counter(json.dumps(sample, sort_keys=True) for sample in samples)

        paths = sorted((ROOT / "tests/recordings/released").glob("*.usp"))
        expected = sum(map(contents, paths), Counter())
        self.assertEqual(contents(*paths), expected)
        self.assertEqual(contents(stored(*paths)), expected)

    @full_only
    def test_any_mix_of_inputs(self):
        text = write("a.folded", b"main;f 2\n")
        paths = perf_data(), recording_of(ms("main;g", 3)), text
        apart = sum(map(folded, paths), Counter())
        together = folded(*paths)
        self.assertEqual({stack.split(";", 1)[1]: n for stack, n in together.items()}, apart)
        for form in "html", "jsonl", "pprof", "otlp", "firefox", "usp":
            self.assertIn(
                " 9 samples, ", unspool("report", *paths, "-f", form, text=False).stderr.decode()
            )
        self.assertEqual(folded(stored(*paths)), together)
        self.assertIn(
            "a.folded: its samples have no times",
            unspool("report", *paths, "--to", 1, status=2).stderr,
        )

    def test_one_address_is_different_code_in_each_file(self):
        paths = recording_of(ms("main@1;f@2", 1)), recording_of(ms("run@1;g@2", 2))
        for merged in paths, [stored(*paths)]:
            self.assertEqual(folded(*merged), {"app;main;f": 1, "app;run;g": 2})

    def test_labels_and_wakers_stay_with_their_samples(self):
        paths = [
            recording_of(ms(name, 1, labels=(("job", name),), waker=Trace(f"wakes_{name}", tid=9)))
            for name in "ab"
        ]
        self.assertEqual(
            [
                (s["labels"]["job"], s["waker"]["tid"], *functions(s["waker"]))
                for s in report(*paths)
            ],
            [("a", 9, "wakes_a"), ("b", 10000009, "wakes_b")],
        )

    def test_an_id_is_one_thread_only_within_one_boot(self):
        def threads(**second):
            paths = dated(at("f", 1)), dated(at("g", 2), at("h", 3, tid=8), **second)
            note = "had the same id" in unspool("report", *paths).stderr
            return sorted((s["pid"], s["tid"]) for s in report(*paths)), note

        self.assertEqual(threads(epoch=DATE + 1000), ([(7, 7), (7, 7), (7, 8)], False))
        for other in {"host": "b"}, {"epoch": DATE + 600 * S}, {"epoch": 0}:
            self.assertEqual(
                threads(**other), ([(7, 7), (10000007, 8), (10000007, 10000007)], True)
            )

    def test_samples_keep_their_dates(self):
        late = dated(at("late", 1, 2), epoch=DATE + 1000 * S)
        early = dated(at("early", 500, 503))
        for paths in (late, early), (early, late):
            self.assertEqual([s["time_ns"] // S for s in report(*paths)], [500, 503, 1001, 1002])
            self.assertEqual(folded(*paths, "--from", 10), {"app;late": 2})
            self.assertIn("unspool: 4.00 s, 4.00 ms of CPU", unspool("report", *paths).stderr)

    def test_samples_with_no_dates_follow_one_another(self):
        paths = recording_of(at("first", 900, 901)), recording_of(at("second", 5, 7))
        self.assertEqual([s["time_ns"] // S for s in report(*paths)], [900, 901, 901, 903])

    def test_amounts_add_up_by_weight_and_by_event(self):
        slow = recording_of(Trace("slow", (30 * MS,)))
        fast = recording_of(ms("fast", 10), ms("waits", 5, event="off-cpu"))
        said = lines_of(slow, fast)
        self.assertEqual(said[0], "Event cpu-clock: 11 samples, 40.0 ms")
        self.assertEqual(said[4], "75.0% 75.0% 1 30.0 ms slow")
        self.assertIn("Event off-cpu: 5.00 ms blocked", said)

    def test_losses_add_up(self):
        paths = [recording_of(ms("f", 4), facts=("app", lost)) for lost in (1, 2)]
        self.assertEqual(lines_of(*paths)[0], "Note: 3 of 11 samples were lost")

    def test_the_worst_file_decides_the_status(self):
        good = recording_of(ms("f", 1))
        cut = write("cut.usp", good.read_bytes()[:-8])
        self.assertRegex(
            unspool("report", cut, good, status=1).stderr, r"(?s)cut.usp: .* 2 samples"
        )
        output = scratch() / "out.txt"
        done = unspool("report", good, "absent.usp", "-o", output, status=2)
        self.assertIn("absent.usp", done.stderr)
        self.assertFalse(output.exists())

    def test_the_output_is_no_input_and_as_private_as_any(self):
        public, private = recording_of(ms("f", 1)), recording_of(ms("g", 1))
        private.chmod(0o600)
        unspool("report", public, private, "-o", private, status=2)
        self.assertEqual(stored(public, private, public).stat().st_mode & 0o077, 0)

    @full_only
    def test_damaged_tables_crash_no_view(self):
        chance = random.Random(18)
        waits = ms("a@1;b@2;a@3", 2, labels=(("wait", "lock"),), waker=Trace("w;b@9", tid=8))
        good = dated(waits, ms("a@1;c", 1, comm="w-1", event="off-cpu"), at("a;a;b", 3, comm="w-2"))
        statuses = Counter()
        for trial in range(140):
            contents = bytearray(good.read_bytes())  # its zstd blocks are raw, with no checksum
            for _ in range(2):
                contents[chance.randrange(32, len(contents) - 8)] = chance.choice(b"\0\1\2\3\5\177")
            options = "--view", VIEWS[trial % len(VIEWS)], "--matching", ".", "--merge-pools"
            damaged = write("damaged.usp", contents)
            done = unspool("report", damaged, good, "--hide-kernel", *options, status=None)
            self.assertNotRegex(done.stderr, "Sanitizer|runtime error")
            statuses[done.returncode] += 1
        self.assertLessEqual(set(statuses), {0, 1, 2})
        self.assertGreater(statuses[0], 20)
