"""The text views of a million samples, as `record` would have written them of a busy server."""

import random
import struct
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from from_tests import recording_builder
from measure import UNSPOOL, cpu_ms, output_of, show

# Sixteen busy CPUs at 999 Hz for a minute, in chunks of 0.8 s that each repeat what they use.
SAMPLES, CHUNKS, PERIOD_NS = 1_000_000, 80, 1_001_001
STACKS, FUNCTIONS, SITES_PER_FUNCTION, POOLS, THREADS_PER_POOL = 100_000, 10_000, 4, 4, 16
WAITS = ("lock", "network", "disk", "cpu", "sleep")
VIEWS = ("top", "tree", "callers", "callees", "lines", "waits", "threads")
Row = tuple[int, ...]


@dataclass
class Program:
    """Its stacks are a tree of calls. A site is a line of a function, and may be inlined."""

    callers: list[int] = field(default_factory=lambda: [0, 0])
    sites: list[int] = field(default_factory=lambda: [0, 0])
    leaves: list[int] = field(default_factory=list)


def _grow(dice: random.Random) -> Program:
    """Each stack leaves an earlier one at some frame. Some functions have many callers."""
    program, depths = Program(), [0, 1]
    while len(program.leaves) < STACKS:
        node = dice.randrange(1, len(depths))
        if depths[node] > 45:
            continue
        for _ in range(dice.randint(1, 7)):
            program.callers.append(node)
            program.sites.append(int(FUNCTIONS * SITES_PER_FUNCTION * dice.random() ** 3))
            depths.append(depths[node] + 1)
            node = len(depths) - 1
        program.leaves.append(node)
    mean_depth = sum(depths[leaf] for leaf in program.leaves) / STACKS
    print(f"  ({STACKS:,} stacks of {FUNCTIONS:,} functions; mean depth {mean_depth:.0f})")
    return program


class Chunk:
    """The tables of docs/recording-format.md."""

    def __init__(self, program: Program, event: str) -> None:
        self.program, self.event = program, event
        self.strings = {"": 0, "/srv/app": 1}
        self.frames: dict[int, int] = {}
        self.node_ids = {0: 0}
        self.traces: dict[Row, int] = {}
        self.lines: list[Row] = []
        self.locations: list[Row] = []
        self.nodes: list[Row] = []
        self.samples: list[Row] = []

    def string(self, text: str) -> int:
        return self.strings.setdefault(text, len(self.strings))

    def frame(self, site: int) -> int:
        if site not in self.frames:
            self.frames[site] = len(self.frames)
            function, line = divmod(site, SITES_PER_FUNCTION)
            calls = [function // 7, function] if line == 0 else [function]
            for each in calls:
                name = self.string(f"app::Part{each // 20}<int>::step{each}(Context const&)")
                self.lines.append((name, self.string(f"/src/part{each // 20}.cc"), 1 + site))
            self.locations.append((1, 0, 0x1000 + 16 * site, 16 * line, 0, len(calls)))
        return self.frames[site]

    def node(self, call: int) -> int:
        if call not in self.node_ids:
            caller = self.node(self.program.callers[call])
            self.node_ids[call] = len(self.node_ids)
            self.nodes.append((self.node_ids[call] - caller, self.frame(self.program.sites[call])))
        return self.node_ids[call]

    def trace(self, stack: int, member: int, wait: int = 0, waker: int = 0) -> int:
        pool = stack % POOLS
        thread = 7, 8 + pool * THREADS_PER_POOL + member, self.string(f"pool{pool}-{member}")
        row = *thread, self.string(self.event), self.node(self.program.leaves[stack])
        row_end = self.string("root"), 0, 0, 1, wait, waker
        return self.traces.setdefault((*row, *row_end), len(self.traces))

    def compressed(self) -> bytes:
        kinds = enumerate(WAITS, 1)
        labels = [(i, self.string("wait"), self.string(kind)) for i, kind in kinds]
        frames = [(i,) for i in range(len(self.frames))]
        tables = {2: [(0,), (1,)], 3: self.lines, 4: self.locations, 5: frames, 6: self.nodes}
        tables |= {13: labels, 7: list(self.traces), 8: self.samples}
        plain: bytes = recording_builder.string_table(self.strings)
        plain += b"".join(recording_builder.table(*each) for each in tables.items())
        command = "zstd", "-c", f"--stream-size={len(plain)}"
        return subprocess.run(command, input=plain, capture_output=True, check=True).stdout


def _write(path: Path, program: Program, event: str, waiting_share: float) -> None:
    dice = random.Random(2)
    step_ns = 60 * 10**9 // SAMPLES
    with path.open("wb") as out:
        out.write(b"UNSPOOL\0\1\0\0\0")
        for number in range(CHUNKS):
            chunk = Chunk(program, event)
            gap_ns = 1 + number * SAMPLES // CHUNKS * step_ns
            for _ in range(SAMPLES // CHUNKS):
                stack = int(STACKS ** dice.random()) - 1  # by Zipf's law
                wait = waker = 0
                if dice.random() < waiting_share:
                    wait = 1 + stack % len(WAITS)
                    waker = 1 + chunk.trace(stack // 3, dice.randrange(THREADS_PER_POOL))
                trace = chunk.trace(stack, dice.randrange(THREADS_PER_POOL), wait, waker)
                chunk.samples.append((gap_ns, trace, PERIOD_NS))
                gap_ns = step_ns
            frame = chunk.compressed()
            out.write(b"USPC" + struct.pack("<I", len(frame)) + frame)
        out.write(b"USPC\0\0\0\0")


def text_views(folder: Path) -> None:
    print(f"Text views of {SAMPLES:,} samples of {POOLS * THREADS_PER_POOL} threads, in CPU time")
    program = _grow(random.Random(1))
    for event, waiting_share in ("cpu-clock", 0.0), ("wall-time", 0.5):
        path = folder / f"{event}.usp"
        _write(path, program, event, waiting_share)
        print(f"  {event}: {path.stat().st_size / 1e6:.0f} MB")
        for view in VIEWS:
            if view == "waits" and not waiting_share:
                continue
            # This function is in every stack, and is also called from thousands of places.
            function = ("--function", "::step0(") if view.startswith("call") else ()
            command = [str(UNSPOOL), "report", str(path), "--view", view, *function]
            rows = output_of(*command).count("\n")
            (taken_ms,) = cpu_ms(command, rounds=3)
            figure = f"{taken_ms:.0f} ms"
            show(f"--view {view}", figure, "under 1 s", taken_ms < 1000, f"{rows} rows")
