"""Recordings of code that has no CFI: Go, generated code, and C built without it."""

import unittest
from collections import Counter

import chains
from support import (
    GO,
    PROGRAMS,
    ROOT,
    build,
    full_only,
    functions,
    json_lines,
    need_perf_events,
    report,
    scratch,
    unspool,
    user_frames,
)
from test_go_names import go_tool

NO_CFI = "-O2", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"
ONE_STACK = "runtime-frames-missing"  # the perf engine copies only one of a Go thread's two


def record(*command):
    need_perf_events()
    path = scratch() / "unspool.usp"
    unspool("record", "--engine", "perf", "-o", path, "--", *command)
    return [sample for sample in report(path) if sample["end"] != "no-user-stack"]


class Go(unittest.TestCase):
    go = GO

    @classmethod
    def setUpClass(cls):
        program = scratch() / "cgo"
        go_tool(cls.go, "build", "-ldflags=-s -w", "-o", program, PROGRAMS / "corpus/cgo.go")
        cls.samples = record(program, "2s")

    def test_nearly_every_stack_reaches_a_root(self):
        ends = Counter(sample["end"] for sample in self.samples)
        self.assertGreater(ends["root"] + ends[ONE_STACK], max(0.99 * ends.total(), 100), ends)

    def test_goroutines_have_the_chains_of_the_source(self):
        found = set()
        for sample in self.samples:
            names = functions(sample, inlined=True)
            if names[0] == "main.spinInGo":
                caller = "main.called_back" if "main.called_back" in names else "main.work.func1"
                found.add((names.index(caller), caller, names[-1], sample["end"]))
        self.assertEqual(
            found,
            {
                (1 + 201, "main.work.func1", "runtime.goexit", "root"),
                (1 + 21, "main.called_back", "runtime.goexit", ONE_STACK),
            },
        )

    def test_c_code_leads_through_the_switch_to_the_threads_root(self):
        in_c = [sample for sample in self.samples if "runtime.asmcgocall" in functions(sample)[2:3]]
        self.assertGreater(len(in_c), 10)
        self.assertLessEqual({functions(s)[-1] for s in in_c}, {"clone3", "runtime.rt0_go"})
        # The scheduler calls C too, and needs no switch for that.
        switched = [s for s in in_c if user_frames(s)[3]["via"] == "stack-switch"]
        self.assertEqual({sample["end"] for sample in switched}, {ONE_STACK})


@full_only
class NewestGo(Go):
    go = ROOT / "build-tools/go-1.26/bin/go"


class Generated(unittest.TestCase):
    def test_no_instruction_loses_a_caller(self):
        samples = record(build("jit_frames.c", "-O2"), 15_000_000)
        inner = 15  # the offset of the second function
        depths = Counter()
        for sample in samples:
            frames = user_frames(sample)
            generated = [frame for frame in frames if frame.get("module") == "//anon"]
            if not generated:
                continue
            depths[len(generated)] += 1
            self.assertEqual(len(generated), 1 + (int(generated[0]["address"], 16) % 4096 >= inner))
            self.assertEqual(functions(sample)[-5:], ["enter", *chains.START])
            self.assertEqual(sample["end"], "root")
            self.assertIn(frames[-5]["via"], ("code-analysis", "frame-pointer"))
        self.assertGreater(depths[2], 10)


class Analysed(chains.ChainTest):
    def test_frames_found_by_analysis_say_so(self):
        samples = record(build("chain.c", *NO_CFI), "plain")
        self.assert_chains(samples, chains.PLAIN)
        for sample in chains.in_spin(samples):
            vias = [frame["via"] for frame in user_frames(sample)]
            self.assertEqual(vias, ["registers", *["code-analysis"] * 5, "cfi", "cfi"])

    def test_the_table_shows_derived_rows_only_if_asked(self):
        program = build("chain.c", *NO_CFI)
        plain = json_lines(unspool("table", program, "-f", "jsonl").stdout)
        analysed = json_lines(unspool("table", program, "--analyse", "-f", "jsonl").stdout)
        self.assertGreater(len(analysed), len(plain) + 20)
        self.assertEqual([row for row in analysed if row in plain], plain)
