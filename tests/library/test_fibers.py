"""A fiber's first frame is a root, and a switch has a caller at each of its instructions."""

import re
import shutil

import fibers
from fibers import BY_HAND, ENGINES, STARTS, UCONTEXT, FiberTest, live_and_core, own_chain, record
from parked import ready, stacks
from support import (
    build,
    enough,
    full_only,
    functions,
    json_lines,
    need,
    need_ebpf,
    need_perf_events,
    once,
    report,
    run,
    scratch,
    statistical,
    unspool,
)
from test_corpus import faults

DAMAGED = "bad-return-address"
I386 = "i686-linux-gnu-gcc"


def boost(*flags):
    return build("fibers/boost.cc", "-O2", "-l:libboost_context.a", *flags, compiler="g++")


def damaged():
    return build("fibers/damaged.c", "-O2", "-fno-omit-frame-pointer")


def verify(*command, start="main"):
    options = "-f", "jsonl", "--start", start
    return json_lines(unspool("verify", *options, "--", *command, status=None).stdout)


class Starts(FiberTest):
    def test_a_waiting_fiber_and_its_core(self):
        for kind, start in STARTS.items():
            for thread in live_and_core(fibers.program(), kind, "wait"):
                with self.subTest(kind):
                    found = own_chain(thread), thread["end"]
                    self.assertEqual(found, (("step", "task", *start), "root"))

    @full_only
    @statistical
    def test_each_engine(self):
        for engine in ENGINES:
            with self.subTest(engine):
                kinds = *BY_HAND, "signal"
                self.assert_whole(record(engine, fibers.program(), *kinds, "0.1"), *kinds)

    @full_only
    @statistical
    def test_i386(self):
        kinds = *UCONTEXT, *BY_HAND
        self.assert_whole(
            record("ebpf", fibers.program(compiler=I386), *kinds, "0.1"), *kinds, share=0.9
        )

    def wait_in(self, *arguments):
        with ready(damaged(), *arguments) as process:
            threads = stacks("-p", process.pid, status=None)
        (thread,) = (thread for thread in threads if "park" in functions(thread))
        return thread

    def test_a_damaged_frame_is_no_root(self):
        for place in "thread", "fiber", "far", "far-thread":
            for value in "zero", "crash", "itself":
                with self.subTest(place=place, value=value):
                    thread = self.wait_in(place, value)
                    self.assertIn("victim", functions(thread))
                    self.assertNotEqual(thread["end"], "root")

    def victim_ends(self, path):
        return [s["end"] for s in report(path) if functions(s)[:2] == ["park", "victim"]]

    @full_only
    @statistical
    def test_a_short_copy_does_not_make_a_damaged_frame_a_root(self):
        need("perf")
        need_perf_events()
        path = scratch() / "perf.data"
        options = "-q", "-N", "--no-bpf-event", "-F", "499", "--call-graph", "dwarf", "-o", path
        for place in "far", "far-thread", "far-successor", "neighbour":
            with self.subTest(place):
                run("perf", "record", *options, damaged(), place, "busy", "zero", input="")
                ends = self.victim_ends(path)
                enough(ends, 10)
                self.assertEqual(set(ends), {"root" if place == "neighbour" else DAMAGED})

    @full_only
    @statistical
    def test_the_engines_that_copy_tell_a_threads_stack_from_its_neighbour(self):
        need_ebpf()
        need_perf_events()
        path = scratch() / "out.usp"
        for place, end in ("far-thread", DAMAGED), ("neighbour", "root"):
            with ready(damaged(), place, "spin", "zero") as process:
                for engine in "ebpf", "perf":
                    with self.subTest(place=place, engine=engine):
                        options = "--engine", engine, "--no-inline", "-d", "0.3", "-o", path
                        unspool("record", *options, "-p", process.pid)
                        ends = self.victim_ends(path)
                        enough(ends.count(end), 3)
                        if end == DAMAGED:
                            self.assertNotIn("root", ends)

    def test_a_real_handler_keeps_its_callers(self):
        thread = self.wait_in("handler")
        names = [name for name in functions(thread) if name in ("handler", "main")]
        self.assertEqual((names, thread["end"]), (["handler", "main"], "root"))


@full_only
class Switches(FiberTest):
    @once
    def test_every_instruction_of_glibcs(self):
        for compiler in "gcc", I386:
            findings = verify(fibers.program(compiler=compiler), *UCONTEXT, "crash", "3")
            self.assertEqual(findings[0]["live"]["exact"], findings[0]["instructions"], compiler)
            self.assertEqual(findings[0]["sample"]["wrong"], 0, faults(findings))

    def test_a_stale_return_address_on_top_of_the_other_stack(self):
        findings = verify(build("fibers/stale.c", "-O2", "-Wl,-z,now"), start="run")
        self.assertGreater(findings[0]["instructions"], 50)
        self.assertEqual(findings[0]["sample"]["invented"], 0, faults(findings))
        self.assertEqual(findings[0]["live"]["invented"], 0, faults(findings))

    def test_the_same_in_a_static_program_without_symbols(self):
        for compiler in "gcc", I386:
            program = build("fibers/stale.c", "-O2", "-static", compiler=compiler)
            start = "0x" + re.search(r"(\w+) T run\n", run("nm", program).stdout)[1]
            stripped = build("fibers/stale.c", "-O2", "-static", "-s", compiler=compiler)
            self.assert_exact(verify(stripped, start=start))

    def test_a_fiber_that_returns_and_a_context_that_follows_a_return_address(self):
        for compiler in "gcc", I386:
            flags = "-O2", "-fno-omit-frame-pointer", "-Wl,-z,now"
            for kind in "link", "exit", "loop":
                with self.subTest(compiler=compiler, kind=kind):
                    program = build("fibers/endings.c", *flags, compiler=compiler)
                    self.assert_exact(verify(program, kind))

    def assert_exact(self, findings):
        self.assertGreater(findings[0]["instructions"], 50)
        self.assertEqual(
            findings[0]["live"]["exact"], findings[0]["instructions"], faults(findings)
        )
        self.assertEqual(findings[0]["sample"]["wrong"], 0, faults(findings))

    @statistical
    def test_ebpf_sends_the_saved_context(self):
        samples = record("ebpf", fibers.program(), *UCONTEXT, "0.5")
        self.assert_whole(samples, *UCONTEXT, share=0.85)
        # It starts to once the recorder has missed one, which is long before the end.
        late = samples[-len(samples) // 4 :]
        self.assertGreater(fibers.whole_share(late), 0.98)


@full_only
class Boost(FiberTest):
    @once
    def test_every_instruction(self):
        findings = verify(boost(), "3")
        self.assertGreater(findings[0]["instructions"], 3000)
        # To end a fiber, it throws.
        others = [f for f in faults(findings) if not f.get("function", "").startswith("_Unwind_")]
        self.assertEqual(others, [])

    @statistical
    def test_each_engine(self):
        for engine in ENGINES:
            with self.subTest(engine):
                samples = record(engine, boost(), "0.1")
                self.assertGreater(fibers.whole_share(samples), 0.97)
                in_task = [s for s in samples if "task" in functions(s) and s["end"] == "root"]
                enough(in_task, 20)
                self.assertEqual({functions(s)[-1] for s in in_task}, {"make_fcontext"})

    def test_a_static_program_without_symbols(self):
        stripped = shutil.copy(boost("-static"), scratch())
        run("strip", stripped)
        self.assertGreater(fibers.whole_share(record("ptrace", stripped, "0.1")), 0.97)
