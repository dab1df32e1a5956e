"""Python, Ruby and Node as programs embed, fork and start them."""

import itertools
import shutil
import time
import unittest
from collections import Counter

import jdks
from chains import started
from jobs import assert_jobs, job_of, place
from scripts import NODE, PYTHON, RUBY, named, python, ruby
from support import (
    LIBRARIES,
    ORDINARY,
    build,
    enough,
    full_only,
    functions,
    need,
    need_ebpf,
    need_perf_events,
    once,
    open_scratch,
    report,
    run,
    scratch,
    share_within,
    shared_unspool,
    statistical,
    unspool,
    write,
)
from test_ebpf import cgroup, recording

LIBPYTHON = LIBRARIES / "libpython3.11.so.1.0"
LIBRUBY = LIBRARIES / "libruby-3.1.so.3.1"
WORK = {"python": "import jobs; jobs.work({})", "ruby": "require 'jobs'; work({})"}
MISSING = "runtime-frames-missing"


def record(command, *options):
    path = scratch() / "jobs.usp"
    done = unspool("record", "-o", path, *options, "--", *command, **place())
    return report(path), done.stderr


def script(runtime, code):
    return [runtime.path, "-c" if runtime.kind == "python" else "-e", code]


def work(runtime, seconds):
    return script(runtime, WORK[runtime.kind].format(seconds))


class Embedded(unittest.TestCase):
    def check(self, kind, *command):
        need_ebpf()
        for engine in "ebpf", "ptrace":
            with self.subTest(engine):
                samples, said = record(command, "--engine", engine)
                self.assertNotIn("frames from", said)
                assert_jobs(self, kind, samples)

    def check_host(self, kind, host, *library):
        self.check(kind, host, kind, WORK[kind].format(0.2), *library)

    @statistical
    def test_a_python_that_is_opened_late_under_another_name(self):
        plugin = shutil.copy(LIBPYTHON, scratch() / "plugin.bin")
        self.check_host("python", build("deployed/host.c"), plugin)

    @statistical
    def test_a_ruby_that_is_opened_late_under_another_name(self):
        plugin = shutil.copy(LIBRUBY, scratch() / "plugin.bin")
        self.check_host("ruby", build("deployed/host.c"), plugin)

    @once
    @full_only
    @statistical
    def test_a_stripped_ruby_that_is_opened_late(self):
        """No symbol is left of its thread-local variable."""
        runtime = ruby(4, 0)
        library = runtime.path.parent.parent / "lib/libruby.so.4.0"
        run("strip", "-o", stripped := scratch() / library.name, library)
        paths = ":".join(run(runtime.path, "-e", "puts $:").stdout.split())
        settings = f"RUBYLIB={paths}", f"LD_LIBRARY_PATH={library.parent}"
        code = WORK["ruby"].format(0.2)
        self.check("ruby", "env", *settings, build("deployed/host.c"), "ruby", code, stripped)

    @statistical
    def test_a_program_that_has_copied_the_librarys_variables(self):
        host = build("deployed/host.c", "-DLINKED", "-no-pie", "-fno-pic", LIBPYTHON)
        self.assertRegex(run("readelf", "-rW", host).stdout, "COPY .* _PyRuntime")
        self.check_host("python", host)

    @full_only
    @statistical
    def test_a_python_that_is_linked_into_a_program(self):
        libraries = LIBRARIES / "libpython3.11.a", "-lm", "-lz", "-lexpat"
        host = build("deployed/host.c", "-DLINKED", "-no-pie", "-rdynamic", "-s", *libraries)
        self.check_host("python", host)

    @full_only
    @statistical
    def test_a_python_that_a_program_does_not_export(self):
        libraries = LIBRARIES / "libpython3.11.a", "-lm", "-lz", "-lexpat"
        host = build("deployed/host.c", "-DLINKED", "-no-pie", *libraries)
        code = "def leaf(): sum(range(10**7))\ndef outer(): leaf()\nouter()"
        samples, _ = record([host, "python", code])
        chains = [[f["function"] for f in each["frames"] if "mode" in f] for each in samples]
        enough(chains.count(["leaf", "outer", "<module>"]), 30)
        run("strip", "-o", stripped := scratch() / "host", host)
        samples, said = record([stripped, "python", code])
        self.assertRegex(said, "no Python frames from .*/host: .*has lost its symbols")
        enough([each for each in samples if each["end"] == MISSING], 30)

    @statistical
    def test_a_second_python_that_is_idle(self):
        code = f"import ctypes; ctypes.CDLL('{LIBPYTHON}'); " + WORK["python"].format(0.2)
        self.check("python", *script(PYTHON, code))

    @full_only
    @statistical
    def test_a_second_ruby_that_is_idle(self):
        second = shutil.copy(LIBRUBY, scratch() / "second.so")
        code = f"require 'fiddle'; Fiddle::Handle.new('{second}'); " + WORK["ruby"].format(0.2)
        self.check("ruby", *script(RUBY, code))

    @full_only
    def test_a_jvm_that_starts_later_takes_nothing_from_a_waiting_python_thread(self):
        need_ebpf()
        code = f"""if True:
            import ctypes, threading
            started = threading.Lock()
            def sleeper(): started.acquire(); started.acquire()
            (thread := threading.Thread(target=sleeper)).start()
            print(thread.native_id, flush=True)
            jvm = ctypes.CDLL("{jdks.HOMES[jdks.ALWAYS]}/lib/server/libjvm.so")
            options = (ctypes.c_int * 6)(0x10008)
            assert not jvm.JNI_CreateJavaVM(*[(ctypes.c_void_p * 1)() for _ in "ab"], options)
            __import__("time").sleep(0.3)
            started.release()"""
        for engine in "ebpf", "ptrace":
            with self.subTest(engine):
                path = scratch() / "both.usp"
                options = "--engine", engine, "--mode", "wall"
                done = unspool("record", *options, "-o", path, "--", *script(PYTHON, code))
                samples = report(path, "--tid", int(done.stdout))
                asleep = sum(each["period"] for each in samples if "sleeper" in functions(each))
                self.assertGreater(asleep, 0.25e9)


FORKS = {
    "python": """import jobs, os
for _ in range({count}):
    if not os.fork(): jobs.work(0.01); os._exit(0)
    os.wait()""",
    "ruby": "require 'jobs'; {count}.times {{ Process.wait fork {{ work(0.01); exit! }} }}",
}


class FirstSamples(unittest.TestCase):
    """Each process gets about one sample, so a recorder that learns from that one names none."""

    def setUp(self):
        need_ebpf()

    @statistical
    def test_a_fork_for_each_job(self):
        for runtime in PYTHON, RUBY:
            with self.subTest(runtime.kind):
                command = script(runtime, FORKS[runtime.kind].format(count=60))
                assert_jobs(self, runtime.kind, record(command, "-F", 97)[0], least=25)

    @once
    @full_only
    @statistical
    def test_a_fork_for_each_job_under_ptrace(self):
        for runtime in PYTHON, RUBY:
            with self.subTest(runtime.kind):
                command = script(runtime, FORKS[runtime.kind].format(count=60))
                assert_jobs(self, runtime.kind, record(command, "--engine", "ptrace")[0])

    def assert_few_are_missing(self, kind, samples):
        ends = Counter(
            each["end"]
            for each in samples
            if each["end"] == MISSING or any(frame["kind"] == kind for frame in each["frames"])
        )
        enough(ends["root"], 20)
        # In a cgroup, only the first run of a program shows that it has a runtime.
        share_within(
            (ends[MISSING] - 2) / max(ends.total(), 1), high=0.01, what=f"of {ends}, the share"
        )

    @once
    @full_only
    @statistical
    def test_a_program_for_each_job(self):
        repeat = "sh", "-c", 'for _ in $(seq 16); do "$@"; done', "sh"
        loop = "for (let i = 0; i < 6e6; i++) [i].map((x) => x)"
        jobs = {"python": work(PYTHON, 0.02), "ruby": work(RUBY, 0.02), "js": script(NODE, loop)}
        for kind, command in jobs.items():
            with self.subTest(kind):
                self.assert_few_are_missing(kind, record([*repeat, *command], "-F", 97)[0])
            with self.subTest(kind, target="cgroup"), cgroup() as (group, inside):
                with recording("--cgroup", group, "-F", "97") as samples:
                    run(*inside, *repeat, *command, **place())
                self.assert_few_are_missing(kind, samples)

    @full_only
    @statistical
    def test_processes_that_were_running_before_the_recording(self):
        with cgroup() as (group, inside):
            command = script(PYTHON, "import jobs; print(flush=True); jobs.work(60)")
            with started(*inside, *command, **place()) as job:
                job.stdout.readline()
                for target in ("--cgroup", group), ("-p", job.pid):
                    unspool(
                        "record", *target, "-F", 97, "-d", 0.4, "-o", path := scratch() / "a.usp"
                    )
                    assert_jobs(self, "python", report(path), least=5)

    def test_the_first_wait_of_a_process_and_of_its_children(self):
        naps = {
            PYTHON: "import os, time\ndef nap(): time.sleep(0.3); os._exit(0)\nos.fork(); nap()",
            RUBY: "def nap = (sleep(0.3); exit!(0))\nfork; nap",
        }
        for runtime, code in naps.items():
            with self.subTest(runtime.kind):
                command = "sh", "-c", '"$@" | cat', "sh", *script(runtime, code)
                samples, _ = record(command, "--mode", "off-cpu")
                asleep, nap = Counter(), named(runtime.kind, "nap")
                for sample in samples:
                    asleep[sample["pid"]] += sample["period"] * (nap in functions(sample))
                self.assertEqual(sum(each > 0.25e9 for each in asleep.values()), 2, asleep)

    @full_only
    def test_the_first_wait_of_a_process_that_was_running_before_the_recording(self):
        code = """import os, time
def nap(): time.sleep(0.5); os._exit(0)
print(flush=True)
while not os.path.exists("go"): pass
nap()"""
        here = scratch()
        with cgroup() as (group, inside), started(*inside, *script(PYTHON, code), cwd=here) as job:
            job.stdout.readline()
            with recording("--cgroup", group, "--mode", "off-cpu") as samples:
                (here / "go").touch()
                job.wait(60)
        self.assertGreater(sum(s["period"] for s in samples if "nap" in functions(s)), 0.45e9)


@once
@full_only
class ThreadStates(unittest.TestCase):
    """A thread's id is in more of Python's thread states than one."""

    RELEASES = python(10), PYTHON, python(12), python(15)

    def recordings(self, code, releases=RELEASES):
        need_ebpf()
        library = build("deployed/states.c", "-shared", "-fPIC")
        return [
            record([*script(runtime, code), library], "--engine", engine)[0]
            for runtime, engine in itertools.product(releases, ("ebpf", "ptrace"))
        ]

    def assert_inside(self, samples, callers):
        for sample in assert_jobs(self, "python", samples):
            if sample["end"] != "root":
                continue
            chain = [*callers, "work"]
            names = [name for name in functions(sample)[::-1] if name in chain]
            self.assertEqual(names, [name for name in chain if name in names])
            # Only a frame that says it is unknown may stand for a missing one.
            unknown = [f for f in sample["frames"] if f["kind"] == "python" and "function" not in f]
            self.assertLessEqual(len(chain) - len(names), len(unknown), names)

    @statistical
    def test_a_fork_from_c_leaves_the_state_of_a_dead_thread(self):
        """The child's new threads get that thread's stack, and so its id. uWSGI does this."""
        code = """if True:
            import ctypes, jobs, os, sys, threading, time
            def dead(): time.sleep(60)
            threading.Thread(target=dead, daemon=True).start()
            time.sleep(0.02)
            if ctypes.PyDLL(None).fork(): os.wait(); os._exit(0)
            ctypes.CDLL(sys.argv[1]).in_native_thread()
            (alive := threading.Thread(target=jobs.work, args=[0.15])).start()
            alive.join(); os._exit(0)"""
        for samples in self.recordings(code):
            self.assert_inside(samples, [])
            native = [sample for sample in samples if "native_only" in functions(sample)]
            self.assertEqual(
                {f["kind"] for s in native for f in s["frames"]} - {"kernel"}, {"native"}
            )

    @statistical
    def test_a_second_state_among_many_threads(self):
        code = """if True:
            import ctypes, jobs, sys, threading, time
            def inner(): jobs.work(0.15)
            def outer():
                ctypes.PyDLL(sys.argv[1]).in_new_state(b"inner()")
            outer()
            (first := threading.Thread(target=lambda: (time.sleep(0.1), plain()))).start()
            def plain(): jobs.work(0.15)
            for _ in range(40): threading.Thread(target=time.sleep, args=[60], daemon=True).start()
            first.join()"""
        for samples in self.recordings(code):
            main = [sample for sample in samples if sample["tid"] == sample["pid"]]
            self.assert_inside(main, ["outer", "in_new_state", "inner"])
            self.assert_inside([s for s in samples if s["tid"] != s["pid"]], ["plain"])

    @statistical
    def test_an_interpreter_that_calls_an_older_one(self):
        code = """if True:
            import _interpreters as interpreters
            older, newer = interpreters.create("legacy"), interpreters.create("legacy")
            innermost = "def in_older(): sum(range(10**7))\\nin_older()"
            def in_main():
                interpreters.exec(newer, "import _interpreters\\n"
                    f"def in_newer(): _interpreters.exec({older}, {innermost!r})\\nin_newer()")
            in_main()"""
        chain = ["in_main", "in_newer", "in_older"]
        for samples in self.recordings(code, [python(14)]):
            found = [[name for name in functions(each)[::-1] if name in chain] for each in samples]
            found = [names for names in found if "in_older" in names]
            self.assertEqual([names for names in found if names != chain], [])
            enough(found, 20)


class SwitchedStacks(unittest.TestCase):
    GREENLETS = """if True:
        import greenlet, jobs, time
        main = greenlet.getcurrent()
        jobs.pause = main.switch
        def serve(job):
            while True: job()
        def at_depth(depth, each):
            return jobs.bounce(lambda: at_depth(depth - 1, each)) if depth else each.switch()
        both = jobs.crc_outer, jobs.adler_outer
        all = [greenlet.greenlet(lambda job=job: serve(job)) for job in both * 2]
        end, turn = time.process_time() + 0.3, 0
        while time.process_time() < end: at_depth((turn := turn + 1) % 3, all[turn % 4])"""

    @statistical
    def test_a_greenlet_starts_at_its_own_root(self):
        """The greenlets start at several depths, and above each lie the frames of another."""
        need_ebpf()
        for engine in "ebpf", "ptrace":
            with self.subTest(engine):
                samples, _ = record(script(PYTHON, self.GREENLETS), "--engine", engine)
                for sample in assert_jobs(self, "python", samples):
                    names = functions(sample)
                    self.assertIn("inner_bootstrap", names[-1])
                    self.assertNotIn("at_depth", names)

    @once  # a sanitized recorder cannot keep up with this rate
    @statistical
    def test_greenlets_that_do_little_but_switch(self):
        need_ebpf()
        code = """if True:
            import greenlet, time
            def ping():
                while True: sorted([0], key=main.switch)
            def pong():
                end = time.process_time() + 0.4
                while time.process_time() < end: min([0], key=other.switch)
            main, other = greenlet.getcurrent(), greenlet.greenlet(lambda _: ping())
            pong(); time.sleep(0.5)"""
        samples, _ = record(script(PYTHON, code), "-F", 4999)
        sides = Counter()
        for sample in samples:
            names = functions(sample)
            script_side = {"ping", "pong"} & set(names)
            native_side = {"ping" if "inner_bootstrap" in str(names[-1:]) else "pong"}
            if sample["end"] == "root" and script_side:
                self.assertEqual(script_side, native_side, names)
                sides[native_side.pop()] += 1
        enough(min(sides["ping"], sides["pong"]), 50)

    @once  # a sanitized recorder cannot keep up with this rate
    @statistical
    def test_fibers_that_do_little_but_switch(self):
        need_ebpf()
        code = """def ping = loop { Fiber.yield }
            def pong(fiber) = 1_500_000.times { fiber.resume }
            pong(Fiber.new { ping })
            sleep 0.5 # so that a slow recorder can still read the names"""
        samples, _ = record(script(RUBY, code), "-F", 4999)
        sides = Counter()
        for sample in samples:
            names = functions(sample)
            script_side = {side for side in ("ping", "pong") if f"Object#{side}" in names}
            native_side = {"pong" if "ruby_run_node" in names else "ping"}
            if sample["end"] == "root" and script_side:
                self.assertEqual(script_side, native_side, names)
                sides[native_side.pop()] += 1
        enough(min(sides["ping"], sides["pong"]), 50)


class OrdinaryUser(unittest.TestCase):
    def record(self, *arguments):
        need_perf_events()
        path = open_scratch() / "jobs.usp"
        said = run(shared_unspool(), "record", "-o", path, *arguments, **place(), **ORDINARY).stderr
        return report(path), said

    @statistical
    def test_a_script_that_another_program_starts(self):
        need("make")
        native = shutil.copy(build("chain.c", "-O2", "-g"), scratch())
        makefile = scratch() / "Makefile"
        for runtime in PYTHON, RUBY:
            with self.subTest(runtime.kind):
                path, option, code = work(runtime, 0.25)
                makefile.write_text(f'all:\n\t{path} {option} "{code}"\n\t{native} plain\n')
                samples, said = self.record("--", "make", "-f", makefile)
                assert_jobs(self, runtime.kind, samples)
                self.assertIn("(perf engine", said)
                self.assertEqual({each["event"] for each in samples}, {"cpu-clock"})
                enough([each for each in samples if "spin" in functions(each)], 10)

    @statistical
    def test_each_moment_is_sampled_by_one_engine(self):
        """Python forks, and then becomes a native program."""
        code = """if True:
            import jobs, os, sys
            if not os.fork(): jobs.work(0.2); os._exit(0)
            os.wait(); jobs.work(0.2)
            os.execlp("sh", "sh", "-c", "i=0; while [ $i -lt 150000 ]; do i=$((i+1)); done")"""
        samples, _ = self.record("--", "env", *script(PYTHON, code))
        in_jobs = assert_jobs(self, "python", samples)
        for pid in {sample["pid"] for sample in in_jobs}:
            time_ns = sum(sample["period"] for sample in in_jobs if sample["pid"] == pid)
            share_within(time_ns / 0.2e9, high=1.2, what="the sampled share of a job's time")
        enough({sample["pid"] for sample in in_jobs}, 2, "processes")
        enough([sample for sample in samples if sample["comm"] == "sh"], 30)

    @full_only
    @statistical
    def test_a_script_that_may_not_be_traced_stays_with_perf(self):
        code = "import ctypes, jobs; ctypes.CDLL(None).prctl(4, 0); jobs.work(0.3)"  # SET_DUMPABLE
        samples, said = self.record("--", "env", *script(PYTHON, code))
        self.assertIn("left to the perf engine", said)
        enough([sample for sample in samples if job_of(sample) and sample["end"] == MISSING], 150)

    @full_only
    @statistical
    def test_both_engines_treat_time_in_the_kernel_alike(self):
        code = "import os; [os.urandom(1 << 16) for _ in range(1000)]"
        copy = "dd if=/dev/urandom of=/dev/null bs=64k count=1000"
        samples, _ = self.record("--", "sh", "-c", f'"$@"; {copy}', "sh", *script(PYTHON, code))
        in_script = sum("getrandom" in str(functions(sample)[:1]) for sample in samples)
        in_copy = sum("read" in str(functions(s)[:1]) for s in samples if s["comm"] == "dd")
        share_within((in_script + 10) / (in_copy + 10), 1 / 3, 3, "the ratio of the two")

    @full_only
    @statistical
    def test_a_running_shell(self):
        command = "sh", "-c", 'echo; "$@"; :', "sh", *work(PYTHON, 30)
        with started(*command, **place(), **ORDINARY) as shell:
            shell.stdout.readline()
            time.sleep(0.2)
            samples, _ = self.record("-d", 0.5, "-p", shell.pid)
        assert_jobs(self, "python", samples)


class Missing(unittest.TestCase):
    def test_a_perf_data_says_that_it_has_no_python_frames(self):
        need("perf")
        need_perf_events()
        path = scratch() / "perf.data"
        options = "-e", "cpu-clock:u", "--call-graph", "dwarf,32768", "-F", 499, "-N", "-o", path
        run("perf", "record", *options, *work(PYTHON, 0.2), **place())
        ends = {
            ("_PyEval_EvalFrameDefault" in functions(each), each["end"]) for each in report(path)
        }
        self.assertIn((True, MISSING), ends)
        self.assertNotIn((True, "root"), ends)
        self.assertRegex(unspool("report", path).stderr, "no Python frames from .*unspool record")

    @statistical
    def test_code_that_is_freed_at_once_is_counted_in_the_summary(self):
        need_ebpf()
        code = """for n in range(2000):
            exec(f"def f{n}(): sum(range(9999))\\nf{n}()", scope := {}); scope.clear()"""
        samples, said = record(script(PYTHON, code))
        frames = (
            [f for f in s["frames"] if f["kind"] == "python"] for s in samples if s["end"] == "root"
        )
        count = sum(any("function" not in frame for frame in each) for each in frames)
        enough(count, 20)
        if count >= 20:
            self.assertIn(f"have a runtime's frame with no name ({count})", said)

    def test_a_program_that_only_shares_a_name_with_a_runtime(self):
        source = write(
            "fake.c",
            b"""void *Py_GetVersion;
            void ruby_init(void) { for (volatile int i = 0; i < 30000000; i++); }
            int main(void) { ruby_init(); }""",
        )
        run("gcc", "-rdynamic", source, "-o", program := source.with_suffix(""))
        samples, said = record([program])
        self.assertNotIn(MISSING, {sample["end"] for sample in samples})
        self.assertNotIn("frames from", said)
