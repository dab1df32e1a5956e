"""The call chains that tests/programs/fibers was written to have, and ways to sample a program."""

import signal
import unittest

from parked import ready, stacks
from support import (
    PROGRAMS,
    allow_cores,
    build,
    enough,
    functions,
    need_ebpf,
    need_local_cores,
    need_perf_events,
    report,
    scratch,
    unspool,
)

ENGINES = "ebpf", "perf", "ptrace"
UCONTEXT = "swapcontext", "setcontext"
BY_HAND = "zero", "crash", "itself", "sentinel", "link"
SCHEDULER = "resume", "schedule", "run", "main"
TASK = "yield", "step", "task"
# What follows task(), for each kind of fiber.
STARTS = {
    "swapcontext": ("first",),
    "setcontext": ("first",),
    "signal": ("first_for_ever", "first_in_handler"),
    "zero": ("first_for_ever",),
    "crash": ("first", "crash"),
    "itself": ("first", "first"),
    "sentinel": ("first",),
    "link": ("first", "link_trampoline"),
}
OURS = {*SCHEDULER, *TASK, *(name for start in STARTS.values() for name in start)}


def program(*flags, compiler="gcc"):
    switches = PROGRAMS / "fibers/switches.S"
    flags = "-O2", "-funwind-tables", "-Wl,-z,now", *flags
    return build("fibers/fibers.c", switches, *flags, compiler=compiler)


def record(engine, *command):
    """The samples that have user frames."""
    {"ebpf": need_ebpf, "perf": need_perf_events, "ptrace": tuple}[engine]()
    path = scratch() / "out.usp"
    checks = ["--check"] if engine == "ebpf" else []
    said = unspool("record", "--engine", engine, *checks, "--no-inline", "-o", path, "--", *command)
    assert "user frame" not in said.stderr, said.stderr  # in which the kernel's walk differs
    return [sample for sample in report(path) if sample["end"] != "no-user-stack"]


def live_and_core(*command):
    """The main thread of a program that waits: as `stack -p` gives it, and from its core."""
    need_local_cores()
    folder = scratch()
    with ready(*command, cwd=folder, preexec_fn=allow_cores) as process:
        live = stacks("-p", process.pid)
        process.send_signal(signal.SIGABRT)
        process.wait(60)
    (core,) = folder.glob("core*")
    return [
        next(thread for thread in threads if thread["tid"] == process.pid)
        for threads in (live, stacks("--core", core))
    ]


def own_chain(sample):
    return tuple(name for name in functions(sample) if name in OURS)


def whole_share(samples):
    return sum(sample["end"] == "root" for sample in samples) / len(samples)


class FiberTest(unittest.TestCase):
    def assert_true(self, samples, *kinds):
        """Each stack is a part of a chain, and reaches that chain's end if it says so."""
        chains = [SCHEDULER, *(TASK + STARTS[kind] for kind in kinds)]
        parts = {c[i:j] for c in chains for i in range(len(c)) for j in range(i, len(c) + 1)}
        ends = {chain[i:] for chain in chains for i in range(len(chain))}
        for sample in samples:
            names = functions(sample)
            if "start" in names or "start_on" in names:
                continue
            chain = own_chain(sample)
            is_whole = sample["end"] == "root" and (chain or "context" in (names[0] or ""))
            self.assertIn(chain, ends if is_whole else parts, sample)

    def assert_whole(self, samples, *kinds, share=0.95):
        self.assert_true(samples, *kinds)
        self.assertGreaterEqual(whole_share(samples), share)
        found = {own_chain(sample) for sample in samples if sample["end"] == "root"}
        for kind in kinds:
            start = ("task", *STARTS[kind])
            enough([c for c in found if c[-len(start) :] == start], what=f"stacks of {kind}")
