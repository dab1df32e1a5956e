"""Go's calls between a goroutine's stack and the thread's, against the program's own chains."""

import os
import shutil
import signal
import unittest

from go_truths import (
    HOSTED_RUN,
    NEWEST_GO,
    RUN,
    SOURCES,
    built,
    chain_of,
    judge,
    parked,
    ways,
    wrong_ones,
)
from guests import folder_with, run_in_guest
from parked import ready, stacks, states, wait_until
from support import (
    GO,
    allow_cores,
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
    write,
)

HOST = "/usr/bin/python3", SOURCES / "host.py"
# These take a few instructions, or share their time with other ways.
RARE = {"short calls", "Go's handler", "nested vDSO", "nested system stack", "starting a thread"}


def record(engine, *command):
    if engine == "ebpf":
        need_ebpf()
    elif engine == "perf":
        need_perf_events()
    path = scratch() / "unspool.usp"
    done = unspool("record", "--engine", engine, "-F", 999, "-o", path, "--", *command)
    return report(path), done.stderr


def wait_until_parked(target):
    """Threads can all be asleep for a moment while goroutines are still on their way."""
    calm = []

    def has_settled():
        calm.append(set(states(target.pid)) == {"S"})
        return calm[-5:] == [True] * 5

    wait_until(has_settled, 0.02)


class Truths:
    def assert_chains(self, samples, run_chain=RUN):
        verdicts, seen = judge(samples, run_chain)
        self.assertFalse(verdicts["wrong"], wrong_ones(samples, run_chain)[:1])
        self.assertGreaterEqual(verdicts["right"], 0.99 * verdicts.total(), verdicts)
        return seen

    def assert_every_way(self, samples, run_chain=RUN):
        seen = self.assert_chains(samples, run_chain)
        for way in ways(run_chain).keys() - RARE:
            enough(seen[way], what=f"samples of {way}")

    def assert_parked(self, threads, run_chain=RUN):
        self.assertEqual({thread["end"] for thread in threads}, {"root"}, threads)
        chains = [chain for chain in map(chain_of, threads) if chain[1:]]
        self.assertEqual(sorted(chains), sorted(parked(run_chain)))


class Program(Truths, unittest.TestCase):
    go = GO

    @statistical
    def test_ebpf(self):
        self.assert_every_way(record("ebpf", built(self.go), 100)[0])

    @full_only
    @statistical
    def test_ptrace(self):
        self.assert_every_way(record("ptrace", built(self.go), 150)[0])

    def test_parked_threads(self):
        with ready(built(self.go), "0") as target:
            wait_until_parked(target)
            self.assert_parked(stacks("-p", target.pid))

    @once
    @full_only
    def test_core(self):
        need("gcore")
        folder = scratch()
        with ready(built(self.go), "0", env={"MALLOC_ARENA_MAX": "1"}) as target:
            wait_until_parked(target)
            run("gcore", "-o", folder / "core", target.pid, timeout=120)
        core = folder / f"core.{target.pid}"
        self.addCleanup(core.unlink)
        self.assert_parked(stacks("--core", core))

    @once
    @full_only
    @statistical
    def test_without_cgo(self):
        for engine in "ebpf", "ptrace":
            with self.subTest(engine):
                seen = self.assert_chains(record(engine, built(self.go, cgo=False), 200)[0])
                for way in "vDSO", "system stack", "growing":
                    enough(seen[way], what=f"samples of {way}")

    @once
    @full_only
    @statistical
    def test_position_independent(self):
        self.assert_every_way(record("ebpf", built(self.go, "pie"), 100)[0])

    @once
    @full_only
    @statistical
    def test_library_in_python(self):
        library = built(self.go, "c-shared")
        for engine in "ebpf", "ptrace":
            with self.subTest(engine):
                samples, _ = record(engine, *HOST, library, 150)
                self.assert_every_way(samples, HOSTED_RUN)
                # Python's frames lie beyond the last switch.
                called = [s for s in samples if s["end"] == "root" and "main.run" in chain_of(s)]
                self.assertTrue(all("call_go" in functions(sample) for sample in called))
        with ready(*HOST, library, "0") as target:
            wait_until_parked(target)
            self.assert_parked(stacks("-p", target.pid), HOSTED_RUN)


@once
@full_only
class NewestProgram(Program):
    go = NEWEST_GO


@once
@full_only
class OneStackOnly(unittest.TestCase):
    def assert_says_what_is_missing(self, samples):
        verdicts, seen = judge(samples)
        self.assertEqual(verdicts["wrong"], 0, verdicts)
        enough(seen["Go"])
        enough(verdicts["runtime-frames-missing"], 50)

    @statistical
    def test_perf_engine(self):
        samples, summary = record("perf", built(), 50)
        self.assert_says_what_is_missing(samples)
        self.assertIn("use --engine ebpf or ptrace", summary)

    @statistical
    def test_perf_data(self):
        need("perf")
        need_perf_events()
        path = scratch() / "perf.data"
        options = "-N", "-e", "cpu-clock", "-F", 499, "--call-graph", "dwarf", "-o", path
        run("perf", "record", *options, built(), 50)
        self.assert_says_what_is_missing(report(path))
        self.assertIn("use unspool record", unspool("report", path).stderr)

    @statistical
    def test_a_runtime_that_is_not_understood(self):
        image = built().read_bytes()
        self.assertIn(b"runtime.nanotime1\0", image)
        program = write("newer", image.replace(b"runtime.nanotime1\0", b"runtime.nanotime9\0"))
        os.chmod(program, 0o755)
        samples, summary = record("ptrace", program, 100)
        self.assert_says_what_is_missing(samples)
        self.assertRegex(summary, "runtime.nanotime1 in .*newer is not understood")


@full_only
class Aarch64(unittest.TestCase):
    def test_assembly_that_lowers_sp_below_its_link_register(self):
        """The runtime calls libc's mmap in that way as it starts."""
        need("qemu-aarch64")
        sysroot = "/usr/aarch64-linux-gnu"
        trap = build("aborting_mmap.c", "-shared", "-fPIC", compiler="aarch64-linux-gnu-gcc")
        for go in GO, NEWEST_GO:
            with self.subTest(go):
                program, folder = built(go, machine="arm64"), scratch()
                (folder / "core").mkdir()  # in the way of the emulator's own
                shutil.copy(trap, folder / "trap.so")
                settings = "-E", "LD_LIBRARY_PATH=/lib", "-E", f"LD_PRELOAD={folder}/trap.so"
                command = "qemu-aarch64", "-L", sysroot, *settings, "-s", "1M", program, 1
                run(*command, cwd=folder, preexec_fn=allow_cores, status=-signal.SIGABRT)
                (core,) = folder.glob("*.core")
                (thread,) = stacks("--core", core, "--exe", program, "--sysroot", sysroot)
                names = functions(thread)
                self.assertEqual(thread["end"], "root")
                self.assertEqual(names[-2:], ["runtime.schedinit", "runtime.rt0_go"])
                after = names.index("runtime.callCgoMmap") + 1
                self.assertIn("runtime.mmap", names[after : after + 2])
                # A wrong rule is overruled if its slot holds nothing, but not if it is stale.
                frames = [frame for frame in thread["frames"] if not frame.get("inlined")]
                self.assertEqual(frames[after]["via"], "pclntab")


GUEST_SCRIPT = """
set -e
cp old new /tmp
record() {
    ./unspool record --engine $2 -F 49 -o /tmp/$1.usp -- /tmp/$1 500
    dd if=/tmp/$1.usp of=$1.usp bs=1M 2>/dev/null
}
record old ptrace
record new ebpf
for go in old new; do
    mkfifo /tmp/$go.input
    /tmp/$go 0 <>/tmp/$go.input >/tmp/$go.said &
    until grep -q ready /tmp/$go.said; do sleep 1; done
    while grep -q 'State:.[RD]' /proc/$!/task/*/status; do sleep 1; done
    ./unspool stack -p $! -f jsonl >/tmp/$go.jsonl
    kill $!
    cp /tmp/$go.jsonl .
done
"""


@once
@full_only
class Guest(Truths, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = folder_with("unspool")
        shutil.copy(built(GO, machine="arm64"), cls.folder / "old")
        shutil.copy(built(NEWEST_GO, "pie", "arm64"), cls.folder / "new")
        run_in_guest(cls.folder, GUEST_SCRIPT, cpus=2)

    def test_recordings(self):
        for name in "old", "new":
            with self.subTest(name):
                self.assert_chains(report(self.folder / f"{name}.usp"))

    def test_parked_threads(self):
        for name in "old", "new":
            with self.subTest(name):
                self.assert_parked(json_lines((self.folder / f"{name}.jsonl").read_text()))
