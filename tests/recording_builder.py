"""Recordings made from docs/recording-format.md alone."""

import struct
from dataclasses import dataclass

from support import write

IN_KERNEL, IN_USER_SPACE = 1, 2


@dataclass
class Trace:
    stack: str = "main"  # as folded: outermost first; "name@12" is at that line of app.c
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


def _numbers(*numbers):
    encoded = bytearray()
    for number in numbers:
        while number >= 0x80:
            encoded.append(number & 0x7F | 0x80)
            number >>= 7
        encoded.append(number)
    return bytes(encoded)


def _table(number, rows):
    return _numbers(number, len(rows), len(rows[0]), *(cell for row in rows for cell in row))


def _tables(traces):
    strings, functions, nodes, rows, samples = {"": 0}, {}, [], [], []
    now = 0

    def string(text):
        return strings.setdefault(text, len(strings))

    for trace in traces:
        for depth, name in enumerate(trace.stack.split(";")):
            name, _, line = name.partition("@")
            place = (string(name), string("app.c"), int(line)) if line else (string(name), 0, 0)
            frame = functions.setdefault(place, len(functions))
            nodes.append((1 if depth else len(nodes) + 1, frame))
        times = trace.times or [now + 1 + i for i in range(len(trace.periods))]
        for time, period in zip(times, trace.periods, strict=True):
            samples.append(((time - now) % 2**64, len(rows), period))
            now = time
        row = trace.pid, trace.tid, string(trace.comm), string(trace.event), len(nodes)
        row += string(trace.end), trace.cgroup_id, string(trace.cgroup), trace.unwound_in
        rows.append(row)
    text = "".join(f"{each}\0" for each in strings).encode(errors="surrogateescape")
    return b"".join(
        [
            _numbers(1, len(strings), 0) + text,
            _table(2, [(0,)]),
            _table(3, list(functions)),
            _table(
                4, [(0, 0, 0x1000 + name + (line << 16), 0, 0, 1) for name, _, line in functions]
            ),
            _table(5, [(location,) for location in functions.values()]),
            _table(6, nodes),
            _table(7, rows),
            _table(8, samples),
        ]
    )


def recording_of(*traces):
    """A file of one chunk, whose zstd frame is one raw block (RFC 8878, 3.1.1)."""
    tables = _tables(traces)
    frame = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(tables))
    frame += (len(tables) << 3 | 1).to_bytes(3, "little") + tables
    chunk = b"USPC" + struct.pack("<I", len(frame)) + frame
    return write("made.usp", b"UNSPOOL\0\1\0\0\0" + chunk + b"USPC\0\0\0\0")
