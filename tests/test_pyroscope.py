"""`unspool agent` against Pyroscope's rules, by both of its routes."""

import gzip
import os
import random
import signal
import time
import unittest
from collections import Counter

from chains import started
from consumers import otlp_service, pprof_stacks
from parked import wait_until
from receiver import Pyroscope, Receiver
from support import UNSPOOL, build, full_only, need_ebpf, report, run, scratch, write
from test_agent import CLEAN, agent, command, tally
from wire import write_pprof

ROUTES = "--pyroscope", "--otlp"
NS = "cpu", "nanoseconds"
CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
PERIOD = 1000


def samples_in(folder):
    return [sample for path in folder.iterdir() for sample in report(path)]


def profile(route, server, *options):
    """Returns the samples that were taken, once the agent has sent them all."""
    folder = scratch()
    words = route, server.url, "--spool", scratch(), "--dir", folder, "-F", "199", *options
    counts = tally(run(UNSPOOL, "agent", *words, env=CLEAN).stderr)
    assert counts["sent"][1] == counts["taken"] > 0, counts
    return samples_in(folder)


def wandering(depth):
    return "--engine", "ptrace", "-d", "1.5", "--", build("wander.c", "-O0"), str(depth)


def made_up_stacks(count, depth, name_count):
    dice = random.Random(count)
    names = [f"function_{number:040}" for number in range(name_count)]
    return {(f"leaf{at}", *dice.choices(names, k=depth)): dice.randint(1, 3) for at in range(count)}


def folded(stacks):
    return Counter({";".join(reversed(stack)): count * PERIOD for stack, count in stacks.items()})


def otlp_request(services, start_ns):
    """With a resource for each service, and the thread on each sample, as in earlier releases."""
    request = otlp_service().ExportProfilesServiceRequest()
    tables = request.dictionary
    tables.string_table.extend(["", "samples", "count", *NS, "thread.id"])
    tables.link_table.add(trace_id=bytes(16), span_id=bytes(8))
    for name in "mapping", "location", "function", "attribute", "stack":
        getattr(tables, f"{name}_table").add()
    tables.attribute_table.add(key_strindex=5).value.int_value = 7
    places = {}
    for service, stacks in services.items():
        resource = request.resource_profiles.add()
        resource.resource.attributes.add(key="service.name").value.string_value = service
        out = resource.scope_profiles.add().profiles.add(
            sample_type={"type_strindex": 1, "unit_strindex": 2},
            period_type={"type_strindex": 3, "unit_strindex": 4},
            period=PERIOD,
            time_unix_nano=start_ns,
            duration_nano=10**10,
            profile_id=os.urandom(16),
        )
        for stack, count in stacks.items():
            for name in (name for name in stack if name not in places):
                places[name] = len(tables.location_table)
                tables.location_table.add().lines.add(function_index=places[name])
                tables.function_table.add(name_strindex=len(tables.string_table))
                tables.string_table.append(name)
            out.samples.add(
                stack_index=len(tables.stack_table), values=[count], attribute_indices=[1]
            )
            tables.stack_table.add(location_indices=[places[name] for name in stack])
    return request.SerializeToString()


class Spool:
    """Requests that wait for a server that does not listen yet, as an earlier run leaves them."""

    def __init__(self, route, server):
        self.route, self.server, self.top = route, server, scratch()
        agent(route, server.url, seconds=0.5, spool=self.top)
        (self.folder,) = self.top.iterdir()
        for path in self.folder.iterdir():
            path.unlink()

    def put(self, contents, count):
        number = len(list(self.folder.iterdir()))
        name = f"unspool-20200101T000000.{number:06}Z-{count}.request"
        (self.folder / name).write_bytes(contents)

    def add(self, services, age=60):
        start = int(time.time()) - age
        if self.route == "--otlp":
            count = sum(sum(stacks.values()) for stacks in services.values())
            return self.put(b"\n" + gzip.compress(otlp_request(services, start * 10**9), 1), count)
        for service, stacks in services.items():
            samples = [(stack, [count, count * PERIOD]) for stack, count in stacks.items()]
            body = write_pprof([("samples", "count"), NS], NS, start * 10**9, samples)
            query = f"name={service}%7B%7D&from={start}&until={start + 10}&format=pprof\n"
            self.put(query.encode() + gzip.compress(body, 1), sum(stacks.values()))

    def send(self):
        """Runs an agent of an idle command until the spool is empty. Returns what it said."""
        self.server.listen()
        words = self.route, self.server.url, "--spool", self.top, "--engine", "ptrace", "-F", "1"
        with started(UNSPOOL, "agent", *words, "--", "sleep", "200", env=CLEAN) as process:
            wait_until(lambda: not list(self.folder.glob("*.request")))
            process.send_signal(signal.SIGTERM)
            return process.communicate(timeout=30)[1]


class Filing(unittest.TestCase):
    def assert_filed(self, route, profile_type, *options):
        with Pyroscope().listen() as server:
            script = "for i in 1 2 3; do timeout 0.2 sh -c 'while :; do :; done'; sleep 0.1; done"
            samples = profile(
                route, server, *options, "--interval", "0.4", "--", "sh", "-c", script
            )
        self.assertGreater(len({sample["pid"] for sample in samples}), 1)
        total_ns = sum(sample["period"] for sample in samples)
        self.assertAlmostEqual(server.total(profile_type), total_ns, delta=len(samples))
        kinds = [kind for kind, *_ in server.series]
        self.assertEqual(len(kinds), len(set(kinds)), "one series for each type")
        self.assertEqual({kind.split(":")[0] for kind in kinds}, {profile_type.split(":")[0]})

    def test_cpu_time(self):
        for route in ROUTES:
            self.assert_filed(route, CPU)

    def test_wall_time(self):
        for route in ROUTES:
            self.assert_filed(route, "wall:wall:nanoseconds:wall:nanoseconds", "--mode", "wall")

    def test_off_cpu_time(self):
        need_ebpf()
        blocking = "block:block_time:nanoseconds:block_time:nanoseconds"
        self.assert_filed("--pyroscope", blocking, "--mode", "off-cpu")
        self.assert_filed("--otlp", "off_cpu:off_cpu:nanoseconds::", "--mode", "off-cpu")

    @full_only
    def test_a_deep_stack_keeps_both_its_ends(self):
        for route in ROUTES:
            with Pyroscope().listen() as server:
                profile(route, server, *wandering(1500))
            stacks = [stack for stack in server.stored[CPU] if ";step;spin" in stack]
            self.assertTrue(stacks)
            for stack in stacks:
                self.assertRegex(stack, r"^_start;.*;main;step;.*;\[frames omitted\];.*;spin")


@full_only
class Sizes(unittest.TestCase):
    def test_what_exceeds_the_default_limits_is_split_before_it_is_sent(self):
        """So it also gets through a Collector, which hides refusals."""
        services = {"large": made_up_stacks(3000, 60, 40000), "many": made_up_stacks(16001, 1, 9)}
        for route in ROUTES:
            with self.subTest(route), Pyroscope() as server:
                spool = Spool(route, server)
                spool.add(services)
                counts = tally(spool.send())
                self.assertEqual(server.refusals, [])
                self.assertGreater(len(server.attempts), 4)
                self.assertTrue(
                    server.stored[CPU] == sum(map(folded, services.values()), Counter())
                )
                self.assertEqual(counts["sent"][1], server.total(CPU) // PERIOD)

    def test_a_server_with_smaller_limits_gets_everything(self):
        stacks = made_up_stacks(300, 10, 1000)
        for route, limits in [
            *((route, {"burst": 20000}) for route in ROUTES),
            *((route, {"size": 20000}) for route in ROUTES),
            *((route, {"samples": 50}) for route in ROUTES),
            ("--otlp", {"burst": 20000, "release": 1}),
        ]:
            with self.subTest(route, **limits), Pyroscope(**limits) as server:
                spool = Spool(route, server)
                spool.add({"app": stacks})
                spool.send()
                self.assertTrue(server.refusals)
                self.assertEqual(server.stored[CPU], folded(stacks))

    def test_the_parts_of_a_real_profile_are_sound(self):
        for route in ROUTES:
            with Pyroscope((413, {}, b""), samples=4).listen() as server:
                samples = profile(route, server, *wandering(40))
            total_ns = sum(sample["period"] for sample in samples)
            self.assertAlmostEqual(server.total(CPU), total_ns, delta=len(samples))
            self.assertGreater(len(server.profiles), 2)
            part = server.profiles[-1]
            stacks = part.get("stacks") or pprof_stacks(write("a.pprof", part["pprof"]), "cpu")
            self.assertLessEqual(stacks.keys(), server.stored[CPU].keys())


@full_only
class Failures(unittest.TestCase):
    def test_a_failure_of_the_back_end_loses_nothing(self):
        for route in ROUTES:
            errors = ["unavailable: no ingester", "deadline_exceeded: too slow"]
            options = {"fault": lambda _, errors=errors: errors and errors.pop()}
            with Pyroscope((408, {}, b""), **options).listen() as server:
                samples = profile(route, server, "--interval", "0.5", *wandering(4))
            total_ns = sum(sample["period"] for sample in samples)
            self.assertAlmostEqual(server.total(CPU), total_ns, delta=len(samples))
            self.assertEqual(errors, [])

    def test_requests_that_always_fail_hold_up_no_others(self):
        errors = {
            "internal": "internal: it cannot be stored",
            "limited": "resource_exhausted: limit reached",
            "huge": "resource_exhausted: push rate limit exceeded",
        }
        for route in ROUTES:
            with Pyroscope(fault=lambda labels: errors.get(labels["service.name"])) as server:
                spool = Spool(route, server)
                for service in errors:
                    spool.add({service: {("main",): 1}})
                server.listen()
                with started(
                    *map(str, command(route, server.url, spool=spool.top)), env=CLEAN
                ) as p:
                    wait_until(lambda: len(server.profiles) > 10)
                    p.send_signal(signal.SIGTERM)
                    counts = tally(p.communicate(timeout=30)[1])
            self.assertEqual((counts["sent"][1], counts["spooled"]), (counts["taken"], [3, 3]))

    def test_damaged_requests_are_dropped_or_split_without_harm(self):
        dice = random.Random(1)
        for route in ROUTES:
            with Receiver(usual=(413, {}, b"")) as server:
                spool = Spool(route, server)
                spool.add({"app": {("a", "main"): 1, ("b", "a", "main"): 1}})
                query, body = next(spool.folder.iterdir()).read_bytes().split(b"\n", 1)
                for _ in range(100):
                    plain = bytearray(gzip.decompress(body))
                    plain[dice.randrange(len(plain))] = dice.choice([0, 1, 9, 127, 255])
                    spool.put(query + b"\n" + plain, 2)
                said = spool.send()
                server.flaws.clear()
            self.assertEqual(tally(said)["dropped"][1], 202 + tally(said)["taken"])

    def test_what_can_never_pass_is_dropped_and_counted(self):
        def fault(labels):
            return labels["service.name"] == "bad" and "invalid_argument: invalid labels"

        for route in ROUTES:
            with Pyroscope((500, {}, b"no ingester"), fault=fault) as server:
                spool = Spool(route, server)
                spool.add({"failing": {("main",): 1}}, age=3700)
                spool.add({"old": {("main",): 2}}, age=3700)
                spool.add({"bad": {("main",): 4}})
                spool.put(b"\n" + gzip.compress(bytes(range(256)))[:-9], 8)
                spool.add({"good": {("main",): 16}})
                said = spool.send()
            self.assertEqual((tally(said)["dropped"], len(server.attempts)), ([4, 15], 4))
            self.assertRegex(
                said, "(?s)over an hour old.*ingestion window.*invalid labels.*damaged"
            )
            self.assertEqual(server.stored[CPU]["main"], 16 * PERIOD)
