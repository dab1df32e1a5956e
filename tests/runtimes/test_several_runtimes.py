"""Runtimes that start each other in one thread, so that one stack has the frames of all."""

import contextlib
import functools
import os
import shutil
import unittest

import jdks
from parked import ready, stacks
from support import (
    LIBRARIES,
    PROGRAMS,
    build,
    enough,
    need,
    need_ebpf,
    report,
    run,
    scratch,
    share_within,
    statistical,
    unspool,
)

JDK = jdks.HOMES[jdks.ALWAYS]
FILES = {
    "NEST_JAVA": JDK / "lib/server/libjvm.so",
    "NEST_PYTHON": LIBRARIES / "libpython3.11.so.1.0",
    "NEST_RUBY": LIBRARIES / "libruby-3.1.so.3.1",
}
# Outermost first, as tests/programs/nested/ is written.
PYTHON_AND_RUBY = [
    ("python", "python_outer"),
    ("python", "python_inner"),
    ("native", "nest_ruby"),
    ("ruby", "Object#ruby_outer"),
    ("ruby", "Object#ruby_inner"),
]
ALL_FOUR = [
    ("js", "jsOuter"),
    ("js", "jsInner"),
    ("native", "nest_java"),
    ("java", "Nested.outer"),
    ("java", "Nested.inner"),
    ("native", "nest_python"),
    *PYTHON_AND_RUBY,
]
NAMES = {name for _, name in ALL_FOUR}
FROM_NODE = "/usr/bin/node", "nested.cjs"
FROM_PYTHON = "/usr/bin/python3", "-c", "import nested; nested.python_outer()"


@functools.cache
def programs():
    need(FROM_NODE[0], "/usr/bin/ruby")
    folder = shutil.copytree(PROGRAMS / "nested", scratch() / "nested")
    run(jdks.tool(jdks.ALWAYS, "javac"), "Nested.java", cwd=folder)
    flags = "-O1", "-fno-inline", "-shared", "-fPIC", f"-I{JDK}/include", f"-I{JDK}/include/linux"
    shutil.copy(build("nested/nest.c", *flags), folder / "nest.so")
    return folder


@contextlib.contextmanager
def nested(command, **files):
    environment = {**os.environ, "PYTHONPATH": ".", **FILES, **files}
    with ready(*command, cwd=programs(), env=environment) as process:
        yield process.pid


def chain_of(sample):
    frames = [(frame["kind"], frame.get("function")) for frame in reversed(sample["frames"])]
    return [frame for frame in frames if frame[1] in NAMES]


def has_unknown_frame(sample):
    runtimes = {kind for kind, _ in ALL_FOUR} - {"native"}
    return any(frame["kind"] in runtimes and "function" not in frame for frame in sample["frames"])


class OneStack(unittest.TestCase):
    def record(self, pid, engine, chain):
        path = scratch() / "nested.usp"
        said = unspool(
            "record", "--engine", engine, "-F", 499, "-d", 1, "-o", path, "-p", pid
        ).stderr
        self.assertNotIn("frames from", said)
        samples = [sample for sample in report(path) if sample["tid"] == pid]
        named = [sample for sample in samples if not has_unknown_frame(sample)]
        for sample in named:
            self.assertEqual((chain_of(sample), sample["end"]), (chain, "root"))
        enough(named, 20)
        share_within(len(named) / max(len(samples), 1), 0.99, what="the share that is named")
        return path

    @statistical
    def test_four_runtimes_under_ebpf(self):
        need_ebpf()
        with nested(FROM_NODE) as pid:
            self.record(pid, "ebpf", ALL_FOUR)

    @statistical
    def test_two_interpreters_whose_native_frames_the_kernel_walks(self):
        need_ebpf()
        with nested(FROM_PYTHON) as pid:
            path = self.record(pid, "ebpf", PYTHON_AND_RUBY)
        enough([sample for sample in report(path) if sample["unwound_in"] == "kernel"], 10)

    @statistical
    def test_four_runtimes_under_ptrace(self):
        with nested(FROM_NODE) as pid:
            path = self.record(pid, "ptrace", ALL_FOUR)
        for sample in report(path, "--hide-interpreter", "--tid", pid):
            self.assertEqual(chain_of(sample), ALL_FOUR)
            files = {frame["module"] for frame in sample["frames"] if frame["kind"] == "native"}
            self.assertNotRegex(" ".join(files), "/node|libnode|libpython|libruby")

    def test_the_stack_of_a_process_and_of_its_core(self):
        need("gcore")
        core = scratch() / "core"
        with nested(FROM_PYTHON) as pid:
            live = stacks("-p", pid)
            run("gcore", "-o", core, pid)
        for threads in live, stacks("--core", f"{core}.{pid}"):
            (main,) = (thread for thread in threads if thread["tid"] == pid)
            self.assertEqual(chain_of(main), PYTHON_AND_RUBY)

    def test_a_runtime_is_known_by_what_its_file_holds(self):
        renamed = shutil.copy(FILES["NEST_RUBY"], scratch() / "plugin.bin")
        with nested(FROM_PYTHON, NEST_RUBY=renamed) as pid:
            (main,) = (thread for thread in stacks("-p", pid) if thread["tid"] == pid)
        self.assertIn(str(renamed), {frame["module"] for frame in main["frames"]})
        self.assertEqual(chain_of(main), PYTHON_AND_RUBY)
