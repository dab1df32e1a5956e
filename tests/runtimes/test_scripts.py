"""`record` on Node, Python and Ruby, held to call chains that are known by construction."""

import itertools
import os
import re
import struct
import sys
import unittest
from collections import Counter

from patching import patched
from script_truths import assert_chains, assert_no_wrong_name, modules_of
from scripts import (
    ALWAYS,
    CHAINS,
    NODE,
    OTHERS,
    PYTHON,
    RUBY,
    TOOLS,
    bounce,
    during,
    for_each_runtime,
    named,
    own_frames,
    python,
    record,
    ruby,
    spans,
)
from support import (
    FULL,
    LIBRARIES,
    ROOT,
    UNSPOOL,
    enough,
    full_only,
    functions,
    need_ebpf,
    need_perf_events,
    once,
    report,
    run,
    scratch,
    share_within,
    statistical,
    unspool,
    write,
)

EBPF = "--engine", "ebpf", "-F", "997"


def kinds(samples):
    return {frame["kind"] for sample in samples for frame in sample["frames"]} - {"kernel"}


@for_each_runtime(globals())
class Chains:
    @statistical
    def test_ebpf(self):
        need_ebpf()
        samples, done = record(self.runtime.command(0.3, *CHAINS), *EBPF)
        assert_chains(self, self.runtime, samples, done.stdout)
        self.assertNotIn("frames from", done.stderr)

    @statistical
    def test_ptrace(self):
        command = self.runtime.command(0.2, *CHAINS)
        samples, done = record(command, "--engine", "ptrace", "-F", "499")
        assert_chains(self, self.runtime, samples, done.stdout)

    @statistical
    def test_code_that_comes_and_goes_gets_no_wrong_name(self):
        need_ebpf()
        flags = ["--stress-compaction"] if self.runtime.kind == "js" else []
        samples, done = record(self.runtime.command(0.5, "churning", flags=flags), *EBPF)
        assert_no_wrong_name(self, samples, done.stdout)


@once
@full_only
class Edges(unittest.TestCase):
    def setUp(self):
        need_ebpf()

    def assert_nested(self, kind, option, script, calls):
        """The script does little but enter and leave its evaluator, so samples meet every step."""
        chain = calls * 4
        for runtime in (each for each in ALWAYS + OTHERS if each.kind == kind and not each.variant):
            with self.subTest(runtime.version):
                samples, _ = record([runtime.path, option, script, bounce()], *EBPF[:3], "4999")
                # libffi's CFI is wrong at a few instructions, and those stacks say so.
                stacks = [functions(each)[::-1] for each in samples if each["end"] == "root"]
                stacks = [[str(name).split(".")[-1] for name in stack] for stack in stacks]
                found = [[name for name in stack if name in chain] for stack in stacks]
                found = [names for names in found if set(names) - {calls[1]}]
                self.assertEqual([names for names in found if names != chain[: len(names)]], [])
                enough(found, 500)

    @statistical
    def test_a_ruby_block_that_is_being_entered_stands_inside_the_c_that_calls_it(self):
        script = """require ARGV[0]
            def nest(depth) = depth.zero? || bounce { nest(depth - 1) }
            1000.times { nest(3) } while Process.times.utime < 0.35"""
        self.assert_nested(
            "ruby", "-e", script, ["Object#nest", "bounce_ruby", "block in Object#nest"]
        )

    @statistical
    def test_a_python_frame_that_is_being_linked_gives_no_wrong_caller(self):
        script = """if True:
            import ctypes, sys, time
            bounce = ctypes.PyDLL(sys.argv[1]).bounce_python
            bounce.argtypes, bounce.restype = [ctypes.py_object], ctypes.py_object
            def nest(depth):
                def called_back(): return nest(depth - 1)  # the library has lambdas of its own
                return not depth or bounce(called_back)
            while time.process_time() < 0.35:
                for _ in range(1000): nest(3)"""
        self.assert_nested("python", "-c", script, ["nest", "bounce_python", "called_back"])

    @statistical
    def test_the_stacks_of_a_fiber_fit_the_buffer_while_the_recorder_stalls(self):
        script = """def spin(i = 0, stop = Process.times.utime + 0.25) =
                (i += 1 while i % 100_000 != 0 || Process.times.utime < stop)
            def stalled = spin
            Fiber.new { spin; Process.kill :STOP, Process.ppid; stalled }.resume
            Process.kill :CONT, Process.ppid
            sleep 0.3"""
        samples, _ = record([RUBY.path, "-e", script], *EBPF)
        ends = [sample["end"] for sample in samples if "Object#stalled" in functions(sample)]
        self.assertEqual(set(ends) - {"root"}, set())
        enough(ends, 100)


@once
class OtherEngines(unittest.TestCase):
    def test_perf_says_what_it_leaves_out(self):
        need_perf_events()
        for runtime in PYTHON, RUBY:
            with self.subTest(runtime.kind):
                samples, done = record(runtime.command(0.2, "resuming"), "--engine", "perf")
                self.assertEqual(kinds(samples), {"native"})
                self.assertEqual(len(re.findall(r"no \w+ frames.*perf engine", done.stderr)), 1)
                ends = Counter(sample["end"] for sample in during(spans(done.stdout)[0], samples))
                self.assertGreater(ends["runtime-frames-missing"], 0.95 * ends.total(), ends)

    @statistical
    def test_perf_gives_the_javascript_that_it_can_prove(self):
        need_perf_events()
        scenarios = "plain", "resuming"
        samples, done = record(NODE.command(0.4, *scenarios), "--engine", "perf")
        assert_chains(self, NODE, samples, done.stdout, scenarios, share=0.8)
        command = NODE.command(0.5, "churning", flags=["--stress-compaction"])
        samples, done = record(command, "--engine", "perf")
        assert_no_wrong_name(self, samples, done.stdout)

    @statistical
    def test_waits(self):
        need_ebpf()
        sleepers = [
            (PYTHON, "-c", "import time\ndef nap(): time.sleep(0.2)\nfor _ in 1, 2, 3: nap()"),
            (RUBY, "-e", "def nap = sleep(0.2)\n3.times { nap }"),
        ]
        for runtime, *script in sleepers:
            for engine, mode in ("ptrace", "wall"), ("ebpf", "off-cpu"):
                with self.subTest(runtime=runtime.kind, mode=mode):
                    samples, _ = record([runtime.path, *script], "--engine", engine, "--mode", mode)
                    nap = named(runtime.kind, "nap")
                    asleep = sum(each["period"] for each in samples if nap in functions(each))
                    share_within(asleep / 1e9, low=0.35, what="the time asleep")

    def test_without_ebpf_auto_takes_ptrace_for_a_script_and_perf_for_the_rest(self):
        need_perf_events()
        script = write("job", b"#!/usr/bin/env python3\n")
        script.chmod(0o755)
        no_ebpf = ["setpriv", "--bounding-set=-bpf,-sys_admin"] if os.geteuid() == 0 else []
        commands = ([PYTHON.path, "-V"], "ptrace"), ([script], "ptrace"), (["true"], "perf")
        for command, engine in commands:
            done = run(*no_ebpf, UNSPOOL, "record", "-o", "/dev/null", "--", *command)
            self.assertIn(f"({engine} engine", done.stderr)


@full_only
class Tiers(unittest.TestCase):
    @statistical
    def test_yjit(self):
        need_ebpf()
        scenarios = "plain", "deep", "alternating"
        for runtime in [RUBY, *([ruby(3, 4), ruby(4, 0)] if FULL else [])]:
            command = runtime.command(0.3, *scenarios, flags=["--yjit", "--yjit-call-threshold=1"])
            samples, done = record(command, *EBPF)
            assert_chains(self, runtime, samples, done.stdout, scenarios)
            enough(sum("anon" in modules_of(sample) for sample in samples), 51)

    @once
    @statistical
    def test_a_line_that_pythons_jit_may_not_have_stored_is_approximate(self):
        need_ebpf()
        for minor in 13, 14, 15:
            with self.subTest(minor):
                samples, _ = record(python(minor, "jit").command(0.3, "plain"), *EBPF)
                tops = [
                    next(frame for frame in sample["frames"] if frame["kind"] == "python")
                    for sample in samples
                    if "anon" in modules_of(sample) and "leaf" in functions(sample)
                ]
                self.assertEqual([frame for frame in tops if not frame.get("approximate")], [])
                enough(tops, 50)

    @once
    @statistical
    def test_long_traces_of_pythons_jit(self):
        """Their end is too far to look ahead to. A frame pointer would skip the evaluator."""
        need_ebpf()
        script = "import time\ndef long(x):\n for i in range(9999):\n"
        script += "  x = (x * 3 + i) % 1021\n" * 40
        script += "def key(_): long(1)\nend = time.process_time() + 0.4\n"
        script += "while time.process_time() < end: sorted([1], key=key)"
        for minor in 13, 14, 15:
            with self.subTest(minor):
                command = ["env", "PYTHON_JIT=1", python(minor).path, "-c", script]
                samples = [each for each in record(command, *EBPF)[0] if "anon" in modules_of(each)]
                whole = [each for each in samples if each["end"] == "root"]
                for sample in whole:
                    if "key" in functions(sample):
                        self.assertRegex(
                            ";".join(map(str, functions(sample)[::-1])),
                            r"<module>;.*list_sort.*;_PyEval_EvalFrameDefault[^;]*;key;long;",
                        )
                share_within(len(whole) / max(len(samples), 1), low=0.99)
                enough(whole, 100)


class Reports(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.recordings = {
            runtime: record(runtime.command(0.2, "alternating"), "--engine", "ptrace")
            for runtime in ALWAYS
        }

    def test_hiding_the_interpreter_keeps_the_script_and_other_native_code(self):
        for runtime, (samples, done) in self.recordings.items():
            with self.subTest(runtime.kind):
                hidden = report(done.path, "--hide-interpreter")
                self.assertEqual(len(hidden), len(samples))
                for before, after in zip(samples, hidden, strict=True):
                    if runtime.kind not in kinds([before]):
                        self.assertEqual(before, after)
                        continue
                    self.assertEqual(own_frames(runtime, before), own_frames(runtime, after))
                    own = [m for m in modules_of(after) if re.match("(lib)?(python|ruby|node)", m)]
                    self.assertEqual(own, [])

    def test_no_symbols_leaves_physical_frames(self):
        for runtime in PYTHON, RUBY:
            samples, done = self.recordings[runtime]
            bare = report(done.path, "--no-symbols")
            for whole, physical in zip(samples, bare, strict=True):
                native = [
                    f for f in whole["frames"] if f["kind"] == "native" and not f.get("inlined")
                ]
                self.assertEqual(
                    [f["address"] for f in native], [f["address"] for f in physical["frames"]]
                )


def library_of(runtime):
    return runtime.path.parent.parent / "lib/libruby.so.{}.{}".format(*runtime.version)


def with_library(runtime, library):
    """Runs Ruby's scenario "alternating" with another copy of its library."""
    paths = f"RUBYLIB={':'.join(run(runtime.path, '-e', 'puts $:').stdout.split())}"
    libraries = f"LD_LIBRARY_PATH={library_of(runtime).parent}"
    command = runtime.command(0.3, "alternating", flags=["--disable-gems"])
    return ["env", f"LD_PRELOAD={library}", libraries, paths, *command]


class BadConditions(unittest.TestCase):
    def assert_native_with_one_warning(self, command, warning):
        samples, done = record(command, "--engine", "ptrace")
        self.assertEqual(kinds(samples), {"native"})
        self.assertEqual(len(re.findall(r"no \w+ frames from", done.stderr)), 1, done.stderr)
        self.assertRegex(done.stderr, warning)
        ends = Counter(sample["end"] for sample in samples)
        self.assertGreater(ends["runtime-frames-missing"], 0, ends)
        self.assertRegex(done.stderr, r"; \d\d?\.\d% of stacks complete")

    def assert_read_with_a_note(self, runtime, command, note):
        for engine in "ebpf", "ptrace":
            with self.subTest(engine):
                samples, done = record(command, "--engine", engine)
                assert_chains(self, runtime, samples, done.stdout, ["alternating"])
                self.assertRegex(done.stderr, note)
                self.assertNotIn("frames from", done.stderr)
                frames = [frame for sample in samples for frame in sample["frames"]]
                lines = [f for f in frames if f["kind"] == runtime.kind and "line" in f]
                self.assertEqual([f for f in lines if not f.get("approximate")], [])

    @once
    @full_only
    @statistical
    def test_a_newer_python_whose_layout_holds(self):
        need_ebpf()
        runtime = python(15)
        newer = patched(runtime.path.resolve(), "Py_Version", struct.pack("I", 0x031000F0))
        home = f"PYTHONHOME={runtime.path.parent.parent}"
        libraries = f"LD_LIBRARY_PATH={runtime.path.parent.parent}/lib"
        command = ["env", home, libraries, newer, *runtime.command(0.3, "alternating")[1:]]
        self.assert_read_with_a_note(runtime, command, r"is Python 3\.16.*layout of 3\.15")

    @once
    @full_only
    def test_a_newer_python_whose_layout_has_changed(self):
        older = python(14).path.resolve()
        newer = patched(older, "Py_Version", struct.pack("I", 0x031000F0))
        command = "env", f"PYTHONHOME={older.parent.parent}", newer, "-c", "sum(range(3 * 10**7))"
        self.assert_native_with_one_warning(command, r"it is Python 3\.16, whose memory does not")

    @once
    @full_only
    @statistical
    def test_a_newer_ruby_whose_layout_holds(self):
        need_ebpf()
        runtime = ruby(4, 0)
        command = with_library(runtime, patched(library_of(runtime), "ruby_version", b"4.1.0"))
        self.assert_read_with_a_note(runtime, command, r"is Ruby 4\.1\.0.*layout of 4\.0")

    def test_an_unknown_python(self):
        python = patched(PYTHON.path.resolve(), "Py_Version", struct.pack("I", 0x036300F0))
        command = "env", "PYTHONHOME=/usr", python, "-c", "sum(range(10**7))"
        self.assert_native_with_one_warning(command, r"it is Python 3\.99")

    def test_an_unknown_ruby(self):
        library = patched(LIBRARIES / "libruby-3.1.so.3.1", "ruby_version", b"7.7.7")
        command = (
            "env",
            f"LD_PRELOAD={library}",
            RUBY.path,
            "--disable-gems",
            "-e",
            "(10**7).times {}",
        )
        self.assert_native_with_one_warning(command, r"it is Ruby 7\.7\.7")

    def test_code_that_differs_only_in_its_lines(self):
        spin = {"python": "def f{0}(): sum(range(30000))", "ruby": "def f{0} = (1..9000).each {{}}"}
        loop = {
            "python": 'for n in range(600): exec("\\n" * (n % 5) + f"f{n % 5 + 1}()")',
            "ruby": "(0..).each { |n| break if Process.times.utime > 1.5; GC.start; "
            'eval("\\n" * (n % 5) + "f#{n % 5 + 1}", nil, "<s>") }',
        }
        for runtime, option in (PYTHON, "-c"), (RUBY, "-e"):
            lines = [spin[runtime.kind].format(n) for n in range(1, 6)] + [loop[runtime.kind]]
            samples, _ = record([runtime.path, option, "\n".join(lines)], "--engine", "ptrace")
            calls = {
                (callee["function"], caller.get("line"))
                for frames in ([f for f in s["frames"] if "mode" in f] for s in samples)
                for callee, caller in itertools.pairwise(frames)
                if re.fullmatch(r"(Object#)?f\d", callee["function"])
            }
            self.assertEqual(calls, {(named(runtime.kind, f"f{n}"), n) for n in range(1, 6)})

    def test_forks_keep_their_own_names(self):
        need_ebpf()
        script = """if True:
            import os, time
            name = "in_parent" if os.fork() else "in_child"
            exec(f"def {name}(end):\\n while time.monotonic() < end: sum(range(9999))")
            globals()[name](time.monotonic() + 0.4)
            os.write(1, f"{name} {os.getpid()}\\n".encode())"""
        samples, done = record([PYTHON.path, "-c", script], *EBPF)
        seen = {
            f"{name} {sample['pid']}"
            for sample in samples
            for name in functions(sample)
            if name in ("in_parent", "in_child")
        }
        self.assertEqual(seen, set(done.stdout.splitlines()))

    def test_frames_past_the_limit_are_unknown(self):
        script = """if True:
            import sys
            sys.setrecursionlimit(9999)
            def down(depth):
                return down(depth - 1) if depth else sum(range(10**7))
            down(5000)"""
        samples, _ = record([PYTHON.path, "-c", script], "--engine", "ptrace", "-F", "99")
        deepest = max(samples, key=lambda sample: len(sample["frames"]))
        self.assertEqual(deepest["end"], "runtime-frames-missing")
        names = [frame.get("function") for frame in deepest["frames"] if frame["kind"] == "python"]
        self.assertEqual(names, ["down"] * 4096 + [None])

    def test_a_file_name_that_is_not_utf_8(self):
        script = write(os.fsdecode(b"caf\xe9.py"), b"sum(range(10**7))")
        _, done = record([PYTHON.path, script], "--engine", "ptrace")
        self.assertIn(
            "caf\\xe9.py", unspool("report", done.path, "-f", "jsonl").stdout.replace("\\\\", "\\")
        )

    @once
    @full_only
    @statistical
    def test_a_stripped_ruby_that_exports_no_evaluator(self):
        need_ebpf()
        runtime = ruby(3, 4)
        library = scratch() / "libruby.so.3.4"
        run("strip", "-o", library, library_of(runtime))
        samples, done = record(with_library(runtime, library), *EBPF)
        self.assertNotIn("rb_vm_exec", {name for sample in samples for name in functions(sample)})
        assert_chains(self, runtime, samples, done.stdout, ["alternating"])


@once
@full_only
class Tables(unittest.TestCase):
    def test_pythons_is_what_its_headers_give(self):
        folders = [
            ROOT
            / ("/usr" if minor == 11 else TOOLS / f"python-3.{minor}")
            / f"include/python3.{minor}"
            for minor in range(9, 16)
        ]
        made = run(sys.executable, ROOT / "scripts/runtime_layouts.py", "cpython", *folders).stdout
        self.assertEqual(made, (ROOT / "src/runtime/cpython/releases.inc").read_text())
