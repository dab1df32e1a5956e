"""What is particular to Node. test_scripts.py has what it shares with Python and Ruby."""

import re
import struct
import unittest
from collections import Counter

from patching import patched
from script_truths import assert_chains
from scripts import NODE, OTHERS, own_frames, record
from support import ROOT, enough, full_only, need_ebpf, once, run, share_within, statistical

EBPF = "--engine", "ebpf", "-F", "997"
NODES = {runtime.version[0]: runtime for runtime in OTHERS if runtime.kind == "js"}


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
        found = self.modes(runtime, "--always-turbofan", "--no-maglev")
        enough(found["inlined", 3], 101, "inlined frames")

    @statistical
    def test_interpreted_baseline_and_optimised(self):
        self.check_tiers(NODE)

    @once
    @full_only
    @statistical
    def test_in_newer_releases(self):
        for runtime in (NODES[22], NODES[24]):
            with self.subTest(runtime.version):
                self.check_tiers(runtime)
        found = self.modes(
            NODES[24], "--max-lazy", "--no-turbofan", "--invocation-count-for-maglev=2"
        )
        enough(found["inlined", 2], 101, "inlined frames")


class BadConditions(unittest.TestCase):
    def assert_native_with_one_warning(self, command, warning):
        samples, done = record(command, "--engine", "ptrace")
        self.assertNotIn("js", {frame["kind"] for sample in samples for frame in sample["frames"]})
        self.assertEqual(len(re.findall(r"no \w+ frames from", done.stderr)), 1, done.stderr)
        self.assertRegex(done.stderr, warning)

    @full_only
    def test_a_v8_that_is_built_otherwise(self):
        holders = re.findall(r"=> (\S+/libnode\S+)", run("ldd", NODE.path).stdout)
        changed = patched(ROOT / [*holders, NODE.path][0], "v8dbg_TaggedSize", struct.pack("i", 4))
        node = ["env", f"LD_PRELOAD={changed}", NODE.path] if holders else [changed]
        self.assert_native_with_one_warning([*node, "-e", "0"], r"its V8 \d+\.\d+ compresses")
