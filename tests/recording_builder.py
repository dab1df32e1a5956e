"""Recordings made from docs/recording-format.md alone."""

import struct
from dataclasses import dataclass

from support import write

IN_KERNEL, IN_USER_SPACE = 1, 2


@dataclass
class Trace:
    stack: str = "main"  # as folded: outermost first
    periods: tuple = (1,)
    event: str = "cpu-clock"
    end: str = "root"
    cgroup_id: int = 0
    cgroup: str = ""
    unwound_in: int = 0
    tid: int = 7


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

    def string(text):
        return strings.setdefault(text, len(strings))

    for trace in traces:
        for depth, name in enumerate(trace.stack.split(";")):
            frame = functions.setdefault(string(name), len(functions))
            nodes.append((1 if depth else len(nodes) + 1, frame))
        samples += [(1, len(rows), period) for period in trace.periods]
        row = 7, trace.tid, string("app"), string(trace.event), len(nodes), string(trace.end)
        rows.append((*row, trace.cgroup_id, string(trace.cgroup), trace.unwound_in))
    text = "".join(f"{each}\0" for each in strings).encode(errors="surrogateescape")
    return b"".join(
        [
            _numbers(1, len(strings), 0) + text,
            _table(2, [(0,)]),
            _table(3, [(name,) for name in functions]),
            _table(4, [(0, 0, 0x1000 + name, 0, 0, 1) for name in functions]),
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
