"""Writes jitdump files, by Linux's tools/perf/Documentation/jitdump-specification.txt."""

import struct


class Jitdump:
    def __init__(self, pid=7, flags=0, padding=0):
        self.pid = pid
        self.bytes = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, padding, pid, 0, flags)
        self.count = 0

    def record(self, kind, time, body):
        self.bytes += struct.pack("<IIQ", kind, 16 + len(body), time) + body
        return self

    def load(self, time, address, name, code=bytes(0x100), pid=None):
        self.count += 1
        fields = pid or self.pid, 0, address, address, len(code), self.count
        return self.record(0, time, struct.pack("<II4Q", *fields) + name.encode() + b"\0" + code)

    def move(self, time, index, old, new):
        return self.record(1, time, struct.pack("<II5Q", self.pid, 0, new, old, new, 0x100, index))

    def lines(self, address, *entries):
        """Each entry is an offset, a line and a file."""
        body = struct.pack("<QQ", address, len(entries))
        for offset, line, file in entries:
            body += struct.pack("<QII", address + offset, line, 0) + file + b"\0"
        return self.record(2, 0, body)
