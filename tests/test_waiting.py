"""Threads of which only SP and the PC are known, as another tracer holds them."""

import shutil
import subprocess
import unittest

import jdks
from chains import started
from guests import folder_with, run_in_guest
from parked import stacks
from support import build, full_only, functions, json_lines, need, once

# What tests/programs/waiting.c was written to have, by the thread's name.
CHAINS = {
    chain[-1]: [*chain, "begin"]
    for chain in map(
        str.split,
        [
            "fixed plain",
            "polls switched",
            "handler signalled",
            "aligned realigned",
            "grown dynamic",
            "both twofold",
            "pointed_to dispatch",
            "again recursive",
            "jumped_to jumps tail",
            "cases hidden",
            "leaf",
        ],
    )
} | {"waiting": ["main"]}
OURS = {name for chain in CHAINS.values() for name in chain}
FIXED = {"plain", "switched", "signalled"}
ON_X86 = FIXED | {"realigned", "dynamic", "twofold", "leaf"}
KEEP_FP = "-O2", "-fno-omit-frame-pointer"


def held(*command):
    holder = build("holder.c", "-O2")
    with started(holder, *command, stdin=subprocess.PIPE) as process:
        return stacks("-p", int(process.stdout.readline()), status=None)


class WaitingTest(unittest.TestCase):
    def assert_true(self, threads, whole, flags):
        """The threads named in `whole` reach the root. Any other may end short, but not wrong."""
        self.assertEqual({thread["comm"] for thread in threads}, set(CHAINS))
        for thread in threads:
            with self.subTest(flags=flags, thread=thread["comm"]):
                chain = CHAINS[thread["comm"]]
                if "-O0" not in flags:
                    chain = [name for name in chain if name != "jumps"]  # it makes a tail call
                found = [n for n in functions(thread) if n in OURS or (n or "").startswith("stale")]
                if thread["comm"] not in whole and thread["end"] == "register-missing":
                    self.assertEqual(found, chain[: len(found)])
                else:
                    self.assertEqual((found, thread["end"]), (chain, "root"))


class Native(WaitingTest):
    def check(self, compiler, *flags, whole=ON_X86):
        self.assert_true(held(build("waiting.c", *flags, compiler=compiler)), whole, flags)

    def test_unoptimised_code(self):
        self.check("gcc", "-O0")
        self.check("clang", "-O0")

    def test_frame_pointers_as_distributions_keep_them(self):
        self.check("gcc", *KEEP_FP, "-fstack-clash-protection", "-fcf-protection")
        self.check("clang", *KEEP_FP, "-fstack-clash-protection")

    def test_frame_pointers_only_where_they_are_needed(self):
        self.check("gcc", "-O2", "-no-pie", "-fno-pie")

    def test_code_without_cfi(self):
        self.check("gcc", "-O0", "-fno-asynchronous-unwind-tables")

    def test_i386(self):
        whole = ON_X86 - {"dynamic"}  # a stale record survives in the padding of its arguments
        self.check("i686-linux-gnu-gcc", "-O0", "-DINLINE", whole=whole)
        self.check("i686-linux-gnu-gcc", *KEEP_FP, "-DINLINE", whole=whole)


@full_only
@once
class Guest(WaitingTest):
    BUILDS = (
        ("aarch64-linux-gnu-gcc", "-O0"),
        ("aarch64-linux-gnu-gcc", "-O2", "-DINLINE"),
        ("clang", "--target=aarch64-linux-gnu", *KEEP_FP, "-DINLINE"),
        ("arm-linux-gnueabihf-gcc", "-O0", "-g"),
        ("arm-linux-gnueabihf-gcc", "-O0", "-marm", "-funwind-tables"),
        ("arm-linux-gnueabihf-gcc", *KEEP_FP, "-g", "-marm", "-DINLINE"),
    )
    SCRIPT = """
        mkfifo /tmp/in /tmp/out
        for folder in */; do
            ./holder $folder/waiting </tmp/in >/tmp/out &
            exec 3>/tmp/in 4</tmp/out
            read -r pid <&4
            ./unspool stack -p $pid -f jsonl >$folder/stacks
            exec 3>&- 4<&-
            wait
        done
    """

    def test_aarch64_and_arm(self):
        folder = folder_with("unspool")
        shutil.copy(build("holder.c", "-O2", compiler="aarch64-linux-gnu-gcc"), folder)
        for index, (compiler, *flags) in enumerate(self.BUILDS):
            (folder / str(index)).mkdir()
            shutil.copy(build("waiting.c", *flags, compiler=compiler), folder / str(index))
        run_in_guest(folder, self.SCRIPT)
        for index, flags in enumerate(self.BUILDS):
            threads = json_lines((folder / str(index) / "stacks").read_text())
            through_libc = "-DINLINE" not in flags and "-marm" not in flags
            self.assert_true(threads, set(CHAINS) - {"leaf"} if through_libc else FIXED, flags)


@jdks.for_each_jdk(globals())
class Java:
    def test_threads_in_native_code(self):
        library = build("java/waiting.c", "-O2", "-fomit-frame-pointer", "-shared", "-fPIC")
        threads = {t["comm"]: t for t in held(*jdks.java(self.release, "Waiting", library))}
        for name, method in ("selects", ".select"), ("reads", ".read"), ("blocks", "Waiting.block"):
            names = [str(function) for function in functions(threads[name])]
            self.assertEqual(threads[name]["end"], "root", names)
            self.assertTrue(any(function.endswith(method) for function in names), names)
            self.assertIn("java.lang.Thread.run", names)


class Node(unittest.TestCase):
    def test_the_event_loop(self):
        need("node")
        threads = held("node", "-e", "setTimeout(() => {}, 1e6); console.log('ready')")
        self.assertEqual({thread["end"] for thread in threads}, {"root"})
        self.assertIn("uv_run", functions(threads[0]))
        self.assertIn("__libc_start_main", functions(threads[0]))
