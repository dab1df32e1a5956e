"""The target behaves as it does unprofiled, under every engine and mode, and under `stack -p`."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

from chains import started
from parked import BUSY_LOOP, ParkedTest, busy_machine, ready, stacks, states, switches, wait_until
from support import (
    FULL,
    NOBODY,
    ORDINARY,
    build,
    full_only,
    functions,
    need_ebpf,
    need_perf_events,
    need_root,
    once,
    open_scratch,
    report,
    run,
    scratch,
    share_within,
    shared_unspool,
    statistical,
    unspool,
)

CALLS = 10_000 if FULL else 2000
PTRACE_MODES = [("--engine", "ptrace", "--mode", mode) for mode in ("cpu", "wall")]
TIMED_WAITS = {"in_epoll", "in_sigtimedwait", "in_recv", "in_write"}
PINNED = "taskset", "-c", str(min(os.sched_getaffinity(0)))
# Linux shares a CPU between sessions first, so only a rival in the same one starves a thread.
SAME_SESSION = {"start_new_session": False, "process_group": 0}


def transfers(compiler="gcc"):
    return build("transfers.c", "-O2", compiler=compiler)


def tracer_of(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("TracerPid:")[2].split()[0])


@contextlib.contextmanager
def recording(*arguments, **options):
    """A recorder that has begun to sample, and the path of its recording."""
    path = open_scratch() / "out.usp"
    with started(shared_unspool(), "record", "-o", path, *map(str, arguments), **options) as one:
        wait_until(lambda: path.exists() or one.poll() is not None)
        yield one, path


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: set(states(pid)) == {"T"})
    yield
    os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def workers_held_up(pid):
    """Stops every thread but the first, so that the process still looks as if it were running."""
    seize, interrupt, detach, all_threads = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    tids = {int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()} - {pid}
    for tid in tids:
        assert ptrace(seize, tid, None, None) == ptrace(interrupt, tid, None, None) == 0
    try:
        for tid in tids:
            os.waitpid(tid, all_threads)
        yield
    finally:
        for tid in tids:
            ptrace(detach, tid, None, None)


@once
class Transfers(ParkedTest):
    def assert_whole(self, options, *command, **user):
        path = open_scratch() / "out.usp"
        done = run(shared_unspool(), "record", *options, "-o", path, "--", *command, **user)
        self.assertRegex(done.stdout, r"\n\d+ whole\n$")
        self.assertGreater(sum(s["pid"] == s["tid"] for s in report(path, "--no-symbols")), 20)
        self.assertNotIn("had children", done.stderr)

    def test_under_ptrace(self):
        for options in PTRACE_MODES:
            for user in {}, ORDINARY:
                with self.subTest(options=options, user=user):
                    self.assert_whole([*options, "-F", "1999"], transfers(), CALLS, **user)

    @full_only
    def test_under_the_other_engines(self):
        need_ebpf()
        need_perf_events()
        for options in ["--engine", "ebpf"], ["--mode", "off-cpu"], ["--engine", "perf"]:
            with self.subTest(options):
                self.assert_whole(options, transfers(), CALLS)
        # Only the little time in user mode is sampled, which at the usual rate gives too few.
        self.assert_whole(["-F", "4999"], transfers(), 10_000, **ORDINARY)

    def test_32_bit(self):
        for options in PTRACE_MODES:
            self.assert_whole([*options, "-F", "1999"], transfers("i686-linux-gnu-gcc"), 2000)

    def test_under_stack(self):
        with ready(transfers(), str(CALLS)) as target:
            for _ in range(CALLS):
                if target.poll() is not None:
                    break
                unspool("stack", "-p", target.pid, "--no-symbols", status=None)
            self.assert_ends_well(target)


class Repairs(ParkedTest):
    def record(self, *command, **options):
        engine = "--engine", "ptrace", "-F", "4999", "-o", "/dev/null"
        return run(shared_unspool(), "record", *engine, "--", *command, timeout=120, **options)

    def test_an_ignored_signal_cuts_nothing(self):
        self.record(transfers(), 1000, "ignored")

    def test_a_childs_ignored_signal_cuts_nothing_in_another_thread(self):
        said = self.record(transfers(), 3000, "children").stderr
        self.assertIn("not sampled while it had children", said)

    def test_a_connections_error_reaches_the_program(self):
        self.record(transfers(), 300, "reset")

    def test_a_handler_still_ends_a_call(self):
        self.record(transfers(), 500, "handled")

    def test_a_killed_recorder_cuts_nothing(self):
        with ready(transfers(), "0") as target:
            for _ in range(30):
                # Its whole process group is killed, while it has a thread traced.
                with recording("--engine", "ptrace", "-F", "10000", "-p", target.pid):
                    wait_until(lambda: tracer_of(target.pid), interval=0)
                wait_until(lambda: not tracer_of(target.pid))
            self.assert_ends_well(target)

    def assert_lets_go(self, held_up, rounds):
        """Holds up the recorder while it has a thread paused, which must then be let go."""
        script = "print(flush=True)\nwhile True: pass"
        with (
            ready("/usr/bin/python3", "-c", script) as target,
            recording("--engine", "ptrace", "-F", "10000", "-p", target.pid) as (recorder, _),
        ):
            for _ in range(rounds):
                wait_until(lambda: states(target.pid) == ["t"], interval=0)
                with held_up(recorder.pid):
                    wait_until(lambda: not tracer_of(target.pid))

    def test_a_stopped_recorder_keeps_no_thread_paused(self):
        self.assert_lets_go(stopped, rounds=5)

    def test_a_busy_recorder_keeps_no_thread_paused(self):
        self.assert_lets_go(workers_held_up, rounds=10)

    def test_a_set_user_id_program_keeps_its_privilege(self):
        need_root("to make a program of another user")
        program = build("privileged.c", "-O2")
        copy = Path(shutil.copy(program, scratch() / "copy"))
        os.chown(copy, NOBODY - 1, -1)
        copy.chmod(0o4755)
        for user, count in (ORDINARY, 100), ({}, 30):
            self.assertEqual(self.record(program, count, copy, **user).stdout, "0 wrong\n")

    @once
    def test_leak_sanitizer_can_attach(self):
        program = build("leak_free.c", "-fsanitize=address")
        rounds = f"$(seq {20 if FULL else 4})"
        for mode in "alone", "first", "other", "sleep", "epoll":
            with self.subTest(mode), busy_machine():
                done = self.record("sh", "-ec", f"for i in {rounds}; do {program} {mode}; done")
                self.assertNotIn("no samples", done.stderr)


@once
@full_only
class LeakSanitizer(ParkedTest):
    def sample(self, mode, **environment):
        """The share of the spinning thread's CPU time that its samples stand for, and the notes."""
        path = scratch() / "out.usp"
        command = build("leak_free.c", "-fsanitize=address"), "long", mode
        done = unspool(
            "record", "--engine", "ptrace", "-o", path, "--", *command, env=os.environ | environment
        )
        samples = [s for s in report(path) if "keep_memory" in functions(s)]
        return sum(s["period"] for s in samples) / int(done.stdout), done.stderr

    @statistical
    def test_threads_that_stop_together_are_each_sampled(self):
        share_within(self.sample("sleep")[0], 0.85, 1.15)

    def test_no_thread_is_paused_beside_one_that_cannot_be(self):
        share, said = self.sample("epoll")
        self.assertLess(share, 0.15)
        self.assertIn("LSAN_OPTIONS=detect_leaks=0", said)

    @statistical
    def test_a_check_that_is_turned_off_costs_no_samples(self):
        for environment in (
            {"LSAN_OPTIONS": "detect_leaks=1:detect_leaks=0"},
            {"ASAN_OPTIONS": "detect_leaks=false"},
        ):
            share, said = self.sample("epoll", **environment)
            share_within(share, 0.85, 1.15)
            self.assertNotIn("LeakSanitizer", said)

    def test_a_stripped_program_with_the_sanitizer_inside_is_recognised(self):
        program = build("leak_free.c", "-fsanitize=address", "-static-libasan", "-s")
        options = "--engine", "ptrace", "-o", "/dev/null"
        said = unspool("record", *options, "--", program, "long", "epoll").stderr
        self.assertIn("LeakSanitizer fails if", said)

    @statistical
    def test_rare_ticks_fall_evenly_on_bursts_of_work(self):
        path = scratch() / "out.usp"
        command = build("sanitized_work.c", "-fsanitize=leak"), "bursts"
        for mode in "cpu", "wall":
            options = "--engine", "ptrace", "--mode", mode, "-F", "999", "-o", path
            worked = float(unspool("record", *options, "--", *command).stdout)
            stacks_taken = [functions(sample) for sample in report(path)]
            for half in "first_half", "second_half":
                share = sum(half in stack for stack in stacks_taken) / len(stacks_taken)
                share_within(share / (worked if mode == "wall" else 1), 0.25, 0.75)

    def test_an_older_child_is_not_taken_for_a_new_checker(self):
        command = build("sanitized_work.c", "-fsanitize=leak"), "children"
        unspool("record", "--engine", "ptrace", "-o", "/dev/null", "--", *command)

    def test_a_thread_that_waits_for_a_cpu_is_waited_for(self):
        command = *PINNED, build("sanitized_work.c", "-fsanitize=leak"), "starved"
        with started(*PINNED, *BUSY_LOOP, **SAME_SESSION):
            for _ in range(3):
                unspool("record", "--engine", "ptrace", "-o", "/dev/null", "--", *command)

    def test_a_pause_that_was_asked_for_before_the_exec(self):
        """A request to pause the shell waits in the stopped tracer until after the exec."""
        program, flag = build("sanitized_work.c", "-fsanitize=leak"), scratch() / "flag"
        script = f"echo; until [ -e {flag} ]; do :; done; exec {program} starved-leader"
        with (
            started(*PINNED, *BUSY_LOOP, **SAME_SESSION),
            ready(*PINNED, "sh", "-c", script, **SAME_SESSION) as target,
            recording("--engine", "ptrace", "-p", target.pid) as (recorder, _),
        ):
            time.sleep(0.2)
            tracer = int(run("pgrep", "-P", recorder.pid, "usp-tracer").stdout)
            while not flag.exists():
                with stopped(tracer):
                    if not tracer_of(target.pid):
                        time.sleep(0.1)
                        flag.touch()
                        target.stdout.readline()
            self.assert_ends_well(target)


class TimedWaits(ParkedTest):
    """A wait that is never woken cannot have its timeout start afresh."""

    @contextlib.contextmanager
    def undisturbed(self, *command):
        with ready(*command) as target:
            wait_until(lambda: set(states(target.pid)) == {"S"})
            before = switches(target.pid)
            yield target
            after = switches(target.pid)
            self.assert_ends_well(target)
        del before[target.pid], after[target.pid]
        self.assertEqual(before, after)

    def assert_whole_stacks(self, samples, names):
        found = {(name, s["end"]) for s in samples for name in functions(s) if name in names}
        self.assertEqual(found, {(name, "root") for name in names})

    def look_both_ways(self, command, names):
        with self.undisturbed(*command) as target:
            self.assert_whole_stacks(stacks("-p", target.pid), names)
            path = scratch() / "out.usp"
            unspool(
                "record",
                "--engine",
                "ptrace",
                "--mode",
                "wall",
                "-d",
                "0.5",
                "-o",
                path,
                "-p",
                target.pid,
            )
            self.assert_whole_stacks(report(path), names)

    def test_native_code_with_and_without_frame_pointers(self):
        for flags in ["-O2"], ["-O0"], ["-O2", "-fno-omit-frame-pointer"]:
            for compiler in "gcc", "i686-linux-gnu-gcc":
                with self.subTest(flags=flags, compiler=compiler):
                    program = build("timed_waits.c", *flags, compiler=compiler)
                    self.look_both_ways([program], TIMED_WAITS)

    def test_a_socket_with_no_timeout_may_be_paused_for_its_stack(self):
        with ready(build("timed_waits.c", "-O2"), "untimed") as target:
            wait_until(lambda: set(states(target.pid)) == {"S"})
            self.assert_whole_stacks(stacks("-p", target.pid), {"in_untimed_read"})
            self.assert_ends_well(target)

    def test_a_script_keeps_its_frames(self):
        script = (
            "import select, sys, threading, time\n"
            "def in_epoll(): select.epoll().poll(600)\n"
            "threading.Thread(target=in_epoll, daemon=True).start()\n"
            "time.sleep(0.5); print(flush=True); sys.stdin.read()"
        )
        self.look_both_ways(["/usr/bin/python3", "-c", script], {"in_epoll"})


class Signals(ParkedTest):
    def received(self, send, number):
        """What the command has got, once `send` has been given the recorder's pid."""
        command = "--", build("bystander.c", "-O2"), "signals"
        with recording(*command, stdin=subprocess.PIPE) as (recorder, _):
            recorder.stdout.readline()
            send(recorder.pid, number)
            first = recorder.stdout.readline()
            time.sleep(0.5)
            self.assert_ends_well(recorder)
            return (first + recorder.stdout.read()).split()

    @full_only
    def test_each_arrives_once(self):
        def as_systemd_does(pid, number):
            for child in pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                os.kill(int(child), number)

        def as_timeout_does(pid, number):
            os.kill(pid, number)
            os.killpg(pid, number)

        def as_pkill_does(pid, number):
            run("pkill", f"-{number}", "-s", pid, "-f", "unspool record")

        for name, sends in {
            "TERM": [os.kill, os.killpg, as_systemd_does, as_timeout_does, as_pkill_does],
            "INT": [os.killpg],
            "HUP": [os.killpg],
            "QUIT": [os.kill, os.killpg],
            "USR1": [os.kill, os.killpg],
        }.items():
            for send in sends:
                with self.subTest(name, send=send.__name__):
                    self.assertEqual(self.received(send, signal.Signals[f"SIG{name}"]), [name])


class OtherProfilers(ParkedTest):
    def test_their_records_of_mappings_stay_sound(self):
        need_ebpf()
        program = build("bystander.c", "-O2"), "mappings"
        for engine in "ebpf", "perf":
            # Which event is spoilt depends on which was opened first.
            done = unspool(
                "record", "--engine", engine, "-o", "/dev/null", "--", *program, input=""
            )
            self.assertEqual(done.stdout, "ready\nsound\n")
            with ready(*program) as target, recording("--engine", engine, "-p", target.pid):
                self.assert_ends_well(target)
                self.assertEqual(target.stdout.read(), "sound\n")
