"""Holds the stacks of tests/programs/java to what the JVM itself says of them."""

import itertools
import re

from jdks import calls, java, natives, of_thread, own_frames, record, starts_a_thread, traces_in
from support import enough, functions

NAMES = {"main", "deep", "compiled", "deoptimised", "callbacks", "blocked", "waiting on a monitor"}
ODD_NAME = "größe <b>\x1b[31m 名前"
# jstack leaves out the methods that the JDK marks as hidden.
HIDDEN = re.compile(r"\$\$Lambda|java\.lang\.invoke\.")


def is_part_of(found, trace):
    """The innermost method may be at another line."""
    part = trace[-len(found) :]
    return part[1:] == found[1:] and part[0].split(":")[0] == found[0].split(":")[0]


class Chains:
    def chains(self, release, *flags, options=(), milliseconds=250):
        """Records Chains, checks every sample of its threads, and returns them by thread."""
        command = java(release, *flags, "Chains", natives(), milliseconds)
        samples, done = record(command, *options)
        return self.assert_chains(samples, done.stdout)

    def assert_chains(self, samples, printed):
        traces = traces_in(printed)
        self.assertEqual(len(traces), 8)
        threads = {name: of_thread(samples, name) for name in traces}
        for name, of_one in threads.items():
            self.assert_follow(of_one, traces[name])
        ends = [sample["end"] for of_one in threads.values() for sample in of_one]
        self.assertGreaterEqual(ends.count("root"), 0.99 * len(ends) - 1, set(ends))
        return threads

    def assert_follow(self, samples, traces):
        spin_count = 0
        for sample in (sample for sample in samples if sample["end"] == "root"):
            self.assertTrue(starts_a_thread(sample), sample)
            frames = own_frames(sample, "Chains")
            found = calls(f for f in frames if not (f["inlined"] and f.get("approximate")))
            if found and "Chains.trace" not in functions(sample, inlined=True):
                self.assertTrue(any(is_part_of(found, trace) for trace in traces), (found, traces))
                self.assertEqual({frame["file"] for frame in frames}, {"Chains.java"})
                # Unless asked, C2 does not record which inlined method a short loop belongs to.
                is_near = frames[0].get("approximate") and len(frames) >= min(map(len, traces)) - 1
                spin_count += bool(frames[0]["function"] == "Chains.spin" or is_near)
        enough(spin_count, what=f"samples in spin under {traces[0][1]}")

    def assert_cross_to_native_and_back(self, samples):
        deepest = [s for s in samples if functions(s, inlined=True).count("Chains.up") == 4]
        enough(deepest, what="samples in the deepest callback")
        marks = "call_back", "Java_Chains_down", "Chains.down", "call_stub"
        for sample in deepest:
            found = [name for name in functions(sample) if name in marks]
            self.assertEqual(found, ["call_stub", *marks[:3]] * 3 + ["call_stub"], sample)


def assert_pass_through_stubs(test, samples):
    """Checks the threads of Stubs, and returns the names of the stubs that they were found in."""
    samples = [sample for sample in samples if sample["comm"].startswith("far")]
    # Only Java calls C2's stubs, whatever becomes of the rest of the walk.
    for sample in samples:
        for callee, caller in itertools.pairwise(sample["frames"]):
            if re.fullmatch(r"_\w+_Java", callee.get("function", "")):
                test.assertEqual(caller["kind"], "java", sample)
    rooted = [sample for sample in samples if sample["end"] == "root"]
    short = [(s["end"], functions(s)[-3:]) for s in samples if s["end"] != "root"]
    test.assertGreaterEqual(len(rooted), 0.995 * len(samples) - 1, short[:10])
    stubs = set()
    for sample in rooted:
        test.assertTrue(starts_a_thread(sample), sample)
        names = functions(sample)
        methods = [name for name in names if name and name.startswith("Stubs.far")]
        test.assertIn(methods[-1:], ([], ["Stubs." + sample["comm"]]), sample)
        if any(re.match(r"java\.(security|math)\.|javax\.crypto", name or "") for name in names):
            test.assertTrue(methods or "java.lang.ClassLoader.loadClass" in names, sample)
        stubs |= {f["function"] for f in sample["frames"] if f.get("mode") == "stub"}
    return stubs


def in_clock_loop(samples, printed):
    """The samples of Clock's loop, and those of them that are whole."""
    start, end = map(int, printed.split())
    inside = [s for s in of_thread(samples, "main") if start + 10**6 < s["time_ns"] < end - 10**6]
    whole = [
        s
        for s in inside
        if s["end"] == "root"
        and [f["function"] for f in own_frames(s, "Clock")] == ["Clock.farLoop", "Clock.main"]
    ]
    return inside, whole


def dumped_threads(said):
    """The frames of a thread dump, by the id of their thread."""
    return {
        int(tid, 0): re.findall(r"\tat (\S+)\((?:\S+/)?(?:Native Method|(\S+):(\d+))\)", body)
        for tid, body in re.findall(r'^"[^\n]* nid=(\w+)(.*?)\n\n', said, re.M | re.S)
        if "\tat " in body
    }


def as_jstack_has_it(thread):
    return [
        (frame["function"], *((frame["file"], str(frame["line"])) if "line" in frame else ("", "")))
        for frame in thread["frames"]
        if frame.get("mode", "stub") != "stub" and not HIDDEN.search(frame["function"])
    ]


class Agreement:
    def assert_agree(self, threads, truth):
        by_name = {thread["comm"]: thread for thread in threads if thread["tid"] in truth}
        self.assertLessEqual({*NAMES, ODD_NAME}, set(by_name))
        self.assertEqual(len(by_name), len(truth))
        for name, thread in by_name.items():
            self.assertEqual(as_jstack_has_it(thread), truth[thread["tid"]], name)
        self.assertEqual({thread["end"] for thread in threads}, {"root"})
        return by_name


class Continuations:
    def split(self, sample):
        """The virtual thread's name and calls, after a check of its carrier's."""
        (at,) = (i for i, frame in enumerate(sample["frames"]) if frame.get("boundary"))
        carrier = functions({"frames": sample["frames"][at:]}, inlined=True)
        self.assertEqual(carrier[1], "jdk.internal.vm.Continuation.run")
        self.assertIn("java.util.concurrent.ForkJoinWorkerThread.run", carrier)
        self.assertTrue(starts_a_thread(sample), sample)
        return calls(own_frames({"frames": sample["frames"][:at]}, "Virtual."))

    def assert_whole(self, threads, traces):
        tops = [functions(thread)[:8] for thread in threads if "ForkJoin" in thread["comm"]]
        threads = [thread for thread in threads if own_frames(thread, "Virtual.farSpin")]
        self.assertEqual(len(threads), len(traces), tops)
        self.assertEqual(
            sorted(self.split(t)[1:] for t in threads), sorted(t[1:] for t in traces.values())
        )
        self.assertEqual({thread["end"] for thread in threads}, {"root"})
        self.assertIn("heap", {frame["via"] for thread in threads for frame in thread["frames"]})
