"""Unspool on an arm64 kernel, with aarch64 and armhf programs, and their files read here."""

import functools
import shutil
import unittest

import fibers
import parked
from guests import folder_with, run_in_guest
from support import ROOT, build, full_only, json_lines, once, report, run
from test_corpus import faults, findings_of, functions
from test_i386 import MODES, MixedTest

GUEST_ROOT = ROOT / "build-tools/foreign/guest-arm64/root"
TARGETS = {
    "aarch64": ("aarch64-linux-gnu-gcc", "-mbranch-protection=standard"),
    "arm": ("arm-linux-gnueabihf-gcc", "-funwind-tables"),
}
SCRIPT = f"""
set -e
export LD_LIBRARY_PATH=/mnt SECONDS_TO_SPIN=0.4
both='./chain-aarch64 {MODES}; ./chain-arm {MODES}'
# On one emulated CPU, a higher rate overflows the ring.
SECONDS_TO_SPIN=0.8 ./unspool record --engine perf -F 49 -o /tmp/perf.usp -- sh -c "$both"
./unspool record --engine ptrace -F 99 -o /tmp/ptrace.usp -- sh -c "$both"
perf record -q -N -F 99 --call-graph dwarf,32768 -o /tmp/perf.data sh -c "$both"
for target in aarch64 arm; do
    ./check_samples ./marked-$target >samples-$target.txt 2>&1 && echo right >>samples-$target.txt
    ./unspool verify -f jsonl -o switches-$target.jsonl --start run -- \\
        ./fibers-$target swapcontext setcontext crash 2 || true
    (ulimit -c unlimited; ulimit -s 512; exec ./parked-$target /mnt/plugin-$target fault) || true
    mv /tmp/core /tmp/core-$target
    mkfifo /tmp/in-$target /tmp/out-$target
    ./parked-$target /mnt/plugin-$target wait </tmp/in-$target >/tmp/out-$target &
    exec 3>/tmp/in-$target 4</tmp/out-$target
    read -r line <&4
    ./unspool stack -p $! -f jsonl >live-$target.jsonl || true
    exec 3>&-
    wait $!
done
for file in perf.usp ptrace.usp perf.data core-aarch64 core-arm; do
    dd if=/tmp/$file of=$file bs=1M 2>/dev/null
done
"""


@functools.cache
def share():
    """The folder that the guest has had as /mnt."""
    if not GUEST_ROOT.exists():
        raise unittest.SkipTest("needs scripts/guest")
    folder = folder_with("unspool", "libunspool.so.0", "tests/tools/check_samples")
    for target, (compiler, flag) in TARGETS.items():
        for name, path in {
            "chain": build("chain.c", "-O2", "-g", flag, compiler=compiler),
            "fibers": fibers.program(flag, compiler=compiler),
            "marked": build("marked_chain.c", "-O2", flag, compiler=compiler),
            "parked": parked.program(flag, compiler=compiler),
            "plugin": parked.plugin(flag, compiler=compiler),
        }.items():
            shutil.copy(path, folder / f"{name}-{target}")
    run_in_guest(folder, SCRIPT)
    run("cp", "-a", "--parents", "lib", "usr/lib/debug", folder.parent, cwd=GUEST_ROOT)
    return folder


def sysroot():
    return "--sysroot", share().parent


@full_only
@once
class Sources(MixedTest, parked.ParkedTest):
    def assert_both(self, samples):
        for target in TARGETS:
            with self.subTest(target):
                self.assert_complete(samples, f"/mnt/chain-{target}")

    def test_a_recording_by_perf_events(self):
        self.assert_both(report(share() / "perf.usp"))

    def test_a_recording_by_ptrace(self):
        self.assert_both(report(share() / "ptrace.usp"))

    def test_a_perf_data_is_read_here(self):
        self.assert_both(report(share() / "perf.data", *sysroot(), status=None))

    def test_the_kernels_cores_are_read_here(self):
        for target in TARGETS:
            threads = parked.stacks("--core", share() / f"core-{target}", *sysroot())
            self.assert_threads(threads, parked.CRASHED)
            self.assert_inlined_call_has_its_line(threads)

    def test_a_running_process(self):
        for target in TARGETS:
            threads = json_lines((share() / f"live-{target}.jsonl").read_text())
            self.assert_threads(threads, parked.WAITING)

    def test_every_instruction_of_a_switch_of_contexts(self):
        for target in TARGETS:
            findings = json_lines((share() / f"switches-{target}.jsonl").read_text())
            self.assertEqual(findings[0]["live"]["wrong"] + findings[0]["sample"]["wrong"], 0)
            for name in "swapcontext", "setcontext", "getcontext", "switch_stacks", "task":
                line = functions(findings)[name]
                self.assertEqual(line["live"]["exact"], line["instructions"], faults(findings))

    def test_the_library_on_real_samples_of_each_abi(self):
        for target in TARGETS:
            self.assertRegex((share() / f"samples-{target}.txt").read_text(), r"right\n$")


@full_only
@once
class Verify(unittest.TestCase):
    def findings(self, name, *arguments):
        return findings_of(name, arguments=arguments, options=("--start", "main"))

    def assert_exact_but_for_longjmp(self, findings):
        self.assertGreater(findings[0]["instructions"], 1500)
        self.assertLess(findings[0]["sample"]["short"], 12)
        self.assertLess(findings[0]["sample"]["wrong"], 3)
        for line in findings:
            if line["type"] == "module" and line["module"] == "/mnt/program":
                self.assertEqual(line["sample"]["exact"], line["instructions"], faults(findings))

    def test_aarch64(self):
        for name in "aarch64 gcc -O2", "signed clang -O2":
            with self.subTest(name):
                self.assert_exact_but_for_longjmp(self.findings(name))

    def test_arm(self):
        for name in "arm ARM", "arm Thumb, EXIDX":
            with self.subTest(name):
                self.assert_exact_but_for_longjmp(self.findings(name))

    def test_a_throw_on_arm_is_never_wrong(self):
        findings = self.findings("arm C++")
        self.assertIn("_Unwind_Resume", functions(findings))
        for view in "live", "sample":
            self.assertEqual(findings[0][view]["wrong"], 0, faults(findings))

    def test_signed_handlers_children_and_threads(self):
        modes = "nested", "restart", "null", "children", "thread"
        findings = self.findings("signed signals, threads", *modes)
        self.assert_exact_but_for_longjmp(findings)
        self.assertIn("__kernel_rt_sigreturn", functions(findings))
