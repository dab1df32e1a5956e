"""`unspool stack -p`: the stacks are right, and the process is none the worse."""

import os
import shutil
import signal
import subprocess

from parked import (
    WAITING,
    ParkedTest,
    i386,
    own_chain,
    plugin,
    program,
    ready,
    sensitive,
    stacks,
    states,
    switches,
    wait_until,
)
from support import NOBODY, UNSPOOL, functions, need, need_root, run, scratch, unspool


class Stacks(ParkedTest):
    def test_every_thread(self):
        for flags in [], ["-O0"]:
            with self.subTest(flags), ready(program(*flags), plugin(), "wait") as target:
                threads = stacks("-p", target.pid)
                self.assert_threads(threads, WAITING)
                self.assert_inlined_call_has_its_line(threads)
                self.assertEqual({thread["tid"] for thread in threads}, set(switches(target.pid)))
                self.assertEqual((threads[0]["tid"], threads[1]["comm"]), (target.pid, "plugin"))

    def test_a_32_bit_process(self):
        with ready(i386(program), i386(plugin), "wait") as target:
            threads = stacks("-p", target.pid)
        self.assert_threads(threads, WAITING)
        self.assertEqual(threads[1]["frames"][0]["function"], "__kernel_vsyscall")

    def test_names_stay_text(self):
        with ready(program(), plugin(), "wait") as target:
            self.assertIn("(\\x1b[31malloca)\n", unspool("stack", "-p", target.pid).stdout)

    def test_a_deleted_program(self):
        copy = shutil.copy(program(), scratch())
        with ready(copy, plugin(), "wait") as target:
            os.unlink(copy)
            self.assert_threads(stacks("-p", target.pid), WAITING)

    def test_a_process_whose_first_thread_has_ended(self):
        with sensitive("leaderless") as target:
            wait_until(lambda: "Z" in states(target.pid))
            (thread,) = stacks("-p", target.pid)
        self.assertIn("outlive_leader", functions(thread))

    def test_a_process_under_a_debugger(self):
        need("gdb")
        with ready(program(), plugin(), "wait") as target:
            step = f"shell {UNSPOOL} stack -p {target.pid}"
            said = run("gdb", "-nx", "-batch", "-p", target.pid, "-ex", step, timeout=60).stdout
        self.assertRegex(said, r"\(plugin\)\n(  #.*\n)*.* with_plugin at ")

    def test_a_thread_that_cannot_be_paused(self):
        with sensitive("vfork") as target:
            wait_until(lambda: states(target.pid) == ["D"])
            done = unspool("stack", "-p", target.pid, status=1)
        self.assertRegex(done.stdout, r"#0 .*vfork")
        self.assertIn("cannot be interrupted", done.stderr)


class Harmlessness(ParkedTest):
    def test_threads_that_wait_are_not_even_woken(self):
        with ready(program(), plugin(), "wait") as target:
            wait_until(lambda: states(target.pid).count("S") == len(WAITING) - 1)
            before = switches(target.pid)
            threads = stacks("-p", target.pid)
            after = switches(target.pid)
        woken = {own_chain(t)[-1] for t in threads if before[t["tid"]] != after[t["tid"]]}
        self.assertEqual(woken, {"busy"})

    def test_a_stopped_process_stays_stopped(self):
        with ready(program("-O0"), plugin(), "wait") as target:
            target.send_signal(signal.SIGSTOP)
            wait_until(lambda: set(states(target.pid)) == {"T"})
            self.assert_threads(stacks("-p", target.pid), WAITING)
            wait_until(lambda: set(states(target.pid)) == {"T"})
            target.send_signal(signal.SIGCONT)
            self.assert_ends_well(target)

    def test_epoll_wait_does_not_fail(self):
        with sensitive("epoll") as target:
            wait_until(lambda: states(target.pid) == ["S"])
            self.assertIn("wait_with_epoll", functions(stacks("-p", target.pid)[0]))
            self.assert_ends_well(target)

    def test_no_signal_is_lost(self):
        with sensitive("signals") as target:
            for _ in range(30):
                unspool("stack", "-p", target.pid, "--no-symbols")
            self.assert_ends_well(target)

    def test_the_process_runs_on_when_unspool_is_killed(self):
        need("gdb")
        # Unspool dies at the worst moment: while it has a thread held for a walk.
        with ready("/usr/bin/python3", "-c", "print(flush=True)\nwhile True: pass") as target:
            command = UNSPOOL, "stack", "-p", target.pid
            steps = "break usp_pause_release if pause->request.holds", "run", "kill"
            options = [word for step in steps for word in ("-ex", step)]
            said = run("gdb", "-nx", "-batch", *options, "--args", *command, timeout=60).stdout
            self.assertIn("Breakpoint 1, ", said)
            wait_until(lambda: states(target.pid) == ["R"])


class Refusals(ParkedTest):
    def test_another_users_process(self):
        need_root("to start processes of two users")
        with sensitive("epoll") as target:
            command = shutil.copy(UNSPOOL, scratch()), "stack", "-p", target.pid
            done = run(*command, user=NOBODY, group=NOBODY, extra_groups=[], status=2)
        self.assertIn("another user's; run as that user or as root", done.stderr)

    def test_a_process_that_has_ended(self):
        with subprocess.Popen(["true"]) as target:
            wait_until(lambda: states(target.pid) == ["Z"])
            self.assertIn("has ended", unspool("stack", "-p", target.pid, status=2).stderr)
