"""`record --mode wall`: all of a thread's time, with the kind and the waker of each wait."""

import os
import subprocess
import time
import unittest

import jdks
import scripts
from chains import started
from go_truths import NEWEST_GO
from parked import wait_until
from phases import FIRST, NATIVE, by_kind, kind_of, measured, of_phase, passes_through, seconds
from support import (
    GO,
    PROGRAMS,
    UNSPOOL,
    build,
    enough,
    full_only,
    functions,
    need,
    need_ebpf,
    once,
    report,
    run,
    scratch,
    share_within,
    statistical,
    unspool,
)
from test_ebpf import cgroup, recording, wait_until_asleep

SOURCES = PROGRAMS / "waits"


def habits():
    return build("waits/habits.c", "-O2")


class WallTest(unittest.TestCase):
    engine = "ebpf"

    def setUp(self):
        if self.engine == "ebpf":
            need_ebpf()

    def record(self, *arguments, **options):
        self.path = scratch() / "wall.usp"
        mode = "--engine", self.engine, "--mode", "wall"
        done = unspool("record", *mode, "-o", self.path, *arguments, **options)
        self.said, self.truth = done.stderr, measured(done.stdout)
        return report(self.path)

    def check_phases(self, command, phases, tolerance=0.05):
        samples = self.record("--", *command)
        self.assertEqual(set(self.truth), set(phases))
        for phase, (kind, waker) in phases.items():
            with self.subTest(phase):
                own = of_phase(samples, phase)
                times = by_kind(own)
                share_within(seconds(own) / self.truth[phase], 1 - tolerance, 1 + tolerance, phase)
                # A busy machine queues any thread, whatever its phase.
                share = (times[kind] + times["cpu"]) / seconds(own)
                share_within(share, 1 - tolerance, what=f"{kind} in {phase}")
                if kind:
                    self.assertEqual(times.most_common(1)[0][0], kind)
                    self.check_waker(max(own, key=lambda sample: sample["period"]), waker)
        return samples

    def check_waker(self, wait, function):
        self.assertEqual(wait["end"], "root")
        if function is None:
            self.assertNotIn("waker", wait)
        else:
            self.assertNotEqual(wait["waker"]["tid"], wait["tid"])
            self.assertTrue(passes_through(wait["waker"], function), wait["waker"])


class Native(WallTest):
    @statistical
    def test_kinds_and_wakers(self):
        self.check_phases([build("waits/phases.c", "-O2"), 100], NATIVE, tolerance=0.25)

    @full_only
    @once
    @statistical
    def test_each_half_second_is_right_and_all_of_the_time_is_there(self):
        samples = self.check_phases([build("waits/phases.c", "-O2"), 500], NATIVE)
        tid = of_phase(samples, "asleep")[0]["tid"]
        whole = seconds(sample for sample in samples if sample["tid"] == tid)
        share_within(whole / sum(self.truth.values()), 0.98, 1.02)
        waker = max(of_phase(samples, "on_mutex"), key=lambda sample: sample["period"])["waker"]
        self.assertEqual(
            (waker["comm"], waker["tid"], waker["end"]), ("helper", waker["pid"], "root")
        )
        self.assertEqual(waker["frames"][0]["function"], "try_to_wake_up")

    @full_only
    @statistical
    def test_short_waits_get_their_time_and_a_rare_long_one_is_exact(self):
        samples = self.record("--", habits(), "mixed")
        for name in "brief", "longer":
            share_within(seconds(of_phase(samples, name)) / self.truth[name], 0.85, 1.15, name)
        self.assertLess(by_count(of_phase(samples, "brief"), "sleep"), 3000)  # of 6,000 waits
        [rare] = [s for s in of_phase(samples, "rare") if kind_of(s) == "sleep"]
        self.assertTrue(0.029 < rare["period"] / 1e9 <= self.truth["rare"], rare["period"])

    @full_only
    @once
    @statistical
    def test_a_crowd_of_threads_is_sampled_more_thinly_and_keeps_its_time(self):
        samples = [s for s in self.record("--", habits(), "crowd") if passes_through(s, "in_crowd")]
        share_within(seconds(samples) / self.truth["in_crowd"], 0.95, 1.05)
        allowed = 3 * 999 * 1.5 * os.cpu_count()
        share_within(by_count(samples, "sleep") / allowed, high=2, what="the number of samples")

    @full_only
    @statistical
    def test_time_in_a_cpus_queue_is_the_schedulers_own_count(self):
        samples = self.record("--", "taskset", "-c", "0", habits(), "rivals")
        for name in "one", "other":
            [tid] = {sample["tid"] for sample in samples if sample["comm"] == name}
            queued = by_kind(sample for sample in samples if sample["tid"] == tid)["cpu"]
            share_within(queued / self.truth[name], 0.9, 1.1, name)

    @full_only
    def test_a_page_fault_and_a_disk(self):
        folder = scratch()
        if run("stat", "-fc%T", folder).stdout.strip() == "tmpfs":
            self.skipTest("needs a temporary folder on a disk")
        samples = self.record("--", habits(), "page", "disk", cwd=folder)
        fault = max(of_phase(samples, "on_page"), key=lambda sample: sample["period"])
        self.assertEqual((kind_of(fault), functions(fault)[0]), ("page-fault", "on_page"))
        self.assertTrue(passes_through(fault["waker"], "supply_page"))
        self.assertEqual(set(by_kind(of_phase(samples, "on_disk"))) - {None, "cpu"}, {"disk"})


def by_count(samples, kind):
    return sum(kind_of(sample) == kind for sample in samples)


@full_only
class LongWaits(WallTest):
    def test_a_wait_of_several_chunks_is_one_sample_with_its_waker(self):
        samples = self.record("--", "sh", "-c", "{ sleep 2; /bin/echo; } | cat >/dev/null")
        wait = max((s for s in samples if s["comm"] == "cat"), key=lambda sample: sample["period"])
        self.assertGreater(wait["period"], 1.5e9)
        self.assertEqual((kind_of(wait), wait["waker"]["comm"]), ("pipe", "echo"))

    def test_a_range_holds_as_much_waiting_as_it_is_long(self):
        self.record("--", "sleep", "2")
        for start, end in (0.5, 0.7), (0.7, 1.8):
            part = report(self.path, "--from", start, "--to", end)
            self.assertAlmostEqual(seconds(part), end - start, delta=1e-6)

    def test_a_growing_recording_shows_a_wait_that_goes_on(self):
        path = scratch() / "growing.usp"
        with started(UNSPOOL, "record", "--mode", "wall", "-o", path, "--", "sleep", "60"):
            wait_until(lambda: path.exists() and asleep_in(path) > 1)

    def test_a_thread_that_is_queued_throughout_has_its_time(self):
        # Both are in one session, since the scheduler may give each session an equal share.
        spin = "while :; do :; done"
        script = f"chrt --idle 0 sh -c 'echo $$; {spin}' & {spin}"
        with started("taskset", "-c", "0", "sh", "-c", script) as shell:
            times = by_kind(self.record("-d", "1", "-p", int(shell.stdout.readline())))
        self.assertGreater(times["cpu"], 0.9)

    def test_the_end_of_a_recording_wakes_nobody(self):
        samples = self.record("-d", "0.5", "--", "sleep", "60")
        self.assertNotIn("waker", max(samples, key=lambda sample: sample["period"]))
        self.assertIn("never woken", unspool("report", self.path, "--view", "waits").stdout)

    def test_a_waker_outside_the_target_has_a_name_and_no_stack(self):
        with cgroup() as (top, enter):
            with started(*enter, "cat", stdin=subprocess.PIPE) as target:
                wait_until_asleep(target.pid, "pipe_read")
                with recording("--mode", "wall", "--cgroup", top) as samples:
                    time.sleep(0.5)
                    os.write(target.stdin.fileno(), b"\n")
                    target.stdout.readline()
        self.assertEqual({sample["pid"] for sample in samples}, {target.pid})
        wakers = [
            sample["waker"] for sample in samples if kind_of(sample) == "pipe" and "waker" in sample
        ]
        self.assertEqual([(each["pid"], each["frames"]) for each in wakers], [(os.getpid(), [])])

    def test_waits_that_never_end_get_their_kinds_from_their_files(self):
        for engine in "ebpf", "ptrace":
            with self.subTest(engine), started(scripts.PYTHON.path, "-c", POLLERS) as target:
                self.engine = engine
                target.stdout.readline()
                samples = self.record("-d", "0.5", "-p", target.pid)
                for name, kind in POLLED.items():
                    times = by_kind(s for s in samples if passes_through(s, name))
                    self.assertEqual((name, times.most_common(1)[0][0]), (name, kind))


def asleep_in(path):
    return by_kind(report(path, status=None))["sleep"]


POLLED = {
    "selects_socket": "network",
    "selects_pipe": "pipe",
    "selects_nothing": "sleep",
    "polls_socket": "network",
    "epolls_socket": "network",
    "accepts": "network",
}
POLLERS = f"""
import os, select, socket, threading, time
pair, pipe = socket.socketpair(), os.pipe()
def selects_socket(): select.select([pipe[0], pair[0]], [], [])
def selects_pipe(): select.select([pipe[0]], [], [])
def selects_nothing(): select.select([], [], [], 60)
def polls_socket(): pair[1].settimeout(60); pair[1].recv(1)
def epolls_socket(): loop = select.epoll(); loop.register(pair[0], select.EPOLLIN); loop.poll()
def accepts(): socket.create_server(("127.0.0.1", 0)).accept()
for name in {list(POLLED)}: threading.Thread(target=globals()[name]).start()
time.sleep(0.1)
print(flush=True)
"""


@full_only
@once
class Runtimes(WallTest):
    @statistical
    def test_python(self):
        self.check_phases([scripts.PYTHON.path, SOURCES / "phases.py", 500], FIRST)

    def test_a_script_that_ends_as_soon_as_its_wait_does_has_its_names(self):
        code = "import os, time\ndef nap(): time.sleep(0.4); os._exit(0)\nnap()"
        samples = self.record("--", scripts.PYTHON.path, "-c", code)
        self.assertGreater(by_kind(of_phase(samples, "nap"))["sleep"], 0.39)

    @statistical
    def test_ruby(self):
        # Ruby looks for deadlocks every 100 ms, so a wait for a mutex is several waits.
        self.check_waker = lambda wait, function: None
        samples = self.check_phases([scripts.RUBY.path, SOURCES / "phases.rb", 500], FIRST)
        wakers = [s["waker"] for s in of_phase(samples, "on_pipe") if "waker" in s]
        self.assertTrue(any(passes_through(waker, "fill_pipe") for waker in wakers))

    @statistical
    def test_java(self):
        classes = scratch()
        run(jdks.tool(jdks.ALWAYS, "javac"), "-d", classes, SOURCES / "Phases.java")
        phases = FIRST | {"on_monitor": ("lock", "release_monitor")}
        for release in jdks.ALWAYS, 25:
            with self.subTest(release):
                self.check_phases(
                    [jdks.tool(release, "java"), "-cp", classes, "Phases", 500], phases
                )

    @statistical
    def test_go(self):
        # Go's scheduler hands a parked goroutine back to its thread, so that is the waker.
        scheduled = "startlockedm"
        phases = FIRST | {
            "asleep": ("sleep", scheduled),
            "on_mutex": ("lock", scheduled),
            "on_polled_pipe": ("pipe", scheduled),
        }
        for go in GO, NEWEST_GO:
            with self.subTest(go):
                need(go)
                program = scratch() / "phases"
                settings = {**os.environ, "GOTOOLCHAIN": "local"}
                run(
                    go,
                    "build",
                    "-ldflags=-s -w",
                    "-o",
                    program,
                    SOURCES / "phases.go",
                    env=settings,
                )
                self.check_phases([program, 500], phases)


@full_only
@once
class Ptrace(WallTest):
    engine = "ptrace"

    @statistical
    def test_kinds(self):
        self.check_waker = lambda wait, function: self.assertNotIn("waker", wait)
        self.check_phases([build("waits/phases.c", "-O2"), 300], NATIVE, tolerance=0.15)
        enough("unsampled" not in self.said, what="runs that miss no CPU time")

    @statistical
    def test_cpu_time_that_no_tick_found_is_stated(self):
        self.record("-F", 299, "--", habits(), "crowd")
        enough("unsampled, and counts as waiting" in self.said, what="notes")

    @statistical
    def test_time_in_a_cpus_queue(self):
        samples = self.record("--", "taskset", "-c", "0", habits(), "rivals")
        queued = by_kind(s for s in samples if s["comm"] in ("one", "other"))["cpu"]
        share_within(queued / sum(self.truth.values()), 0.8, 1.2)

    @statistical
    def test_a_woken_thread_that_is_queued_has_used_no_cpu_time_in_its_wait(self):
        # With SCHED_BATCH a woken thread does not preempt its rival.
        rival = "while :; do :; done & chrt --batch 0 $0 bursts; kill $!"
        samples = self.record("-F", 499, "--", "taskset", "-c", "0", "sh", "-c", rival, habits())
        running = [s for s in samples if passes_through(s, "bursts") and not kind_of(s)]
        enough(running, 5)
        share_within(seconds(of_phase(running, "burst")) / seconds(running), low=0.6)
