"""Samples fall where the CPU time is spent, and what they leave out is said."""

import collections
import re
import resource
import signal
import subprocess
import time
import unittest

import chains
import far_stacks
from chains import ChainTest, in_spin, started
from parked import ready
from support import (
    UNSPOOL,
    build,
    full_only,
    functions,
    need_ebpf,
    need_perf_events,
    once,
    report,
    run,
    scratch,
    share_within,
    statistical,
    unspool,
)
from test_ebpf import cgroup, spinning
from test_harm import busy_machine, recording


def short_lives(kind, seconds):
    return build("short_lives.c", "-O2"), kind, str(seconds)


def counts(path, *names):
    """From folded stacks, whose counts are samples."""
    rows = [
        line.rsplit(" ", 1)
        for line in unspool("report", path, "-f", "folded").stdout.split("\n")[:-1]
    ]
    return [sum(int(n) for stack, n in rows if name in stack.split(";")) for name in names]


def recorded(*arguments, attaches=False, command, **options):
    if not attaches:
        path = scratch() / "out.usp"
        unspool("record", "-o", path, *arguments, "--", *command, input="", **options)
        return path
    with ready(*command) as target, recording(*arguments, "-p", target.pid) as (recorder, path):
        target.stdin.close()
        assert recorder.wait(600) == 0
    return path


@once
class ShortLives(unittest.TestCase):
    def assert_half(self, engine, frequency, kind, samples, delta=0.05, attaches=False):
        command = short_lives(kind, samples / frequency)
        options = "--engine", engine, "-F", frequency
        path = recorded(*options, attaches=attaches, command=command)
        fleeting, lasting = counts(path, "fleeting", "lasting")
        share_within((fleeting + lasting) / samples, 0.8, 1.2, "the share of ticks that came")
        what = f"the share of short {kind} at {frequency} Hz"
        share_within(fleeting / (fleeting + lasting), 0.5 - delta, 0.5 + delta, what)

    @full_only
    @statistical
    def test_ebpf(self):
        need_ebpf()
        for kind in "threads", "processes":
            for attaches in False, True:
                with self.subTest(kind, attaches=attaches):
                    self.assert_half("ebpf", 999, kind, 1600, attaches=attaches)

    @full_only
    @statistical
    def test_ebpf_at_low_rates(self):
        need_ebpf()
        self.assert_half("ebpf", 99, "processes", 1600)
        self.assert_half("ebpf", 19, "threads", 1200, attaches=True)

    @full_only
    @statistical
    def test_perf_comes_near(self):
        """Unaided, these lives would get a seventh of the samples. Each now loses half a ms."""
        need_perf_events()
        for kind, attaches in ("threads", False), ("processes", True):
            with self.subTest(kind):
                self.assert_half("perf", 49, kind, 400, delta=0.1, attaches=attaches)

    def test_ebpf_takes_no_other_process(self):
        need_ebpf()
        with started(chains.program(), "threads"):
            path = recorded("--engine", "ebpf", command=short_lives("processes", 0.5))
        self.assertEqual({sample["comm"] for sample in report(path)}, {"short_lives"})

    def test_ebpf_follows_an_orphan(self):
        need_ebpf()
        script = (
            f"echo; read line; (SECONDS_TO_SPIN=0.3 {chains.program()} plain &) | cat >/dev/null"
        )
        path = recorded("--engine", "ebpf", attaches=True, command=["sh", "-c", script])
        self.assertTrue(in_spin(report(path)))


class Unsampled(unittest.TestCase):
    def test_the_report_and_the_page_say_how_much(self):
        need_perf_events()
        command = "sh", "-c", "for i in $(seq 1500); do /bin/true; done"
        for engine in "perf", "ptrace":
            with self.subTest(engine):
                path = recorded("--engine", engine, "-F", "499", command=command)
                text = unspool("report", path).stdout
                note = re.search(r"(\d+)% of the ([\d.]+) s of CPU time went unsampled", text)
                sampled = sum(sample["period"] for sample in report(path)) / 1e9
                if any(sample["event"] != "cycles" for sample in report(path)):
                    self.assertAlmostEqual(
                        int(note[1]) / 100, 1 - sampled / float(note[2]), delta=0.03
                    )
                self.assertIn(note[0], unspool("report", path, "-f", "html").stdout)

    def test_a_late_tick_counts_for_all_that_it_stands_for(self):
        with (
            ready("sh", "-c", "echo; read line") as target,
            recording("--engine", "ptrace", "--mode", "wall", "-p", target.pid) as (recorder, path),
        ):
            time.sleep(0.3)
            recorder.send_signal(signal.SIGSTOP)
            time.sleep(1)
            recorder.send_signal(signal.SIGCONT)
            time.sleep(0.3)
            recorder.terminate()
            recorder.wait(30)
        samples = report(path)
        self.assertEqual({sample["period"] for sample in samples}, {10**9 // 99})
        self.assertGreater(counts(path, "sh")[0], 1.2 * 99)
        self.assertIn("while the recorder was held up", unspool("report", path).stdout)

    def test_a_process_gets_no_samples_from_before_its_birth(self):
        script = (
            "kill -STOP $PPID; sleep 1.5; tail -f /dev/null & kill -CONT $PPID; sleep 0.2; kill $!"
        )
        started_at = time.monotonic()
        path = recorded(
            "--engine", "ptrace", "--mode", "wall", command=["sh", "-c", f"sleep 0.2; {script}"]
        )
        longest_life = time.monotonic() - started_at - 1.7
        lives = collections.Counter(sample["pid"] for sample in report(path))
        self.assertLess(sorted(lives.values())[-2], 99 * longest_life + 2)


class BusyMachine(far_stacks.FarStacksTest):
    @full_only
    def test_a_program_that_is_deleted_at_once_keeps_its_stack(self):
        need_ebpf()
        folder = scratch()
        each = f"cp {far_stacks.program()} p$i; ./p$i recurse 3; rm p$i"
        command = "sh", "-ec", f"for i in $(seq 100); do {each}; done"
        for options in ["-F", "49"], ["-F", "999"], ["--engine", "perf"]:
            with self.subTest(options), busy_machine():
                path = recorded(*options, command=command, cwd=folder, env=spinning(0.005))
                samples = report(path)
                self.assertFalse({s["comm"] for s in samples if s["end"] == "module-missing"})
                self.assert_own_chains(samples, far_stacks.recursion(3))

    def test_a_program_is_opened_before_its_first_sample(self):
        """The recorder stands still from before that sample until the file has gone."""
        need_ebpf()
        spin = "sleep 0.1; kill -STOP $0; i=0; while [ $i -lt 400000 ]; do i=$((i+1)); done"
        script = (
            f"echo; read recorder; cp /bin/dash brief; ./brief -c '{spin}' $recorder; "
            "rm brief; kill -CONT $recorder"
        )
        for scope in "-p", "--cgroup":
            with (
                self.subTest(scope),
                cgroup("unit") as (top, enter),
                ready(*enter, "sh", "-ec", script, cwd=scratch()) as target,
                recording("-F", "19", scope, target.pid if scope == "-p" else top) as (one, path),
            ):
                target.communicate(f"{one.pid}\n", timeout=60)
                one.terminate()
                one.wait(60)
                ends = {sample["end"] for sample in report(path) if sample["comm"] == "brief"}
                self.assertEqual(ends - {"no-user-stack"}, {"root"})


class RestartedService(ChainTest):
    def test_a_cgroup_that_is_made_again_is_sampled(self):
        need_ebpf()
        for engine in "ebpf", "perf":
            with self.subTest(engine), cgroup("unit") as (top, enter):
                unit = top / "unit"
                with recording("--engine", engine, "--cgroup", unit) as (recorder, path):
                    for mode, gone in ("plain", [unit]), ("threads", [unit, top]), ("signal", []):
                        subprocess.run(
                            [*enter, chains.program(), mode],
                            env=spinning(0.5),
                            check=True,
                            capture_output=True,
                        )
                        for folder in gone:
                            folder.rmdir()
                        time.sleep(0.2)
                        unit.mkdir(parents=True, exist_ok=True)
                    recorder.terminate()
                    self.assertIn("was made again", recorder.communicate(timeout=60)[1])
                self.assert_chains(report(path), chains.PLAIN, chains.THREAD, chains.SIGNAL)


class FewDescriptors(unittest.TestCase):
    THREADS = 300

    def record(self, *arguments, plugin=()):
        """What the recorder has said, its status, and its samples."""

        def limit():
            resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

        with ready(build("crowd.c", "-O2"), str(self.THREADS), *plugin) as target:
            arguments = *arguments, "-d", "1.5", "-p", target.pid
            with recording(*arguments, preexec_fn=limit) as (recorder, path):
                time.sleep(0.5)
                print(file=target.stdin, flush=True)
                said = recorder.communicate(timeout=60)[1]
        return said, recorder.returncode, report(path) if path.exists() else []

    def test_wall_has_every_thread(self):
        _, _, samples = self.record("--engine", "ptrace", "--mode", "wall", "-F", "9")
        self.assertEqual(len({s["tid"] for s in samples if s["end"] == "root"}), self.THREADS + 2)

    def test_ebpf_has_every_thread_and_its_new_code(self):
        need_ebpf()
        _, _, samples = self.record("--engine", "ebpf", plugin=[chains.plugin(8)])
        self.assertEqual({sample["end"] for sample in in_spin(samples)}, {"root"})
        self.assertIn("in_plugin", {name for sample in samples for name in functions(sample)})

    def test_too_few_for_any_engine_are_not_blamed_on_the_kernel(self):
        command = "prlimit", "--nofile=16", UNSPOOL, "record", "-o", "/dev/null", "--", "true"
        for line in run(*command, status=2).stderr.splitlines():
            self.assertIn("raise it with ulimit -n", line)

    def test_an_engine_that_cannot_do_without_names_the_limit(self):
        need_perf_events()
        said, status, _ = self.record("--engine", "perf")
        self.assertRegex(said, "Too many open files.*ulimit -n")
        self.assertEqual(status, 2)

    def test_ebpf_has_every_threads_waits(self):
        need_ebpf()
        _, _, samples = self.record("--engine", "ebpf", "--mode", "wall")
        self.assertEqual(len({s["tid"] for s in samples if s["end"] == "root"}), self.THREADS + 2)
