"""Recordings of HotSpot, held to the JVM's own traces and to the class files."""

import functools
import itertools
import re
import unittest
from collections import Counter

from java_truths import Chains, assert_pass_through_stubs, in_clock_loop
from jdks import (
    ALWAYS,
    HOMES,
    calls,
    for_each_jdk,
    java,
    javac_on_java_util,
    long_term_only,
    natives,
    of_thread,
    own_frames,
    record,
    starts_a_thread,
    tool,
    traces_in,
)
from support import (
    enough,
    full_only,
    functions,
    need_ebpf,
    need_perf_events,
    once,
    report,
    run,
    scratch,
    share_within,
    statistical,
    unspool,
)

C1 = "-XX:TieredStopAtLevel=1"
C2 = "-XX:-TieredCompilation"
EXACT = "-XX:+UnlockDiagnosticVMOptions", "-XX:+DebugNonSafepoints"
ODD_NAME = "a-long-name-with-größe-and-𠮷"


def modes(samples, function):
    frames = (frame for sample in samples for frame in own_frames(sample, function))
    return {(frame["mode"], frame.get("tier")) for frame in frames}


@functools.cache
def invocations(release, classes):
    """The names of the methods that each line calls, by javap."""
    found = {}
    tools = "-cp", HOMES[release] / "lib/tools.jar"  # only JDK 8 has it, and needs it
    listing = run(tool(release, "javap"), "-J" + C1, *tools, "-p", "-c", "-l", *classes).stdout
    for owner, body in re.findall(
        r"^[^\n]*?(?:class|interface) ([\w.$]+).*?\{\n(.*?)^\}", listing, re.M | re.S
    ):
        for method in body.split("\n\n"):
            rows = sorted(
                (int(at), int(line)) for line, at in re.findall(r"line (\d+): (\d+)", method)
            )
            for at, name in re.findall(r'(\d+): invoke.*Method (?:\S*\.)?"?([^:"]+)', method):
                line = next(line for start, line in reversed(rows) if start <= int(at))
                found.setdefault((owner, line), set()).add(name)
    return found


@for_each_jdk(globals())
class EachJdk(Chains):
    def setUp(self):
        need_perf_events()

    @long_term_only
    @statistical
    def test_interpreter(self):
        threads = self.chains(self.release, "-Xint")
        self.assertEqual(modes(threads["inlining"], "Chains"), {("interpreted", None)})
        self.assert_cross_to_native_and_back(threads["callbacks"])
        for sample in threads["reflection"]:
            if "Chains.reflected" in functions(sample):
                self.assertIn("java.lang.reflect.Method.invoke", functions(sample))

    def assert_compiles(self, flag, tier):
        threads = self.chains(self.release, flag, "-Xbatch")
        self.assertIn(("inlined", tier), modes(threads["inlining"], "Chains.inline3"))
        self.assertIn(("compiled", tier), modes(threads["inlining"], "Chains.farLeaf"))
        self.assertEqual(modes(threads["adapters"], "Chains.interpreted"), {("interpreted", None)})
        self.assert_cross_to_native_and_back(threads["callbacks"])

    @long_term_only
    @statistical
    def test_c1(self):
        self.assert_compiles(C1, 1)

    @statistical
    def test_c2(self):
        self.assert_compiles(C2, 4)

    @long_term_only
    @full_only
    @statistical
    def test_c2_with_records_for_all_code_has_each_chain_to_its_end(self):
        """C2 files code that two branches share under one of them, so other chains occur too."""
        samples, done = record(java(self.release, C2, "-Xbatch", *EXACT, "Chains", natives(), 250))
        for name, traces in traces_in(done.stdout).items():
            callers = [trace[1:] for trace in traces]
            stacks = (calls(own_frames(sample, "Chains")) for sample in of_thread(samples, name))
            in_spin = [each for each in stacks if each and each[0].startswith("Chains.spin:")]
            enough(
                [each for each in in_spin if each[1:] in callers], what=f"whole chains of {name}"
            )

    @statistical
    def test_intrinsics_barriers_and_other_stubs(self):
        samples, _ = record(java(self.release, "-Xmx64m", "Stubs", 400))
        stubs = assert_pass_through_stubs(self, samples)
        enough([name for name in stubs if "arraycopy" in name], what="samples in arraycopy")

    @long_term_only
    @statistical
    def test_clock_loop(self):
        only = "-XX:CompileCommand=compileonly,Clock::*"
        samples, done = record(java(self.release, "-Xcomp", only, "Clock", 1500), "-F", "2999")
        inside, whole = in_clock_loop(samples, done.stdout)
        self.assertGreaterEqual(len(whole), 0.999 * len(inside))
        enough(whole, 300)
        self.assertTrue(any("os::javaTimeMillis()" in functions(s) for s in whole))

    def assert_calls_are_in_the_bytecode(self, samples):
        edges = {
            (
                *caller["function"].rsplit(".", 1),
                caller["line"],
                callee["function"].rsplit(".", 1)[1],
            )
            for sample in samples
            for callee, caller in itertools.pairwise(sample["frames"])
            if re.match(
                r"com\.sun\.tools\.javac\.(comp|parser)\.[\w$]+\.", caller.get("function", "")
            )
            and "$$Lambda" not in caller["function"]
            and callee.get("mode", "stub") != "stub"
            and not callee["function"].startswith("java.lang.invoke.")
            and not caller.get("approximate")
        }
        enough(edges, 501, "calls")
        called = invocations(self.release, tuple(sorted({edge[0] for edge in edges})))
        self.assertEqual([e for e in edges if e[3] not in called.get((e[0], e[2]), ())], [])

    @full_only
    @long_term_only
    @once
    @statistical
    def test_javac(self):
        command = javac_on_java_util(self.release, scratch())
        samples, _ = record(command, "-F", "399")
        main = of_thread(samples, "main")
        rooted = [sample for sample in main if sample["end"] == "root"]
        ends = Counter(sample["end"] for sample in main)
        self.assertGreaterEqual(len(rooted), 0.997 * len(main), ends)
        enough(rooted, 500)
        for sample in rooted:
            names = functions(sample)
            self.assertTrue(starts_a_thread(sample), sample)
            if own_frames(sample, "com.sun.tools.javac."):
                self.assertIn("com.sun.tools.javac.Main.main", names)
        self.assert_calls_are_in_the_bytecode(rooted)
        for thread, work in ("C2 CompilerThread", "C2Compiler::compile_method"), ("", "GC"):
            self.assertTrue(
                any(
                    s["comm"].startswith(thread)
                    and s["end"] == "root"
                    and not own_frames(s, "")
                    and any(work in (name or "") for name in functions(s))
                    for s in samples
                ),
                work,
            )


@for_each_jdk(globals())
class EachEngine(Chains):
    @statistical
    def test_ebpf(self):
        need_ebpf()
        threads = self.chains(self.release, options=("--engine", "ebpf"))
        self.assert_cross_to_native_and_back(threads["callbacks"])

    @statistical
    def test_ptrace(self):
        options = "--engine", "ptrace", "-F", "299"
        threads = self.chains(self.release, options=options, milliseconds=400)
        self.assert_cross_to_native_and_back(threads["callbacks"])


class Engines(Chains, unittest.TestCase):
    @statistical
    def test_perf(self):
        need_perf_events()
        threads = self.chains(ALWAYS, options=("--engine", "perf"))
        self.assert_cross_to_native_and_back(threads["callbacks"])

    def assert_main_sleeps(self, engine, mode):
        samples, _ = record(
            java(ALWAYS, "Chains", natives(), 150), "--engine", engine, "--mode", mode
        )
        sleeps = [s for s in of_thread(samples, "main") if "java.lang.Thread.sleep" in functions(s)]
        enough(sleeps, 8)
        for sample in sleeps:
            self.assertEqual((sample["end"], functions(sample).count("Chains.main")), ("root", 1))

    @statistical
    def test_wall_clock(self):
        self.assert_main_sleeps("ptrace", "wall")

    def test_off_cpu(self):
        need_ebpf()
        self.assert_main_sleeps("ebpf", "off-cpu")


class Approximation(unittest.TestCase):
    def innermost(self, modes, *flags):
        samples, _ = record(java(ALWAYS, C2, "-Xbatch", *flags, "Chains", natives(), 200))
        stacks = [own_frames(sample, "Chains") for sample in of_thread(samples, "inlining")]
        return [frames for frames in stacks if frames and frames[0]["mode"] in modes]

    @statistical
    def test_only_the_innermost_frame_is_approximate(self):
        stacks = self.innermost({"compiled", "inlined"})
        share_within(sum("approximate" in frames[0] for frames in stacks) / len(stacks), low=0.5)
        for frames in stacks:
            callers = [frame for frame in frames if frame["address"] != frames[0]["address"]]
            self.assertFalse([frame for frame in callers if "approximate" in frame])

    def test_the_flag_mends_it(self):
        stacks = self.innermost({"inlined"}, *EXACT)
        self.assertGreater(sum("approximate" not in s[0] for s in stacks), 0.95 * len(stacks))


class Reports(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.path = scratch() / "chains.usp"
        unspool("record", "-o", cls.path, "--", *java(ALWAYS, C1, "Chains", natives(), 150))

    def test_folded_stacks_have_java_names(self):
        folded = unspool("report", self.path, "-f", "folded").stdout
        self.assertRegex(
            folded, f"(?m)^{ODD_NAME};.*;call_stub;Chains.Runner.run;.*Chains.größe𠮷;"
        )

    def test_page_knows_the_kind(self):
        self.assertRegex(
            unspool("report", self.path, "-f", "html").stdout, r'"Chains.spin",.*"java"'
        )

    def test_no_inline_leaves_physical_frames(self):
        frames = [f for s in report(self.path, "--no-inline") for f in own_frames(s, "Chains")]
        self.assertTrue(frames)
        self.assertFalse([f for f in frames if f["inlined"] or "line" in f or "approximate" in f])

    def test_no_symbols_leaves_the_kind(self):
        frames = [f for s in report(self.path, "--no-symbols") for f in s["frames"]]
        self.assertIn("java", {frame["kind"] for frame in frames})
        self.assertFalse([frame for frame in frames if "function" in frame])
