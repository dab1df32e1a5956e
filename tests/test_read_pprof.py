"""Reading pprof. The truth is `go tool pprof`, or a file made from profile.proto alone."""

import functools
import gzip
import unittest
from collections import Counter

from consumers import pprof, pprof_stacks
from foreign_inputs import CPU, PPROF, pprof_of
from recording_builder import Trace, recording_of
from support import GO, PROGRAMS, full_only, need, once, report, run, scratch, unspool, write
from wire import message


def amounts(path, *options, **run_options):
    """The sums of the periods, by folded stack."""
    found = Counter()
    for sample in report(path, *options, **run_options):
        names = [frame["function"] for frame in reversed(sample["frames"])]
        if names:  # `pprof -traces` lists no sample that has no stack
            found[";".join(names)] += sample.get("period", 1)
    return found


@functools.cache
def go_profiles():
    need(GO)
    folder = scratch()
    run(GO, "build", "-o", folder / "profiled", PROGRAMS / "profiled.go", timeout=600)
    run(folder / "profiled", folder)
    return folder


@full_only
class FromGo(unittest.TestCase):
    def test_each_sample_type_of_each_profile_is_as_pprof_lists_it(self):
        for name, measure in (
            ("cpu", "cpu"),
            ("heap", "alloc_objects"),
            ("heap", "alloc_space"),
            ("heap", "inuse_objects"),
            ("heap", "inuse_space"),
            ("block", "contentions"),
            ("block", "delay"),
            ("mutex", "delay"),
            ("goroutine", "goroutine"),
        ):
            with self.subTest(name=name, measure=measure):
                path = go_profiles() / name
                wanted = pprof_stacks(path, measure)
                self.assertTrue(wanted)
                event = "cpu-time" if measure == "cpu" else measure
                self.assertEqual(amounts(path, "--event", event), wanted)

    def test_numbers_of_samples_and_labels(self):
        path = go_profiles() / "cpu"
        self.assertEqual(len(report(path)), pprof_stacks(path, "samples").total())
        wanted = pprof_stacks(path, "cpu", "-tagfocus=tenant=red")
        self.assertTrue(wanted)
        self.assertEqual(amounts(path, "--label", "tenant=red"), wanted)

    def test_inlined_calls_lines_and_modules(self):
        source = (PROGRAMS / "profiled.go").read_text().splitlines()
        frames = [sample["frames"] for sample in report(go_profiles() / "cpu")]
        inner, outer, *_ = next(each for each in frames if each[0]["function"].endswith("Step"))
        self.assertEqual((inner["inlined"], outer["inlined"]), (True, False))
        self.assertIn("func inlinedStep", source[inner["line"] - 1])
        self.assertIn("total = inlinedStep", source[outer["line"] - 1])
        self.assertEqual(outer["module"], str(go_profiles() / "profiled"))

    def test_the_default_type_comes_first_and_has_its_unit(self):
        for name, event in ("heap", "inuse_space"), ("allocs", "alloc_space"), ("block", "delay"):
            self.assertIn(f"Type: {event}", pprof(go_profiles() / name, "-top"))
            text = unspool("report", go_profiles() / name).stdout
            self.assertRegex(text[text.index("Event") :].split("\n")[0], rf"{event}: .*(MB|ms)")


class Made(unittest.TestCase):
    def test_gzipped_or_not_from_a_file_or_a_pipe(self):
        halves = gzip.compress(PPROF[:20]) + gzip.compress(PPROF[20:])
        for contents in PPROF, gzip.compress(PPROF), halves:
            wanted = b"main;work 3\nmain 1\n"
            for path in write("a", contents), "-":
                done = unspool("report", path, "-f", "folded", input=contents, text=False)
                self.assertCountEqual(done.stdout.splitlines(), wanted.splitlines())

    def test_labels_and_periods(self):
        sample = report(write("a", PPROF), "--function", "work")[0]
        self.assertEqual(sample["labels"], {"tenant": "red", "size": "16"})
        self.assertEqual((sample["event"], sample["period"]), ("cpu-time", 10000))

    def test_other_units_become_nanoseconds_and_bytes(self):
        types = ("cpu", "milliseconds"), ("space", "kilobytes")
        path = write("a", pprof_of(types, [("main", [3, 2])]))
        self.assertEqual(amounts(path, "--event", "cpu-time"), {"main": 3_000_000})
        self.assertEqual(amounts(path, "--event", "space"), {"main": 2048})

    def test_an_unnamed_location_is_named_by_its_place_in_its_file(self):
        mapping = message((1, 9), (2, 0x7F0000001000), (3, 0x7F0000009000), (4, 0x1000), (5, 1))
        location = message((1, 1), (2, 9), (3, 0x7F0000001234))
        contents = pprof_of(
            CPU, [("?", [1, 5])], (3, mapping), locations=[location], strings=["/lib/libz.so"]
        )
        done = unspool("report", write("a", contents), "-f", "folded")
        self.assertEqual(done.stdout, "libz.so+0x1234 1\n")

    def test_the_last_type_comes_first_even_if_the_first_sample_has_none_of_it(self):
        types = ("alloc_space", "bytes"), ("inuse_space", "bytes")
        path = write("a", pprof_of(types, [("drop", [9, 0]), ("keep", [5, 5])]))
        text = unspool("report", path).stdout
        self.assertLess(text.index("inuse_space"), text.index("alloc_space"))

    def test_mangled_names(self):
        path = write("a", pprof_of(CPU, [("_ZN3app4spinEv", [1, 5])]))
        self.assertRegex(next(iter(amounts(path))), r"^app::spin")

    def test_lines_without_addresses_survive_in_a_recording(self):
        locations = [message((1, key), (4, message((1, 1), (2, 10 * key)))) for key in (1, 2)]
        path = write("a", pprof_of(CPU, [("f", [1, 5]), ("g", [1, 5])], locations=locations))
        saved = scratch() / "a.usp"
        unspool("report", path, "-o", saved)
        self.assertCountEqual([each["frames"][0]["line"] for each in report(saved)], [10, 20])

    def test_our_own_keeps_its_threads_ends_labels_events_and_title(self):
        recording = recording_of(
            Trace("main;work", (1000, 1000), tid=9, comm="pool", labels=(("tenant", "red"),)),
            Trace("deep", (1000,), end="stack-copy-short"),
            Trace("main;nap", (5000,), event="off-cpu"),
            Trace("main;touch", (7,), event="page-faults"),
        )
        path = scratch() / "a.pprof"
        unspool("report", recording, "-o", path, "--title", "my run")
        found = [
            (
                *(sample[key] for key in ("pid", "tid", "comm", "event", "period", "end")),
                sample.get("labels"),
                [frame["function"] for frame in sample["frames"]],
            )
            for sample in report(path)
        ]
        wanted = [(7, 9, "pool", "cpu-time", 1000, "root", {"tenant": "red"}, ["work", "main"])] * 2
        wanted += [
            (7, 7, "app", "cpu-time", 1000, "stack-copy-short", None, ["deep"]),
            (7, 7, "app", "off-cpu", 5000, "root", None, ["nap", "main"]),
            (7, 7, "app", "page-faults", 7, "root", None, ["touch", "main"]),
        ]
        self.assertCountEqual(found, wanted)
        self.assertIn("my run", unspool("report", path, "-f", "firefox").stdout)

    def test_several_files_are_merged(self):
        paths = write("a", PPROF), write("b", gzip.compress(PPROF))
        self.assertIn("main;work 6\n", unspool("report", *paths, "-f", "folded").stdout)
        self.assertEqual(amounts(*paths), {"main;work": 60000, "main": 20000})

    def test_diff(self):
        after = pprof_of(CPU, [("main;work", [300, 3000000]), ("main", [1, 10000])])
        self.assertIn("work", unspool("diff", write("a", PPROF), write("b", after)).stdout)

    def test_bad_input_names_its_cause(self):
        for contents, options, cause in (
            (gzip.compress(PPROF)[:-9], [], "damaged or cut short"),
            (PPROF[:-3], [], "damaged or cut short"),
            (gzip.compress(b"\x7fELF"), [], "holds no profile"),
            (pprof_of(CPU, [("a", [1, 2**64 - 5])]), [], "negative values"),
            (pprof_of(CPU, [("a", [1])]), [], "one value for each"),
            (pprof_of(CPU, [("a;b", [1, 1])], locations=[message((1, 1))]), [], "a location"),
            (pprof_of(CPU, [], (1, message((1, 99)))), [], "a string"),
            (pprof_of(CPU * 33, []), [], "more than 64 sample types"),
            (pprof_of(CPU, [("a", [10**9, 10**12])]), ["-f", "jsonl"], "lists each"),
            (pprof_of(CPU, [], *[(5, message((2, 1)))] * 300, strings=["f" * 2**20]), [], "long"),
            (PPROF, ["--from", "1"], "no times"),
        ):
            self.assertIn(cause, unspool("report", write("a", contents), *options, status=2).stderr)

    @full_only
    @once
    def test_a_gzip_bomb_is_refused(self):
        bomb = gzip.compress(bytes(16 << 20)) * 4096
        self.assertIn("more than 256 MB", unspool("report", write("a", bomb), status=2).stderr)
