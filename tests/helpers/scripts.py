"""
The script runtimes under test, and the truth about tests/programs/scripts/chains.*.

There, a line with the mark "@call" makes that call of a chain, in the function of that name, or in
the one named after the mark. The programs print when each scenario ran, or their own tracebacks.
"""

import functools
import json
import re
import shutil
import unittest
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from support import PROGRAMS, ROOT, build, full_only, once, report, scratch, unspool

TOOLS = ROOT / "build-tools"
ENDINGS = {"python": "py", "ruby": "rb", "js": "cjs"}


class Runtime(NamedTuple):
    kind: str
    version: tuple
    path: Path
    variant: str = ""  # "t" if it is free-threaded, "jit" to turn Python's JIT on

    @property
    def program(self):
        return PROGRAMS / "scripts" / f"chains.{ENDINGS[self.kind]}"

    def command(self, *arguments, flags=()):
        if not self.path.exists():
            raise unittest.SkipTest(f"needs {self.path}, which scripts/test installs")
        settings = ["env", "PYTHON_JIT=1"] if self.variant == "jit" else []
        return [*settings, self.path, *flags, self.program, bounce(), *map(str, arguments)]


def python(minor, variant=""):
    folder = f"python-3.{minor}{'t' if variant == 't' else ''}"
    return Runtime("python", (3, minor), TOOLS / folder / "bin/python3", variant)


def ruby(major, minor):
    return Runtime("ruby", (major, minor), TOOLS / f"ruby-{major}.{minor}/bin/ruby")


PYTHON = Runtime("python", (3, 11), Path("/usr/bin/python3"))
RUBY = Runtime("ruby", (3, 1), Path("/usr/bin/ruby"))
NODE = Runtime("js", (), Path("/usr/bin/node"))
ALWAYS = [PYTHON, RUBY, NODE]
OTHERS = [
    *(python(minor) for minor in (9, 10, 12, 13, 14, 15)),
    *(python(minor, "t") for minor in (13, 14)),
    *(python(minor, "jit") for minor in (13, 14, 15)),
    *(ruby(*version) for version in ((3, 2), (3, 3), (3, 4), (4, 0))),
    *(Runtime("js", (n,), TOOLS / f"node-{n}/bin/node") for n in (20, 22, 24, 25, 26)),
]

# Outermost first. A mark that a program lacks is left out.
MAIN = ["top", "each", "main", "repeat"]
PLAIN = ["plain", "middle", "größe_函数𠮷", "leaf"]
CHAINS = {
    "plain": [*MAIN, *PLAIN],
    "deep": [*MAIN, *["deep"] * 500, "bottom", "leaf"],
    "alternating": [*MAIN, *["alternating", "bounce", "callback"] * 50, "last", "leaf"],
    "resuming": [*MAIN, "resuming", "doubled", "numbers", "leaf"],
    "collecting": [*MAIN, "collecting", "litter"],
    "threads": ["thread", "worker", "repeat", *PLAIN],
}
PARKED = ["alternating", "plain", "deep", "resuming"]


@functools.cache
def bounce(compiler="gcc"):
    built = build("scripts/bounce.c", "-O2", "-shared", "-fPIC", compiler=compiler)
    return shutil.copy(built, built.with_name("bounce.so"))


def for_each_runtime(namespace):
    """Makes a class of tests for each runtime from a class that has them."""

    def make_classes(tests):
        for runtime in ALWAYS + OTHERS:
            name = (
                "_".join([tests.__name__, runtime.kind, *map(str, runtime.version)])
                + runtime.variant
            )
            made = type(name, (tests, unittest.TestCase), {"runtime": runtime})
            made.__module__ = tests.__module__
            namespace[name] = made if runtime in ALWAYS else once(full_only(made))
        return tests

    return make_classes


@functools.cache
def marks(runtime):
    """By mark: the function, and its lines."""
    found = {}
    for number, text in enumerate(runtime.program.read_text().splitlines(), 1):
        if mark := re.search(r"(?:#|//|/\*) @(\S+)(?: \*/.*| (.*))?$", text):
            found.setdefault(mark[1], (mark[2] or mark[1], []))[1].append(number)
    return {mark: (named(runtime.kind, name), lines) for mark, (name, lines) in found.items()}


def named(kind, label):
    """What a function at the top of a file is called. In Ruby it is a method of Object."""
    return re.sub(r"(?<!\S)(\w+)$", r"Object#\1", label) if kind == "ruby" else label


def chain(runtime, scenario):
    """The function and the lines of each frame, outermost first; no lines for the native one."""
    known = dict(marks(runtime))
    calls = CHAINS[scenario]
    known["callback"] = known["alternating"]
    known["alternating"] = named(runtime.kind, "alternating"), known["callback"][1]
    known["bounce"] = f"bounce_{runtime.kind}", None
    if runtime.kind == "js" and scenario == "collecting":
        known["collector"] = "collecting", known["collecting"][1]
        calls = [*MAIN, "collector", "collecting", "litter"]
    if runtime.kind == "js" and scenario == "threads":
        calls = ["top", *calls]
    return [known[call] for call in calls if call in known]


def own_frames(runtime, sample):
    """Those of the program and its extension, outermost first; and those that are unknown."""
    program = runtime.program.name
    return [
        frame
        for frame in reversed(sample["frames"])
        if (frame.get("file", "").rpartition("/")[2] == program and frame["mode"] != "stub")
        or (frame["kind"] == runtime.kind and "function" not in frame)
        or frame.get("function", "").startswith("bounce_")
    ]


def verdict(runtime, expected, sample):
    """ "leaf" or "on the way" if the sample is right; else what is amiss."""
    frames = own_frames(runtime, sample)
    names = [frame.get("function") for frame in frames]
    now, repeat = (named(runtime.kind, name) for name in ("now", "repeat"))
    if now in names:  # between two rounds
        frames = frames[: names.index(now)]
    if sample["end"] != "root":
        return sample["end"]
    for index, (frame, (name, lines)) in enumerate(zip(frames, expected, strict=False)):
        is_last = index == len(frames) - 1
        # The last frame can be anywhere in its function, and the marks tell only of a leaf.
        if is_last and index < len(expected) - 1 and frame.get("function") == name:
            continue
        if frame.get("function") != name or (lines and frame.get("line") not in lines):
            # A frame may lack its name or its line, or say that they are approximate.
            is_sure = "function" in frame and not frame.get("approximate")
            is_wrong = is_sure and (frame["function"] != name or "line" in frame)
            found = f"{frame.get('function')}:{frame.get('line')} for {name}:{lines}"
            # `repeat` calls `now` from another line, and a callee without a name may be that.
            if names[index] == name == repeat and not any(names[index + 1 :]):
                return f"{found}, calling an unknown frame"
            return f"wrong: {found}, calling {names[index + 1 :][:3]}" if is_wrong else found
    if not frames or len(frames) > len(expected):
        return f"{len(frames)} frames for {len(expected)}"
    return "leaf" if len(frames) == len(expected) else "on the way"


def spans(printed):
    """The scenario, thread, start and end that a program prints for each run."""
    return [json.loads(line) for line in printed.splitlines()]


def during(span, samples):
    """ptrace may charge several periods to one pause, and dates those samples a period apart."""
    _, tid, start, end = span
    own = [sample for sample in samples if sample["tid"] == tid and sample["frames"]]
    later = {
        sample["time_ns"] % sample["period"]
        for sample in own
        if sample["event"] == "cpu-time" and sample["time_ns"] >= end
    }
    return [
        sample
        for sample in own
        if start < sample["time_ns"] < end and sample["time_ns"] % sample["period"] not in later
    ]


def verdicts(runtime, samples, printed):
    """By scenario, how often each verdict came."""
    found = {}
    for span in spans(printed):
        expected = chain(runtime, span[0])
        counts = found.setdefault(span[0], Counter())
        for sample in during(span, samples):
            is_in_fiber = runtime.kind == "ruby" and any(
                frame.get("function") in ("Object#numbers", "block in Object#doubled")
                for frame in own_frames(runtime, sample)
            )
            counts[verdict(runtime, expected[-3:] if is_in_fiber else expected, sample)] += 1
    return found


def record(command, *options):
    """The samples, and how the recorder ended."""
    path = scratch() / "script.usp"
    done = unspool("record", "-o", path, *options, "--", *command)
    done.path = path
    return report(path), done
