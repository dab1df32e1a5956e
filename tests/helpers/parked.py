"""The call chains that tests/programs/parked.c was written to have, and ways to get at them."""

import contextlib
import itertools
import os
import re
import subprocess
import time
import unittest
from pathlib import Path

from chains import started
from support import PROGRAMS, build, json_lines, unspool

PLUGIN = ("park", "in_plugin", "with_plugin")
DEEP = ("park", *["recurse"] * 501, "deep")
SIGNALLED = ("park", "in_handler", "signalled")
ALLOCA = ("park", "inlined", "takes_many", "passes_many", "with_alloca")
PARKED = [PLUGIN, DEEP, SIGNALLED, ALLOCA]
FAULT = ("fault", "faulting")
BUSY_LOOP = "timeout", "200", "sh", "-c", "while :; do :; done"
CRASHED = [FAULT, ("start", "main", "_start"), *PARKED]
WAITING = [("main", "_start"), ("spin", "busy"), *PARKED]
OURS = {name for chain in CRASHED + WAITING for name in chain}


def program(*flags, compiler="gcc"):
    return build("parked.c", "-O2", "-g", *flags, compiler=compiler)


def plugin(*flags, compiler="gcc"):
    return build("plugin.c", "-O2", "-shared", "-fPIC", *flags, compiler=compiler)


def i386(fixture):
    return fixture(compiler="i686-linux-gnu-gcc")


@contextlib.contextmanager
def ready(*command, **options):
    """A process that has printed its first line, and ends when its input does."""
    with started(*command, stdin=subprocess.PIPE, **options) as process:
        process.stdout.readline()
        yield process


@contextlib.contextmanager
def busy_machine():
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count()):
            stack.enter_context(started(*BUSY_LOOP))
        yield


def sensitive(mode):
    return ready(build("sensitive.c", "-O0"), mode)


def wait_until(condition, interval=0.01):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        if condition():
            return
        time.sleep(interval)
    raise AssertionError("it never came to that")


def stacks(*arguments, **options):
    return json_lines(unspool("stack", "-f", "jsonl", *arguments, **options).stdout)


def own_chain(thread):
    return tuple(f["function"] for f in thread["frames"] if f.get("function") in OURS)


def physical(thread):
    return [frame for frame in thread["frames"] if not frame.get("inlined")]


def state(pid, tid):
    """A thread's, as ps shows it."""
    return Path(f"/proc/{pid}/task/{tid}/stat").read_text().rpartition(") ")[2][0]


def states(pid):
    return [state(pid, task.name) for task in Path(f"/proc/{pid}/task").iterdir()]


def switches(pid):
    """How often each thread has left a CPU of its own accord."""
    return {
        int(path.parent.name): re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", path.read_text())[1]
        for path in Path(f"/proc/{pid}/task").glob("*/status")
    }


class ParkedTest(unittest.TestCase):
    def assert_ends_well(self, target):
        target.stdin.close()
        self.assertEqual(target.wait(30), 0)

    def assert_threads(self, threads, chains):
        self.assertEqual(sorted(map(own_chain, threads)), sorted(chains))
        for thread in threads:
            self.assertEqual(thread["end"], "root", thread)
            for callee, caller in itertools.pairwise(physical(thread)):
                if callee.get("function") != "recurse":
                    self.assertNotEqual(callee["address"], caller["address"], thread)

    def assert_inlined_call_has_its_line(self, threads):
        source = PROGRAMS / "parked.c"
        line = source.read_text().partition("the line of the inlined call")[0].count("\n") + 1
        found = {
            (frame["file"], frame["line"], frame["inlined"])
            for thread in threads
            for frame in thread["frames"]
            if frame.get("function") == "inlined"
        }
        self.assertEqual(found, {(str(source), line, True)})
