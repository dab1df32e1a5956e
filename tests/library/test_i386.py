"""32-bit programs on this kernel, beside 64-bit ones."""

import unittest

from chains import WORK, in_spin, program
from support import (
    build,
    full_only,
    functions,
    need,
    need_perf_events,
    once,
    report,
    run,
    scratch,
    unspool,
)
from test_corpus import findings_of

OURS = {*WORK, "main", "_start", "in_thread", "in_handler", "in_kernel", "in_vdso"}
MODES = "plain signal threads kernel vdso"
CHAINS = {
    (*WORK, "main", "_start"),
    (*WORK, "in_handler", "main", "_start"),
    (*WORK, "in_thread"),
}


def own_chain(sample):
    return tuple(name for name in functions(sample) if name in OURS)


class MixedTest(unittest.TestCase):
    def assert_complete(self, samples, path):
        """The samples of tests/programs/chain.c, run with MODES."""
        samples = [s for s in samples if str(path) in (f.get("module") for f in s["frames"])]
        self.assertEqual(
            {(own_chain(s), s["end"]) for s in in_spin(samples)}, {(c, "root") for c in CHAINS}
        )
        for name in "in_kernel", "in_vdso":
            self.assertEqual({s["end"] for s in samples if name in own_chain(s)}, {"root"}, name)


class Recording(MixedTest):
    def command(self):
        self.programs = program(), build("chain.c", "-O2", "-g", compiler="i686-linux-gnu-gcc")
        return "sh", "-c", "; ".join(f"{path} {MODES}" for path in self.programs)

    def assert_both(self, samples):
        for path in self.programs:
            self.assert_complete(samples, path)
        in_vdso = [s for s in samples if "[vdso]" in (f.get("module") for f in s["frames"])]
        self.assertLess(sum(s["end"] != "root" for s in in_vdso), len(in_vdso) / 10)
        return {name for sample in in_vdso for name in functions(sample)}

    def test_unspools_own(self):
        need_perf_events()
        recording = scratch() / "out.usp"
        unspool("record", "--engine", "perf", "-o", recording, "--", *self.command())
        self.assertIn("__kernel_vsyscall", self.assert_both(report(recording)))

    def test_perfs_which_has_no_32_bit_vdso(self):
        need("perf")
        need_perf_events()
        data = scratch() / "perf.data"
        options = "-N", "-F", "499", "--call-graph", "dwarf,40000", "-o", data
        run("perf", "record", *options, *self.command())
        self.assert_both(report(data, status=None))


@once
@full_only
class Verify(unittest.TestCase):
    def test_frames_with_and_without_cfi(self):
        for name in "i386 gcc -O2", "i386 stripped":
            total = findings_of(name, arguments=())[0]
            self.assertGreater(total["instructions"], 10_000)
            self.assertGreater(total["sample"]["exact"], 0.999 * total["instructions"])

    def test_a_main_that_realigns_its_stack_and_then_reads_the_pc(self):
        findings = findings_of("i386 stripped", sources=("../short_main.c",), arguments=())
        self.assertEqual(findings[0]["sample"]["exact"], findings[0]["instructions"])

    def test_signals_and_threads(self):
        total = findings_of("i386 signals, threads")[0]
        self.assertGreater(total["sample"]["exact"], 0.999 * total["instructions"])
