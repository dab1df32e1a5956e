"""Call chains whose user frames come in a later record: perf record --call-graph fp,defer."""

import unittest

import perf_builder as perf
from perf_builder import CONTEXT_KERNEL, CONTEXT_USER_DEFERRED, KERNEL, PerfData
from support import addresses, full_only, report, write

IN_KERNEL = 0xFFFFFFFF81000100
FIRST, SECOND = [0x10010, 0x10020, 0x10030], [0x10040, 0x10050]


def process():
    return PerfData(mask=0).comm("app").mmap("//anon", 0x10000)


def in_kernel(data, cookie, **options):
    chain = [CONTEXT_KERNEL, IN_KERNEL, CONTEXT_USER_DEFERRED, cookie]
    return data.sample(chain=chain, mode=KERNEL, **options)


def stacks(contents):
    samples = report(write("perf.data", contents))
    return [
        [address for address in addresses(sample) if address != IN_KERNEL] for sample in samples
    ]


class Records(unittest.TestCase):
    def test_samples_before_and_after_a_record_share_it_in_any_form_of_file(self):
        data = in_kernel(in_kernel(process(), 5), 5).end_round().end_round().end_round()
        in_kernel(data.deferred_chain(5, FIRST).deferred_chain(5, FIRST), 5)
        data.sample(chain=[CONTEXT_USER_DEFERRED, 6], address=SECOND[0]).deferred_chain(6, SECOND)
        for contents in data.file(), data.pipe(), data.compress().file():
            self.assertEqual(stacks(contents), [FIRST, FIRST, FIRST, SECOND])

    def test_threads_keep_their_cookies_apart(self):
        data = in_kernel(in_kernel(process().fork(7, 7, 8), 5), 5, tid=8)
        data.deferred_chain(5, SECOND, tid=8).deferred_chain(5, FIRST)
        self.assertEqual(stacks(data.file()), [FIRST, SECOND])

    def test_the_record_may_be_earlier_in_the_file_from_another_cpu(self):
        data = in_kernel(process().deferred_chain(5, FIRST, time=3000), 5, time=2000)
        self.assertEqual(stacks(data.file()), [FIRST])

    def test_a_sample_whose_record_is_lost_takes_no_other(self):
        data = in_kernel(process(), 5).lost(2).deferred_chain(6, FIRST)
        data.sample(chain=[CONTEXT_USER_DEFERRED, 7], address=SECOND[0])
        self.assertEqual(
            [(addresses(s), s["end"]) for s in report(write("perf.data", data.file()))],
            [([IN_KERNEL], "stack-not-recorded"), (SECOND[:1], "stack-not-recorded")],
        )

    def test_a_sample_before_an_exec_does_not_get_the_new_programs_frames(self):
        data = in_kernel(process(), 5).comm("new", is_exec=True).mmap("//anon", 0x10000)
        (sample,) = report(write("perf.data", data.deferred_chain(5, FIRST).file()))
        self.assertEqual(
            (sample["comm"], addresses(sample), sample["end"]),
            ("app", [IN_KERNEL], "no-user-stack"),
        )

    def test_a_record_may_follow_the_exit_but_not_serve_the_ids_next_owner(self):
        data = in_kernel(process().fork(7, 8), 5, pid=8).exit(8).deferred_chain(5, FIRST, pid=8)
        in_kernel(data.fork(7, 8), 5, pid=8)
        self.assertEqual(stacks(data.file()), [FIRST, []])

    def test_a_record_that_is_cut_short_is_damage(self):
        data = in_kernel(process(), 5).deferred_chain(5, FIRST)
        data.records[-1] = data.records[-1].replace(perf.words(3), perf.words(2**61), 1)
        self.assertEqual(len(report(write("perf.data", data.file()), status=1)), 1)

    @full_only
    def test_those_that_have_waited_longest_give_way(self):
        data = process()
        chain = [CONTEXT_KERNEL, *[CONTEXT_KERNEL] * 8000, IN_KERNEL, CONTEXT_USER_DEFERRED, 5]
        for tid in range(100, 700):
            data.sample(chain=chain, mode=KERNEL, tid=tid)
        data.deferred_chain(5, FIRST, tid=100).deferred_chain(5, SECOND, tid=699)
        self.assertEqual(stacks(data.file()), [[]] * 599 + [SECOND])


def heading(tid, rest="1000 cycles:"):
    return f"app {tid:>7}   121.163435: {rest:>18}\n"


def line(address, name, path="/app"):
    return f"\t{address:>16x} {name} ({path})\n"


class Text(unittest.TestCase):
    def test_chains_that_perf_script_did_not_merge(self):
        def sample(tid, cookie):
            frames = line(IN_KERNEL, "read", "[kernel.kallsyms]")
            return heading(tid) + frames + line(cookie, "(cookie)", "[unknown]") + "\n"

        def chain(tid, cookie, name):
            frames = line(0x1010, name) + line(0x1020, "main")
            return heading(tid, f"DEFERRED CALLCHAIN [cookie: {cookie:x}]") + frames + "\n"

        text = sample(7, 0xB06) + sample(8, 0xB06) + chain(8, 0xB06, "other")
        text += chain(7, 0xB06, "one") + sample(7, 0xB06) + sample(7, 0xB07) + chain(7, 0xB08, "no")
        found = [(s["tid"], [f["function"] for f in s["frames"]]) for s in report("-", input=text)]
        one, other = ["read", "one", "main"], ["read", "other", "main"]
        self.assertEqual(sorted(found), [(7, ["read"]), (7, one), (7, one), (8, other)])
