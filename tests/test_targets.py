"""-p with several processes, and with names. Each name is unique to the processes of its test."""

import contextlib
import os
import secrets
import shutil
import subprocess
import unittest
from collections import Counter

from support import (
    ORDINARY,
    UNSPOOL,
    full_only,
    need_ebpf,
    need_perf_events,
    need_root,
    open_scratch,
    report,
    run,
    scratch,
    shared_unspool,
    unspool,
)

SPIN = "echo; while :; do :; done"
WAIT = "echo; read line"
WALL = "--engine", "ptrace", "--mode", "wall"
ENGINES = {"ebpf": need_ebpf, "perf": need_perf_events, "ptrace": lambda: None}


def shell_named(name):
    return shutil.copy("/bin/dash", scratch() / name)


def unique(length=12):
    return "u" + secrets.token_hex(length)[: length - 1]


@contextlib.contextmanager
def running(*commands, **options):
    """Yields the processes once each has printed a line, which is kept as its `line`."""
    with contextlib.ExitStack() as stack:
        processes = []
        for command in commands:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0, **options
            )
            stack.enter_context(process)
            stack.callback(os.killpg, process.pid, 9)
            process.line = process.stdout.readline()
            processes.append(process)
        yield processes


def record(*options):
    path = scratch() / "out.usp"
    done = unspool("record", "-o", path, *options)
    return path, done.stderr


def pids_in(path):
    return {sample["pid"] for sample in report(path)}


def waiting_pids(*options):
    return pids_in(record(*WALL, "-F", "499", "-d", "0.3", *options)[0])


@full_only
class SeveralProcesses(unittest.TestCase):
    def test_each_engine_samples_those_that_are_listed_and_no_other(self):
        for engine, need in ENGINES.items():
            need()
            with self.subTest(engine), running(*[("sh", "-c", SPIN)] * 3) as (one, two, _):
                path, _ = record("--engine", engine, "-d", "1", "-p", f"{one.pid},{two.pid}")
                self.assertEqual(pids_in(path), {one.pid, two.pid})
                title = f"sh (processes {one.pid}, {two.pid})"
                self.assertIn(title, unspool("report", path, "-f", "firefox").stdout)

    def test_lists_as_pidof_and_pgrep_print_them(self):
        with running(*[("sh", "-c", WAIT)] * 2) as (one, two):
            for options in (
                ("-p", one.pid, "--pid", two.pid),
                ("-p", f"{one.pid} {two.pid}"),
                ("-p", f"{one.pid}\n{two.pid}\n"),
                ("-p", f"{one.pid}, {two.pid},"),
            ):
                self.assertEqual(waiting_pids(*options), {one.pid, two.pid})

    def test_a_process_counts_once_if_it_is_repeated_or_below_another(self):
        for engine, need in ENGINES.items():
            need()
            script = "(while :; do :; done) & echo $!; wait"
            with self.subTest(engine), running(("sh", "-c", script)) as (parent,):
                child = int(parent.line)
                listed = f"{child},{parent.pid},{child}"
                path, _ = record("--engine", engine, "-F", "99", "-d", "1", "-p", listed)
                samples = [sample for sample in report(path) if sample["pid"] == child]
                if samples[0]["event"] == "cycles":
                    continue
                # One thread cannot use more CPU time than passes.
                span = samples[-1]["time_ns"] - samples[0]["time_ns"]
                self.assertLess(sum(sample["period"] for sample in samples[1:]), 1.3 * span)

    def test_the_recording_lasts_until_all_have_ended(self):
        with running(*[("sh", "-c", WAIT)] * 2) as (first, last):
            path = scratch() / "out.usp"
            command = UNSPOOL, "record", *WALL, "-o", path, "-p", f"{first.pid},{last.pid}"
            with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as recorder:
                try:
                    while not path.exists() or path.stat().st_size < 100:
                        self.assertRaises(subprocess.TimeoutExpired, recorder.wait, 0.05)
                    first.kill()
                    self.assertRaises(subprocess.TimeoutExpired, recorder.wait, 1)
                    last.kill()
                    said = recorder.communicate(timeout=60)[1]
                finally:
                    recorder.kill()
        self.assertEqual(recorder.returncode, 0)
        for process in first, last:
            self.assertIn(f"process {process.pid} has ended", said)
        counts = Counter(sample["pid"] for sample in report(path))
        self.assertGreater(counts[last.pid], counts[first.pid])

    def test_top(self):
        names = unique(), unique()
        with running(*[(shell_named(name), "-c", WAIT) for name in names]):
            shown = unspool("top", *WALL, "-d", "1.2", "-p", ",".join(names)).stdout
        self.assertIn(", ".join(names), shown)


@full_only
class Names(unittest.TestCase):
    def test_a_name_takes_all_that_have_it_and_no_longer_name(self):
        name = unique()
        commands = [(shell_named(each), "-c", WAIT) for each in (name, name, name + "x")]
        with running(*commands) as (one, two, _):
            self.assertEqual(waiting_pids("-p", name), {one.pid, two.pid})

    def test_names_that_differ_only_after_the_15_bytes_that_the_kernel_keeps(self):
        start = unique(15)
        script = scratch() / f"{start}-script"
        script.write_text(f"#!/bin/sh -e\n{WAIT}\n")
        script.chmod(0o755)
        commands = [(shell_named(f"{start}-{end}"), "-c", WAIT) for end in ("one", "two")]
        with running(*commands, [script]) as (one, two, three):
            self.assertEqual(waiting_pids("-p", f"{start}-two"), {two.pid})
            self.assertEqual(waiting_pids("-p", script.name), {three.pid})
            self.assertEqual(waiting_pids("-p", start), {one.pid, two.pid, three.pid})

    def test_a_process_that_has_renamed_itself_has_both_names(self):
        old, new = unique(), f"{unique(8)} pool"
        script = f"printf '{new}' >/proc/$$/comm; {WAIT}"
        with running((shell_named(old), "-c", script)) as (process,):
            for name in old, new:
                self.assertEqual(waiting_pids("-p", name), {process.pid})

    def test_the_recorder_and_its_shell_are_left_out(self):
        name = unique()
        recorder, shell = shutil.copy(UNSPOOL, scratch() / name), shell_named(name)
        path = scratch() / "out.usp"
        script = f"{recorder} record {' '.join(WALL)} -d 0.3 -o {path} -p {name}; exit $?"
        self.assertIn("no other process is named", run(shell, "-c", script, status=2).stderr)
        with running((shell, "-c", WAIT)) as (other,):
            self.assertIn("since it started Unspool", run(shell, "-c", script).stderr)
        self.assertEqual(pids_in(path), {other.pid})

    def test_another_users_process_of_that_name_is_left_out(self):
        need_root("to be two users")
        command = shell_named(unique()), "-c", WAIT
        path = open_scratch() / "out.usp"
        with running(command), running(command, **ORDINARY) as (own,):
            options = *WALL, "-d", "0.3", "-o", path, "-p", command[0].name
            said = run(shared_unspool(), "record", *options, **ORDINARY).stderr
        self.assertIn("1 of the processes named", said)
        self.assertEqual(pids_in(path), {own.pid})


class Refusals(unittest.TestCase):
    def test_what_names_no_process(self):
        name = unique()
        for text, message in (
            (name, f"no process is named '{name}'"),
            (f"{os.getpid()},2147483647", "there is no process 2147483647"),
            ("0", "-p takes process ids or names"),
            ("-5", "-p takes process ids or names"),
            (",", "-p takes process ids or names"),
            ("", "-p takes process ids or names"),
        ):
            folder = scratch()
            self.assertIn(message, unspool("record", "-p", text, cwd=folder, status=2).stderr)
            self.assertEqual(list(folder.iterdir()), [])
