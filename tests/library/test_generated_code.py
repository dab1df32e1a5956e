"""The native frames below generated code that no runtime describes."""

import os
import unittest

from fibers import live_and_core, record, whole_share
from parked import ready, stacks
from support import PROGRAMS, build, enough, full_only, functions, need, once, statistical
from test_corpus import faults
from test_fibers import verify

WORK = PROGRAMS / "generated/work.lua"


def by_hand():
    return build("generated/by_hand.c", "-O2", "-fno-omit-frame-pointer")


def libraries():
    return build("generated/libraries.c", "-O2", "-lffi", "-lpcre2-8")


def in_generated_code(samples):
    return [s for s in samples if any(f.get("module") == "//anon" for f in s["frames"])]


def among(names, sample):
    return tuple(name for name in functions(sample) if name in names)


class ByHand(unittest.TestCase):
    def test_a_long_function_at_every_instruction(self):
        total = verify(by_hand(), "returning", "0", start="enter")[0]
        self.assertGreater(total["instructions"], 2400)
        self.assertEqual(total["live"]["exact"], total["instructions"])
        self.assertEqual(total["sample"]["wrong"], 0)

    def test_a_frame_of_unknown_size_is_not_guessed(self):
        total = verify(by_hand(), "jumping", "0", start="enter")[0]
        self.assertGreater(total["live"]["short"], 100)
        self.assertEqual(total["live"]["wrong"], 0)

    def test_a_waiting_callback_and_its_core(self):
        chain = "called_back", "enter", "run", "main"
        for thread in live_and_core(by_hand(), "returning", "wait"):
            self.assertEqual((among((*chain, "litter"), thread), thread["end"]), (chain, "root"))


class Misleading(unittest.TestCase):
    def program(self):
        return build("generated/misleading.c", "-O2", "-fomit-frame-pointer", "-Wl,-z,now")

    def test_a_buffer_that_is_used_again(self):
        for wrapped in (), ("wrapped",):
            total = verify(self.program(), "reused", *wrapped)[0]
            self.assertGreater(total["instructions"], 600)
            self.assertEqual(total["live"]["exact"], total["instructions"], wrapped)

    def test_code_that_is_not_the_code_that_ran(self):
        with ready(self.program(), "rewritten") as process:
            (thread,) = stacks("-p", process.pid, status=None)
        found = among(("called_back", "middle", "upper", "run", "main"), thread), thread["end"]
        self.assertEqual(found, (("called_back",), "no-unwind-info"))

    @full_only
    @statistical
    def test_code_that_is_rewritten_just_after_the_sample(self):
        program = build("generated/rewriting.c", "-O2", "-fomit-frame-pointer")
        chain = "middle", "upper", "main"
        # On the program's own CPU, the recorder would often read the code before that ran on.
        cpus = os.sched_getaffinity(0)
        self.addCleanup(os.sched_setaffinity, 0, cpus)
        os.sched_setaffinity(0, {min(cpus)})
        for engine in "ebpf", "ptrace":
            with self.subTest(engine):
                samples = in_generated_code(record(engine, "taskset", "-c", max(cpus), program))
                whole = [sample for sample in samples if sample["end"] == "root"]
                enough(whole, 5)
                self.assertLessEqual({among(chain, sample) for sample in whole}, {chain})

    def test_the_frame_pointer_of_a_distant_caller_is_not_followed(self):
        for wrapped in (), ("wrapped",):
            total = verify(self.program(), "jumping", *wrapped)[0]
            self.assertGreater(total["live"]["short"], 40)
            self.assertEqual((total["live"]["wrong"], total["sample"]["wrong"]), (0, 0), wrapped)

    def test_a_stale_return_address_on_top_of_code_that_cannot_be_read(self):
        for flag in "-fomit-frame-pointer", "-fno-omit-frame-pointer":
            program = build("generated/stale_top.c", "-O2", flag, "-Wl,-z,now")
            for kind in "bare", "pushing", "framed":
                with self.subTest(flag=flag, kind=kind):
                    findings = verify(program, kind, start="run")
                    total = findings[0]
                    self.assertEqual(total["live"]["exact"], total["instructions"])
                    self.assertEqual(total["sample"]["wrong"], 0, faults(findings))
                    if kind == "bare":
                        self.assertEqual(total["sample"]["short"], 0, faults(findings))


@full_only
class Libraries(unittest.TestCase):
    @once
    def test_every_instruction(self):
        for mode, start in ("pcre2", "pcre2_match_8"), ("ffi", "call_closure"):
            findings = verify(libraries(), mode, "0", start=start)
            total = findings[0]
            self.assertEqual(total["live"]["wrong"] + total["sample"]["wrong"], 0, faults(findings))
            self.assertGreater(total["live"]["exact"], 0.99 * total["instructions"])

    @statistical
    def test_pcre2(self):
        """perf's copy ends in the 32 KB that PCRE2 sets aside on the stack, and does not touch."""
        chain = "pcre2_jit_match_8", "pcre2_match_8", "match", "run", "main"
        for engine in "ebpf", "ptrace":
            with self.subTest(engine):
                samples = in_generated_code(record(engine, libraries(), "pcre2", "0.3"))
                whole = [sample for sample in samples if sample["end"] == "root"]
                enough(whole, 30)
                self.assertEqual({among(chain, sample) for sample in whole}, {chain})


@full_only
class LuaJit(unittest.TestCase):
    CHAIN = "lua_pcall", "lua_cpcall", "main"

    def samples(self, engine, mode):
        need("luajit")
        samples = record(engine, "luajit", WORK, mode, "0.3")
        enough(samples, 30)
        return samples

    def callers_of_traces(self, samples):
        """The return addresses below each whole stack's outermost trace."""
        found = set()
        for sample in in_generated_code(samples):
            if sample["end"] == "root":
                modules = [frame.get("module") for frame in reversed(sample["frames"])]
                outer = sample["frames"][-modules.index("//anon") :]
                found.add(tuple(frame["address"] for frame in outer))
        return found

    @statistical
    def test_a_trace_has_the_callers_that_the_interpreter_has(self):
        for mode in "traces", "spills", "ffi":
            with self.subTest(mode):
                samples = self.samples("ptrace", mode)
                self.assertGreater(whole_share(samples), 0.97)
                # One call of lua_pcall runs the script, so no stale frame may come between.
                self.assertEqual(len(self.callers_of_traces(samples)), 1)
                for sample in in_generated_code(samples):
                    if sample["end"] == "root":
                        modules = [frame.get("module") for frame in sample["frames"]]
                        caller = sample["frames"][modules.index("//anon") + 1]
                        self.assertEqual(caller["function"], "lua_pcall")
                        self.assertEqual(among(self.CHAIN, sample), self.CHAIN)

    @statistical
    def test_nested_frames_of_the_interpreter(self):
        for mode in "callbacks", "coroutines", "nested", "exits", "off":
            with self.subTest(mode):
                samples = self.samples("ptrace", mode)
                self.assertGreater(whole_share(samples), 0.95)
                for sample in in_generated_code(samples) if mode == "callbacks" else ():
                    if sample["end"] == "root":
                        self.assertEqual(among(("qsort_r", *self.CHAIN), sample)[1:], self.CHAIN)

    @statistical
    def test_code_that_is_unmapped_just_after_the_sample(self):
        need("luajit")
        samples = record("ptrace", "luajit", WORK, "exits", "1")
        enough(in_generated_code(samples), 10)
        # The first of them comes before the engine knows that it must hold the thread.
        unmapped = [sample for sample in samples if sample["end"] == "unmapped-address"]
        self.assertLess(len(unmapped), 0.02 * len(samples))

    @statistical
    def test_the_engines_that_read_code_later(self):
        for engine in "ebpf", "perf":
            with self.subTest(engine):
                samples = self.samples(engine, "spills")
                enough([s for s in in_generated_code(samples) if s["end"] == "root"], 30)
                self.assertEqual(len(self.callers_of_traces(samples)), 1)
