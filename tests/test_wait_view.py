"""`report --view waits`, and the spans of waits, on recordings that are known by construction."""

import re
import unittest

from recording_builder import Trace, joined, recording_of
from support import report, scratch, unspool

MS = 10**6


def wait(stack, kind, ms, tid=7, **rest):
    labels = (("wait", kind),) if kind else ()
    return Trace(stack, (ms * MS,), "wall-time", labels=labels, tid=tid, **rest)


def pool(stack, kind, ms, count=4, first=100, **rest):
    return [wait(stack, kind, ms, first + i, comm=f"pool-{i}", **rest) for i in range(count)]


def view(*traces, options=()):
    return unspool("report", recording_of(*traces), "--view", "waits", *options).stdout


def tables(text):
    """The kind and function of each row of waits, and of each idle one."""
    busy, _, idle = text.partition("Idle, waiting for work")
    row = r"^ *[\d.]+% +[\d.]+ \w+  (\S+) +([^\s,(]+).*, in "
    return re.findall(row, busy, re.MULTILINE), re.findall(row, idle, re.MULTILINE)


QUERY = wait("main;serve@20;query@31;recv", "network", 300)


class Ranking(unittest.TestCase):
    def test_a_wait_is_under_the_applications_frame_with_its_caller_and_waker(self):
        waker = Trace("start_thread;flush@77;pthread_mutex_unlock", tid=9, comm="flusher")
        lock = "main;serve@21;update@42;pthread_mutex_lock;__lll_lock_wait"
        text = view(QUERY, wait(lock, "lock", 600, waker=waker), wait("main;serve", None, 100))
        self.assertEqual(tables(text), ([("lock", "update"), ("network", "query")], []))
        self.assertRegex(
            text,
            r" 60.0% +600 ms  lock +update \(app.c:42\), in thread app\n"
            r" +called by serve \(app.c:21\)\n +woken by flush \(app.c:77\)\n",
        )
        self.assertRegex(text, r"10.0% +100 ms  running\n")

    def test_the_frames_of_standard_libraries_are_passed_over(self):
        for inner in (
            "std::mutex::lock();__gthread_mutex_lock",
            "void std::this_thread::sleep_for<long>(long);nanosleep",
            "std::sys::locks::futex_mutex::Mutex::lock_contended;syscall",
            "java.util.concurrent.locks.ReentrantLock.lock;jdk.internal.misc.Unsafe.park",
            "sync.(*Mutex).Lock;runtime.gopark",
        ):
            with self.subTest(inner):
                self.assertEqual(
                    tables(view(wait(f"main;own;{inner}", "lock", 5)))[0], [("lock", "own")]
                )

    def test_pprof_gives_the_name_of_a_waker(self):
        waker = Trace("start_thread;flush", tid=9, comm="flusher")
        path = scratch() / "waits.pprof"
        unspool("report", recording_of(wait("main;sem_wait", "lock", 9, waker=waker)), "-o", path)
        self.assertIn("woken by flusher\n", unspool("report", path, "--view", "waits").stdout)

    def test_the_last_wait_of_a_loop_is_no_deadlock(self):
        nap = "main;loop@3;usleep"
        cut_off = {"times": (2000 * MS,), "durations": (5 * MS,), "is_unfinished": True}
        text = view(wait(nap, "sleep", 995), wait(nap, "sleep", 5, **cut_off))
        self.assertEqual(tables(text), ([("sleep", "loop")], []))
        self.assertNotIn("never woken", text)

    def test_the_queue_for_a_cpu_has_one_row(self):
        text = view(wait("main;parse", "cpu", 30), wait("main;print", "cpu", 10))
        self.assertRegex(
            text, r"40.0 ms  cpu +queued for a CPU.*\n +in parse, 75%\n +in print, 25%"
        )

    def test_rows_are_limited(self):
        waits = [wait(f"main;f{i};read", "pipe", 100 - i) for i in range(5)]
        text = view(*waits, options=("--limit", 2))
        self.assertEqual(tables(text)[0], [("pipe", "f0"), ("pipe", "f1")])
        self.assertIn("3 more waits", text)

    def test_a_recording_without_waits_says_how_to_get_them(self):
        self.assertIn("--mode wall", view(Trace("main;work")))

    def test_names_stay_text(self):
        waker = Trace("main;b\x1b[2J", comm="c\x1b", tid=9)
        text = view(wait("m\x1b;a\x1b[2J", "lock", 5, comm="\x1b]0;", waker=waker))
        self.assertNotIn("\x1b", text)
        self.assertIn("woken by b", text)


class Idleness(unittest.TestCase):
    def test_a_pool_that_waits_for_work_is_set_apart_and_dilutes_no_share(self):
        text = view(QUERY, *pool("start_thread;take_job;pthread_cond_wait", "lock", 1000))
        self.assertEqual(tables(text), ([("network", "query")], [("lock", "take_job")]))
        self.assertRegex(text, r"100.0% +300 ms  network +query")

    def test_so_is_one_that_is_at_work_part_of_the_time(self):
        producer = Trace("main;submit;pthread_cond_signal")
        resting = pool("start_thread;take_job;pthread_cond_wait", "lock", 700, waker=producer)
        text = view(*resting, *pool("start_thread;run_job;read", "disk", 300))
        self.assertEqual(tables(text), ([("disk", "run_job")], [("lock", "take_job")]))

    def test_so_are_a_runtimes_own_threads(self):
        helper = wait("java.lang.Thread.run;java.lang.Object.wait", "lock", 900, tid=8)
        self.assertEqual(tables(view(QUERY, helper))[1], [("lock", "java.lang.Object.wait")])

    def test_contention_is_never_idle(self):
        peer = Trace("start_thread;give_back;pthread_cond_signal", tid=100)
        for waiters in (
            pool("start_thread;stuck;pthread_mutex_lock", "lock", 1000),
            pool("start_thread;stuck;pthread_cond_wait", "lock", 1000, waker=peer),
            pool("start_thread;stuck;recv", "network", 1000),
            pool("start_thread;stuck;fsync", "disk", 1000),
            pool("start_thread;stuck;poll", "network", 1000),
            pool("start_thread;stuck;nanosleep", "sleep", 1000),
            pool("stuck;java.util.concurrent.FutureTask.get;pthread_cond_wait", "lock", 1000),
        ):
            with self.subTest(waiters[0].stack):
                busy, idle = tables(view(QUERY, *waiters))
                self.assertEqual((busy[0][1], idle), ("stuck", []))

    def test_a_process_with_one_thread_is_not_idle_because_there_is_another(self):
        other = wait("main;other;read", "pipe", 9, tid=8, pid=8)
        self.assertEqual(tables(view(wait("main;loop;sem_wait", "lock", 9), other))[1], [])

    def test_the_c_that_starts_a_thread_of_go_is_not_the_application(self):
        parked = wait(
            "clone;unnamed;runtime.mstart;runtime.stopm;runtime.futex", "lock", 900, tid=8
        )
        self.assertEqual(tables(view(QUERY, parked))[1], [("lock", "runtime.stopm")])

    def test_a_filter_makes_no_wait_idle(self):
        traces = *pool("main;borrow;sem_wait", "lock", 300), *pool("main;work", None, 700)
        text = view(*traces, options=("--label", "wait=lock"))
        self.assertEqual(tables(text), ([("lock", "borrow")], []))

    def test_a_standstill_is_named_and_shows_who_was_never_woken(self):
        times = {"times": (2000 * MS,), "durations": (1000 * MS,), "is_unfinished": True}
        text = view(*pool("main;stuck;sem_wait", "lock", 1000, **times))
        self.assertRegex(text, r"(?s)at rest, or stuck.*lock +stuck.*called by main.*never woken")


def span(start_ms, end_ms, value_ms=None, **rest):
    value = (value_ms or end_ms - start_ms) * MS
    times = {"times": ((1000 + end_ms) * MS,), "durations": ((end_ms - start_ms) * MS,)}
    return Trace("main;read", (value,), "off-cpu", **times, **rest)


class Spans(unittest.TestCase):
    def test_a_range_has_the_part_of_each_wait_that_lies_in_it(self):
        path = recording_of(span(0, 4000), span(1000, 2000, value_ms=100, tid=8))
        for start, end, parts in (0.5, 1.5, {7: 1000, 8: 50}), (3, 9, {7: 1000}):
            samples = report(path, "--from", start, "--to", end)
            self.assertEqual({each["tid"]: each["period"] / MS for each in samples}, parts)

    def test_slices_are_joined_and_take_the_waker_of_the_last(self):
        slices = [recording_of(span(i, i + 800, is_unfinished=True)) for i in (0, 800)]
        last = recording_of(span(1600, 1700, waker=Trace("main;wake", tid=9)), span(1700, 1800))
        path = joined(*slices, last)
        found = [(each["period"] / MS, each.get("waker", {}).get("tid")) for each in report(path)]
        self.assertEqual(found, [(1700, 9), (100, None)])
        self.assertEqual(unspool("report", path, "-f", "folded").stdout, "app;main;read 1800000\n")

    def test_slices_with_a_gap_between_them_stay_apart(self):
        path = recording_of(span(0, 800, is_unfinished=True), span(900, 1000))
        self.assertEqual([each["period"] / MS for each in report(path)], [800, 100])
