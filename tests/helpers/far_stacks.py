"""The call chains that tests/programs/far_stacks.c was written to have."""

import re
import unittest

from chains import assert_each_and_only, in_spin
from support import build, enough, functions

OURS = {"spin", "work", "recurse", "in_thread", "sparse", "in_handler", "on_signal_stack"}
OURS |= {"in_context", "in_plugin", "with_first", "with_second", "swap_plugins", "main", "_start"}
WORK = "spin", "work"
START = "main", "_start"
SPARSE = *WORK, "sparse", *START
SIGNALS = *WORK, "in_handler", "in_handler", "on_signal_stack", *START
CONTEXT = *WORK, "in_context"


def program(*flags, compiler="gcc"):
    return build("far_stacks.c", "-O2", *flags, compiler=compiler)


def unaligned_chain(*flags, compiler="gcc"):
    """chain.c without the frame that on x86 only the slow path can leave."""
    return build("chain.c", "-O2", "-D_Alignas(size)=", *flags, compiler=compiler)


def recursion(depth, start=START):
    return *WORK, *["recurse"] * depth, *start


def own_chain(sample):
    return tuple(name for name in functions(sample) if name in OURS)


def unwound_in(place, samples):
    return [sample for sample in samples if sample.get("unwound_in") == place]


def time_in(function, samples):
    """Of an off-CPU recording's folded stacks, in seconds."""
    stacks = (line.rsplit(" ", 1) for line in samples.splitlines())
    return sum(int(time) for stack, time in stacks if function in stack.split(";")) / 1e6


class FarStacksTest(unittest.TestCase):
    def assert_own_chains(self, samples, *chains):
        found = {(own_chain(sample), sample["end"]) for sample in in_spin(samples)}
        assert_each_and_only(self, found, chains)

    def assert_agreement(self, said, least):
        """What `record --check` said."""
        compared, differing = re.search(r"check: (\d+) stacks .* (\d+) differ", said).groups()
        self.assertEqual(int(differing), 0, said)
        enough(int(compared), least, "stacks that were unwound twice")
