"""unspool diff --fail-above, on simulated runs whose true times are known."""

import random
import unittest

from foreign_inputs import pprof_of
from recording_builder import Trace, recording_of
from support import full_only, once, scratch, unspool, write
from test_diff import MS, folded, objects_of, run_of

PASSED, FAILED = 0, 3
PAIRS = 20
APP = {"main;parse": 0.5, "main;check": 0.3, "main;emit": 0.2}


def status_of(before, after, limit=5, *options):
    return unspool("diff", before, after, "--fail-above", limit, *options, status=None).returncode


def counts(**amounts):
    """Folded stacks, where _ stands for a call."""
    return folded("".join(f"main;{name.replace('_', ';')} {n}\n" for name, n in amounts.items()))


def recording_of_ticks(ticks, period):
    """From lists of times, by stack."""
    return recording_of(*(Trace(s, (period,) * len(t), times=tuple(t)) for s, t in ticks.items()))


def simulate(rng, shares, seconds, rounds, period=MS):
    """A timer samples a loop. The machine's speed varies by run, and a little by call."""
    speed, now, tick, ticks = rng.uniform(0.98, 1.02), 0, rng.randrange(1, period), {}
    for _ in range(rounds):
        for stack, share in shares.items():
            now += seconds * 1e9 * share / rounds * speed * rng.uniform(0.98, 1.02)
            while tick < now:
                ticks.setdefault(stack, []).append(tick)
                tick += period
    return recording_of_ticks(ticks, period)


def draw(rng, shares, seconds, period=MS):
    """The calls are so short that each sample is an independent draw."""
    count = round(seconds * 1e9 / period * sum(shares.values()) * rng.uniform(0.98, 1.02))
    ticks = {}
    for i, stack in enumerate(rng.choices(list(shares), shares.values(), k=count)):
        ticks.setdefault(stack, []).append((i + 1) * period)
    return recording_of_ticks(ticks, period)


def slower(name):
    return {**APP, name: APP[name] * 1.2}


def waits(*lengths_ms, kind="sleep", slice_ms=800):
    """Off-CPU time, with long waits in slices."""
    now, ends, values = 0, [], []
    for length in lengths_ms:
        now += MS
        for start in range(0, length, slice_ms):
            values.append(min(slice_ms, length - start) * MS)
            now += values[-1]
            ends.append(now)
    labels = (("wait", kind),)
    return recording_of(
        Trace("main;wait", values, "off-cpu", times=ends, durations=values, labels=labels)
    )


@full_only
@once
class Simulated(unittest.TestCase):
    def assert_always(self, status, make_before, make_after=None, limit=5):
        rng = random.Random(1)
        pairs = [(make_before(rng), (make_after or make_before)(rng)) for _ in range(PAIRS)]
        self.assertEqual([status_of(*pair, limit) for pair in pairs], [status] * PAIRS)

    def assert_tells(self, make, *names):
        self.assert_always(PASSED, lambda rng: make(rng, APP))
        for name in names:
            changed = slower(name)
            self.assert_always(FAILED, lambda r: make(r, APP), lambda r, c=changed: make(r, c), 10)

    def test_one_call_each(self):
        self.assert_tells(lambda rng, app: simulate(rng, app, 1, 1), "main;parse", "main;emit")

    def test_a_loop(self):
        for rounds in 10, 30, 107:
            with self.subTest(rounds):
                self.assert_tells(
                    lambda rng, app, n=rounds: simulate(rng, app, 1, n), "main;parse", "main;emit"
                )

    def test_short_calls(self):
        self.assert_always(PASSED, lambda rng: draw(rng, APP, 1))
        self.assert_tells(lambda rng, app: draw(rng, app, 3), "main;parse")
        self.assert_tells(lambda rng, app: draw(rng, app, 12), "main;emit")

    def test_many_functions(self):
        shares = {f"main;f{i % 12};g{i}": 1 / 300 for i in range(300)}
        self.assert_always(PASSED, lambda rng: draw(rng, shares, 1), limit=0)

    def test_different_frequencies(self):
        pair = (lambda rng: draw(rng, APP, 2, 10 * MS)), (lambda rng: draw(rng, APP, 2))
        self.assert_always(PASSED, *pair)
        self.assert_always(PASSED, *pair[::-1])

    def test_a_thread_that_is_seldom_hit(self):
        def make(rng):
            times = [i * MS for i in range(1, 2000) if rng.random() < 0.03]
            return recording_of_ticks({"main;poll": times}, MS)

        self.assert_always(PASSED, make)

    def test_waits_of_random_lengths(self):
        self.assert_always(
            PASSED, lambda rng: waits(*(1 + int(rng.expovariate(1 / 30)) for _ in range(30)))
        )


class Rules(unittest.TestCase):
    def test_a_sum_in_pprof_is_not_taken_for_one_sample(self):
        def sums(measure, amount):
            return write("in.pprof", pprof_of([measure], [("main;f", [amount])]))

        space, delay = ("inuse_space", "bytes"), ("delay", "nanoseconds")
        for measure, large, small in (space, 10**9, 1 << 19), (delay, 10**10, MS):
            before = sums(measure, large)
            self.assertEqual(status_of(before, sums(measure, large * 3 // 2)), FAILED)
            self.assertEqual(status_of(before, sums(measure, large * 51 // 50)), PASSED)
            self.assertEqual(status_of(sums(measure, small), sums(measure, 2 * small)), PASSED)

    def test_the_limit(self):
        pair = counts(f=100_000, g=400_000), counts(f=120_000, g=400_000)
        statuses = [status_of(*pair, limit) for limit in (0, "19.9%", 20, 150)]
        self.assertEqual(statuses, [FAILED, FAILED, PASSED, PASSED])
        self.assertEqual(status_of(*pair[::-1]), PASSED)

    def test_the_total_alone(self):
        before, after = (
            folded("".join(f"f{i} {count}\n" for i in range(100))) for count in (100, 125)
        )
        said = unspool("diff", before, after, "--fail-above", 10, status=FAILED).stdout
        self.assertTrue(said.endswith("their noise:\n  the total: 10000 to 12500, +25.0%\n"), said)

    def test_a_slower_machine_is_no_regression_up_to_the_noise(self):
        pair = run_of(f=5000, g=3000, h=2000), run_of(f=5400, g=3240, h=2160)
        self.assertEqual(status_of(*pair), PASSED)
        self.assertEqual(status_of(*pair, 5, "--noise", 3), FAILED)

    def test_the_same_growth_in_one_function_is(self):
        before = counts(f=500_000, g=300_000, h=200_000)
        self.assertEqual(status_of(before, counts(f=540_000, g=300_000, h=200_000)), FAILED)
        self.assertEqual(status_of(before, counts(f=540_000, g=324_000, h=216_000)), PASSED)

    def test_a_faster_function_does_not_make_the_machine_seem_faster(self):
        self.assertEqual(status_of(counts(f=900_000, g=100_000), counts(f=1000, g=107_000)), PASSED)

    def test_what_a_gain_and_a_loss_leave_over_is_within_their_noise(self):
        pair = counts(f=100_000, g=900_000), counts(f=500_000, g=520_000)
        said = unspool("diff", *pair, "--fail-above", 1, status=FAILED).stdout
        self.assertNotIn("the total: ", said)

    def test_small_functions(self):
        pair = counts(big=99_000, small=1000), counts(big=99_000, small=3000)
        self.assertEqual(status_of(*pair), PASSED)
        self.assertEqual(status_of(*pair, 5, "--min-share", 1), FAILED)

    def test_self_and_total(self):
        before = counts(f=2000, f_g=18_000)
        self.assertEqual(status_of(before, counts(f=3000, f_g=18_000), 10), FAILED)
        before, after = (
            counts(rest=80_000, **{f"f_g{i}": n for i in range(100)}) for n in (200, 250)
        )
        said = unspool("diff", before, after, "--fail-above", 10, status=FAILED).stdout
        self.assertTrue(said.endswith(":\n  f: 20000 to 25000 with its callees, +25.0%\n"), said)

    def test_time_that_only_moved(self):
        before = counts(f=2000, f_g=2000, rest=6000)
        for name, after in {
            "inlined": counts(f=4000, rest=6000),
            "extracted": counts(f=500, f_h=1500, f_g=2000, rest=6000),
            "renamed": counts(f=2000, f_h=2000, rest=6000),
            "wrapped": counts(f=2000, f_h_g=2000, rest=6000),
            "inlined less": counts(f=1000, f_g=3000, rest=6000),
        }.items():
            with self.subTest(name):
                self.assertEqual(status_of(before, after), PASSED)

    def test_new_work(self):
        self.assertEqual(status_of(counts(f=10_000), counts(f=10_000, g=800), 10), FAILED)

    def test_shares(self):
        before = counts(f=1000, g=1000)
        self.assertEqual(status_of(before, counts(f=3000, g=3000), 5, "--shares"), PASSED)
        self.assertEqual(status_of(before, counts(f=750, g=250), 5, "--shares"), FAILED)

    def test_folded_sums_of_periods_are_few_samples(self):
        before, after = (
            counts(f=n * 250_000, a=250_000, b=250_000, c=250_000, g=5_000_000) for n in (20, 27)
        )
        self.assertEqual(status_of(before, after), PASSED)

    def test_lost_samples_are_no_speed(self):
        before = recording_of(Trace(periods=(MS,) * 700), facts=("app", 300))
        self.assertEqual(status_of(before, recording_of(Trace(periods=(MS,) * 1000))), PASSED)
        self.assertEqual(status_of(before, recording_of(Trace(periods=(MS,) * 1500))), FAILED)

    def test_waits_are_measured(self):
        self.assertEqual(status_of(waits(1000), waits(1200)), FAILED)
        self.assertEqual(status_of(waits(*[50] * 10), waits(*[60] * 10)), FAILED)
        self.assertEqual(status_of(waits(*[50] * 10), waits(*[50] * 12)), FAILED)
        self.assertEqual(status_of(waits(1000), waits(1060)), PASSED)
        self.assertEqual(status_of(waits(2), waits(5)), PASSED)

    def test_a_low_frequency_measures_a_long_call(self):
        before, after = (run_of("wall-time", 10 * MS, nap=n, work=15) for n in (50, 60))
        self.assertEqual(status_of(before, after), FAILED)

    def test_waiting_for_a_cpu_is_the_machines_doing(self):
        self.assertEqual(status_of(*(waits(*[3] * n, kind="cpu") for n in (100, 200))), PASSED)


class Messages(unittest.TestCase):
    def test_too_few_samples(self):
        pair = counts(f=10, g=10), counts(f=15, g=10)
        self.assertIn("too few samples", unspool("diff", *pair, "--fail-above", 10).stdout)
        self.assertEqual(objects_of(*pair, "--fail-above", 10)[0]["gate"], "inconclusive")

    def test_a_pass_says_what_it_could_not_have_found(self):
        pair = counts(f=9500, g=500), counts(f=9500, g=590)
        said = unspool("diff", *pair, "--fail-above", 15).stdout.split("\n\n")[-1]
        self.assertRegex(
            said, r"^Gate passed.*\n  Growth below 2\d% in g \(now \+18.0%\).*samples.\n$"
        )
        said = unspool("diff", *pair, "--fail-above", 40).stdout.split("\n\n")[-1]
        self.assertRegex(said, r"^Gate passed.*\n$")

    def test_every_format_is_written_and_the_log_has_the_reason(self):
        for ending in "txt", "jsonl", "html", "svg":
            path = scratch() / f"out.{ending}"
            options = "--fail-above", 5, "-o", path
            done = unspool("diff", run_of(slow=100), run_of(slow=200), *options, status=FAILED)
            self.assertIn("slow: 100 ms to 200 ms itself, +100.0%", done.stderr)
            self.assertIn("slow", path.read_text())

    def test_a_cut_profile_cannot_pass(self):
        cut = write("cut.usp", run_of(f=100).read_bytes()[:-8])
        done = unspool("diff", run_of(f=100), cut, "--fail-above", 5, status=2)
        self.assertIn("needs two whole profiles", done.stderr)
