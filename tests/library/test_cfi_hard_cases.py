"""Call frame information that unwinders are known to get wrong, as a walk meets it."""

import re
import struct
import unittest

import chains
from elf_builder import (
    EH_FRAME,
    EH_FRAME_HDR,
    RBP,
    REMEMBER,
    RESTORE_STATE,
    RIP,
    TEXT,
    Frames,
    advance,
    def_cfa,
    def_cfa_offset,
    elf,
    undefined,
)
from perf_builder import PerfData, words
from support import (
    addresses,
    build,
    json_lines,
    need_perf_events,
    report,
    run,
    scratch,
    unspool,
    write,
)
from test_go_names import without_section_headers
from test_symbols import functions
from test_table import table

BASE, SP = 0x7F00_0000_0000, 0x7FFC_0000_1000
START = 0x800  # like all offsets here, from TEXT
ROOT_ADDRESS = BASE + TEXT + START + 8


def with_start(frames):
    return frames.cie().fde(TEXT + START, 16, undefined(RIP))


def frame_sizes(image, offsets):
    """For a sample at each offset, the size of the frame that CFI took off the stack, or None."""
    data = PerfData().mmap(write("lib.so", image), BASE)
    # Each slot returns to another byte of the outermost function.
    stack = words(*(BASE + TEXT + START + slot for slot in range(1, 16)))
    for offset in offsets:
        data.sample(stack, ip=BASE + TEXT + offset, sp=SP, bp=0)
    return [
        8 * (addresses(sample)[1] - BASE - TEXT - START)
        if sample["end"] == "root" and [f["via"] for f in sample["frames"]] == ["registers", "cfi"]
        else None
        for sample in report(write("perf.data", data.file()), "--no-symbols", timeout=20)
    ]


def three_functions(debug=False, middle=None):
    """Frames of 16, 24 and 32 bytes, at 0x20, 0x40 and 0x60, with gaps between."""
    frames = with_start(Frames(debug)).fde(TEXT + 0x20, 16, def_cfa_offset(16))
    start = len(frames.bytes)
    frames.fde(TEXT + 0x40, 16, def_cfa_offset(24))
    if middle:
        frames.bytes = frames.bytes[:start] + middle(frames.bytes[start:])
    return frames.cie().fde(TEXT + 0x60, 16, def_cfa_offset(32))


SIZES = {start + i: size for start, size in [(0x20, 16), (0x40, 24), (0x60, 32)] for i in range(16)}
EVERYWHERE = range(0x10, 0x80)


def sizes_without(lost):
    return [SIZES.get(at) if at & ~15 != lost else None for at in EVERYWHERE]


class Rows(unittest.TestCase):
    def test_a_gap_does_not_inherit_the_row_before_it(self):
        for debug, index in (False, False), (False, True), (True, False):
            image = elf(three_functions(debug), index=index)
            self.assertEqual(frame_sizes(image, EVERYWHERE), sizes_without(None))

    def test_restored_state_brings_back_the_register_and_offset_of_the_cfa(self):
        steps = [
            def_cfa_offset(16),
            REMEMBER + def_cfa_offset(40),
            REMEMBER + def_cfa(RBP, 16),
            RESTORE_STATE,
            RESTORE_STATE,
        ]
        frames = with_start(Frames()).fde(TEXT, 16, advance(1).join(steps))
        self.assertEqual(frame_sizes(elf(frames), range(5)), [16, 40, None, 40, 16])

    def test_an_empty_function_inside_another_hides_none_of_it(self):
        frames = three_functions().fde(TEXT + 0x48, 0)
        for index in False, True:
            self.assertEqual(frame_sizes(elf(frames, index=index), EVERYWHERE), sizes_without(None))

    def test_a_table_of_three_million_rows(self):
        count, size = 30_000, 100
        code = b"".join(advance(1) + def_cfa_offset(16 + 8 * i) for i in range(size - 1))
        head = Frames().cie(encoding=3)
        cie_size = len(head.bytes)
        fde = head.fde(0, size, code).bytes[cie_size:]
        # Each FDE has its own distance back to the CIE, and its own address.
        fdes = [
            fde[:4] + struct.pack("<II", cie_size + len(fde) * i + 4, TEXT + size * i) + fde[12:]
            for i in range(count)
        ]
        image = elf(Frames().cie(encoding=3).raw(b"".join(fdes)))
        done = unspool("table", write("lib.so", image), "--stats", "-f", "jsonl")
        self.assertEqual(json_lines(done.stdout)[0]["rows"], count * size)
        for at in 0, 2**16 + 1, 2**21 + 1, count * size - 1:
            rows, _ = table(image, "--compact", "--pc", hex(TEXT + at))
            self.assertEqual(rows, [(at, at + 1, f"rsp+{8 + at % size * 8}", "same", "cfa-8")])


class Damage(unittest.TestCase):
    def assert_costs(self, lost, image):
        """Both the walker's lookups and the whole table keep all other functions whole."""
        self.assertEqual(frame_sizes(image, EVERYWHERE), sizes_without(lost))
        path = write("lib.so", image)
        for options in [], ["--compact"]:
            done = unspool("table", path, "-f", "jsonl", *options, status=1, timeout=20)
            cfas = {
                address - TEXT: row["cfa"]
                for row in json_lines(done.stdout)
                for address in range(int(row["start"], 16), int(row["end"], 16))
            }
            expected = [size and f"rsp+{size}" for size in sizes_without(lost)]
            self.assertEqual([cfas.get(at) for at in EVERYWHERE], expected)
        return done.stderr

    def test_a_damaged_fde_in_each_kind_of_section(self):
        for name, damage in {
            "cut short": lambda fde: struct.pack("<I", 6) + fde[4:10],
            "too long": lambda fde: struct.pack("<I", 1 << 20) + fde[4:],
            "no CIE": lambda fde: fde[:4] + struct.pack("<I", 3) + fde[8:],
            "endless number": lambda fde: fde[:-3] + b"\x0e\x80\x80",
        }.items():
            for debug, index in (False, False), (False, True), (True, False):
                with self.subTest(name, debug=debug, index=index):
                    self.assert_costs(0x40, elf(three_functions(debug, damage), index=index))

    def test_an_fdes_augmentation_length_past_its_end(self):
        frames = three_functions(middle=lambda fde: fde[:16] + b"\x7f" + fde[17:])
        for index in False, True:
            self.assertIn("augmentation length", self.assert_costs(0x40, elf(frames, index=index)))

    def test_cies_that_lie_one_within_another(self):
        """To run each to its end would take time as the square of their number."""
        count, size = 2000, 16
        frames = three_functions()
        first = len(frames.bytes)
        for left in range(count, 0, -1):
            # Its instructions pass over the next one's header, as if that were an expression.
            code = b"\0\x0f\x0d" if left > 1 else bytes(3)
            frames.raw(struct.pack("<II", left * size - 4, 0) + b"\x01\0\x01\x78\x10" + code)
        for i in range(count):
            frames.current = first + i * size, "", 0, 0
            frames.fde(TEXT + 0x900, 0)
        self.assertIn("more than 4 KB of instructions", self.assert_costs(None, elf(frames)))

    def test_fdes_that_end_in_the_same_instructions(self):
        """To run each to its end would take time as their number times that length."""
        size, shared = 20, 8000
        for count, damage in (8, False), (200, True):
            frames = three_functions()
            cie = frames.current[0]
            for left in range(count, 0, -1):
                at, start = len(frames.bytes), TEXT + 0x1000 - left
                frames.index.append((start, at))
                fields = left * size + shared - 4, at + 4 - cie, start - (EH_FRAME + at + 8), 1
                # It passes over the next one's header, as if that were r15's expression.
                code = b"\x10\x0f\x11" if left > 1 else bytes(3)
                frames.raw(struct.pack("<IIiIB", *fields, 0) + code)
            image = elf(frames.raw(bytes(shared)), index=True)
            done = unspool("table", write("lib.so", image), status=int(damage))
            self.assertEqual("share the same unwind information" in done.stderr, damage)
            self.assertEqual(frame_sizes(image, [0x20, 0x1000 - 1]), [16, 8])

    def test_a_function_that_others_cut_into_many_parts(self):
        for count, damage in (8, False), (200, True):
            better = Frames().cie()
            for i in range(count):
                better.fde(TEXT + 1 + 2 * i, 1)
            whole = Frames(debug=True).cie().fde(TEXT, 0x1000, bytes(8000))
            image = elf(better, extra=[(".debug_frame", 0x8000, whole.bytes, 0)])
            done = unspool("table", write("lib.so", image), status=int(damage))
            self.assertEqual("share the same unwind information" in done.stderr, damage)

    def test_a_section_that_ends_within_its_last_record(self):
        for debug, index in (False, False), (False, True), (True, False):
            for missing in 1, 9, 18:
                with self.subTest(debug=debug, index=index, missing=missing):
                    frames = three_functions(debug)
                    frames.bytes = frames.bytes[:-missing]
                    self.assert_costs(0x60, elf(frames, index=index))

    def test_an_index_entry_that_disagrees_with_its_fde_costs_that_function(self):
        frames = three_functions()
        for entry, lost, wrong_starts in [
            (0, 0x20, [-TEXT, 0x1F, 0x21, 0x38]),
            (1, 0x40, [0x20, 0x21, 0x2F, 0x30, 0x3F, 0x41, 0x50, 0x5F]),
            (2, 0x60, [0x48, 0x5F, 0x61, START - 1]),
        ]:
            for start in wrong_starts:
                with self.subTest(entry=entry, start=hex(start)):
                    index = bytearray(frames.header())
                    struct.pack_into("<i", index, 12 + 8 * entry, TEXT + start - EH_FRAME_HDR)
                    message = self.assert_costs(lost, elf(frames, index=bytes(index)))
                    self.assertIn("disagree", message)

    def test_a_wrong_last_entry_costs_its_function(self):
        frames = three_functions().fde(TEXT + 0x900, 16)
        for start in START + 4, 0x8FF, 0x901, 0x7FFF0000:
            index = frames.header()[:-8] + struct.pack("<i", TEXT + start - EH_FRAME_HDR)
            image = elf(frames, index=index + frames.header()[-4:])
            found = frame_sizes(image, [*EVERYWHERE, 0x8FF, 0x900, 0x901, 0x908])
            self.assertEqual(found, sizes_without(None) + [None] * 4)


class Programs(unittest.TestCase):
    """Machine code alone would give these stacks too, so each frame must say that CFI found it."""

    def setUp(self):
        need_perf_events()

    def assert_walked_by_cfi(self, program, with_symbols):
        recording = scratch() / "out.usp"
        unspool("record", "-o", recording, "--", program, "plain")
        code = functions(with_symbols)
        # These programs are not position-independent, so the symbols' addresses hold.
        chain = [*chains.WORK, "main"]
        samples = report(recording, "--no-symbols")
        samples = [s for s in samples if s["frames"] and addresses(s)[0] in code["spin"]]
        self.assertGreater(len(samples), 20)
        for sample in samples:
            self.assertEqual(sample["end"], "root")
            self.assertEqual({frame["via"] for frame in sample["frames"][1:]}, {"cfi"})
            for name, address in zip(chain[1:], addresses(sample)[1:], strict=False):
                self.assertIn(address - 1, code[name])

    def test_a_static_program_with_neither_index_nor_section_headers(self):
        program = build("chain.c", "-O2", "-static", "-Wl,--no-eh-frame-hdr")
        bare = without_section_headers(program)
        bare.chmod(0o755)
        self.assertNotIn("GNU_EH_FRAME", run("readelf", "-lW", bare).stdout)
        self.assert_walked_by_cfi(bare, program)

    def test_only_a_compressed_debug_frame_in_the_file_or_beside_it(self):
        program = build("chain.c", "-O2", "-no-pie", "-g", "-gz", "-fno-asynchronous-unwind-tables")
        self.assertRegex(run("readelf", "-SW", program).stdout, r"\.debug_frame .* C ")
        self.assert_walked_by_cfi(program, program)
        folder = scratch()
        run("objcopy", "--only-keep-debug", program, folder / "x.debug")
        run("objcopy", "--strip-all", "--add-gnu-debuglink=x.debug", program, "x", cwd=folder)
        self.assert_walked_by_cfi(folder / "x", program)

    def test_segments_that_each_have_their_own_distance_from_their_offset(self):
        program = build("chain.c", "-O2", "-no-pie", "-fuse-ld=lld", compiler="clang")
        segments = re.findall(r"LOAD +(\w+) (\w+)", run("readelf", "-lW", program).stdout)
        self.assertGreater(len({int(at, 16) - int(offset, 16) for offset, at in segments}), 2)
        self.assert_walked_by_cfi(program, program)
