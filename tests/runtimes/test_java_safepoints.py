"""The stub that takes a compiled loop to a safepoint. The truth is a chain by construction."""

import itertools
import signal

from chains import started
from jdks import ALWAYS, for_each_jdk, java, long_term_only, of_thread, own_frames, record
from parked import stacks, state, wait_until
from support import build, enough, full_only, functions, need_perf_events, once, run, statistical

CHAIN = ["Polling.farLoop", "Polling.farCaller", "Polling.run"]
READ_LATE = "code-replaced", "process-gone"
PAST_THE_END = 3


@for_each_jdk(globals())
@long_term_only
class LoopPoll:
    def command(self, count):
        return java(self.release, "-XX:-TieredCompilation", "-Xbatch", "Polling", count)

    def assert_whole(self, stack):
        names = [frame["function"] for frame in own_frames(stack, "Polling")]
        self.assertEqual((stack["end"], names), ("root", CHAIN), stack)

    @full_only
    @once
    def test_a_still_thread_is_whole_at_each_instruction(self):
        """Stepping through the JVM is slow, so the other releases get one instruction in nine."""
        stopper = build("java/stop_in_stub.c")
        with started(*self.command(10**9)) as target:
            target.stdout.readline()
            (poller,) = of_thread(stacks("-p", target.pid, status=None), "poller")
            tid = poller["tid"]
            for count in itertools.count(step=1 if self.release == ALWAYS else 9):
                done = run(stopper, tid, count, status=None)
                if done.returncode == PAST_THE_END:
                    break
                self.assertEqual(done.returncode, 0)
                wait_until(lambda: state(target.pid, tid) == "T")
                (stack,) = (t for t in stacks("-p", target.pid, status=None) if t["tid"] == tid)
                self.assertEqual(functions(stack)[0], "SafepointBlob", count)
                self.assert_whole(stack)
                target.send_signal(signal.SIGCONT)
        self.assertGreater(count, 30)

    @full_only
    @once
    @statistical
    def test_a_late_reader_is_whole_or_stops_at_the_stub(self):
        need_perf_events()
        samples, done = record(self.command(3000), "--engine", "perf", "-F", "4999")
        start, end = map(int, done.stdout.split())
        whole = []
        for sample in of_thread(samples, "poller"):
            if not start < sample["time_ns"] < end or "SafepointBlob" not in functions(sample):
                continue
            if sample["end"] == "register-missing":
                self.assertEqual(functions(sample)[-1], "SafepointBlob", sample)
            elif sample["end"] not in READ_LATE:
                self.assert_whole(sample)
                whole.append(sample)
        enough(whole, 10)
