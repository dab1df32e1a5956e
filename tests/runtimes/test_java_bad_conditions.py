"""A JVM that frees its code, one that ends suddenly, and one that is not understood."""

import bisect
import itertools
import os
import re
import signal
import subprocess
import time
import unittest
import zipfile
from collections import Counter
from pathlib import Path

from chains import started
from jdks import (
    ALWAYS,
    altered_jdk,
    classes,
    for_each_jdk,
    java,
    long_term_only,
    natives,
    of_thread,
    own_frames,
    record,
)
from parked import ready, wait_until
from support import (
    UNSPOOL,
    build,
    enough,
    full_only,
    functions,
    need_ebpf,
    need_perf_events,
    once,
    report,
    scratch,
    share_within,
    statistical,
    unspool,
)

CRAMPED = "-XX:ReservedCodeCacheSize=8m", "-Xbatch", "-XX:+UseSerialGC", "-Xmx32m"
# Sweepers wait until the cache is nearly full, and this leaves little of it.
EAGER = "-XX:+IgnoreUnrecognizedVMOptions", "-XX:StartAggressiveSweepingAt=100"
# A late reader loses a sample that falls on the way into a safepoint: see test_java_safepoints.py.
NO_TIMED_SAFEPOINTS = "-XX:+UnlockDiagnosticVMOptions", "-XX:GuaranteedSafepointInterval=0"
SLACK_NS = 3_000_000


def churn(release, *flags, program="Churn"):
    return java(release, *CRAMPED, *EAGER, *flags, program, classes(release), 100)


def record_with_unseen_end(command, *options):
    """The recorder is stopped from the JVM's first line until the JVM has ended.

    Returns the main thread's samples, the rest of the JVM's output, and the time of the stop.
    """
    path = scratch() / "unseen.usp"
    telling_its_id = "sh", "-c", 'echo $$; exec "$@"', "sh", *command
    arguments = "record", *options, "-o", path, "--", *telling_its_id
    with started(UNSPOOL, *arguments, stdin=subprocess.PIPE) as recorder:
        status = Path(f"/proc/{int(recorder.stdout.readline())}/status")
        recorder.stdout.readline()
        recorder.send_signal(signal.SIGSTOP)
        stopped_ns = time.monotonic_ns()
        print(file=recorder.stdin, flush=True)
        wait_until(lambda: re.search(r"zombie.*Threads:\t1\n", status.read_text(), re.DOTALL))
        recorder.send_signal(signal.SIGCONT)
        output = recorder.stdout.read()
        assert recorder.wait(60) == 0
    return of_thread(report(path), "main"), output, stopped_ns


class Churning:
    def setUp(self):
        need_perf_events()

    def assert_names_are_of_their_time(self, samples, log, root="Churn.main"):
        """Returns the numbers of the classes that were found at each address of compiled code."""
        lives = [tuple(map(int, line.split())) for line in log.splitlines()]
        starts, ends = [life[1] for life in lives], [life[2] for life in lives]
        tenants = {}
        for sample in samples:
            first = 1 + bisect.bisect(ends, sample["time_ns"] - SLACK_NS)
            last = bisect.bisect(starts, sample["time_ns"] + SLACK_NS)
            for frame in own_frames(sample, "Made"):
                numbers = set(map(int, re.findall(r"\d{6}", frame["function"] + frame["file"])))
                self.assertEqual(len(numbers), 1, frame)
                (number,) = numbers
                self.assertTrue(first <= number <= last, (first, last, sample))
                if frame["mode"] == "compiled":
                    tenants.setdefault(int(frame["address"], 16) // 256, set()).add(number)
            if sample["end"] == "root" and own_frames(sample, "Made"):
                self.assertIn(root, functions(sample), sample)
        return tenants


@for_each_jdk(globals())
@long_term_only
class FreedCode(Churning):
    @statistical
    def test_reused_code_has_its_own_name(self):
        samples, done = record(churn(self.release))
        main = of_thread(samples, "main")
        tenants = self.assert_names_are_of_their_time(main, done.stdout)
        enough([each for each in tenants.values() if len(each) > 1], what="reused addresses")
        names = {name for sample in main for name in functions(sample)}
        enough([name for name in names if "Deoptimization::" in (name or "")], what="deoptimisers")
        # Only a race with the sweeper is luck. A stack that ends for another reason is not.
        ends = Counter(sample["end"] for sample in main)
        self.assertGreater(ends["root"] + ends["code-replaced"], 0.9 * len(main), ends)
        least = 0.95 if "ebpf engine" in done.stderr else 0.9  # only eBPF can read each one at once
        share_within(ends["root"] / len(main), low=least, what="the share of whole stacks")

    def assert_callers_match(self, samples):
        self.assertTrue(any(own_frames(sample, "Swapped.work") for sample in samples))
        for sample in samples:
            names = [frame["function"] for frame in own_frames(sample, "Swap")]
            letters = {name[-1] for name in names if re.search(r"\.(work|call)[AB]$", name)}
            self.assertLessEqual(len(letters), 1, names)
            self.assertEqual(len(set(names)), len(names), names)

    def swap(self, how):
        agent = scratch() / "agent.jar"
        with zipfile.ZipFile(agent, "w") as jar:
            jar.writestr(
                "META-INF/MANIFEST.MF", "Premain-Class: Swap\nCan-Redefine-Classes: true\n"
            )
        flags = "-Xint", "-Xmx16m", "-XX:+UseSerialGC", f"-javaagent:{agent}"
        return java(self.release, *flags, "Swap", classes(self.release), how)

    def test_a_class_in_the_place_of_another(self):
        self.assert_callers_match(record(self.swap("unload"))[0])

    def test_a_redefined_class(self):
        self.assert_callers_match(record(self.swap("redefine"))[0])

    @full_only
    @statistical
    def test_a_late_reader_gives_no_name_rather_than_another(self):
        path = scratch() / "late.usp"
        # Only one sample in twenty is in a made class, and is read while that still exists.
        command = UNSPOOL, "record", "-F", "1499", "-o", path, "--", *churn(self.release)
        with started(*command) as recorder:
            while recorder.poll() is None:
                time.sleep(0.3)
                recorder.send_signal(signal.SIGSTOP)
                time.sleep(0.45)
                recorder.send_signal(signal.SIGCONT)
            log = recorder.stdout.read()
            self.assertEqual(recorder.wait(60), 0)
        main = of_thread(report(path), "main")
        self.assert_names_are_of_their_time(main, log)
        enough([sample for sample in main if own_frames(sample, "Made")], what="named samples")
        ends = Counter(sample["end"] for sample in main)
        self.assertIn("code-replaced", ends)
        self.assertLess(ends["bad-return-address"], 0.005 * len(main), ends)

    @full_only
    def test_a_class_in_the_place_of_another_just_before_the_end(self):
        need_ebpf()
        for engine, mode in itertools.product(("ebpf", "perf"), ("-Xint", "-Xbatch")):
            with self.subTest(engine=engine, mode=mode):
                flags = mode, "-XX:+UseSerialGC", "-XX:CompileCommand=dontinline,*::applyAsInt"
                command = java(self.release, *flags, "Parting", classes(self.release))
                main, log, _ = record_with_unseen_end(command, "--engine", engine, "-F", "499")
                self.assert_names_are_of_their_time(main, log, "Parting.main")
                self.assertTrue(any(own_frames(sample, "Made000003") for sample in main))
                gone = [sample for sample in main if sample["end"] == "process-gone"]
                self.assertTrue(gone)
                if (engine, mode) == ("ebpf", "-Xint"):  # a permanent class keeps its name
                    self.assertTrue(any("Parting.run" in functions(sample) for sample in gone))


@full_only
class FreedCodeOnOneJdk(Churning, unittest.TestCase):
    def test_the_header_of_freed_code_is_not_believed(self):
        samples, done = record(churn(8, program="Scribble"), "-F", "4999")
        main = of_thread(samples, "main")
        self.assertTrue(self.assert_names_are_of_their_time(main, done.stdout))
        # A compiled loop goes with the class that it calls, and the next takes its place at once.
        loops = [
            sample
            for sample in main
            if any(frame["mode"] == "compiled" for frame in own_frames(sample, "Churn.main"))
        ]
        self.assertTrue(loops)
        self.assertEqual([sample for sample in loops if sample["end"] == "bad-return-address"], [])

    def test_an_adapter_in_the_place_of_freed_code_does_not_lend_its_name(self):
        path = scratch() / "displaced.usp"
        flags = *CRAMPED, "-XX:CompileCommand=compileonly,*Spin::*"
        command = "record", "-o", path, "--", *java(21, *flags, "Displace", classes(21))
        with started(UNSPOOL, *command, stdin=subprocess.PIPE) as recorder:
            self.assertEqual(recorder.stdout.readline(), "ready\n")
            recorder.send_signal(signal.SIGSTOP)
            print(file=recorder.stdin, flush=True)
            start, end = map(int, recorder.stdout.readline().split())
            recorder.send_signal(signal.SIGCONT)
            time.sleep(1)  # the JVM must live until the samples have been read
            recorder.stdin.close()
            self.assertEqual(recorder.wait(60), 0)
        main = of_thread(report(path), "main")
        spinning = [each for each in main if start + SLACK_NS < each["time_ns"] < end - SLACK_NS]
        self.assertEqual({sample["end"] for sample in spinning}, {"code-replaced"})
        self.assertFalse([each for each in spinning if "I2C/C2I adapters" in functions(each)])

    @once
    @statistical
    def test_collections_stand_for_unloadings_without_perf_data(self):
        need_ebpf()
        samples, done = record(churn(21, "-XX:-UsePerfData"), "--engine", "ebpf")
        main = of_thread(samples, "main")
        self.assertTrue(self.assert_names_are_of_their_time(main, done.stdout))
        ends = Counter(sample["end"] for sample in main)
        share_within(ends["root"] / len(main), low=0.9, what="the share of whole stacks")


@full_only
class Ending(unittest.TestCase):
    def test_a_killed_jvm_keeps_its_names(self):
        need_perf_events()
        command = "timeout", "-s", "KILL", "1.5", *java(ALWAYS, "Clock", 60000)
        for engine in "auto", "perf", "ptrace":
            with self.subTest(engine):
                path = scratch() / "killed.usp"
                unspool("record", "--engine", engine, "-o", path, "--", *command, status=None)
                main = [s for s in of_thread(report(path), "main") if s["end"] != "no-user-stack"]
                last = main[-len(main) // 4 :]
                whole = [s for s in last if s["end"] == "root" and "Clock.main" in functions(s)]
                self.assertGreaterEqual(len(whole), max(len(last) - 2, 10))

    def test_counts_from_the_kernel_vouch_for_samples_that_are_read_after_the_end(self):
        need_ebpf()
        spin = "-XX:+UseSerialGC", "-Xbatch", "Lingering"
        main, output, stopped_ns = record_with_unseen_end(java(ALWAYS, *spin), "--engine", "ebpf")
        late = [sample for sample in main if stopped_ns + 2e8 < sample["time_ns"] < int(output)]
        whole = [s for s in late if s["end"] == "root" and "Lingering.main" in functions(s)]
        # The code of a safepoint has not been met before.
        self.assertGreaterEqual(len(whole), max(len(late) - 2, 10))

    @once
    def test_an_end_while_its_tables_are_read_is_not_blamed_on_them(self):
        """Each try reads three tables. The first try comes too early, and is never told of."""
        need_ebpf()
        killer = build("kill_at_read.c", "-shared", "-fPIC")
        options = "--engine", "ebpf", "-F", "1999", "-o", "/dev/null"
        statuses = []
        for table in 2, 3, 5, 6:
            environment = {**os.environ, "LD_PRELOAD": killer, "KILL_AT": str(table)}
            command = "record", *options, "--", *java(ALWAYS, "Clock", 300)
            done = unspool(*command, env=environment, status=None)
            self.assertNotIn("not understood", done.stderr)
            statuses.append(done.returncode)
        self.assertIn(128 + signal.SIGKILL, statuses)


@full_only
class FirstSamples(unittest.TestCase):
    def test_the_stubs_that_probe_the_cpu_lack_no_frames(self):
        """eBPF has them read at once, which is before the JVM can be understood."""
        need_ebpf()
        for _ in range(5):
            # A JVM that ends at once may be gone before it has been read, and then does lack them.
            samples, done = record(java(ALWAYS, "Clock", 300), "--engine", "ebpf", "-F", "1999")
            self.assertNotIn("runtime-frames-missing", {sample["end"] for sample in samples})
            self.assertNotIn("Java frames", done.stderr)

    @statistical
    def test_those_before_the_first_reading_are_not_trusted(self):
        """A JVM that has freed code may have done so since, however recent they are."""
        need_perf_events()
        path = scratch() / "early.usp"
        command = java(ALWAYS, *CRAMPED, *EAGER, "Settled", classes(ALWAYS))
        held_back = "sh", "-c", 'echo; read line; exec "$@"', "sh", *command
        options = "-F", "99", "-o", path, "--", *held_back
        with started(UNSPOOL, "record", *options, stdin=subprocess.PIPE) as recorder:
            recorder.stdout.readline()
            recorder.send_signal(signal.SIGSTOP)
            print(file=recorder.stdin, flush=True)
            self.assertEqual(recorder.stdout.readline(), "ready\n")
            print(file=recorder.stdin, flush=True)
            time.sleep(0.2)
            resumed_ns = time.monotonic_ns()
            recorder.send_signal(signal.SIGCONT)
            time.sleep(1)
            recorder.communicate("\n", 60)
        samples = of_thread(report(path), "spinner")
        early = [sample for sample in samples if sample["time_ns"] < resumed_ns]
        self.assertEqual([sample for sample in early if own_frames(sample, "Settled")], [])
        enough([sample for sample in early if sample["end"] == "code-replaced"])
        enough([sample for sample in samples if own_frames(sample, "Settled.farSpin")])

    def test_those_after_attaching_are_named(self):
        """The perf engine reads them last at a low rate, as its buffer is slow to fill."""
        need_perf_events()
        path = scratch() / "attached.usp"
        for engine in "auto", "perf":
            command = java(
                ALWAYS, "-XX:+UseSerialGC", *NO_TIMED_SAFEPOINTS, "Settled", classes(ALWAYS)
            )
            with self.subTest(engine), ready(*command) as target:
                options = "--engine", engine, "-F", "99", "-d", "1.5", "-o", path
                with started(UNSPOOL, "record", *options, "-p", str(target.pid)) as recorder:
                    # It starts its second thread once it has attached.
                    wait_until(lambda: len(os.listdir(f"/proc/{recorder.pid}/task")) > 1)
                    print(file=target.stdin, flush=True)
                    self.assertEqual(recorder.wait(60), 0)
                samples = of_thread(report(path), "spinner")
                self.assertEqual({sample["end"] for sample in samples}, {"root"})
                self.assertIn("Settled.farSpin", functions(samples[-1]))

    def test_those_while_attaching_are_named(self):
        need_perf_events()
        path = scratch() / "attaching.usp"
        flags = *CRAMPED, *EAGER, *NO_TIMED_SAFEPOINTS
        with ready(*java(ALWAYS, *flags, "Settled", classes(ALWAYS))) as target:
            print(file=target.stdin, flush=True)
            time.sleep(0.3)
            for engine in "auto", "perf":
                unspool("record", "--engine", engine, "-d", "0.3", "-o", path, "-p", target.pid)
                ends = {sample["end"] for sample in of_thread(report(path), "spinner")}
                self.assertEqual(ends, {"root"}, engine)


class UnknownLayout(unittest.TestCase):
    WARNING = r"no Java frames from \S+/libjvm.so: .*not understood.* CodeHeap::_segmap"

    @classmethod
    def setUpClass(cls):
        """A JDK whose tables give one member another name."""
        cls.java = altered_jdk(ALWAYS, lambda image: image.replace(b"_segmap\0", b"_segmaq\0"))

    def command(self, *arguments):
        return [self.java, *java(ALWAYS, *arguments)[1:]]

    def test_record(self):
        samples, done = record(self.command("Clock", 500))
        self.assertEqual(len(re.findall(self.WARNING, done.stderr)), 1, done.stderr)
        self.assertFalse([sample for sample in samples if own_frames(sample, "")])
        self.assertTrue(any("os::javaTimeMillis()" in functions(sample) for sample in samples))

    def test_stack(self):
        with ready(*self.command("Parked", natives())) as target:
            done = unspool("stack", "-p", target.pid, status=None)
        self.assertEqual(len(re.findall(self.WARNING, done.stderr)), 1, done.stderr)
        self.assertIn("Unsafe_Park", done.stdout)
