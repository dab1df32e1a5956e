"""Recordings made from docs/recording-format.md alone."""

import itertools
import struct
from dataclasses import dataclass

from elf_builder import uleb
from support import write

IN_KERNEL, IN_USER_SPACE = 1, 2
LARGEST_BLOCK = 1 << 17  # RFC 8878, 3.1.1.2.4


@dataclass
class Trace:
    # As folded, outermost first. "name@12" is at that line of app.c, and "name@12@a.c@liba.so"
    # has its own file and module.
    stack: str = "main"
    periods: tuple = (1,)
    event: str = "cpu-clock"
    end: str = "root"
    cgroup_id: int = 0
    cgroup: str = ""
    unwound_in: int = 0
    tid: int = 7
    pid: int = 7
    comm: str = "app"
    times: tuple = ()  # in ns, one for each period
    durations: tuple = ()  # of the span that ends at each time
    labels: tuple = ()  # of (key, value)
    waker: "Trace | None" = None
    is_unfinished: bool = False


def table(number, rows):
    return b"".join(map(uleb, itertools.chain((number, len(rows), len(rows[0])), *rows)))


def string_table(strings):
    text = "".join(f"{each}\0" for each in strings).encode(errors="surrogateescape")
    return uleb(1) + uleb(len(strings)) + uleb(0) + text


def recording_bytes(tables):
    """One chunk, whose zstd frame has only raw blocks (RFC 8878, 3.1.1)."""
    frame = bytearray(struct.pack("<IBI", 0xFD2FB528, 0xA0, len(tables)))
    for start in range(0, len(tables), LARGEST_BLOCK):
        block = tables[start : start + LARGEST_BLOCK]
        is_last = start + len(block) == len(tables)
        frame += (len(block) << 3 | is_last).to_bytes(3, "little") + block
    return b"UNSPOOL\0\1\0\0\0USPC" + struct.pack("<I", len(frame)) + frame + b"USPC\0\0\0\0"


def _tables(traces, facts, notes):
    strings, functions, nodes, rows, samples = {"": 0}, {}, [], [], []
    labels, now, modules = [], 0, {0: 0}

    def string(text):
        return strings.setdefault(text, len(strings))

    def add_row(trace):
        waker = add_row(trace.waker) + 1 if trace.waker else 0
        for depth, name in enumerate(trace.stack.split(";")):
            name, line, *paths = [*name.split("@"), "", "", ""][:4]
            file = string(paths[0] or ("app.c" if line else ""))
            module = modules.setdefault(string(paths[1]), len(modules))
            place = string(name), file, int(line or 0), module
            frame = functions.setdefault(place, len(functions))
            nodes.append((1 if depth else len(nodes) + 1, frame))
        for depth, (key, value) in enumerate(reversed(trace.labels)):
            labels.append((1 if depth else len(labels) + 1, string(key), string(value)))
        row = trace.pid, trace.tid, string(trace.comm), string(trace.event), len(nodes)
        row += string(trace.end), trace.cgroup_id, string(trace.cgroup), trace.unwound_in
        rows.append((*row, len(labels) if trace.labels else 0, waker, int(trace.is_unfinished)))
        return len(rows) - 1

    for trace in traces:
        row = add_row(trace)
        times = trace.times or [now + 1 + i for i in range(len(trace.periods))]
        durations = trace.durations or [0] * len(times)
        for time, period, duration in zip(times, trace.periods, durations, strict=True):
            samples.append(((time - now) % 2**64, row, period, duration))
            now = time
    facts = [string(fact) if isinstance(fact, str) else fact for fact in facts]
    notes = [(string(note),) for note in notes]
    locations = [
        (module, 0, 0x1000 + name + (line << 16) + (file << 32), 0, 0, 1)
        for name, file, line, module in functions
    ]
    return b"".join(
        [
            string_table(strings),
            table(2, [(path,) for path in modules]),
            table(3, [place[:3] for place in functions]),
            table(4, locations),
            table(5, [(location,) for location in functions.values()]),
            table(6, nodes),
            table(13, labels) if labels else b"",
            table(7, rows),
            table(8, samples),
            table(9, [facts]) if facts else b"",
            table(10, notes) if notes else b"",
        ]
    )


def recording_of(*traces, facts=(), notes=()):
    """`facts` are the columns of that table, with strings as they are."""
    return write("made.usp", recording_bytes(_tables(traces, facts, notes)))


def joined(*recordings):
    """One recording with the chunks of all."""
    header, end = 12, -8
    files = [path.read_bytes() for path in recordings]
    chunks = b"".join(each[header:end] for each in files)
    return write("joined.usp", files[0][:header] + chunks + files[0][end:])
