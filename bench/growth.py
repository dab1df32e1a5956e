"""CPU time and peak memory at the usual size of each input, and at ten times that."""

import random
import subprocess
from collections.abc import Callable
from pathlib import Path

from made_inputs import BASE, MAPPING_SIZE, PID, Library, PerfData, stack_of, write_core
from measure import UNSPOOL, Command, cpu_ms, output_of, show

FACTOR = 10
# Sorting adds a logarithm, and a table that outgrows the CPU's caches a constant.
LINEAR = 20
FUNCTIONS = 2000
FORMATS = "text", "folded", "html", "svg", "jsonl", "pprof", "otlp", "firefox", "usp"


def _random_calls(count: int) -> list[list[int]]:
    """Innermost first. Like real stacks, they share their outer frames and branch further in."""
    choose = random.Random(1).randrange
    stacks = [[choose(1, FUNCTIONS) for _ in range(24)]]
    while len(stacks) < count:
        own = choose(1, 8)
        stacks.append(
            [choose(1, FUNCTIONS) for _ in range(own)] + stacks[choose(len(stacks))][own:]
        )
    return stacks


class Inputs:
    """Each public method makes an input of that size, and gives the arguments that read it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.library = Library(folder / "usual.so", FUNCTIONS)

    def _process(self, library: Library | None = None) -> PerfData:
        library = library or self.library
        data = PerfData()
        data.map(library.path, library.offset)
        return data

    def _report(self, data: PerfData, name: str) -> Command:
        return ["report", data.write(self.folder / name)]

    def samples(self, count: int) -> Command:
        data, stacks = self._process(), [stack_of(calls) for calls in _random_calls(1000)]
        for i in range(count):
            data.sample(stacks[i % len(stacks)])
        return self._report(data, f"samples{count}")

    def stacks(self, count: int) -> Command:
        data = self._process()
        for calls in _random_calls(count):
            data.sample(stack_of(calls))
        return self._report(data, f"stacks{count}")

    def depth(self, count: int) -> Command:
        data = self._process()
        for i in range(1000):
            data.sample(stack_of(1 + (i + depth) % (FUNCTIONS - 1) for depth in range(count)))
        return self._report(data, f"depth{count}")

    def mappings(self, count: int) -> Command:
        data = PerfData()
        for base in range(BASE, BASE - count * MAPPING_SIZE, -MAPPING_SIZE):  # as Linux places them
            data.map(self.library.path, self.library.offset, base)
            data.sample(stack_of([1], base))
        return self._report(data, f"mappings{count}")

    def files(self, count: int) -> Command:
        data = PerfData()
        for i in range(count):
            link, base = self.folder / f"{count}-{i}.so", BASE - i * MAPPING_SIZE
            link.hardlink_to(self.library.path)
            data.map(link, self.library.offset, base)
            data.sample(stack_of([1], base))
        return self._report(data, f"files{count}")

    def _tasks(self, count: int, are_processes: bool) -> Command:
        data = self._process()
        for i in range(1, 50):
            data.map(self.library.path, self.library.offset, BASE + i * MAPPING_SIZE)
        for tid in range(1, count + 1):
            pid = tid if are_processes else PID
            data.fork(pid, tid)
            data.sample(stack_of(range(1, 24)), pid, tid)
        return self._report(data, f"tasks{count}{are_processes}")

    def processes(self, count: int) -> Command:
        return self._tasks(count, are_processes=True)

    def threads(self, count: int) -> Command:
        return self._tasks(count, are_processes=False)

    def _large_library(self, count: int) -> Library:
        return Library(self.folder / f"large{count}.so", count, ["-g"])

    def fdes(self, count: int) -> Command:
        return ["table", self._large_library(count).path, "--compact"]

    def symbols(self, count: int) -> Command:
        data = self._process(self._large_library(count))
        for number in range(1, count, 10):
            data.sample(stack_of([number]))
        return self._report(data, f"symbols{count}")

    def perf_map(self, count: int) -> Command:
        root = self.folder / f"root{count}"
        (root / "tmp").mkdir(parents=True)
        starts = random.Random(1).sample(range(BASE, BASE + 16 * count, 16), count)
        lines = (f"{start:x} 10 code{start:x}\n" for start in starts)
        (root / f"tmp/perf-{PID}.map").write_text("".join(lines))
        data = PerfData()
        data.map("//anon")
        for start in starts[::10]:
            data.sample([start])
        return [*self._report(data, f"jit{count}"), "--sysroot", root]

    def folded(self, count: int) -> Command:
        path = self.folder / f"{count}.folded"
        lines = (";".join(f"f{i}" for i in reversed(calls)) for calls in _random_calls(count))
        path.write_text("".join(f"{line} 3\n" for line in lines))
        return ["report", path]

    def diff(self, count: int) -> Command:
        path = self.folded(count)[1]
        return ["diff", path, path]

    def recording(self, count: int) -> Command:
        path = self.folder / f"{count}.usp"
        if not path.exists():
            output_of(UNSPOOL, *self.stacks(count), "-o", path)
        return ["report", path]

    def core_threads(self, count: int) -> Command:
        return ["stack", "--core", write_core(self.folder / f"t{count}", self.library, count, 50)]

    def core_mappings(self, count: int) -> Command:
        return ["stack", "--core", write_core(self.folder / f"m{count}", self.library, 1, count)]


def _peak_mb(command: Command) -> float:
    """By way of time(1), as a child of this large process would start with its peak."""
    done = subprocess.run(
        ["/usr/bin/time", "-f", "%M", *command],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        check=True,
    )
    return int(done.stderr.split()[-1]) / 1024


def _compare(what: str, usual: int, make: Callable[[int], Command], *options: str) -> None:
    commands = [[UNSPOOL, *make(size), *options] for size in (usual, FACTOR * usual)]
    ms, mb = cpu_ms(*commands, rounds=3), [_peak_mb(command) for command in commands]
    growth = max(ms[1] / ms[0], mb[1] / mb[0])
    beside = f"{ms[0]:.0f} to {ms[1]:.0f} ms; {mb[0]:.0f} to {mb[1]:.0f} MB"
    show(f"{usual:,} {what}", f"{growth:.1f}", f"<= {LINEAR}", growth <= LINEAR, beside)


def tenfold(folder: Path) -> None:
    print(f"Times the cost, at {FACTOR} times the size")
    inputs = Inputs(folder)
    _compare("samples in a perf.data", 50_000, inputs.samples)
    _compare("distinct stacks", 20_000, inputs.stacks)
    _compare("frames in each stack", 100, inputs.depth)
    _compare("mappings", 6_000, inputs.mappings)
    _compare("files", 200, inputs.files)
    _compare("processes", 3_000, inputs.processes)
    _compare("threads", 3_000, inputs.threads)
    _compare("FDEs", 30_000, inputs.fdes)
    _compare("symbols, with lines", 30_000, inputs.symbols)
    _compare("lines of a perf map", 50_000, inputs.perf_map)
    _compare("folded lines", 20_000, inputs.folded)
    _compare("folded lines in a diff", 20_000, inputs.diff)
    _compare("threads of a core", 1_000, inputs.core_threads)
    _compare("mappings of a core", 6_000, inputs.core_mappings)
    for form in FORMATS:
        for what, usual, make in (
            ("stacks", 10_000, inputs.recording),
            ("threads", 3_000, inputs.threads),
        ):
            _compare(f"{what}, as {form}", usual, make, "-f", form)
