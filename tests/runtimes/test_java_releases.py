"""A JVM of a release that has not been tested. Here, a known one that claims to be another."""

import functools
import re
import struct
import unittest

from java_truths import Agreement, Chains, dumped_threads
from jdks import HOMES, UTF_8, altered_jdk, java, natives, own_frames, record, tool
from parked import ready
from support import full_only, functions, json_lines, once, run, statistical, unspool

VERSION = "_ZN19Abstract_VM_Version17_vm_major_versionE"
NEWER = "JDK 27, which is newer than any known release"
UNTESTED = "JDK 20, which has not been tested"
CHECKED = r"\S+/libjvm.so is {}, so its layout was checked against the running process\n"
REFUSED = r"no Java frames from \S+/libjvm.so: it is {}, and {}"


@functools.cache
def offset_of_version(release):
    library = HOMES[release] / "lib/server/libjvm.so"
    address = int(re.search(rf"(\w+) \w {VERSION}\n", run("nm", library).stdout)[1], 16)
    segments = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", run("readelf", "-lW", library).stdout)
    numbers = ([int(word, 16) for word in segment] for segment in segments)
    return next(at + address - start for at, start, size in numbers if 0 <= address - start < size)


def posing(release, claimed, swapped=None):
    """Makes commands for a JDK that gives another number, and may have two names swapped."""

    def alter(image):
        if swapped:
            one, other = (f"{name}\0".encode() for name in swapped)
            image = one.join(part.replace(one, other) for part in image.split(other))
        image = bytearray(image)
        assert struct.unpack_from("<i", image, offset_of_version(release)) == (release,)
        struct.pack_into("<i", image, offset_of_version(release), claimed)
        return image

    launcher = altered_jdk(release, alter)
    return lambda *arguments: [launcher, *java(release, *arguments)[1:]]


@once
@full_only
class SameLayout(Chains, Agreement, unittest.TestCase):
    def assert_checked(self, said, standing):
        self.assertEqual(len(re.findall(CHECKED.format(standing), said)), 1, said)
        self.assertNotIn("no Java frames", said)

    @statistical
    def test_a_newer_release_is_recorded_with_a_note(self):
        samples, done = record(posing(25, 27)("Chains", natives(), 250))
        self.assert_chains(samples, done.stdout)
        self.assert_checked(done.stderr, NEWER)

    def test_a_release_between_two_known_ones(self):
        with ready(*posing(21, 20)("-Xbatch", "Parked", natives())) as target:
            said = run(tool(21, "jstack"), *(f"-J{flag}" for flag in UTF_8), target.pid).stdout
            done = unspool("stack", "-p", target.pid, "-f", "jsonl")
        self.assert_agree(json_lines(done.stdout), dumped_threads(said))
        self.assert_checked(done.stderr, UNTESTED)

    def test_a_known_release_has_no_note(self):
        self.assertNotIn("JDK", record(java(25, "Clock", 1))[1].stderr)


@full_only
class OtherLayout(unittest.TestCase):
    def assert_refused(self, command, standing, fault, *flags):
        """Frames from before the fault showed are right, and none come after it."""
        samples, done = record(command(*flags, "Clock", 300))
        self.assertEqual(
            len(re.findall(REFUSED.format(standing, fault), done.stderr)), 1, done.stderr
        )
        for sample in samples:
            names = [frame["function"] for frame in own_frames(sample, "Clock.")]
            self.assertIn(names, ([], ["Clock.main"], ["Clock.farLoop", "Clock.main"]))
        last = samples[-100:]
        self.assertFalse([sample for sample in last if own_frames(sample, "")])
        in_clock = [sample for sample in last if "os::javaTimeMillis()" in functions(sample)]
        self.assertNotIn("root", {sample["end"] for sample in in_clock})
        with ready(*command(*flags, "Parked", natives())) as target:
            done = unspool("stack", "-p", target.pid, status=None)
        self.assertRegex(done.stderr, REFUSED.format(standing, fault))
        self.assertIn("Unsafe_Park", done.stdout)

    def test_debug_information_that_is_packed_in_another_way(self):
        """JDK 20 changed the packing, so JDK 17's is misread under any later number."""
        fault = "the debug information of a compiled method does not lead to that method"
        for claimed, standing in (27, NEWER), (20, UNTESTED):
            with self.subTest(claimed):
                self.assert_refused(posing(17, claimed), standing, fault, "-Xbatch")

    def test_interpreted_frames_that_lead_to_no_method(self):
        command = posing(17, 27, swapped=("_constants", "_code_size"))
        self.assert_refused(command, NEWER, "its frames do not lead to real methods", "-Xint")

    def test_a_member_that_has_gone(self):
        command = posing(17, 27, swapped=("_segmap", "_segmaq"))
        self.assert_refused(command, NEWER, ".* it has no CodeHeap::_segmap")
