"""Assembles call frame information and small ELF files, byte by byte."""

import struct

TEXT, EH_FRAME, EH_FRAME_HDR, DATA = 0x1000, 0x5000, 0x4000, 0x4800
TEXT_SIZE = 0x3000
RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, RIP = range(17)


def uleb(value):
    more = value >> 7
    return bytes([value & 0x7F | (0x80 if more else 0)]) + (uleb(more) if more else b"")


def sleb(value):
    if -64 <= value < 64:
        return bytes([value & 0x7F])
    return bytes([value & 0x7F | 0x80]) + sleb(value >> 7)


def block(contents):
    return uleb(len(contents)) + contents


def advance(delta):
    return bytes([0x40 | delta])


def def_cfa(register, offset):
    return b"\x0c" + uleb(register) + uleb(offset)


def def_cfa_register(register):
    return b"\x0d" + uleb(register)


def def_cfa_offset(offset):
    return b"\x0e" + uleb(offset)


def def_cfa_expression(expression):
    return b"\x0f" + block(expression)


def saved(register, below_cfa):
    return bytes([0x80 | register]) + uleb(below_cfa // 8)


def undefined(register):
    return b"\x07" + uleb(register)


def in_register(register, other):
    return b"\x09" + uleb(register) + uleb(other)


def at_expression(register, expression):
    return b"\x10" + uleb(register) + block(expression)


def breg(register, offset):
    return bytes([0x70 + register]) + sleb(offset)


DEREF = b"\x06"
REMEMBER, RESTORE_STATE = b"\x0a", b"\x0b"
AT_ENTRY = def_cfa(RSP, 8) + saved(RIP, 8)


def encode(encoding, value):
    formats = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 8: "<q", 10: "<h", 11: "<i", 12: "<q"}
    kind = encoding & 0x0F
    return {1: uleb, 9: sleb}[kind](value) if kind in (1, 9) else struct.pack(formats[kind], value)


class Frames:
    """An .eh_frame or .debug_frame section in the making."""

    def __init__(self, debug=False):
        self.debug = debug
        self.bytes = b""
        self.index = []

    def _add(self, identifier, body, id_size):
        body = identifier.to_bytes(id_size or 4, "little") + body
        body += bytes(-len(body) % 4)
        length = (
            b"\xff" * 4 + struct.pack("<Q", len(body)) if id_size else struct.pack("<I", len(body))
        )
        self.bytes += length + body

    def cie(self, augmentation="zR", encoding=0x1B, version=1, code=AT_ENTRY, wide=0, factor=1):
        """`wide` gives it and its FDEs 64-bit lengths, and is the size of the ids that follow."""
        if self.debug:
            augmentation = ""
        fields = {"R": bytes([encoding]), "L": b"\x1b", "P": b"\x9b" + bytes(4), "X": b"???"}
        body = bytes([version]) + augmentation.encode() + b"\0"
        body += bytes(8) if augmentation == "eh" else b""
        body += b"\x08\0" if version == 4 else b""
        body += uleb(factor) + sleb(-8) + bytes([RIP])
        if augmentation.startswith("z"):
            body += block(b"".join(fields.get(letter, b"") for letter in augmentation))
        self.current = len(self.bytes), augmentation, encoding if "R" in augmentation else 0, wide
        self._add(256 ** (wide or 4) - 1 if self.debug else 0, body + code, wide)
        return self

    def fde(self, start, size, code=b""):
        cie, augmentation, encoding, wide = self.current
        id_offset = len(self.bytes) + (12 if wide else 4)
        here = EH_FRAME + id_offset + (wide or 4)
        base = {0: 0, 0x10: here, 0x20: TEXT, 0x30: DATA, 0x50: 0}[encoding & 0x70]
        body = bytes(-here % 8) if encoding & 0x70 == 0x50 else b""
        body += encode(encoding, (DATA if encoding & 0x80 else start) - base)
        body += encode(encoding, size)
        if augmentation.startswith("z"):
            body += block(bytes(4) if "L" in augmentation else b"")
        self.index.append((start, len(self.bytes)))
        self._add(cie if self.debug else id_offset - cie, body + code, wide)
        return self

    def raw(self, contents):
        self.bytes += contents
        return self

    def header(self):
        entries = [
            struct.pack("<ii", start - EH_FRAME_HDR, EH_FRAME + offset - EH_FRAME_HDR)
            for start, offset in sorted(self.index)
        ]
        fields = struct.pack("<iI", EH_FRAME - EH_FRAME_HDR - 4, len(entries))
        return b"\x01\x1b\x03\x3b" + fields + b"".join(entries)


def elf(frames, index=False, sections=True, text=b"", machine=62, extra=()):
    """A shared object whose addresses equal its offsets. `index` may be the bytes of one."""
    # name, address, contents, flags
    parts = [
        (".text", TEXT, text.ljust(TEXT_SIZE, b"\xcc"), 6),
        (".got", DATA, struct.pack("<Q", TEXT), 2),
        (".debug_frame" if frames.debug else ".eh_frame", EH_FRAME, frames.bytes, 2),
        *extra,
    ]
    if index:
        parts.append(
            (".eh_frame_hdr", EH_FRAME_HDR, frames.header() if index is True else index, 2)
        )
    image = bytearray(max(address + len(contents) for _, address, contents, _ in parts) + 8)
    names = b"\0.shstrtab\0"
    headers = [bytes(64)]
    for name, address, contents, flags in parts:
        image[address : address + len(contents)] = contents
        fields = len(names), 1, flags, address, address, len(contents), 0, 0, 1, 0
        headers.append(struct.pack("<IIQQQQIIQQ", *fields))
        names += name.encode() + b"\0"

    segments = [(1, 5, TEXT, TEXT_SIZE), (1, 4, EH_FRAME_HDR, len(image) - EH_FRAME_HDR)]
    segments += [(0x6474E550, 4, EH_FRAME_HDR, len(parts[-1][2]))] if index else []
    table = b"".join(
        struct.pack("<IIQQQQQQ", kind, flags, at, at, at, size, size, 1)
        for kind, flags, at, size in segments
    )
    image[64 : 64 + len(table)] = table
    headers.append(struct.pack("<IIQQQQIIQQ", 1, 3, 0, 0, len(image), len(names), 0, 0, 1, 0))
    image += names + bytes(-(len(image) + len(names)) % 8)
    count = len(headers) if sections else 0
    fields = 3, machine, 1, 0, 64, len(image) if sections else 0, 0, 64, 56, len(segments)
    image[:64] = b"\x7fELF\2\1\1".ljust(16, b"\0") + struct.pack(
        "<HHIQQQIHHHHHH", *fields, 64, count, max(count - 1, 0)
    )
    return bytes(image) + b"".join(headers[:count])
