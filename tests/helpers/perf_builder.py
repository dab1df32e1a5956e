"""Writes perf.data files whose samples are known by construction."""

import ctypes
import struct

IP, TID, TIME, READ, CALLCHAIN, CPU, PERIOD = 1, 2, 4, 16, 32, 128, 256
RAW, BRANCHES, REGS, STACK, IDENTIFIER = 1 << 10, 1 << 11, 1 << 12, 1 << 13, 1 << 16
# Linux's arch/x86/include/uapi/asm/perf_regs.h
REGISTERS = (
    "ax bx cx dx si di bp sp ip flags cs ss ds es fs gs r8 r9 r10 r11 r12 r13 r14 r15".split()
)
ALL_REGISTERS = 0xFF0FFF
KERNEL, USER = 1, 2
EXACT_IP = 1 << 14
CONTEXT_KERNEL, CONTEXT_USER, CONTEXT_USER_DEFERRED = 2**64 - 128, 2**64 - 512, 2**64 - 640
BRANCH_ANY, BRANCH_ANY_CALL, BRANCH_CALL_STACK = 1 << 3, 1 << 4, 1 << 11
BRANCH_HW_INDEX, BRANCH_COUNTERS = 1 << 17, 1 << 19


def words(*values):
    return struct.pack(f"<{len(values)}Q", *(value % 2**64 for value in values))


def padded(text):
    text = text if isinstance(text, bytes) else str(text).encode()
    return text + bytes(8 - len(text) % 8)


def record(kind, body, misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def mask_of(*names):
    return sum(1 << REGISTERS.index(name) for name in names)


class PerfData:
    """One event's records. Each is a nanosecond later than the last, unless it says otherwise."""

    def __init__(
        self,
        mask=ALL_REGISTERS,
        fields=0,
        machine="x86_64",
        names=REGISTERS,
        branch_type=0,
        cpuid="",
    ):
        self.type = IP | TID | TIME | CALLCHAIN | (REGS | STACK if mask else 0) | fields
        self.mask = mask
        self.machine = machine
        self.names = names
        self.branch_type = branch_type
        self.cpuid = cpuid
        self.records = []
        self.time = 1000
        # What the next samples hold, if the fields ask for it.
        self.period = 12345
        self.readings = [99]
        self.read_format = 0
        self.branches = [(0xEE, 0xEE)] * 2
        self.inherit = False
        self.precise_ip = 0
        self.clock = None

    def _tick(self, time):
        self.time += 1
        return time or self.time

    def _side(self, kind, body, pid, time=None, misc=0, tid=None):
        trailer = struct.pack("<iiQ", pid, tid or pid, self._tick(time))
        trailer += words(0) * bin(self.type & (CPU | IDENTIFIER)).count("1")
        self.records.append(record(kind, body + trailer, misc))
        return self

    def mmap(
        self, path, start, size=0x4000, offset=0, pid=7, time=None, protection=5, build_id=b""
    ):
        identity = bytes([len(build_id), 0, 0, 0]) + build_id.ljust(20, b"\0")
        body = struct.pack("<iiQQQ", pid, pid, start, size, offset) + identity
        body += struct.pack("<II", protection, 2) + padded(path)
        return self._side(10, body, pid, time, USER | (1 << 14 if build_id else 0))

    def comm(self, name, pid=7, tid=None, is_exec=False):
        body = struct.pack("<ii", pid, tid or pid) + padded(name)
        return self._side(3, body, pid, misc=is_exec << 13)

    def fork(self, parent, pid, tid=None, time=None):
        body = struct.pack("<iiiiQ", pid, parent, tid or pid, parent, time or 0)
        return self._side(7, body, pid, time)

    def exit(self, pid, tid=None):
        return self._side(4, struct.pack("<iiiiQ", pid, 1, tid or pid, 1, 0), pid)

    def lost(self, count):
        return self._side(2, words(0, count), 0)

    def deferred_chain(self, cookie, chain, pid=7, tid=None, time=None):
        return self._side(22, words(cookie, len(chain), *chain), pid, time, USER, tid)

    def _branches(self):
        body = words(len(self.branches))
        body += words(0xEE) if self.branch_type & BRANCH_HW_INDEX else b""
        body += b"".join(words(*branch, 0) for branch in self.branches)
        return body + words(0xEE) * len(self.branches) * bool(self.branch_type & BRANCH_COUNTERS)

    def end_round(self):
        self.records.append(record(68, b""))
        return self

    def sample(
        self,
        stack=b"",
        pid=7,
        tid=None,
        time=None,
        chain=(),
        mode=USER,
        abi=2,
        address=None,
        **registers,
    ):
        body = words(1) if self.type & IDENTIFIER else b""
        body += words(address or (chain[1] if chain else registers.get("ip", 0)))
        body += struct.pack("<iiQ", pid, pid if tid is None else tid, self._tick(time))
        body += words(0) if self.type & CPU else b""
        body += words(self.period) if self.type & PERIOD else b""
        body += words(*self.readings) if self.type & READ else b""
        body += words(len(chain), *chain)
        body += struct.pack("<I", 12) + b"\xee" * 12 if self.type & RAW else b""
        body += self._branches() if self.type & BRANCHES else b""
        if self.mask and abi:
            sampled = [name for bit, name in enumerate(self.names) if self.mask >> bit & 1]
            body += words(abi, *(registers.get(name, 0xBAD) for name in sampled))
            # What the kernel did not fill is stale, and must not be read.
            body += words(len(stack) + 64) + stack + b"\x11" * 64 + words(len(stack))
        elif self.mask:
            body += words(0, 0)
        self.records.append(record(9, body, mode))
        return self

    def compress(self):
        """Packs the records so far, as perf record -z does."""
        plain, zstd, size = b"".join(self.records), ctypes.CDLL("libzstd.so.1"), ctypes.c_size_t
        packed = ctypes.create_string_buffer(60000)
        zstd.ZSTD_compress.restype = size
        used = zstd.ZSTD_compress(packed, size(len(packed)), plain, size(len(plain)), 1)
        self.records = [record(81, packed.raw[:used])]
        return self

    def _attr(self):
        sample_id_all = 1 << 18
        flags = sample_id_all | self.inherit << 1 | self.precise_ip << 15
        flags |= (self.clock is not None) << 25
        fields = 1, 128, 0, 1000, self.type, self.read_format, flags, 0, 0, 0, 0
        rest = self.branch_type, self.mask, 8192 if self.mask else 0, self.clock or 0
        return struct.pack("<IIQQQQQIIQQQQIi", *fields, *rest).ljust(128, b"\0")

    def _features(self):
        texts = {6: self.machine} | ({9: self.cpuid} if self.cpuid else {})
        return {
            bit: struct.pack("<I", len(padded(text))) + padded(text) for bit, text in texts.items()
        }

    def file(self):
        data, features = b"".join(self.records), self._features()
        attrs = self._attr() + words(0, 0)
        start = 104 + len(attrs)
        header = b"PERFILE2" + words(104, len(attrs), 104, len(attrs), start, len(data), 0, 0)
        sections, offset = b"", start + len(data) + 16 * len(features)
        for contents in features.values():
            sections += words(offset, len(contents))
            offset += len(contents)
        trailer = sections + b"".join(features.values())
        return header + words(sum(1 << bit for bit in features), 0, 0, 0) + attrs + data + trailer

    def pipe(self):
        preamble = record(64, self._attr() + words(1))
        preamble += b"".join(
            record(80, words(bit) + text) for bit, text in self._features().items()
        )
        return b"PERFILE2" + words(16) + preamble + b"".join(self.records)
