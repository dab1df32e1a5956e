"""A long recording lets go of what has ended, left or gone stale, and of nothing that it needs."""

import contextlib
import os
import re
import shutil
import signal
import time
import unittest
from pathlib import Path

import chains
from chains import started
from parked import wait_until
from support import (
    LIBRARIES,
    PROGRAMS,
    UNSPOOL,
    enough,
    full_only,
    functions,
    need,
    need_ebpf,
    need_perf_events,
    once,
    report,
    run,
    scratch,
    statistical,
)
from test_ebpf import cgroup

ENGINES = {"ptrace": lambda: None, "perf": need_perf_events, "ebpf": need_ebpf}


@contextlib.contextmanager
def agent(*options, **process_options):
    """Yields the agent, and a list that gets its samples once the block has ended it."""
    folder, samples = scratch(), []
    words = UNSPOOL, "agent", "--dir", folder, "--interval", "1", *options
    with started(*words, **process_options) as process:
        yield process, samples
        process.terminate()
        status = process.wait(60)
    assert status in (0, 128 + signal.SIGTERM), f"the agent ended with {status}"
    samples += [sample for path in sorted(folder.iterdir()) for sample in report(path)]


def holds(process, path):
    """Whether it has the file open or mapped."""
    links = []
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(os.readlink(link))
    return str(path) in " ".join(links) + Path(f"/proc/{process.pid}/maps").read_text()


def least_heap_mb(process, seconds):
    sizes = []
    for _ in range(10 * seconds):
        status = Path(f"/proc/{process.pid}/status").read_text()
        sizes.append(int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1000)
        time.sleep(0.1)
    return min(sizes)


class Modules(unittest.TestCase):
    @full_only
    def test_a_deleted_program_goes_once_it_has_ended(self):
        for engine, need_engine in ENGINES.items():
            with self.subTest(engine):
                need_engine()
                copy = Path(shutil.copy(chains.program(), scratch()))
                script = f"{copy} plain & while [ -e {copy} ]; do sleep 0.1; done; kill $!; wait; "
                words = "--engine", engine, "--", "sh", "-c", script + "exec sleep 60"
                with agent(*words, env=chains.LONG) as (process, _):
                    wait_until(lambda: holds(process, copy))  # noqa: B023
                    copy.unlink()
                    wait_until(lambda: not holds(process, copy))  # noqa: B023

    @full_only
    @statistical
    def test_a_process_that_leaves_the_cgroup_goes_and_is_known_again_if_it_returns(self):
        need_ebpf()
        copy = Path(shutil.copy(chains.program(), scratch()))
        with cgroup("inside") as (top, enter):
            options = "-F", "199", "--cgroup", top / "inside"
            with (
                started(*enter, copy, "plain", env=chains.LONG) as program,
                agent(*options) as (process, samples),
            ):
                wait_until(lambda: holds(process, copy))
                copy.unlink()
                (top / "cgroup.procs").write_text(str(program.pid))
                wait_until(lambda: not holds(process, copy))
                return_ns = time.monotonic_ns()
                (top / "inside/cgroup.procs").write_text(str(program.pid))
                time.sleep(1)
        later = [sample for sample in samples if sample["time_ns"] > return_ns]
        enough(later, 10)
        self.assertEqual([each for each in later if functions(each)[-4:] != chains.START], [])

    @full_only
    @statistical
    def test_a_script_keeps_its_names_after_a_time_away_or_asleep(self):
        need_ebpf()
        for kind in "leaves", "sleeps in a threaded cgroup":
            with self.subTest(kind), cgroup("inside") as (top, enter):
                if kind != "leaves":
                    (top / "inside/cgroup.type").write_text("threaded")
                away = top if kind == "leaves" else top / "inside"
                script = "/usr/bin/python3", PROGRAMS / "scripts/returning.py", away, top / "inside"
                with agent("-F", "199", "--cgroup", top / "inside") as (process, samples):
                    process.stderr.readline()
                    start_ns, end_ns = map(int, run(*enter, *script).stdout.split())
                later = [each for each in samples if start_ns < each["time_ns"] < end_ns]
                enough(later, 10)
                self.assertEqual([each for each in later if "spin" not in functions(each)], [])

    @full_only
    def test_a_runtime_whose_file_is_replaced_keeps_what_it_uses(self):
        need("/usr/bin/ruby")
        need_ebpf()
        folder = scratch()
        library = Path(shutil.copy(LIBRARIES / "libruby-3.1.so.3.1", folder))
        ruby = "/usr/bin/ruby", "--disable-gems", PROGRAMS / "scripts/replaced.rb"
        words = "--", "taskset", "-c", "0", "env", f"LD_LIBRARY_PATH={folder}", *ruby
        with agent(*words, cwd=folder) as (process, samples):
            wait_until((folder / "ready").exists)
            with library.open("r+b") as file:
                file.write(library.read_bytes())
            process.send_signal(signal.SIGSTOP)
            (folder / "stopped").touch()
            wait_until((folder / "flooded").exists)
            process.send_signal(signal.SIGCONT)
            time.sleep(1)
            (folder / "continued").touch()
            wait_until((folder / "forked").exists)
            library.unlink()
            deleted_ns = time.monotonic_ns()
            (folder / "deleted").touch()
            process.wait(60)
        last = [sample for sample in samples if sample["time_ns"] > deleted_ns + 6 * 10**9]
        self.assertTrue(any("Object#spin" in functions(sample) for sample in last))


@full_only
class GeneratedCode(unittest.TestCase):
    COMMAND = "--", "/usr/bin/python3", PROGRAMS / "scripts/generated.py"

    @statistical
    def test_names_stay_right_while_old_ones_are_dropped(self):
        for options in (
            ("--engine", "ebpf"),
            ("--engine", "ptrace"),
            ("--engine", "ptrace", "--mode", "wall"),
        ):
            with self.subTest(options):
                ENGINES.get(options[1], lambda: None)()
                with agent(*options, "-F", "199", *self.COMMAND) as (_, samples):
                    time.sleep(8)
                enough([sample for sample in samples if self.check(sample) == 40], 100)

    def check(self, sample):
        """Returns how many generated functions it has, which must all be of one file."""
        frames = [each for each in sample["frames"] if each.get("function", "").startswith("xxx")]
        for frame in frames:
            number, depth = frame["function"].lstrip("x").split("_")
            self.assertEqual({frame["file"], frames[0]["file"]}, {f"generated {number}"})
            self.assertIn(frame.get("line"), (int(depth) + 1, None))
        return len(frames)

    @once
    def test_the_memory_for_their_names_does_not_grow(self):
        with agent("-F", "199", *self.COMMAND) as (process, _):
            time.sleep(4)
            early = least_heap_mb(process, 6)
            time.sleep(12)
            late = least_heap_mb(process, 6)
        # If they were all kept, they would take over 1 MB more each second.
        self.assertLess(late - early, 8)
