"""HotSpot on aarch64: JDK 8's instructions in a mock, and Debian's JDK 17 in the guest."""

import shutil
import signal
import unittest
from collections import Counter

from guests import folder_with, run_in_guest
from java_truths import Agreement, Chains, assert_pass_through_stubs, dumped_threads, in_clock_loop
from jdks import ALWAYS, RULES, UTF_8, classes, natives
from parked import stacks
from support import (
    PROGRAMS,
    allow_cores,
    build,
    full_only,
    functions,
    json_lines,
    need,
    once,
    report,
    run,
    scratch,
)

COMPILER = "aarch64-linux-gnu-gcc"
SYSROOT = "/usr/aarch64-linux-gnu"
LOOP_LENGTH = 17
PLT_ENTRY_LENGTH = 4
CALLERS = ["Clock.loop", "Clock.main", "call_stub", "run_mock_jvm", "main"]


class Jdk8(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        need(COMPILER, "qemu-aarch64")
        cls.folder = scratch()
        (cls.folder / "core").mkdir()  # in the way of the emulator's own
        sources = PROGRAMS / "java/mock_jvm.c", PROGRAMS / "java/mock_jvm_code.S"
        library = cls.folder / "libjvm.so"
        run(COMPILER, "-O2", "-shared", "-fPIC", "-Wl,-z,now", *sources, "-o", library)
        cls.launcher = build("java/mock_launcher.c", "-O2", library, compiler=COMPILER)

    def stopped_at(self, instruction):
        """The functions from the one that was interrupted up to main."""
        options = "-L", SYSROOT, "-E", "LD_LIBRARY_PATH=/lib", "-s", "1M"
        command = "qemu-aarch64", *options, self.launcher, instruction
        run(*command, cwd=self.folder, preexec_fn=allow_cores, status=-signal.SIGABRT, timeout=60)
        (core,) = self.folder.glob("*.core")
        (thread,) = stacks("--core", core, "--exe", self.launcher, "--sysroot", SYSROOT)
        core.unlink()
        self.assertEqual(thread["end"], "root")
        first = [frame["via"] for frame in thread["frames"]].index("signal-frame")
        names = [frame.get("function") for frame in thread["frames"][first:]]
        return names[: names.index("main") + 1]

    def test_each_instruction_of_a_loop_that_pushes_around_its_leaf_call(self):
        for instruction in range(LOOP_LENGTH):
            with self.subTest(instruction):
                self.assertEqual(self.stopped_at(instruction), CALLERS)

    def test_each_instruction_of_the_plt_entry_under_java_time_millis(self):
        for instruction in range(LOOP_LENGTH, LOOP_LENGTH + PLT_ENTRY_LENGTH):
            with self.subTest(instruction):
                expected = ["gettimeofday@plt", "os::javaTimeMillis()", *CALLERS]
                self.assertEqual(self.stopped_at(instruction), expected)


SCRIPT = f"""
set -ef
cp -r classes natives.so /tmp
java="/usr/lib/jvm/java-17-openjdk-arm64/bin/java {" ".join(RULES + UTF_8)} -cp /tmp/classes"
record() {{
    name=$1; shift
    ./unspool record -o /tmp/$name.usp "$@" >$name.out 2>$name.txt || {{ cat $name.txt; exit 1; }}
    dd if=/tmp/$name.usp of=$name.usp bs=1M 2>/dev/null
}}
# An emulated recorder can fall seconds behind, and eBPF then cuts its copies short.
record clock -F 37 -- $java -Xcomp -XX:CompileCommand=compileonly,Clock::* Clock 10000
record interpreter --engine perf -F 49 -- $java -Xint Chains /tmp/natives.so 600
record compilers --engine perf -F 49 -- $java -Xbatch Chains /tmp/natives.so 1000
record stubs --engine perf -F 99 -- $java Stubs 1500

mkfifo /tmp/input
$java -Xbatch Parked /tmp/natives.so <>/tmp/input >/tmp/said &
until grep -q ready /tmp/said; do sleep 1; done
./unspool stack -p $! -f jsonl >/tmp/parked.jsonl
kill -QUIT $!
until grep -q 'JNI global' /tmp/said; do sleep 1; done
cp /tmp/parked.jsonl /tmp/said .
"""


@once
@full_only
class Guest(Chains, Agreement, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = folder_with("unspool")
        shutil.copy(natives(COMPILER), cls.folder / "natives.so")
        shutil.copytree(classes(ALWAYS), cls.folder / "classes")
        run_in_guest(cls.folder, SCRIPT, cpus=2)

    def recording(self, name):
        samples = [s for s in report(self.folder / f"{name}.usp") if s["end"] != "no-user-stack"]
        return samples, (self.folder / f"{name}.out").read_text()

    def test_clock_loop(self):
        inside, whole = in_clock_loop(*self.recording("clock"))
        self.assertGreaterEqual(
            len(whole), max(0.99 * len(inside), 1), Counter(s["end"] for s in inside)
        )
        in_plt = [s for s in inside if (functions(s)[0] or "").endswith("@plt")]
        self.assertIn("os::javaTimeMillis()", [functions(s)[1] for s in in_plt if s in whole])

    def test_chains(self):
        for name in "interpreter", "compilers":
            with self.subTest(name):
                threads = self.assert_chains(*self.recording(name))
                self.assert_cross_to_native_and_back(threads["callbacks"])

    def test_stubs(self):
        self.assertTrue(assert_pass_through_stubs(self, self.recording("stubs")[0]))

    def test_parked_threads(self):
        threads = json_lines((self.folder / "parked.jsonl").read_text())
        self.assert_agree(threads, dumped_threads((self.folder / "said").read_text()))
