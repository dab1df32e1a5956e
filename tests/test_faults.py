"""Kills, full disks, closed pipes, files that shrink, and paths that lead where they should not."""

import contextlib
import os
import re
import resource
import shutil
import socket
import subprocess
import threading
import time
import unittest
from pathlib import Path

import chains
from chains import ChainTest, started
from perf_builder import PerfData, words
from support import (
    LIBRARIES,
    NOBODY,
    PROGRAMS,
    ROOT,
    UNSPOOL,
    build,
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
    unspool,
    write,
)
from test_limits import BASE, CALLEE, SP, core_of, object_with, sample_in, zstd_run
from test_secrets import kernel_frames

RECORDING = ROOT / "tests/recordings/version-1.usp"
LIBC = LIBRARIES / "libc.so.6"
LIBRARY = write("lib.so", object_with())
ENGINES = {"ptrace": lambda: None, "perf": need_perf_events, "ebpf": need_ebpf}


def wait_for(find):
    for _ in range(1200):
        if found := find():
            return found
        time.sleep(0.05)
    raise AssertionError("it did not happen within a minute")


def samples_so_far(folder):
    paths = list(folder.glob("*.usp"))
    return paths and json_lines(unspool("report", *paths, "-f", "jsonl", status=None).stdout)


def files_of_at_most(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


class Kills(ChainTest):
    def recording(self, path, engine="ptrace", program=None, scenario="plain", **environment):
        command = "record", "--engine", engine, "-F", "99", "-o", path, "--"
        program = program or chains.program()
        return started(UNSPOOL, *command, program, scenario, env=chains.LONG | environment)

    def test_each_engine_writes_within_the_second(self):
        for engine, need_engine in ENGINES.items():
            with self.subTest(engine):
                need_engine()
                path = scratch() / "out.usp"
                with self.recording(path, engine) as recorder:
                    # A loaded machine may hold up any one chunk, but not all of them.
                    wait_for(lambda path=path: self.is_next_chunk_timely(path))
                    wait_for(lambda path=path: chains.in_spin(samples_so_far(path.parent)))
                    recorder.kill()
                self.assert_chains(report(path, status=1), chains.PLAIN)

    def is_next_chunk_timely(self, path):
        """Whether even its oldest sample is under a second old. The slow reports come last."""
        before = wait_for(lambda: path.exists() and path.read_bytes())
        wait_for(lambda: path.stat().st_size > len(before))
        after, now = path.read_bytes(), time.monotonic_ns()
        old, both = (samples_so_far(write("copy.usp", each).parent) for each in (before, after))
        return both[len(old) :] and now - both[len(old)]["time_ns"] < 1e9

    @contextlib.contextmanager
    def stuck_in_naming(self, path, engine="ptrace", scenario="plain"):
        """Yields a recorder of two chunks or more, and its call to a server that is silent."""
        if not (LIBRARIES / "libdebuginfod.so.1").exists():
            self.skipTest("libdebuginfod1 is not installed")
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.settimeout(60)
            settings = {
                "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
                "DEBUGINFOD_CACHE_PATH": str(scratch()),
                "no_proxy": "*",
            }
            with self.recording(
                path, engine, build("chain.c", "-O2"), scenario, **settings
            ) as recorder:
                with server.accept()[0] as connection:
                    server.close()
                    since = time.monotonic_ns()
                    wait_for(
                        lambda: [s for s in samples_so_far(path.parent) if s["time_ns"] > since]
                    )
                    yield recorder, connection

    def test_samples_do_not_wait_for_their_names_and_a_report_has_a_spare(self):
        path = write("flame.html", b"old")
        path.chmod(0o600)
        with self.stuck_in_naming(path) as (recorder, _):
            recorder.kill()
        (spare,) = path.parent.glob("flame.html.*.usp")
        shapes = {(len(functions(sample)), sample["end"]) for sample in report(spare, status=1)}
        self.assertIn((len(chains.PLAIN), "root"), shapes)
        self.assertEqual((path.read_text(), spare.stat().st_mode & 0o777), ("old", 0o600))

    def test_late_names_reach_kernel_frames_whose_addresses_are_hidden(self):
        need_root("to sample the kernel")
        need_perf_events()
        path = write("out.usp", b"")
        path.chmod(0o644)
        with self.stuck_in_naming(path, "perf", "kernel") as (recorder, connection):
            early = kernel_frames(wait_for(lambda: samples_so_far(path.parent)))
            connection.sendall(b"HTTP/1.0 404 Not Found\r\n\r\n")
            connection.shutdown(socket.SHUT_WR)
            recorder.terminate()
            recorder.communicate(timeout=60)
        self.assertIn(None, {frame.get("function") for frame in early})
        frames = kernel_frames(report(path))
        self.assertLess(max(int(frame["address"], 16) for frame in frames), 2**30)
        places = {(frame["address"], frame["function"]) for frame in frames}
        self.assertEqual(len(dict(places)), len(places), "a number has two names")
        self.assertIn("do_syscall_64", dict(places).values())

    def test_names_that_come_late_reach_every_sample_once(self):
        path = scratch() / "out.usp"
        with self.stuck_in_naming(path) as (recorder, connection):
            connection.sendall(b"HTTP/1.0 404 Not Found\r\n\r\n")
            connection.shutdown(socket.SHUT_WR)
            wait_for(lambda: chains.in_spin(samples_so_far(path.parent)))
            recorder.terminate()
            summary = recorder.communicate(timeout=60)[1]
        samples = report(path)
        self.assertEqual(len(samples), int(re.search(r"(\d+) samples", summary)[1]))
        self.assert_chains(samples, chains.PLAIN)
        own = [f for s in samples for f in s["frames"] if f.get("module", "").endswith("/chain")]
        self.assertEqual([frame for frame in own if "function" not in frame], [])

    def test_a_target_that_is_killed(self):
        for engine, need_engine in ENGINES.items():
            with self.subTest(engine), started(chains.program(), "plain") as target:
                need_engine()
                path = scratch() / "out.usp"
                command = (
                    "record",
                    "--engine",
                    engine,
                    "-F",
                    "99",
                    "-o",
                    path,
                    "-p",
                    str(target.pid),
                )
                with started(UNSPOOL, *command) as recorder:
                    wait_for(lambda path=path: samples_so_far(path.parent))
                    target.kill()
                    self.assertEqual(recorder.wait(60), 0)
                    self.assertIn(f"process {target.pid} has ended", recorder.stderr.read())
                self.assert_chains(report(path), chains.PLAIN)

    def test_a_command_that_is_killed(self):
        command = "--", "sh", "-c", "kill -KILL $$"
        for verb, status in (["record", "-o", "/dev/null"], 137), (["top"], 0):
            done = unspool(*verb, "--engine", "ptrace", *command, status=status)
            self.assertIn("sh was ended by SIGKILL", done.stderr)
        done = unspool("verify", "--start", "kill", *command, status=None)
        self.assertIn("sh ended with status 137", done.stderr)

    def test_the_stacks_of_a_process_that_has_died(self):
        with started("true") as target:
            os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
            self.assertIn("has ended", unspool("stack", "-p", target.pid, status=2).stderr)


class Writes(unittest.TestCase):
    def verbs(self):
        """Each takes -o."""
        yield "report", RECORDING
        yield "diff", RECORDING, RECORDING
        yield "table", LIBRARY
        yield "stack", "--core", core_of([LIBRARY])
        yield "verify", "--steps", "20", "true"
        yield "record", "--engine", "ptrace", "true"

    def printers(self):
        yield from ((verb, "-o", "-", *rest) for verb, *rest in self.verbs())
        yield from (["doctor"], ["--help"], ["--version"], ["table", "--help"])

    def assert_fails(self, arguments, cause, **options):
        with self.subTest(arguments):
            done = subprocess.run(
                [UNSPOOL, *arguments], stderr=subprocess.PIPE, timeout=120, check=False, **options
            )
            self.assertRegex(done.stderr.decode(), f"cannot .*: {cause}")
            self.assertEqual(done.returncode, 2)

    def test_a_full_disk(self):
        top = "top", "--engine", "ptrace", "sleep", "60"
        with open("/dev/full", "wb") as full:
            for arguments in *self.printers(), top:
                self.assert_fails(arguments, "No space left", stdout=full)

    def test_a_closed_pipe(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as pipe:
            for arguments in self.printers():
                self.assert_fails(arguments, "Broken pipe", stdout=pipe)

    def test_a_failed_write_leaves_the_old_file(self):
        for verb, *rest in self.verbs():
            path = write("out", b"old")
            arguments = verb, "-o", path, *rest
            self.assert_fails(arguments, "File too large", preexec_fn=files_of_at_most(8))
            self.assertEqual([file.read_bytes() for file in path.parent.iterdir()], [b"old"])

    def record(self, name, most, *command):
        path = write(name, b"old")
        options = "--engine", "ptrace", "-o", path, "--", *command
        done = unspool("record", *options, status=2, preexec_fn=files_of_at_most(most))
        self.assertIn(f"cannot write {path}: File too large", done.stderr)
        return path, done.stderr

    def test_a_recording_with_no_whole_chunk_leaves_the_old_file(self):
        path, _ = self.record("out.usp", 40, chains.program(), "plain")
        self.assertEqual(path.read_bytes(), b"old")

    def test_a_recording_keeps_the_chunks_that_fitted(self):
        path = scratch() / "out.usp"
        command = "record", "--engine", "ptrace", "-o", path, chains.program(), "plain"
        with started(UNSPOOL, *command) as recorder:
            count = len(wait_for(lambda: samples_so_far(path.parent)))
            resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (path.stat().st_size + 20,) * 2)
            self.assertEqual(recorder.wait(60), 2)
            self.assertIn("File too large", recorder.stderr.read())
        self.assertGreaterEqual(len(report(path, status=1)), count)

    def test_a_report_that_does_not_fit_leaves_its_spare(self):
        path, said = self.record("flame.html", 20000, chains.program(), "plain")
        self.assertEqual(path.read_bytes(), b"old")
        self.assertTrue(chains.in_spin(report(re.search(r"samples are in (\S+),", said)[1])))

    def test_a_spare_that_runs_out_of_room_keeps_its_samples(self):
        path = scratch() / "flame.html"
        command = "record", "--engine", "ptrace", "-o", path, chains.program(), "plain"
        with started(UNSPOOL, *command, env={"SECONDS_TO_SPIN": "4"}) as recorder:
            count = len(wait_for(lambda: samples_so_far(path.parent)))
            (spare,) = path.parent.iterdir()
            resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (spare.stat().st_size + 20,) * 2)
            self.assertEqual(recorder.wait(60), 2)
            self.assertIn(f"the samples are in {spare}", recorder.stderr.read())
        self.assertGreaterEqual(len(report(spare, status=1)), count)

    def test_a_failure_leaves_what_standard_output_is_added_to(self):
        path = write("log", b"old")
        run("sh", "-c", '"$0" report absent -o /dev/stdout >>"$1"', UNSPOOL, path, status=2)
        self.assertEqual(path.read_bytes(), b"old")

    def test_a_replaced_file_keeps_its_owner(self):
        need_root("to give a file away")
        path = write("out.folded", b"old")
        os.chown(path, NOBODY, NOBODY)
        unspool("report", RECORDING, "-o", path)
        self.assertEqual((path.stat().st_uid, path.stat().st_gid), (NOBODY, NOBODY))

    def test_the_command_is_not_replaced_by_its_recording(self):
        path = Path(shutil.copy("/bin/true", scratch() / "program"))
        done = unspool("record", "-o", path, "program", env={"PATH": str(path.parent)}, status=2)
        self.assertIn("also the input", done.stderr)

    def test_folded_stacks_of_which_none_is_left(self):
        path = write("out.folded", b"old")
        unspool("report", write("deep", b"a;" * 16384 + b"a 1\n"), "-o", path, status=2)
        self.assertEqual(path.read_bytes(), b"old")

    def test_temporary_files(self):
        limit = {"preexec_fn": files_of_at_most(100)}
        self.assert_fails(["report", "-"], "File too large", input=RECORDING.read_bytes(), **limit)
        packed = write("core.zst", zstd_run(1 << 20, byte=1))
        self.assert_fails(["stack", "--core", packed], "(File too large|No space)", **limit)

    def test_a_command_gets_the_signals_as_they_were(self):
        command = "grep", "^Sig[BI]", "/proc/self/status"
        recorded = unspool("record", "--engine", "ptrace", "-o", "/dev/null", "--", *command)
        self.assertEqual(recorded.stdout, run(*command).stdout)


class Shrinking(unittest.TestCase):
    def assert_survives(self, process, path):
        os.truncate(path, 0)
        said = process.communicate(timeout=120)[1]
        self.assertIn("cut short while it was being read", said)
        self.assertIn(process.returncode, (1, 2))

    def test_the_file_of_a_table(self):
        path = shutil.copy(LIBC, scratch())
        with started(UNSPOOL, "table", path) as table:
            table.stdout.read(1)  # and the pipe holds it there, far from its end
            self.assert_survives(table, path)

    def test_a_file_that_a_perf_data_maps(self):
        path = write("lib.so", object_with())
        with started(UNSPOOL, "report", "-", stdin=subprocess.PIPE) as reporter:
            data = sample_in(path).end_round().end_round()
            for _ in range(20000):  # which fill its buffer
                data.end_round()
            reporter.stdin.buffer.write(data.pipe())
            reporter.stdin.flush()
            wait_for(lambda: str(path) in Path(f"/proc/{reporter.pid}/maps").read_text())
            self.assert_survives(reporter, path)

    def test_an_input(self):
        """It is cut as soon as it is mapped, and reading it all would take far longer."""
        recording, data = RECORDING.read_bytes(), sample_in(LIBRARY)
        data.records += (
            data.sample(words(*[BASE + CALLEE] * 1000), ip=BASE + CALLEE, sp=SP).records[-1:] * 5000
        )
        for verb, contents in [
            (["report"], b"main;work 1\n" * 3000000),
            (["report"], recording[:12] + recording[12:] * 10000),
            (["report"], data.file()),
            (["diff", RECORDING], b"main;work 1\n" * 3000000),
        ]:
            path = write("input", contents)
            with self.subTest(verb), started(UNSPOOL, *verb, path) as reader:
                maps = Path(f"/proc/{reader.pid}/maps")
                while reader.poll() is None and str(path) not in maps.read_text():
                    time.sleep(0.001)
                self.assert_survives(reader, path)


class Fifo:
    """Knows whether anyone has opened it, even without waiting, as that lets a writer through."""

    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        os.mkfifo(path)
        self.path = path
        self.writer = threading.Thread(target=lambda: open(path, "wb").close(), daemon=True)
        self.writer.start()
        self.writer.join(0.01)

    def was_opened(self):
        self.writer.join(0.01)
        was_opened = not self.writer.is_alive()
        reader = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        self.writer.join()
        os.close(reader)
        return was_opened


def place(source, root, path):
    target = root / str(path).lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


class Paths(unittest.TestCase):
    def ends(self, path, *options, prefix=()):
        """How the stack in the library at `path` ends: by a perf.data, and by a core."""
        data = write("perf.data", sample_in(path).file())
        return [
            json_lines(run(*prefix, UNSPOOL, *verb, "-f", "jsonl", *options, status=None).stdout)[
                0
            ]["end"]
            for verb in (["report", data], ["stack", "--core", core_of([path])])
        ]

    def test_what_is_no_regular_file_is_not_opened(self):
        fifo = Fifo(scratch() / "lib.so")
        self.assertEqual(self.ends(fifo.path), ["module-missing"] * 2)
        self.assertEqual(
            self.ends("/lib.so", "--sysroot", fifo.path.parent), ["module-missing"] * 2
        )
        for path in fifo.path, "/dev/null", "/proc/version", "/sys/kernel/notes":
            self.assertIn("not a regular file", unspool("table", path, status=2).stderr)
        self.assertFalse(fifo.was_opened())

    def test_nor_is_a_part_of_a_directory(self):
        fifo = Fifo(scratch() / "data")
        unspool("report", fifo.path.parent, status=2, timeout=60)
        self.assertFalse(fifo.was_opened())

    def test_nothing_leads_out_of_a_sysroot(self):
        root = scratch()
        place(LIBRARY, root, "usr/lib/real.so")
        for name, target in {
            "lib": "/usr/lib",
            "usr/lib/up.so": "../../../../lib/./real.so",
            "out.so": LIBRARY,
            "folder": LIBRARY.parent,
            "parent": "..",
            "loop.so": "/loop.so",
        }.items():
            (root / name).symlink_to(target)
        beside = f"{LIBRARY.parent.name}/lib.so"
        inside = "/lib/real.so", "/lib/up.so", "/../lib/../lib/real.so"
        outside = "/out.so", "/folder/lib.so", f"/../{beside}", f"/parent/{beside}", "/loop.so"
        for prefix in [], [build("forbid_perf.c", "-DFORBIDDEN=SYS_openat2")]:
            for path in *inside, *outside:
                with self.subTest(path, has_openat2=not prefix):
                    end = "root" if path in inside else "module-missing"
                    self.assertEqual(self.ends(path, "--sysroot", root, prefix=prefix), [end] * 2)

    @once
    def test_files_are_found_without_proc(self):
        need_root("to make a mount namespace")
        script = 'mount -t tmpfs none /proc && exec "$@"'
        prefix = "unshare", "-m", "sh", "-c", script, "sh"
        self.assertEqual(
            self.ends("/lib.so", "--sysroot", LIBRARY.parent, prefix=prefix), ["root"] * 2
        )


class DebugPaths(unittest.TestCase):
    """The program is chain.c. Only its DWARF tells of the call that is inlined in realigned()."""

    def compile(self, *flags):
        folder = scratch()
        run("gcc", "-O2", "-g", *flags, PROGRAMS / "chain.c", "-o", "app", cwd=folder)
        return folder / "app"

    def has_dwarf(self, program, path, *options):
        start, size = re.search(
            r"(\w+) (\w+) T realigned", run("nm", "-S", program).stdout
        ).groups()
        data = PerfData().mmap(path, BASE)
        for address in range(int(start, 16), int(start, 16) + int(size, 16)):
            data.sample(ip=BASE + address, sp=SP)
        samples = report(write("perf.data", data.file()), *options, timeout=60)
        return any("inlined" in functions(sample, inlined=True) for sample in samples)

    def assert_confined(self, program, root, outside, inside):
        """The file at `outside` is needed, and serves only once it is at `inside` in the root."""
        arguments = program, "/bin/app", "--sysroot", root
        link = root / str(inside).lstrip("/")
        link.parent.mkdir(parents=True, exist_ok=True)
        self.assertFalse(self.has_dwarf(*arguments))
        link.symlink_to(outside)
        self.assertFalse(self.has_dwarf(*arguments))
        fifo = Fifo(link)
        self.assertFalse(self.has_dwarf(*arguments))
        self.assertFalse(fifo.was_opened())
        link.unlink()
        link.symlink_to("/kept")
        shutil.copy(outside, root / "kept")
        self.assertTrue(self.has_dwarf(*arguments))

    def test_by_build_id(self):
        program, root = self.compile("-Wl,--build-id=0xabcdef"), scratch()
        run("strip", "-g", place(program, root, "bin/app"))
        self.assert_confined(program, root, program, "usr/lib/debug/.build-id/ab/cdef.debug")

    def test_by_link(self):
        program, root = chains.program(), scratch()
        run("objcopy", "-g", f"--add-gnu-debuglink={program}", place(program, root, "bin/app"))
        self.assert_confined(program, root, program, "bin/.debug/chain")

    def test_a_split_unit(self):
        for flags in [], ["-gz"]:
            program, root = self.compile("-gsplit-dwarf", *flags), scratch()
            place(program, root, "bin/app")
            (part,) = program.parent.glob("*.dwo")
            self.assert_confined(program, root, part, part)

    def with_dwz(self, link):
        need("dwz")
        root = scratch()
        shared = scratch() / "shared"
        copies = [place(chains.program(), root, f"bin/{name}") for name in ("app", "twin")]
        run("dwz", "-m", shared, "-M", link, *copies)
        return root, shared

    def test_a_shared_file(self):
        for link in "/shared", "../../../shared":
            root, shared = self.with_dwz(link)
            self.assert_confined(chains.program(), root, shared, "shared")

    def test_no_link_in_a_shared_file_is_followed(self):
        fifo = Fifo(scratch() / "next")
        root, shared = self.with_dwz("/shared")
        link = write("link", os.fsencode(fifo.path) + b"\0" + bytes(20))
        table = scratch() / "abbreviations"
        run("objcopy", f"--dump-section=.debug_abbrev={table}", shared)
        # Each DW_AT_name goes from DW_FORM_strp to DW_FORM_GNU_strp_alt.
        table.write_bytes(table.read_bytes().replace(b"\x03\x0e", b"\x03\xa1\x3e"))
        changes = (
            f"--add-section=.gnu_debugaltlink={link}",
            f"--update-section=.debug_abbrev={table}",
        )
        run("objcopy", *changes, shared, root / "shared")
        self.has_dwarf(chains.program(), "/bin/app", "--sysroot", root)
        self.assertFalse(fifo.was_opened())

    def linked_program(self, root):
        """Puts in the root a program whose DWARF is in the file that its link names."""
        program = self.compile("-static")
        run("objcopy", "-g", f"--add-gnu-debuglink={program}", place(program, root, "bin/linked"))
        return program

    def runs_with_dwarf(self, *command):
        with started(*command, "threads") as target:
            target.stdout.readline()
            done = unspool("stack", "-p", target.pid, "-f", "jsonl", status=None)
        self.assertIn("with_threads", done.stdout)
        return "chain.c" in done.stdout

    def test_a_process_in_a_chroot(self):
        need_root("for chroot")
        root = scratch()
        program = self.linked_program(root)
        (root / "bin/app").symlink_to(program)
        self.assertFalse(self.runs_with_dwarf("chroot", root, "/bin/linked"))
        place(program, root, program)
        self.assertTrue(self.runs_with_dwarf("chroot", root, "/bin/linked"))

    def test_a_process_in_another_mount_namespace(self):
        need_root("to make a mount namespace")
        root = scratch()
        program = self.linked_program(root)
        (root / "bin/app").symlink_to(program)
        for hidden, is_found in (scratch(), True), (program.parent, False):
            script = f'mount -t tmpfs none {hidden} && exec "$@"'
            command = "unshare", "-m", "sh", "-c", script, "sh", root / "bin/linked"
            self.assertEqual(self.runs_with_dwarf(*command), is_found)


class Irreplaceable(unittest.TestCase):
    def assert_refused_at_once(self, path, cause, *within, **options):
        command = shutil.copy(UNSPOOL, scratch()), "record", "-o", path, "--", "echo", "it ran"
        done = run(*within, *command, status=2, **options)
        self.assertIn(cause, done.stderr)
        self.assertEqual((done.stdout, path.read_bytes()), ("", b"old"))

    def test_a_mount_point(self):
        need_root("to mount")
        path = write("out.usp", b"old")
        script = 'mount --bind "$0" "$0" && exec "$@"'
        self.assert_refused_at_once(path, "mount point", "unshare", "-m", "sh", "-c", script, path)

    def test_another_users_file_in_a_sticky_folder(self):
        need_root("to be two users")
        path = write("out.usp", b"old")
        path.chmod(0o666)
        path.parent.chmod(0o1777)
        self.assert_refused_at_once(path, "sticky", user=NOBODY, group=NOBODY, extra_groups=[])
