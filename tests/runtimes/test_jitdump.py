"""Names and lines for JIT code from jit-PID.dump."""

import collections
import os
import re
import subprocess
import time
import unittest
from pathlib import Path

import perf_builder as perf
from jitdump_builder import Jitdump
from perf_builder import CONTEXT_USER, PerfData
from support import (
    NOBODY,
    PROGRAMS,
    ROOT,
    build,
    enough,
    full_only,
    functions,
    json_lines,
    need,
    need_ebpf,
    need_perf_events,
    need_root,
    once,
    report,
    run,
    scratch,
    statistical,
    unspool,
    user_frames,
    write,
)

CODE, MARKER = 0x7F00_0000_0000, 0x7E00_0000_0000


def process(clock=time.CLOCK_MONOTONIC):
    data = PerfData(mask=0)
    data.clock = clock
    return data.comm("jit").mmap("/jit-7.dump", MARKER).mmap("//anon", CODE)


def sample(data, when, offset=0x10, **options):
    return data.sample(chain=[CONTEXT_USER, CODE + offset], time=when, **options)


def reused():
    return Jitdump().load(2000, CODE, "old").load(4000, CODE, "new").load(4000, CODE + 0x200, "one")


class DumpTest(unittest.TestCase):
    def setUp(self):
        self.root = scratch()
        self.path = self.root / "jit-7.dump"

    def frames(self, dump, data):
        if dump:
            self.path.write_bytes(dump.bytes)
        arguments = write("perf.data", data.file()), "--sysroot", self.root
        done = unspool("report", *arguments, "-f", "jsonl")
        self.messages = done.stderr
        frames = [sample["frames"][0] for sample in json_lines(done.stdout)]
        unspool("report", *arguments, "-o", self.root / "out.usp")
        self.assertEqual([s["frames"][0] for s in report(self.root / "out.usp")], frames)
        return frames

    def names(self, dump, data):
        return [frame.get("function") for frame in self.frames(dump, data)]


class Times(DumpTest):
    def test_an_address_has_the_name_that_it_had_at_the_sample(self):
        data = process()
        for when in 1500, 2000, 3999, 4000, 9000:
            sample(data, when)
        sample(data, 9001, 0x100)
        self.assertEqual(self.names(reused(), data), [None, "old", "old", "new", "new", None])

    def test_code_that_moves_takes_its_lines_along(self):
        dump = Jitdump().lines(CODE, (0, 5, b"a.js")).load(2000, CODE, "f")
        dump.move(4000, 1, CODE, CODE + 0x1000).move(6000, 1, CODE + 0x1000, CODE + 0x2000)
        data = process()
        for when in 3000, 5000, 7000:
            for step in range(3):
                sample(data, when + step, 0x10 + step * 0x1000)
        found = [(frame.get("function"), frame.get("line")) for frame in self.frames(dump, data)]
        self.assertEqual(found, [("f", 5) if i % 4 == 0 else (None, None) for i in range(9)])

    def test_without_a_common_clock_only_an_address_with_one_name_has_it(self):
        dump = reused().lines(CODE + 0x400, (0, 1, b"a")).load(5000, CODE + 0x400, "again")
        dump.lines(CODE + 0x400, (0, 2, b"a")).load(6000, CODE + 0x400, "again")
        (self.root / "tmp").mkdir()
        (self.root / "tmp/perf-7.map").write_text(f"{CODE:x} 100 new\n")
        data = sample(sample(sample(process(None), 1500), 1501, 0x210), 1502, 0x410)
        found = [(frame.get("function"), frame.get("line")) for frame in self.frames(dump, data)]
        self.assertEqual(found, [(None, None), ("one", None), ("again", None)])
        self.assertIn("perf record -k mono", self.messages)

    def test_a_writer_that_reads_the_calendar(self):
        dump = Jitdump().load(10**18, CODE, "f")
        self.assertEqual(self.names(dump, sample(process(), 3000)), ["f"])

    def test_a_dump_that_counts_cycles(self):
        dump = Jitdump(flags=1).load(2000, CODE, "old").load(12000, CODE, "new")
        self.assertEqual(self.names(dump, sample(process(), 3000)), [None])
        data = process(None)
        # Four cycles in each nanosecond, from the time 1000 on.
        data.records.insert(0, perf.record(79, perf.words(10, 256, 1000)))
        self.assertEqual(self.names(dump, sample(sample(data, 3999), 4000)), ["old", "new"])

    def test_a_child_has_the_code_of_the_time_of_its_fork_and_its_own(self):
        dump = reused().load(5000, CODE + 0x200, "the child's", pid=8)
        data = process().fork(7, 8, time=3000)
        for when, pid, offset in (6000, 8, 0), (6001, 7, 0), (6002, 8, 0x200), (6003, 7, 0x200):
            sample(data, when, offset, pid=pid)
        self.assertEqual(self.names(dump, data), ["old", "new", "the child's", "one"])

    def test_an_exec_ends_the_dump(self):
        data = process().comm("other", is_exec=True).mmap("//anon", CODE)
        self.assertEqual(self.names(reused(), sample(data, 5000)), [None])

    def test_functions_of_one_name_are_one_in_a_view(self):
        dump = Jitdump().load(2000, CODE, "again").load(4000, CODE, "again")
        self.path.write_bytes(dump.bytes)
        data = write("perf.data", sample(sample(process(), 3000), 5000).file())
        text = unspool("report", data, "--sysroot", self.root).stdout
        self.assertRegex(text, r"100\.0% .*again")
        self.assertNotIn("50.0%", text)


class Lines(DumpTest):
    def lines(self, dump, *offsets):
        data = process()
        for number, offset in enumerate(offsets):
            sample(data, 3000 + number, offset)
        return [(frame.get("file"), frame.get("line")) for frame in self.frames(dump, data)]

    def test_a_line_reaches_to_the_next_in_any_order(self):
        entries = (0x80, 9, b"b.js"), (0x10, 3, b"a.js"), (0x20, 4, b"\xff")
        dump = Jitdump().lines(CODE, *entries).load(2000, CODE, "f")
        self.assertEqual(
            self.lines(dump, 0xF, 0x10, 0x1F, 0x20, 0xFF),
            [(None, None), ("a.js", 3), ("a.js", 3), ("a.js", 4), ("b.js", 9)],
        )

    def test_lines_serve_only_the_next_function_at_their_address(self):
        dump = Jitdump().lines(CODE, (0, 3, b"a")).load(1500, CODE, "f").load(2000, CODE, "g")
        self.assertEqual(self.lines(dump, 0), [(None, None)])

    def test_writers_that_allow_for_an_elf_header(self):
        for padding, first in (0xDEADBEEF, 0x48), (0, 0x40):
            dump = Jitdump(padding=padding).lines(CODE, (first, 1, b"a"), (0x60, 2, b"a"))
            found = self.lines(dump.load(2000, CODE, "f"), 0x1F, 0x20)
            self.assertEqual(found, [("a", 1), ("a", 2)])


class Unwinding(DumpTest):
    def test_the_listed_code_shows_a_frame_that_has_no_frame_pointer(self):
        inner = bytes.fromhex("4883ec28 48ffcf 75fb 4883c428 c3")  # a loop, with 40 bytes of locals
        outer = bytes.fromhex("4883ec08 ffd1 4883c408 c3")  # call *%rcx, with 8
        dump = Jitdump().load(2000, CODE + 0x1200, "inner", inner)
        self.path.write_bytes(dump.load(2000, CODE + 0x20, "outer", outer).bytes)
        data = PerfData().mmap("/jit-7.dump", MARKER).mmap("//anon", CODE)
        data.clock = time.CLOCK_MONOTONIC
        stack = perf.words(0, 0, 0, 0, 0, CODE + 0x26, 0, CODE + 0x26, 0, 0)
        data.sample(stack, time=3000, ip=CODE + 0x1204, sp=0x7000, bp=0)
        (found,) = report(write("perf.data", data.file()), "--sysroot", self.root)
        self.assertEqual(functions(found), ["inner", "outer", "outer"])


class BadFiles(DumpTest):
    def assert_ignored(self, cause):
        self.assertEqual(self.names(None, sample(process(), 3000)), [None])
        self.assertRegex(self.messages, f"jit-7.dump.*{cause}")

    def test_a_missing_file(self):
        self.assert_ignored("No such file")

    def test_a_link_is_not_followed(self):
        (self.root / "real").write_bytes(reused().bytes)
        self.path.symlink_to("real")
        self.assert_ignored("symbolic link")

    def test_a_fifo_is_not_opened(self):
        os.mkfifo(self.path)
        self.assert_ignored("not a regular file")

    def test_a_strangers_file_is_ignored(self):
        need_root("to give a file away")
        self.path.write_bytes(reused().bytes)
        os.chown(self.path, NOBODY, NOBODY)
        self.assert_ignored("its owner")

    def test_another_kind_of_file(self):
        self.path.write_bytes(b"x" * 100)
        self.assert_ignored("no little-endian jitdump")

    def test_what_is_cut_off_may_have_taken_an_address(self):
        dump = reused().load(6000, CODE, "lost")
        dump.bytes = dump.bytes[:-5]
        self.assertEqual(self.names(dump, sample(sample(process(), 3000), 7000)), ["old", None])
        self.assertIn("cut short", self.messages)

    def test_unknown_and_malformed_records_cost_only_themselves(self):
        dump = Jitdump().record(99, 1, b"new").record(0, 1, b"short").record(2, 1, b"\xff" * 20)
        dump.move(1, 77, CODE, CODE).load(1900, 2**64 - 1, "wraps").load(2000, CODE, "f")
        self.assertEqual(self.names(dump, sample(process(), 3000)), ["f"])

    def test_a_buffer_that_two_processes_have_flushed(self):
        for cut in range(50, 400, 37):
            dump = reused()
            dump.bytes += dump.bytes[cut:]
            data = sample(sample(sample(process(), 3000), 5000), 7000, 0x410)
            dump.load(6000, CODE + 0x400, "later")
            self.assertEqual(self.names(dump, data), ["old", "new", "later"], cut)

    def test_a_function_of_a_terabyte_ends_the_reading(self):
        body = perf.words(7, CODE + 0x1000, CODE + 0x1000, 2**40, 9) + b"huge\0"
        dump = Jitdump().load(2000, CODE, "f").record(0, 2001, body)
        data = sample(sample(process(), 3000), 3001, 0x1000)
        self.assertEqual(self.names(dump, data), ["f", None])
        self.assertIn("too much code", self.messages)


class LiveTest(unittest.TestCase):
    def assert_named_by_their_callers(self, samples, names="ab", most_unnamed=0.05):
        found = collections.Counter()
        for each in samples:
            frames = user_frames(each)
            if frames and frames[0].get("module") == "//anon":
                name = frames[0].get("function")
                found[name] += 1
                if name:
                    self.assertIn(frames[0].get("line"), ({"a": 10, "b": 20}[name], None))
                if name and len(frames) > 1 and frames[1].get("function", "").startswith("run_"):
                    self.assertEqual(frames[1]["function"], f"run_{name}")
        enough([each for each in samples if "query.sql" in str(each)], 5, "lines")
        enough(min(found[name] for name in names), 5)
        enough(most_unnamed * found.total() + 2 - found[None], 0, "names")


@full_only
class Recording(LiveTest):
    def record(self, *steps, engine="perf", within=()):
        need_ebpf() if engine == "ebpf" else need_perf_events()
        folder = scratch()
        command = *within, build("jit_dump.c", "-O2"), *steps
        unspool("record", "--engine", engine, "-F", "500", "-o", "out", "--", *command, cwd=folder)
        return report(folder / "out")

    @statistical
    def test_each_engine_with_a_reused_address_and_a_deleted_file(self):
        for engine in "perf", "ebpf", "ptrace":
            self.assert_named_by_their_callers(self.record("a", "unlink", "b", "a", engine=engine))

    @statistical
    def test_names_that_stay_in_a_buffer_until_the_exit(self):
        samples = self.record("buffer", "a", "a", "a", "b", "b", "b")
        self.assert_named_by_their_callers(samples, most_unnamed=0.2)

    @statistical
    def test_a_child_that_inherits_code_and_the_file(self):
        samples = self.record("a", "fork", "b")
        child = [each for each in samples if each["pid"] != samples[0]["pid"]]
        self.assert_named_by_their_callers(child)

    @statistical
    def test_a_process_in_a_container(self):
        need("unshare")
        need_root("to make namespaces")
        script = 'exec 3<"$0" && mount -t tmpfs none /tmp && cd /tmp && exec /proc/self/fd/3 "$@"'
        within = "unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script
        self.assert_named_by_their_callers(self.record("a", "b", "b", within=within))

    @statistical
    def test_a_process_that_is_running_and_has_deleted_its_file(self):
        need_perf_events()
        folder, pipe = scratch(), subprocess.PIPE
        command = build("jit_dump.c", "-O2"), "a", "b", "unlink", "wait"
        with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe) as target:
            target.stdout.readline()
            for engine in "perf", "ptrace":
                options = "--engine", engine, "-F", "500", "-d", "0.4", "-o", folder / "out"
                unspool("record", "-p", target.pid, *options)
                self.assert_named_by_their_callers(report(folder / "out"), "b")
            stacks = "".join(unspool("stack", "-p", target.pid).stdout for _ in range(5))
            enough(re.findall(r" b at query.sql:20", stacks), 1, "stacks")


@full_only
@once
class RealWriters(LiveTest):
    def perf_record(self, *command):
        need("perf", command[0])
        need_perf_events()
        folder = scratch()
        options = "-N", "--no-bpf-event", "-F", "500", "-k", "mono", "--call-graph", "dwarf,32768"
        run("perf", "record", *options, "-o", "perf.data", "--", *command, cwd=folder)
        return folder / "perf.data"

    @statistical
    def test_perfs_own_file_before_and_after_perf_inject(self):
        path = self.perf_record(build("jit_dump.c", "-O2"), "a", "b")
        self.assert_named_by_their_callers(report(path))
        injected, home = path.with_name("injected"), {"HOME": str(path.parent)}
        run("perf", "inject", "--jit", "-i", path, "-o", injected, env=os.environ | home)
        pairs = [functions(each)[:2] for each in report(injected)]
        pairs = [pair for pair in pairs if pair[:1] in (["a"], ["b"])]
        enough(pairs, 50)
        self.assertEqual({tuple(pair) for pair in pairs}, {("a", "run_a"), ("b", "run_b")})

    @statistical
    def test_node(self):
        path = self.perf_record("node", "--perf-prof", PROGRAMS / "jit_spin.js")
        lines = {"first": set(), "second": set()}
        for frame in (frame for each in report(path) for frame in user_frames(each)[:1]):
            if match := re.match(r"JS:\W*(first|second) .*jit_spin", frame.get("function", "")):
                lines[match[1]].add(frame.get("line"))
        self.assertLessEqual(lines["first"], {None, 2, 3, 4})
        self.assertLessEqual(lines["second"], {None, 6, 7, 8})
        enough(len(lines["first"] & {3}) + len(lines["second"] & {7}), 2, "hot lines")

    @statistical
    def test_python_and_its_forked_child(self):
        need_perf_events()
        python, folder = ROOT / "build-tools/python-3.13/bin/python", scratch()
        need(python)
        command = python, "-X", "perf_jit", PROGRAMS / "jit_spin.py"
        unspool("record", "--engine", "perf", "-o", folder / "out", "--", *command)
        samples = report(folder / "out")
        for pid in {each["pid"] for each in samples}:
            Path(f"/tmp/jit-{pid}.dump").unlink(missing_ok=True)
        pattern = r"py::(first|second):.*py::<module>:"
        found = [(re.search(pattern, str(functions(each))), each) for each in samples]
        found = [(match[1], each["pid"], each["end"]) for match, each in found if match]
        enough(
            min(sum(name == wanted for name, _, _ in found) for wanted in ("first", "second")), 20
        )
        self.assertEqual(len({(name, pid) for name, pid, _ in found}), 2)
        self.assertNotIn("runtime-frames-missing", {end for _, _, end in found})
