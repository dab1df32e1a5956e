"""Inputs that are large in one dimension, and small in all others."""

import os
import struct
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

BASE, SP = 0x7F00_0000_0000, 0x7FFC_0000_0000
TEXT, FUNCTION_SIZE = 0x100_0000, 16
PID = 2_000_000_000  # which no process has
MAPPING_SIZE = 1 << 24


def _words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def _padded(text: str | Path) -> bytes:
    encoded = os.fsencode(text)
    return encoded + bytes(8 - len(encoded) % 8)


class Library:
    """Function 0 is a thread's first. The others have empty frames, so a stack is its addresses."""

    def __init__(self, path: Path, count: int, flags: Sequence[str] = ()) -> None:
        source = path.with_suffix(".s")
        with source.open("w") as out:
            for i in range(count):
                rule = "" if i else ".cfi_undefined rip\n"
                out.write(f".type f{i},@function\nf{i}:\n.cfi_startproc\n{rule}nop\n")
                out.write(f".skip {FUNCTION_SIZE - 1},0x90\n.cfi_endproc\n.size f{i},.-f{i}\n")
        options = "-shared", "-nostdlib", f"-Wl,-Ttext={TEXT:#x}", *flags
        subprocess.run(["gcc", *options, source, "-o", path], check=True)
        self.path = path
        self.offset = path.read_bytes().index(b"\x90" * FUNCTION_SIZE)


def in_function(number: int, base: int = BASE) -> int:
    return base + FUNCTION_SIZE * number + 8


def stack_of(functions: Iterable[int], base: int = BASE) -> list[int]:
    """Addresses, innermost first, from those functions out to function 0."""
    return [in_function(number, base) for number in (*functions, 0)]


class PerfData:
    """In the form for pipes: Linux's tools/perf/Documentation/perf.data-file-format.txt."""

    def __init__(self) -> None:
        fields = 2 | 4 | 1 << 12 | 1 << 13  # tid, time, registers, stack
        sp_and_ip, sample_id_all = 3 << 7, 1 << 18
        attr = struct.pack("<II5Q", 1, 128, 0, 1000, fields, 0, sample_id_all) + bytes(32)
        self.records = [b"PERFILE2" + _words(16)]
        self._add(64, (attr + _words(sp_and_ip, 8192)).ljust(128, b"\0") + _words(1))

    def _add(self, kind: int, body: bytes) -> None:
        self.records.append(struct.pack("<IHH", kind, 2, 8 + len(body)) + body)

    def _task_and_time(self, pid: int, tid: int) -> bytes:
        return struct.pack("<iiQ", pid, tid, 1_000_000 * len(self.records))

    def map(self, path: str | Path, offset: int = 0, base: int = BASE) -> None:
        body = struct.pack("<ii", PID, PID) + _words(base, MAPPING_SIZE, offset) + _padded(path)
        self._add(1, body + self._task_and_time(PID, PID))

    def fork(self, pid: int, tid: int) -> None:
        body = struct.pack("<iiiiQ", pid, PID, tid, PID, 0)
        self._add(7, body + self._task_and_time(pid, tid))

    def sample(self, stack: Sequence[int], pid: int = PID, tid: int = PID) -> None:
        size = 8 * len(stack)
        rest = _words(2, SP, stack[0], size, *stack[1:], 0, size)
        self._add(9, self._task_and_time(pid, tid) + rest)

    def write(self, path: Path) -> Path:
        path.write_bytes(b"".join(self.records))
        return path


def write_core(path: Path, library: Library, threads: int, mappings: int) -> Path:
    """Each thread has a segment for its stack, and each mapping is of the library."""

    def note(kind: int, contents: bytes) -> bytes:
        return struct.pack("<III8s", 5, len(contents), kind, b"CORE") + contents

    bases = [BASE + i * MAPPING_SIZE for i in range(mappings)]
    stack = stack_of(range(1, 32), bases[-1])
    memory = _words(*stack[1:])
    files = _words(mappings, 1)
    files += b"".join(_words(base, base + MAPPING_SIZE, library.offset) for base in bases)
    files += (os.fsencode(library.path) + b"\0") * mappings
    notes = [note(0x46494C45, files + bytes(-len(files) % 4))]
    for i in range(threads):
        registers = _words(*[0] * 16, stack[0], 0, 0, SP + (i << 16), *[0] * 8)
        notes.append(note(1, bytes(32) + struct.pack("<i", 1 + i) + bytes(76) + registers))
    start, size = 64 + 56 * (1 + threads), sum(map(len, notes))
    header = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header += struct.pack("<HHIQQQIHHHHHH", 4, 62, 1, 0, 64, 0, 0, 64, 56, 1 + threads, 0, 0, 0)
    segments = [struct.pack("<II6Q", 4, 0, start, 0, 0, size, 0, 4)]
    for i in range(threads):
        place = start + size + i * len(memory), SP + (i << 16), 0
        segments.append(struct.pack("<II6Q", 1, 6, *place, len(memory), len(memory), 1))
    path.write_bytes(b"".join([header, *segments, *notes, memory * threads]))
    return path
