"""HotSpot on aarch64: JDK 8's instructions in a mock, and Debian's JDKs in the guest."""

import shutil
import signal
import unittest
from collections import Counter
from pathlib import Path

from guests import folder_with, run_in_guest
from java_truths import (
    Agreement,
    Chains,
    Continuations,
    assert_pass_through_stubs,
    dumped_threads,
    in_clock_loop,
)
from jdks import ALWAYS, RULES, UTF_8, classes, natives, traces_in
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
    user_frames,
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


PROLOGUE = """
set -ef
cp -r classes natives.so /tmp
mkfifo /tmp/input
record() {
    name=$1; shift
    ./unspool record -o /tmp/$name.usp "$@" >$name.out 2>$name.txt || { cat $name.txt; exit 1; }
    dd if=/tmp/$name.usp of=$name.usp bs=1M 2>/dev/null
}
# An emulated recorder can fall seconds behind, and eBPF then cuts its copies short.
perf='--engine perf'
# The emulator makes calls so slow that, once compiled, the usual loop would get 2% of the samples.
chains='-Dspin=1500 Chains /tmp/natives.so 1000'
"""
STRIPPED = 8  # Debian's libjvm.so has no .symtab in this release
CLOCK_PLTS = "gettimeofday@plt", "clock_gettime@plt"
ONLY_CLOCK = "-XX:CompileCommand=compileonly,Clock::*"
STEPS = {
    "clock": f"record clock -F 37 -- $java -Xcomp {ONLY_CLOCK} Clock 10000",
    "interpreter": "record interpreter $perf -F 49 -- $java -Xint Chains /tmp/natives.so 600",
    "compilers": "record compilers $perf -F 49 -- $java -Xbatch $chains",
    "ebpf": "record ebpf --engine ebpf -F 37 -- $java $chains",
    "ptrace": "record ptrace --engine ptrace -F 49 -- $java $chains",
    "stubs": "record stubs $perf -F 99 -- $java Stubs 1500",
    "parked": """
$java -Xbatch Parked /tmp/natives.so <>/tmp/input >/tmp/said &
until grep -q ready /tmp/said; do sleep 1; done
./unspool stack -p $! -f jsonl >/tmp/parked.jsonl
kill -QUIT $!
until grep -q 'JNI global' /tmp/said; do sleep 1; done
kill -KILL $!
cp /tmp/parked.jsonl /tmp/said .
""",
    "virtual": """
$java -Xbatch -Djdk.virtualThreadScheduler.parallelism=2 Virtual <>/tmp/input >/tmp/traces &
until grep -q fresh /tmp/traces; do sleep 1; done
sleep 1
./unspool stack -p $! -f jsonl >/tmp/virtual.jsonl
kill -KILL $!
cp /tmp/virtual.jsonl /tmp/traces .
""",
}


class Guest(Chains, Agreement):
    """Runs the `steps` on one `release`. All but JDK 17 come from Debian's unstable suite."""

    @classmethod
    def setUpClass(cls):
        cls.folder = folder_with("unspool")
        shutil.copy(natives(COMPILER), cls.folder / "natives.so")
        shutil.copytree(classes(cls.release), cls.folder / "classes")
        sid = cls.release != ALWAYS
        java = [f"/usr/lib/jvm/java-{cls.release}-openjdk-arm64/bin/java", *RULES, *UTF_8]
        java = " ".join(["chroot /sid"] * sid + java + ["-cp /tmp/classes"])
        script = "\n".join([PROLOGUE, f"java='{java}'", *(STEPS[step] for step in cls.steps)])
        run_in_guest(cls.folder, script, cpus=2, sid=sid)

    def text(self, name):
        return (self.folder / name).read_text()

    def recording(self, name):
        samples = [s for s in report(self.folder / f"{name}.usp") if s["end"] != "no-user-stack"]
        return samples, self.text(f"{name}.out")

    def test_chains(self):
        for name in {"interpreter", "compilers", "ebpf", "ptrace"} & set(self.steps):
            with self.subTest(name):
                threads = self.assert_chains(*self.recording(name))
                self.assert_cross_to_native_and_back(threads["callbacks"])

    def test_parked_threads(self):
        self.assert_agree(json_lines(self.text("parked.jsonl")), dumped_threads(self.text("said")))


class ClockLoop:
    def test_clock_loop(self):
        inside, whole = in_clock_loop(*self.recording("clock"))
        self.assertGreaterEqual(
            len(whole), max(0.99 * len(inside), 1), Counter(s["end"] for s in inside)
        )
        # The emulator may never stop in the PLT, which is why the mock stops at each instruction.
        for sample in (s for s in inside if (functions(s)[0] or "").endswith(CLOCK_PLTS)):
            self.assertEqual(Path(user_frames(sample)[1]["module"]).name, "libjvm.so", sample)
        if self.release != STRIPPED:
            self.assertTrue(any("os::javaTimeMillis()" in functions(s) for s in whole))


class Stubs:
    def test_stubs(self):
        self.assertTrue(assert_pass_through_stubs(self, self.recording("stubs")[0]))


class VirtualThreads(Continuations):
    def test_virtual_threads(self):
        traces = {name: trace for name, (trace,) in traces_in(self.text("traces")).items()}
        self.assert_whole(json_lines(self.text("virtual.jsonl")), traces)


@once
@full_only
class Guest8(Guest, ClockLoop, unittest.TestCase):
    """Without .symtab, code that is read more than 100 ms late is in doubt, so this uses ptrace."""

    release, steps = 8, ("clock", "ptrace", "parked")


@once
@full_only
class Guest11(Guest, Stubs, unittest.TestCase):
    release, steps = 11, ("compilers", "stubs", "parked")


@once
@full_only
class Guest17(Guest, ClockLoop, Stubs, unittest.TestCase):
    release, steps = 17, ("clock", "interpreter", "compilers", "stubs", "parked")


@once
@full_only
class Guest21(Guest, VirtualThreads, unittest.TestCase):
    release, steps = 21, ("compilers", "parked", "virtual")


@once
@full_only
class Guest25(Guest, Stubs, VirtualThreads, unittest.TestCase):
    release, steps = 25, ("ebpf", "stubs", "parked", "virtual")
