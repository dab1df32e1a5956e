"""`unspool stack` on a JVM, live and from its core, held to jstack."""

import contextlib
import mmap
import os
import random
import re
import signal
import struct
import subprocess
import unittest
from pathlib import Path

from chains import started
from java_truths import Agreement, Continuations, dumped_threads
from jdks import (
    ALWAYS,
    FIRST_WITH_VIRTUAL_THREADS,
    UTF_8,
    for_each_jdk,
    java,
    natives,
    own_frames,
    record,
    starts_a_thread,
    tool,
    traces_in,
)
from parked import stacks, wait_until
from support import (
    allow_cores,
    enough,
    functions,
    need_local_cores,
    need_perf_events,
    report,
    run,
    scratch,
    statistical,
    unspool,
)

SMALL = "-Xmx32m", "-XX:ReservedCodeCacheSize=16m", "-XX:CompressedClassSpaceSize=16m", "-Xss512k"


@contextlib.contextmanager
def running(release, *arguments):
    folder = scratch()
    command = java(release, *SMALL, "-Xbatch", *arguments)
    with started(*command, stdin=subprocess.PIPE, cwd=folder, preexec_fn=allow_cores) as process:
        while process.stdout.readline() not in ("ready\n", ""):
            pass  # some flags draw a warning
        process.folder = folder
        yield process


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextlib.contextmanager
def spinning(release, *flags):
    command = java(release, *SMALL, "-Djdk.virtualThreadScheduler.parallelism=2", *flags)
    folder = scratch()
    with started(
        *command, "Virtual", stdin=subprocess.PIPE, cwd=folder, preexec_fn=allow_cores
    ) as target:
        target.folder = folder
        traces = traces_in(target.stdout.readline() + target.stdout.readline())
        # On its way to C2 each loop is deoptimised, and for a moment its frame has no method.
        settled = cpu_seconds(target.pid) + 0.3
        wait_until(lambda: cpu_seconds(target.pid) > settled)
        yield target, {name: trace for name, (trace,) in traces.items()}


def core_of(process):
    need_local_cores()
    process.send_signal(signal.SIGABRT)
    process.wait(120)
    (core,) = process.folder.glob("*core*")
    return core


def jstack(release, pid):
    said = run(tool(release, "jstack"), *(f"-J{flag}" for flag in UTF_8), pid).stdout
    return dumped_threads(said)


@for_each_jdk(globals())
class Parked(Agreement):
    def test_live_and_from_a_core(self):
        with running(self.release, "Parked", natives()) as target:
            truth = jstack(self.release, target.pid)
            threads = self.assert_agree(stacks("-p", target.pid), truth)
            core = core_of(target)
        self.assert_agree(stacks("--core", core), truth)
        core.unlink()
        for thread, method in ("compiled", "Parked.middle"), ("deoptimised", "Parked$Base.call"):
            self.assertEqual(own_frames(threads[thread], method)[0]["mode"], "inlined")
        self.assertEqual(functions(threads["callbacks"]).count("Java_Parked_down"), 5)

    def test_other_layouts_of_the_heap(self):
        choices = [
            ["-XX:-UseCompressedOops", "-XX:-UseCompressedClassPointers", "-XX:-UsePerfData"]
        ]
        # With room enough that it moves no thread's name.
        z = ["-XX:+UseZGC", "-Xmx2g", "-XX:MetaspaceSize=256m", "-XX:-ZProactive"]
        choices += (
            [["-XX:+UnlockDiagnosticVMOptions", *z], ["-XX:-CompactStrings"]]
            if self.release >= 17
            else []
        )
        choices += [["-XX:+UseCompactObjectHeaders"]] if self.release >= 25 else []
        for flags in choices:
            with (
                self.subTest(flags),
                running(self.release, *flags, "Parked", natives()) as target,
            ):
                self.assert_agree(stacks("-p", target.pid), jstack(self.release, target.pid))


class OneJdk(unittest.TestCase):
    def test_text(self):
        with running(ALWAYS, "Parked", natives()) as target:
            text = unspool("stack", "-p", target.pid).stdout
            bare = unspool("stack", "-p", target.pid, "--no-symbols").stdout
        self.assertRegex(text, r"\(inlined\) +Parked.middle at Parked.java:\d+\n")
        self.assertRegex(text, r"0x\w+ Parked.farOuter at Parked.java:\d+ \(compiled\)\n")
        self.assertRegex(text, r"0x\w+ Parked.main at Parked.java:\d+ \(interpreted\)\n")
        self.assertIn("名前", text)
        self.assertNotIn("\x1b", text)
        self.assertNotIn("Parked", bare)

    def test_java_frames_beyond_native_ones_that_lead_nowhere(self):
        with running(ALWAYS, "Parked", natives(), "astray") as target:
            (thread,) = (t for t in stacks("-p", target.pid, status=None) if t["comm"] == "astray")
        self.assertEqual(thread["end"], "frames-skipped")
        first = own_frames(thread, "Parked")[0]
        self.assertEqual((first["function"], first["via"]), ("Parked.astray", "frame-anchor"))
        self.assertTrue(starts_a_thread(thread), thread)

    def test_damaged_cores(self):
        """Damage to the pages around all that the threads' stacks lead to, three steps deep."""
        with running(ALWAYS, "Parked", natives()) as target:
            core = core_of(target)
        starts = [
            int(frame["address"], 16) - 1024
            for thread in stacks("--core", core, "--no-symbols")
            for frame in thread["frames"]
            if frame["kind"] == "java"
        ]
        chance = random.Random(6)
        with core.open("r+b") as file, mmap.mmap(file.fileno(), 0) as image:
            words = words_reached(image, set(starts))
            ends = set()
            for _ in range(12):
                chosen = {at: image[at : at + 8] for at in chance.sample(words, len(words) // 50)}
                for at in chosen:
                    other = chance.choice(words)
                    image[at : at + 8] = chance.choice(
                        [image[other : other + 8], chance.randbytes(8)]
                    )
                done = unspool("stack", "--core", core, "--no-inline", status=None, timeout=60)
                self.assertIn(done.returncode, (0, 1), done.stderr)
                ends |= set(re.findall(r"\[incomplete: (\S+)\]", done.stdout))
                for at, word in chosen.items():
                    image[at : at + 8] = word
        core.unlink()
        self.assertTrue(ends)


def words_reached(image, addresses):
    """The offsets in a core of the words at the addresses, and at those that they hold."""
    (table,), (count,) = struct.unpack_from("<Q", image, 32), struct.unpack_from("<H", image, 56)
    segments = [struct.unpack_from("<8xQQ8xQ", image, table + 56 * i) for i in range(1, count)]
    found = set()
    for size in 2048, 96, 96:
        reached = {
            at
            for address in addresses
            for offset, start, length in segments
            if start <= address <= start + length - size
            for at in range(
                offset + (address - start) // 8 * 8, offset + address - start + size - 8, 8
            )
        }
        addresses = {struct.unpack_from("<Q", image, at)[0] for at in reached - found}
        found |= reached
    return sorted(found)


@for_each_jdk(globals(), oldest=FIRST_WITH_VIRTUAL_THREADS)
class VirtualThreads(Continuations):
    def test_a_still_thread_is_followed_into_the_heap(self):
        for flag in "-Xint", "-Xbatch":
            with self.subTest(flag), spinning(self.release, flag) as (target, traces):
                self.assert_whole(stacks("-p", target.pid), traces)
                core = core_of(target)
                self.assert_whole(stacks("--core", core), traces)
                core.unlink()

    @statistical
    def test_a_running_thread_says_what_is_in_the_heap(self):
        need_perf_events()
        path = scratch() / "virtual.usp"
        with spinning(self.release, "-Xbatch") as (target, traces):
            unspool("record", "-p", target.pid, "-d", "0.5", "-F", "199", "-o", path)
        found = {"root": [], "frames-in-heap": []}
        for sample in report(path):
            if own_frames(sample, "Virtual.farSpin"):
                found[sample["end"]].append(self.split(sample)[1:])
        for end, some in found.items():
            enough(some, what=f"stacks that end {end}")
        for whole in found["root"]:
            self.assertEqual(whole, traces["fresh"][1:])
        for part in found["frames-in-heap"]:
            self.assertEqual(part, traces["resumed"][1 : 1 + len(part)])

    @statistical
    def test_the_carrier_is_found_while_frames_are_thawed(self):
        need_perf_events()
        samples, _ = record(java(self.release, "Virtual", 1000))
        thawing = [s for s in samples if any("thaw" in (name or "") for name in functions(s))]
        thawing = [s for s in thawing if "JNI_CreateJavaVM" not in functions(s)]  # makes the stub
        enough(thawing, 11)
        for sample in thawing:
            self.assertEqual(sample["end"], "frames-in-heap", sample)
            self.split(sample)
