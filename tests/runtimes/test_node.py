"""What is particular to Node. test_scripts.py has what it shares with Python and Ruby."""

import itertools
import re
import shutil
import struct
import unittest
from collections import Counter
from pathlib import Path

from patching import patched
from script_truths import assert_chains
from scripts import CHAINS, NODE, OTHERS, during, own_frames, record, spans, verdicts
from support import (
    PROGRAMS,
    ROOT,
    build,
    enough,
    full_only,
    functions,
    need_ebpf,
    once,
    run,
    scratch,
    share_within,
    statistical,
)

EBPF = "--engine", "ebpf", "-F", "997"
PTRACE = "--engine", "ptrace", "-F", "499"
NODES = {runtime.version[0]: runtime for runtime in OTHERS if runtime.kind == "js"}
WITH_MAGLEV = 24, 25, 26


def library_of(runtime):
    """The libnode that the program is linked with, or None."""
    found = re.search(r"=> (\S+/libnode\S+)", run("ldd", runtime.path).stdout)
    return found and ROOT / found[1]


def marked_calls(program):
    """By mark: the function, and its lines."""
    found = {}
    for number, text in enumerate(program.read_text().splitlines(), 1):
        if mark := re.search(r"(?://|/\*) @(\w+)(?: (\w+))?", text):
            found.setdefault(mark[1], (mark[2] or mark[1], []))[1].append(number)
    return found


def script_frames(sample):
    return [frame for frame in sample["frames"] if frame["kind"] == "js"]


def frames_in(program, sample):
    """Those of the program and those that are unknown, outermost first."""
    return [
        frame
        for frame in reversed(script_frames(sample))
        if frame.get("file") == str(program) or "function" not in frame
    ]


def names_of(frames):
    return [frame.get("function") for frame in frames]


def judge(expected, frames):
    """Compares frames with a chain. A frame that is unknown or approximate is never wrong."""
    for index, (frame, (name, lines)) in enumerate(zip(frames, expected, strict=False)):
        is_on_the_way = index == len(frames) - 1 < len(expected) - 1
        if frame.get("function") != name or not (is_on_the_way or frame.get("line") in lines):
            return "wrong" if "function" in frame and not frame.get("approximate") else "unsure"
    if len(frames) > len(expected):
        return "wrong" if all(names_of(frames)) else "unsure"
    return "leaf" if len(frames) == len(expected) else "on the way"


@full_only
class Tiers(unittest.TestCase):
    def modes(self, runtime, *flags):
        need_ebpf()
        scenarios = "plain", "alternating", "resuming"
        samples, done = record(runtime.command(0.25, *scenarios, flags=flags), *EBPF)
        assert_chains(self, runtime, samples, done.stdout, scenarios, share=0.97)
        frames = [frame for sample in samples for frame in own_frames(runtime, sample)]
        return Counter((frame.get("mode"), frame.get("tier")) for frame in frames)

    def check_tiers(self, runtime):
        found = self.modes(
            runtime, "--max-optimized-bytecode-size=0", "--no-sparkplug", "--no-maglev"
        )
        self.assertEqual({mode for mode, _ in found} - {None}, {"interpreted"})
        found = self.modes(runtime, "--always-sparkplug", "--no-opt", "--no-maglev")
        share_within(found["compiled", 1] / found.total(), low=0.5)
        # Not --always-turbofan, which compiles before there is any feedback to inline by.
        is_new = runtime.version >= (22,)
        early = "--invocation-count-for-turbofan=10" if is_new else "--interrupt-budget=1000"
        found = self.modes(runtime, early, "--no-maglev")
        enough(found["inlined", 3], 101, "inlined frames")

    @statistical
    def test_interpreted_baseline_and_optimised(self):
        self.check_tiers(NODE)

    @once
    @statistical
    def test_in_newer_releases(self):
        for release in 22, *WITH_MAGLEV:
            with self.subTest(release):
                self.check_tiers(NODES[release])

    @once
    @statistical
    def test_maglev(self):
        for release in WITH_MAGLEV:
            with self.subTest(release):
                flags = "--max-lazy", "--no-turbofan", "--invocation-count-for-maglev=2"
                enough(self.modes(NODES[release], *flags)["inlined", 2], 101, "inlined frames")

    @once
    @statistical
    def test_ptrace_in_newer_releases(self):
        for release in WITH_MAGLEV:
            with self.subTest(release):
                samples, done = record(NODES[release].command(0.2, *CHAINS), *PTRACE)
                assert_chains(self, NODES[release], samples, done.stdout)

    @statistical
    def test_a_caller_that_is_deoptimised_keeps_its_line(self):
        program = PROGRAMS / "scripts/deoptimised.cjs"
        calls = marked_calls(program)
        for runtime, compiler, tier in (
            (NODE, "Turbofan", 3),
            (NODES[26], "Turbofan", 3),
            (NODES[26], "Maglev", 2),
        ):
            with self.subTest(release=runtime.version, compiler=compiler):
                command = runtime.path, "--allow-natives-syntax", program, compiler
                samples, _ = record(command, *PTRACE)
                stacks = [frames_in(program, each) for each in samples if each["end"] == "root"]
                found = [stack[1:3] for stack in stacks if "leaf" in names_of(stack)]
                found = [callers for callers in found if callers[0].get("tier") == tier]
                enough(found, 20)
                for callers in found:
                    self.assertEqual(judge([calls["outer"], calls["inner"]], callers), "leaf")

    @once
    @statistical
    def test_the_initialisers_of_a_class(self):
        script = """function spin(n = 0) { while (n < 1e8) n++; }
            class First { static a = spin(); b = spin(); }
            class Second { a = spin(); static b = spin(); }
            new First(), new Second();"""
        expected = {
            (name, line)
            for name in ("<static_initializer>", "<instance_members_initializer>")
            for line in (2, 3)
        }
        for release in 24, 26:
            with self.subTest(release):
                samples, _ = record([NODES[release].path, "-e", script], *PTRACE)
                found = {
                    (caller.get("function"), caller.get("line"))
                    for sample in samples
                    for callee, caller in itertools.pairwise(script_frames(sample))
                    if callee.get("function") == "spin"
                }
                self.assertEqual(found - expected, set())
                enough(found, len(expected), "initialisers")


@once
@full_only
class Deployed(unittest.TestCase):
    def check_cluster(self, runtime, engine):
        program = PROGRAMS / "scripts/cluster.cjs"
        calls = marked_calls(program)
        # An async function or generator that has been resumed has no caller in the script.
        chains = [
            [calls[mark] for mark in (first, "render", "rows", "leaf")]
            for first in ("begin", "pages", "resume")
        ]
        samples, done = record([runtime.path, program, "2"], *engine)
        counts, met = Counter(), set()
        for sample in (each for span in spans(done.stdout) for each in during(span, samples)):
            frames = frames_in(program, sample)
            if not {"render", "rows", "leaf", None} & set(names_of(frames)):
                continue
            found = [judge(chain, frames) for chain in chains]
            best = min(found, key=["leaf", "on the way", "unsure", "wrong"].index)
            self.assertNotEqual(best, "wrong", frames)
            counts[best if sample["end"] == "root" else sample["end"]] += 1
            if best == "leaf":
                met.add((sample["pid"], found.index(best)))
        self.assertGreaterEqual(
            counts["leaf"] + counts["on the way"] + 2, 0.99 * counts.total(), counts
        )
        enough(counts["leaf"], 50)
        enough(met, 2 * len(chains), "chains in both workers")

    @statistical
    def test_a_cluster_with_ebpf(self):
        need_ebpf()
        for runtime in NODE, NODES[26]:
            with self.subTest(runtime.version):
                self.check_cluster(runtime, EBPF)

    @statistical
    def test_a_cluster_with_ptrace(self):
        for runtime in NODE, NODES[26]:
            with self.subTest(runtime.version):
                self.check_cluster(runtime, PTRACE)

    def check_launched(self, runtime, *launcher):
        """The launcher runs in place of the runtime's own program."""
        need_ebpf()
        scenarios = "plain", "resuming", "threads"
        for engine in EBPF, PTRACE:
            with self.subTest(engine[1]):
                samples, done = record([*launcher, *runtime.command(0.25, *scenarios)[1:]], *engine)
                assert_chains(self, runtime, samples, done.stdout, scenarios)

    @statistical
    def test_a_program_of_another_name(self):
        self.check_launched(NODE, shutil.copy(NODE.path, scratch() / "shop"))

    @statistical
    def test_a_library_of_another_name_that_a_host_opens_late(self):
        original = library_of(NODES[26])
        library = shutil.copy(original, scratch() / "engine.so")
        host = build("scripts/node_host.c", "-O2", "-ldl")
        self.check_launched(NODES[26], "env", f"LD_LIBRARY_PATH={original.parent}", host, library)


@once
@full_only
class UnknownReleases(unittest.TestCase):
    """Each runs a copy of a known release that has other numbers in some of its symbols."""

    SCENARIOS = "plain", "resuming"

    def record_as(self, runtime, release, *flags, engine=PTRACE, **symbols):
        library = library_of(runtime)
        major, minor = map(int, release.split("."))
        symbols |= {
            "_ZN2v88internal7Version6major_E": major,
            "_ZN2v88internal7Version6minor_E": minor,
        }
        changed = library
        for symbol, value in symbols.items():
            earlier, changed = changed, Path(patched(changed, symbol, struct.pack("i", value)))
            if earlier != library:
                earlier.unlink()
        self.addCleanup(changed.unlink)
        # V8 refuses a snapshot that names another release.
        real = run(runtime.path, "-p", "process.versions.v8").stdout.strip()
        claimed = release + real[len(release) :]
        changed.write_bytes(changed.read_bytes().replace(real.encode(), claimed.encode()))
        settings = f"LD_LIBRARY_PATH={library.parent}", f"LD_PRELOAD={changed}"
        command = runtime.command(0.25, *self.SCENARIOS, flags=flags)
        samples, done = record(["env", *settings, *command], *engine)
        # Node also runs native code alone, as it starts and in its other threads.
        return [each for span in spans(done.stdout) for each in during(span, samples)], done

    def assert_nothing_wrong(self, runtime, samples, done):
        for counts in verdicts(runtime, samples, done.stdout).values():
            self.assertEqual([each for each in counts if each.startswith("wrong")], [])

    def assert_no_names(self, samples):
        names = {name for sample in samples for name in names_of(script_frames(sample))}
        self.assertEqual(names - {None}, set())
        ends = Counter(sample["end"] for sample in samples)
        self.assertNotIn("root", ends)
        enough(ends["runtime-frames-missing"], 10)

    def assert_refused(self, recording, cause):
        samples, done = recording
        self.assert_no_names(samples)
        self.assertEqual(len(re.findall(r"no \w+ frames from", done.stderr)), 1, done.stderr)
        self.assertRegex(done.stderr, cause)
        whole = [sample for sample in samples if sample["end"] == "runtime-frames-missing"]
        self.assertGreaterEqual(len(whole), 0.99 * len(samples) - 1)
        for sample in whole:
            self.assertIn("node::Start(int, char**)", functions(sample), sample)

    @statistical
    def test_one_whose_layout_passes_gives_whole_chains(self):
        need_ebpf()
        # The tables of positions of these two differ, which the trial has to find out.
        for runtime, engine in (NODES[22], PTRACE), (NODES[26], EBPF):
            with self.subTest(runtime.version):
                samples, done = self.record_as(runtime, "99.6", "--no-maglev", engine=engine)
                assert_chains(self, runtime, samples, done.stdout, self.SCENARIOS)
                self.assertRegex(done.stderr, r"V8 99\.6 in .* not a known release: its layout was")

    @statistical
    def test_its_maglev_frames_are_approximate(self):
        runtime = NODES[26]
        samples, done = self.record_as(runtime, "99.6", "--no-turbofan")
        self.assert_nothing_wrong(runtime, samples, done)
        frames = [
            frame for sample in samples for frame in script_frames(sample) if frame.get("tier") == 2
        ]
        self.assertEqual([frame for frame in frames if not frame.get("approximate")], [])
        enough(frames, 50, "frames")

    @statistical
    def test_tables_that_are_elsewhere_cost_only_the_lines(self):
        runtime = NODES[26]
        moved = {r"v8dbg_class_BytecodeArray__wrapper__\w+": 24}
        samples, done = self.record_as(runtime, "99.6", **moved)
        self.assertRegex(done.stderr, "its names were checked.* lines are approximate")
        frames = [
            frame
            for sample in samples
            for frame in own_frames(runtime, sample)
            if "line" in frame and frame["kind"] == "js"
        ]
        self.assertEqual([frame for frame in frames if not frame.get("approximate")], [])
        enough(names_of(frames).count("leaf"), 20)

    @statistical
    def test_inlined_calls_that_are_elsewhere_give_no_wrong_frame(self):
        runtime = NODES[26]
        flags = "--no-maglev", "--invocation-count-for-turbofan=10"
        recording = self.record_as(
            runtime, "99.6", *flags, v8dbg_DeoptimizationDataInliningPositionsIndex=0
        )
        self.assert_nothing_wrong(runtime, *recording)

    @statistical
    def test_one_whose_names_are_elsewhere_is_refused(self):
        recording = self.record_as(NODES[26], "99.6", v8dbg_scopeinfo_idx_first_vars=7)
        self.assert_refused(recording, r"its V8 99\.6 is not a known release, and the names")

    @statistical
    def test_one_whose_sources_are_elsewhere_names_nothing_and_says_so(self):
        samples, done = self.record_as(NODES[26], "99.6", v8dbg_class_Script__source__Object=16)
        self.assert_no_names(samples)
        self.assertRegex(done.stderr, r"V8 99\.6 .*not a known release.* found in their source")

    @statistical
    def test_one_whose_symbols_contradict_the_reader_is_refused(self):
        recording = self.record_as(NODES[26], "99.6", v8dbg_off_fp_function=-24)
        self.assert_refused(recording, r"its V8 99\.6 has an unexpected v8dbg_off_fp_function")

    @statistical
    def test_an_older_one_is_refused(self):
        self.assert_refused(self.record_as(NODES[26], "10.1"), r"it has V8 10\.1, which is older")

    @statistical
    def test_one_that_is_refused_is_named_by_its_perf_map(self):
        flags = "--perf-basic-prof", f"--logfile={scratch()}/log", "--no-logfile-per-isolate"
        samples, _ = self.record_as(NODES[26], "10.1", *flags)
        enough(samples, 20)
        for pid in {sample["pid"] for sample in samples}:
            Path(f"/tmp/perf-{pid}.map").unlink()
        program = NODES[26].program.name
        named = [s for s in samples if any(program in (name or "") for name in functions(s))]
        share_within(len(named) / max(len(samples), 1), low=0.5)

    @statistical
    def test_a_v8_that_is_built_otherwise(self):
        recording = self.record_as(NODES[26], "14.6", v8dbg_TaggedSize=4)
        self.assert_refused(recording, r"its V8 14\.6 compresses")
