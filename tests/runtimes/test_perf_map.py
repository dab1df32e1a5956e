"""Names for JIT code from /tmp/perf-PID.map."""

import itertools
import os
import random
import re
import stat
import unittest
from pathlib import Path

from perf_builder import CONTEXT_USER, PerfData
from support import (
    PROGRAMS,
    ROOT,
    UNSPOOL,
    build,
    enough,
    full_only,
    functions,
    json_lines,
    need,
    need_perf_events,
    need_root,
    once,
    report,
    run,
    scratch,
    unspool,
    write,
)

CODE = 0x7F00_0000_0000
NOBODY = 65534
MOST_BYTES, MOST_ENTRIES = 256 << 20, 4_000_000


def line(offset, size, name):
    return f"{CODE + offset:x} {size:x} {name}\n"


def map_path(contents=None, pid=7, root=None):
    path = (root or scratch()) / "tmp" / f"perf-{pid}.map"
    path.parent.mkdir(exist_ok=True)
    if contents is not None:
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


def process():
    return PerfData(mask=0).comm("jit").mmap("//anon", CODE)


def sample(data, *offsets, **options):
    return data.sample(chain=[CONTEXT_USER, *(CODE + offset for offset in offsets)], **options)


class MapTest(unittest.TestCase):
    def report(self, path, data, *options):
        arguments = write("perf.data", data.file()), "-f", "jsonl", "--sysroot", path.parent.parent
        done = unspool("report", *arguments, *options, timeout=120)
        self.messages = done.stderr
        return [functions(sample) for sample in json_lines(done.stdout)]

    def names(self, contents, *offsets):
        data = process()
        for offset in offsets:
            sample(data, offset)
        path = contents if isinstance(contents, Path) else map_path(contents)
        return [name for (name,) in self.report(path, data)]


class Lines(MapTest):
    def test_an_entry_covers_its_size_and_no_more(self):
        found = self.names(
            line(0x40, 8, "b") + line(0x10, 16, "a"), 0xF, 0x10, 0x1F, 0x20, 0x47, 0x48
        )
        self.assertEqual(found, [None, "a", "a", None, "b", None])

    def test_a_name_is_the_rest_of_the_line(self):
        names = ["JS:*f /a b/c.js:1:2", "void A.b(int, long)", 'größe\t"x"', "12 34", "x" * 70000]
        contents = "".join(line(16 * i, 16, name) for i, name in enumerate(names))
        self.assertEqual(self.names(contents, *range(0, 16 * len(names), 16)), names)

    def test_each_way_to_write_a_line(self):
        for contents in [
            f"{CODE:x} 1f a b\r\n",
            f"\ufeff{CODE:x} 1f a b\n",
            f"0x{CODE:016x} 0x0000001f a b\n",
            f"0X{CODE:X} 1F a b\n",
            f"\n \r\n  {CODE:x}\t1f   a b \n\n",
            f"{CODE:x} 1f a b",
        ]:
            with self.subTest(contents):
                self.assertEqual(self.names(contents, 0x1E, 0x1F), ["a b", None])
                self.assertNotIn("note:", self.messages)

    def test_a_malformed_line_is_noted_and_costs_only_itself(self):
        for bad in [
            "a heading",
            f"{CODE:x}",
            f"{CODE:x} 10",
            f"{CODE:x} 10 ",
            f"{CODE:x} 10z name",
            f"{CODE:x} -10 name",
            f"{CODE:x} 0x name",
            f"{CODE:x} ffffffffffffffff name",
            f"1{CODE:016x} 10 name",
            f"{CODE:x},10,name",
        ]:
            with self.subTest(bad):
                contents = f"{line(16, 16, 'a')}{bad}\n{line(32, 16, 'b')}"
                self.assertEqual(self.names(contents, 0, 16, 32), [None, "a", "b"])
                self.assertRegex(self.messages, r"perf-7\.map: .* the first is line 2")

    def test_a_later_entry_replaces_one_at_the_same_address_whole(self):
        contents = line(0, 32, "old") + line(0, 16, "new") + line(0, 0, "empty")
        self.assertEqual(self.names(contents, 0, 16), ["new", None])

    def test_where_entries_overlap_the_last_wins(self):
        rng = random.Random(4)
        for count in 5, 40, 300:
            entries = [(start, rng.randint(1, 60)) for start in rng.sample(range(500), count)]
            expected = [None] * 600
            for start, size in entries:
                expected[start : start + size] = [f"f{start}"] * size
            contents = "".join(line(start, size, f"f{start}") for start, size in entries)
            self.assertEqual(self.names(contents, *range(600)), expected)

    def test_random_damage_is_survived(self):
        rng = random.Random(5)
        for _ in range(30):
            contents = bytearray("".join(line(16 * i, 16, "f") for i in range(20)).encode())
            for _ in range(20):
                contents[rng.randrange(len(contents))] = rng.choice(b"\0\n\r \xff\xef0fx-")
            self.assertEqual(len(self.names(bytes(contents), *range(0, 320, 8))), 40)


class Processes(MapTest):
    def test_each_process_has_its_own_map(self):
        path = map_path(line(0, 16, "seven"))
        map_path(line(0, 16, "eight"), pid=8, root=path.parent.parent)
        data = process().mmap("[anon:code]", CODE, pid=8).mmap("//anon", CODE, pid=9)
        for pid in 7, 8, 9:
            sample(data, 0, pid=pid)
        self.assertEqual(self.report(path, data), [["seven"], ["eight"], [None]])
        self.assertNotIn("note:", self.messages)

    def test_a_forked_child_has_its_own_names_and_its_parents(self):
        path = map_path(line(0, 16, "inherited") + line(16, 16, "the parent's"))
        map_path(line(16, 16, "its own"), pid=8, root=path.parent.parent)
        data = sample(sample(process().fork(7, 8), 0, pid=8), 16, pid=8)
        self.assertEqual(self.report(path, data), [["inherited"], ["its own"]])

    def test_forked_processes_that_compile_to_one_address(self):
        root = map_path(line(0, 16, "of 7")).parent.parent
        for name in "//anon", "/memfd:doublemapper (deleted)":
            data = PerfData(mask=0).mmap(name, CODE).fork(7, 8).fork(7, 9)
            for pid in 7, 8, 9:
                path = map_path(line(0, 16, f"of {pid}"), pid=pid, root=root)
                sample(data, 0, pid=pid)
            self.assertEqual(self.report(path, data), [["of 7"], ["of 8"], ["of 9"]])

    def test_a_return_address_belongs_to_the_call_in_memory_and_in_a_file(self):
        path = map_path(line(0, 16, "caller") + line(16, 16, "callee"))
        for name in "//anon", "/memfd:doublemapper (deleted)":
            data = PerfData(mask=0).mmap(name, CODE, offset=0x5000)
            self.assertEqual(self.report(path, sample(data, 16, 16)), [["callee", "caller"]])

    def test_no_symbols_reads_no_map(self):
        path = map_path(line(0, 16, "a") + "malformed\n")
        self.assertEqual(self.report(path, sample(process(), 0), "--no-symbols"), [[None]])
        self.assertNotIn("note:", self.messages)


class Files(MapTest):
    def assert_ignored(self, path, cause):
        self.assertEqual(self.names(path, 0), [None])
        self.assertRegex(self.messages, f"{path} is ignored: .*{cause}")

    def test_a_link_is_not_followed(self):
        path = map_path()
        path.symlink_to(map_path(line(0, 16, "a")))
        self.assert_ignored(path, "symbolic link")

    def test_nor_is_a_link_to_the_folder(self):
        root = scratch()
        (root / "tmp").symlink_to(map_path(line(0, 16, "a")).parent)
        self.assertEqual(self.names(root / "tmp/perf-7.map", 0), [None])

    def test_a_fifo_or_a_folder_is_not_opened(self):
        for make in os.mkfifo, os.mkdir:
            path = map_path()
            make(path)
            self.assert_ignored(path, "not a regular file")

    def test_a_device_is_not_opened(self):
        path = map_path()
        try:
            os.mknod(path, stat.S_IFCHR | 0o600, os.stat("/dev/zero").st_rdev)
        except PermissionError:
            self.skipTest("needs the right to make a device")
        self.assert_ignored(path, "not a regular file")

    def test_a_strangers_file_is_ignored(self):
        need_root("to give a file away")
        path = map_path(line(0, 16, "a"))
        os.chown(path, NOBODY, NOBODY)
        self.assert_ignored(path, "its owner")

    def test_what_lies_past_the_size_limit_is_not_read(self):
        path = map_path(line(0, 16, "a"))
        with path.open("r+b") as file:
            file.seek(MOST_BYTES - 20)
            file.write(f"\n{line(16, 16, 'cut by the limit')}{line(32, 16, 'c')}".encode())
        self.assertEqual(self.names(path, 0, 16, 32), ["a", None, None])
        self.assertIn("only its first 256 MiB", self.messages)

    @once
    def test_nor_are_too_many_entries(self):
        contents = "1 1 f\n" * (MOST_ENTRIES - 1) + line(0, 16, "a") + line(16, 16, "b")
        self.assertEqual(self.names(contents, 0, 16), ["a", None])
        self.assertIn(f"{MOST_ENTRIES} entries", self.messages)


@full_only
class Recording(unittest.TestCase):
    # Samples are named about once a second, so each step of this length sees that happen.
    LONG = 2

    def record(self, *steps, seconds=LONG, within=()):
        """The names of the JIT's code in the order in which they ran."""
        need_perf_events()
        recording = scratch() / "out.usp"
        command = "record", "-o", recording, "--", *within, build("jit.c", "-O2"), *steps
        done = unspool(*command, env={**os.environ, "SECONDS_TO_SPIN": str(seconds)})
        if not within:
            Path(done.stdout.strip()).unlink(missing_ok=True)
        innermost = [sample["frames"][0] for sample in report(recording) if sample["frames"]]
        names = [
            frame.get("function")
            for frame in innermost
            if frame.get("module", "").startswith(("//anon", "/memfd:"))
        ]
        return [name for name, _ in itertools.groupby(names)]

    def test_a_short_run_in_memory_and_in_a_memfd(self):
        found = self.record("+first one", "+second", "memfd", "+third", seconds=0.1)
        self.assertEqual(found, ["first one", "second", "third"])

    def test_a_map_that_grows_and_is_written_anew(self):
        found = self.record("+old", "=new", "!a name that is longer than the whole file was before")
        self.assertEqual([name[:6] for name in found], ["old", "new", "a name"])

    def test_half_a_line_waits_for_the_rest(self):
        self.assertEqual(self.record("<half", "> and half"), ["half and half"])

    def test_a_map_that_is_written_at_exit_names_code_that_ran_long_before(self):
        self.assertEqual(self.record("hold", "+early", "memfd", "+late"), ["early", "late"])

    def test_a_map_that_is_removed_still_serves(self):
        self.assertEqual(self.record("+before", "unlink", "+after"), ["before", "after"])

    def test_the_map_may_be_of_the_processs_owner(self):
        need_root("to run as another user")
        self.assertEqual(self.record("setuid", "+nobody's"), ["nobody's"])

    def test_a_process_in_a_container(self):
        need("unshare")
        need_root("to make namespaces")
        # The program is held open, since the new /tmp may hide it.
        script = 'exec 3<"$0" && mount -t tmpfs none /tmp && exec /proc/self/fd/3 "$@"'
        within = "unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script
        if run(*within[:4], "true", status=None).returncode:
            self.skipTest("namespaces cannot be made here")
        self.assertEqual(self.record("+contained", within=within), ["contained"])


@full_only
@once
class Runtimes(unittest.TestCase):
    def record(self, *command, recorder=(UNSPOOL, "record")):
        """For each sample, the names of its generated code, innermost first."""
        need(command[0])
        need_perf_events()
        folder = scratch()
        done = run(*recorder, "-o", "out", "--", *command, cwd=folder)
        samples = report(folder / "out")
        for pid in {sample["pid"] for sample in samples}:
            Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
        self.assertNotIn(".map", done.stderr)
        return [
            [f.get("function", "") for f in sample["frames"] if f.get("module") == "//anon"]
            for sample in samples
        ]

    def assert_ran_in_turn(self, stacks, pattern):
        """Each program spins in first() and then in second(), for over a second each."""
        found = [match[1] for names in stacks if names and (match := re.search(pattern, names[0]))]
        self.assertEqual([name for name, _ in itertools.groupby(found)], ["first", "second"])
        enough(min(found.count("first"), found.count("second")), 101)

    def test_node_in_perf_data(self):
        command = "node", "--perf-basic-prof", PROGRAMS / "jit_spin.js"
        stacks = self.record(*command, recorder=("perf", "record", "-N"))
        self.assert_ran_in_turn(stacks, r":\W?(first|second) .*jit_spin\.js:\d+")

    def test_java_in_perf_data(self):
        options = "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit", "-XX:-Inline"
        stacks = self.record(
            "java", *options, PROGRAMS / "JitSpin.java", recorder=("perf", "record", "-N")
        )
        self.assert_ran_in_turn(stacks, r"long JitSpin\.(first|second)\(long\)")

    def test_python(self):
        python = ROOT / "build-tools/python-3.12/bin/python"
        stacks = self.record(python, "-X", "perf", PROGRAMS / "jit_spin.py")
        self.assert_ran_in_turn(stacks, r"^py::(first|second):.*jit_spin\.py$")
