"""The public API's facts about machines, against the kernel's headers and the DWARF ABIs."""

import collections
import functools
import random
import re
import unittest
from pathlib import Path

from support import BUILD, run

I386, ARM, X86_64, AARCH64 = 3, 40, 62, 183
ABI_32, ABI_64 = 1, 2
UNSUPPORTED, NOT_IN_MASK = -3, -4
DWARF_NUMBERS = 40

Facts = collections.namedtuple(
    "Facts", "machine task sp_dwarf preferred minimal minimal_count sp_index pc_index indexes"
)
# A kind of task. `names` are perf's for its registers, by DWARF number.
Task = collections.namedtuple("Task", "uname abi machine header names needed")


def numbered(prefix, numbers):
    return [f"{prefix}{number}" for number in numbers]


X86_64_NAMES = [*"AX DX CX BX SI DI BP SP".split(), *numbered("R", range(8, 16)), "IP"]
I386_NAMES = "AX CX DX BX SP BP SI DI IP".split()
AARCH64_NAMES = [*numbered("X", range(30)), "LR", "SP", "PC"]
ARM_NAMES = [*numbered("R", range(11)), "FP", "IP", "SP", "LR", "PC"]
ARM_UNDER_AARCH64_NAMES = [*numbered("X", range(13)), "SP", "LR", "PC"]
X86, ARM64, ARMHF = "i686-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf"
TASKS = [
    Task("x86_64", ABI_64, X86_64, X86, X86_64_NAMES, "IP SP BP"),
    Task("x86_64", ABI_32, I386, X86, I386_NAMES, "IP SP BP"),
    Task("i686", ABI_32, I386, X86, I386_NAMES, "IP SP BP"),
    Task("aarch64", ABI_64, AARCH64, ARM64, AARCH64_NAMES, "PC SP X29 LR"),
    Task("aarch64", ABI_32, ARM, ARM64, ARM_UNDER_AARCH64_NAMES, "PC SP X11 X7 LR"),
    Task("armv7l", ABI_32, ARM, ARMHF, ARM_NAMES, "PC SP FP R7 LR"),
]


@functools.cache
def perf_bits(triple):
    """Each register's value in the enum of asm/perf_regs.h, which counts from 0."""
    header = Path("/usr", triple, "include/asm/perf_regs.h")
    if not header.exists():
        raise unittest.SkipTest(f"{header} is not installed")
    names = re.findall(r"^\s*PERF_REG_[A-Z0-9]+_(\w+),", header.read_text(), re.MULTILINE)
    return {name: bit for bit, name in enumerate(names)}


def ask(questions):
    lines = "".join(f"{uname} {abi} {mask}\n" for uname, abi, mask in questions)
    answers = run(BUILD / "tests/tools/ask_library", "facts", input=lines).stdout.splitlines()
    rows = [[int(word) for word in answer.split()] for answer in answers]
    return [Facts(*row[:8], row[8:]) for row in rows]


def place_in_sample(mask, bit):
    sampled = [candidate for candidate in range(64) if mask >> candidate & 1 or not mask]
    return sampled.index(bit) if bit in sampled else NOT_IN_MASK


class MachineFacts(unittest.TestCase):
    def test_uname_gives_the_machine(self):
        for machine, unames in {
            X86_64: "x86_64 amd64",
            I386: "i386 i486 i586 i686",
            AARCH64: "aarch64 arm64",
            ARM: "arm armv5tel armv6l armv7l armv8l",
            UNSUPPORTED: "riscv64 ppc64le s390x aarch64_be armv7b i6860 x86_64x *",
        }.items():
            answers = ask((uname, ABI_32, 0) for uname in unames.split())
            self.assertEqual({facts.machine for facts in answers}, {machine}, unames)

    def test_the_abi_gives_the_task_and_its_sp(self):
        for task, facts in zip(TASKS, ask((t.uname, t.abi, 0) for t in TASKS), strict=True):
            self.assertEqual((facts.task, facts.sp_dwarf), (task.machine, task.names.index("SP")))

    def test_the_masks_hold_what_they_promise(self):
        for task, facts in zip(TASKS, ask((t.uname, t.abi, 0) for t in TASKS), strict=True):
            with self.subTest(f"{task.uname}, ABI {task.abi}"):
                bits, needed = perf_bits(task.header), task.needed.split()
                self.assertEqual(facts.minimal, sum(1 << bits[name] for name in needed))
                self.assertEqual(facts.minimal_count, len(needed))
                general = sum(1 << bits[name] for name in task.names)
                self.assertEqual(facts.preferred & general, general)
                # The kernel refuses these, and any bit past its last register.
                refused = sum(1 << bits[name] for name in ("DS", "ES", "FS", "GS") if name in bits)
                self.assertEqual(facts.preferred & refused, 0)
                last = bits["GS" if task.uname == "i686" else "R15" if "R15" in bits else "PC"]
                self.assertLess(facts.preferred, 2 << last)

    def test_indexes_hold_for_random_masks(self):
        rng = random.Random(4)
        masks = [0, 2**64 - 1, *(1 << bit for bit in range(64))]
        masks += [rng.getrandbits(rng.choice([9, 16, 24, 33, 64])) for _ in range(600)]
        masks += [rng.getrandbits(34) & rng.getrandbits(34) for _ in range(300)]
        for task in TASKS:
            bits = [perf_bits(task.header)[name] for name in task.names]
            answers = ask((task.uname, task.abi, mask) for mask in masks)
            for mask, facts in zip(masks, answers, strict=True):
                places = [place_in_sample(mask, bit) for bit in bits]
                if task.names == ARM_UNDER_AARCH64_NAMES:  # which has arm's own numbers too
                    places = [max(at, place_in_sample(mask, n)) for n, at in enumerate(places)]
                self.assertEqual(
                    (facts.sp_index, facts.pc_index, facts.indexes),
                    (
                        places[task.names.index("SP")],
                        places[-1],
                        places + [NOT_IN_MASK] * (DWARF_NUMBERS - len(places)),
                    ),
                    f"{task.uname}, ABI {task.abi}, mask {mask:#x}",
                )

    def test_unsupported_differs_from_not_in_the_mask(self):
        kinds = [("riscv64", ABI_64), ("i686", ABI_64), ("armv7l", ABI_64)]
        kinds += [("x86_64", 0), ("aarch64", 3), ("x86_64", -1)]
        for facts in ask((*kind, mask) for kind in kinds for mask in (0, 1, 2**64 - 1)):
            numbers = facts.task, facts.sp_dwarf, facts.minimal_count, facts.sp_index
            self.assertEqual({*numbers, facts.pc_index, *facts.indexes}, {UNSUPPORTED})
            self.assertEqual(facts.minimal, 0)
            self.assertEqual(facts.preferred == 0, facts.machine == UNSUPPORTED)
