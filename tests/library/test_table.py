"""`unspool table` on call frame information that is assembled here, sound and damaged."""

import random
import struct
import unittest
import zlib

from elf_builder import (
    DEREF,
    EH_FRAME,
    EH_FRAME_HDR,
    R9,
    R10,
    RBP,
    RBX,
    RDI,
    REMEMBER,
    RESTORE_STATE,
    RIP,
    RSP,
    TEXT,
    Frames,
    advance,
    at_expression,
    block,
    breg,
    def_cfa,
    def_cfa_expression,
    def_cfa_offset,
    def_cfa_register,
    elf,
    in_register,
    saved,
    sleb,
    uleb,
    undefined,
)
from support import json_lines, unspool, write


def table(image, *options, status=0):
    done = unspool("table", write("lib.so", image), "-f", "jsonl", *options, status=status)
    rows = [
        (int(row["start"], 16) - TEXT, int(row["end"], 16) - TEXT, row["cfa"], row["fp"], row["ra"])
        for row in json_lines(done.stdout)
    ]
    return rows, done.stderr


def rows_of(code, size=0x100, **cie):
    return table(elf(Frames().cie(**cie).fde(TEXT, size, code)))[0]


def second_row(code):
    return rows_of(advance(1) + code)[1][2:]


PUSH = advance(1) + def_cfa_offset(16) + saved(RBP, 16)


def pushing(start):
    return [
        (start, start + 1, "rsp+8", "same", "cfa-8"),
        (start + 1, start + 16, "rsp+16", "cfa-16", "cfa-8"),
    ]


class Instructions(unittest.TestCase):
    def test_each_way_to_advance(self):
        moves = [
            advance(3),
            b"\x02\x80",
            b"\x03" + struct.pack("<H", 0x100),
            b"\x04" + struct.pack("<I", 0x200),
            b"\x1d" + struct.pack("<Q", 4),
            b"\x01" + struct.pack("<Q", TEXT + 0x1000),
        ]
        code = b"".join(move + def_cfa_offset(16 + 8 * i) for i, move in enumerate(moves))
        starts = [row[0] for row in rows_of(code, 0x2000, encoding=0)]
        self.assertEqual(starts, [0, 3, 0x83, 0x183, 0x383, 0x387, 0x1000])

    def test_code_alignment_scales_advances(self):
        self.assertEqual(
            [row[0] for row in rows_of(advance(3) + def_cfa_offset(16), factor=4)], [0, 12]
        )

    def test_each_way_to_define_the_cfa(self):
        for code, cfa in [
            (def_cfa(R10, 0), "r10+0"),
            (def_cfa_register(RBP), "rbp+8"),
            (def_cfa_offset(70000), "rsp+70000"),
            (def_cfa_offset(1 << 33), f"rsp+{1 << 33}"),
            (b"\x12" + uleb(RBX) + sleb(4), "rbx-32"),
            (b"\x13" + sleb(-3), "rsp+24"),
            (def_cfa_expression(breg(RBP, -8) + DEREF), "expr"),
            (def_cfa_expression(breg(RBP, 0)) + def_cfa_register(RSP), "rsp+8"),
        ]:
            with self.subTest(cfa):
                self.assertEqual(second_row(code)[0], cfa)

    def test_each_kind_of_register_rule(self):
        for code, fp in [
            (saved(RBP, 24), "cfa-24"),
            (b"\x05" + uleb(RBP) + uleb(300), "cfa-2400"),
            (b"\x11" + uleb(RBP) + sleb(-2), "cfa+16"),
            (b"\x2f" + uleb(RBP) + uleb(2), "cfa+16"),
            (undefined(RBP), "undefined"),
            (saved(RBP, 16) + b"\x08" + uleb(RBP), "same"),
            (in_register(RBP, R9), "r9"),
            (at_expression(RBP, breg(RBP, 0)), "expr"),
            (b"\x16" + uleb(RBP) + block(breg(RBP, 0)), "expr"),
            (b"\x14" + uleb(RBP) + uleb(2), "expr"),
            (b"\x15" + uleb(RBP) + sleb(-2), "expr"),
        ]:
            with self.subTest(code):
                self.assertEqual(second_row(code)[1], fp)

    def test_restore_returns_to_the_rule_of_the_cie(self):
        for restore in bytes([0xC0 | RIP]), b"\x06" + uleb(RIP):
            rows = rows_of(in_register(RIP, RDI) + advance(1) + restore)
            self.assertEqual([row[4] for row in rows], ["rdi", "cfa-8"])

    def test_instructions_that_change_no_rule_are_passed_over(self):
        vector_register = b"\x05" + uleb(200) + uleb(4)
        code = b"\0\x2e" + uleb(4000) + b"\x2d" + vector_register + def_cfa_offset(32)
        self.assertEqual(second_row(code), ("rsp+32", "same", "cfa-8"))

    def test_remembered_state_nests_and_includes_the_cfa(self):
        depth = 40
        code = b"".join(REMEMBER + def_cfa_offset(16 + 8 * i) for i in range(depth)) + saved(
            RBP, 16
        )
        rows = rows_of(code + (advance(1) + RESTORE_STATE) * depth)
        self.assertEqual(
            [row[2] for row in rows], [f"rsp+{8 + 8 * i}" for i in range(depth, -1, -1)]
        )
        self.assertEqual([row[3] for row in rows[:2]], ["cfa-16", "same"])

    def test_rows_end_with_their_function(self):
        self.assertEqual(rows_of(PUSH + advance(60) + def_cfa_offset(8), size=16), pushing(0))


class Records(unittest.TestCase):
    def test_each_pointer_encoding(self):
        absolute = [0x00, 0x01, 0x02, 0x03, 0x04, 0x08, 0x09, 0x0A, 0x0B, 0x0C]
        relative = [0x18, 0x19, 0x1A, 0x1B, 0x1C, 0x23, 0x3B, 0x50, 0x9B, 0x80]
        for encoding in absolute + relative:
            with self.subTest(hex(encoding)):
                self.assertEqual(rows_of(PUSH, size=16, encoding=encoding), pushing(0))

    def test_many_kinds_of_cie_in_one_section(self):
        kinds = [
            *(
                {"augmentation": text}
                for text in ["", "zR", "zPLR", "zRS", "zRB", "zRG", "zRX", "eh"]
            ),
            *({"version": version} for version in [3, 4]),
            *({"wide": id_size} for id_size in [4, 8]),
        ]
        frames = Frames()
        for i, kind in enumerate(kinds):
            frames.cie(**kind).fde(TEXT + 0x20 * i, 16, PUSH).raw(bytes(4))
        expected = [row for i in range(len(kinds)) for row in pushing(0x20 * i)]
        for options in {}, {"index": True}, {"index": True, "sections": False}:
            with self.subTest(options):
                self.assertEqual(table(elf(frames, **options))[0], expected)

    def test_with_neither_index_nor_section_headers(self):
        frames = (
            Frames().cie().fde(TEXT + 0x40, 16, PUSH).fde(TEXT, 16, PUSH).raw(bytes(4) + b"junk")
        )
        self.assertEqual(table(elf(frames, sections=False))[0], pushing(0) + pushing(0x40))

    def test_debug_frame(self):
        frames = Frames(debug=True)
        for i, kind in enumerate([{}, {"version": 3}, {"version": 4}, {"version": 4, "wide": 8}]):
            frames.cie(**kind).fde(TEXT + 0x20 * i, 16, PUSH).fde(0, 0x2000)
        self.assertEqual(
            table(elf(frames))[0], [row for i in range(4) for row in pushing(0x20 * i)]
        )

    def test_compressed_debug_frame_fills_the_gaps_of_eh_frame(self):
        plain = Frames(debug=True).cie().fde(TEXT, 0x30, def_cfa_offset(64)).bytes
        section = struct.pack("<IIQQ", 1, 0, len(plain), 1) + zlib.compress(plain)
        image = elf(
            Frames().cie().fde(TEXT + 0x10, 16, PUSH),
            extra=[(".debug_frame", 0x6000, section, 0x800)],
        )
        outside = "rsp+64", "same", "cfa-8"
        expected = [(0, 0x10, *outside), *pushing(0x10), (0x20, 0x30, *outside)]
        self.assertEqual(table(image)[0], expected)
        self.assertEqual(table(image, "--compact")[0], expected)
        self.assertEqual(table(image, "--pc", hex(TEXT + 0x28))[0], expected[-1:])

    def test_a_gap_has_no_row(self):
        frames = Frames().cie().fde(TEXT, 16, PUSH).fde(TEXT, 0).fde(TEXT + 0x2000, 16, PUSH)
        for index in False, True:
            image = elf(frames, index=index)
            for options in [], ["--compact"]:
                self.assertEqual(table(image, "--pc", hex(TEXT + 15), *options)[0], pushing(0)[1:])
                for offset in -1, 16, 0x1000, 0x2010:
                    _, message = table(image, "--pc", hex(TEXT + offset), *options, status=2)
                    self.assertIn("no unwind information", message)

    def test_an_empty_section_a_lone_terminator_or_a_lone_cie_is_an_empty_table(self):
        for frames in Frames(), Frames().raw(bytes(4)), Frames().cie():
            self.assertEqual(table(elf(frames))[0], [])


class Compact(unittest.TestCase):
    def test_equal_neighbours_merge(self):
        image = elf(Frames().cie().fde(TEXT, 8, advance(2) + saved(RBX, 16)).fde(TEXT + 8, 8))
        self.assertEqual(table(image, "--compact")[0], [(0, 16, "rsp+8", "same", "cfa-8")])

    def test_more_rules_than_an_entry_can_name_are_still_right(self):
        code = b"".join(advance(1) + def_cfa_offset(16 + 8 * i) for i in range(5000))
        image = elf(Frames().cie().fde(TEXT, 5001, code))
        expected = [(i, i + 1, f"rsp+{8 + 8 * i}", "same", "cfa-8") for i in range(5001)]
        self.assertEqual(table(image, "--compact")[0], expected)

    def test_statistics(self):
        path = write("lib.so", elf(Frames().cie().fde(TEXT, 16, PUSH).fde(TEXT + 32, 16, PUSH)))
        (statistics,) = json_lines(unspool("table", path, "--stats", "-f", "jsonl").stdout)
        self.assertEqual((statistics["functions"], statistics["rows"]), (2, 4))


class Damage(unittest.TestCase):
    SOUND = pushing(0) + pushing(0x40)

    def around(self, add_damage):
        frames = Frames().cie().fde(TEXT, 16, PUSH)
        add_damage(frames)
        return frames.cie().fde(TEXT + 0x40, 16, PUSH)

    def assert_costs_one_function(self, frames, cause):
        for index in False, True:
            for options in [], ["--compact"]:
                rows, message = table(elf(frames, index=index), *options, status=1)
                self.assertEqual(rows, self.SOUND)
                self.assertIn("lib.so", message)
                self.assertRegex(message, cause)

    def test_bad_instructions(self):
        for code, cause in [
            (b"\x3f", "unknown"),
            (RESTORE_STATE, "no remember_state"),
            (REMEMBER * 1000, "nests"),
            (b"\x0e" + b"\x80" * 64, "endless"),
            (b"\x0f\x7f", "cut short"),
            (b"\x01" + struct.pack("<i", -0x5000), "backwards"),
        ]:
            with self.subTest(cause):
                frames = self.around(lambda f, code=code: f.fde(TEXT + 0x20, 16, PUSH + code))
                self.assert_costs_one_function(frames, cause)

    def test_bad_cies(self):
        for body, cause in [
            (b"\x09zR\0\1\x78\x10\1\x1b", "version"),
            (b"\x01zRzRzRzRzRz", "not terminated"),
            (b"\x01zR\0\1\x78\x10\x7f\x1b", "augmentation length"),
            (b"\x01zR\0" + b"\x80" * 24, "endless"),
            (b"\x01??\0\1\x78\x10", "unknown augmentation"),
        ]:

            def add(frames, body=body):
                frames.current = len(frames.bytes), "zR", 0x1B, 0
                frames.raw(struct.pack("<II", len(body) + 4, 0) + body).fde(TEXT + 0x20, 16, PUSH)

            with self.subTest(cause):
                self.assert_costs_one_function(self.around(add), cause)

    def test_a_bad_length_hides_no_later_record(self):
        for length in 0x7FFFFFF0, 6:

            def add(frames, length=length):
                start = len(frames.bytes)
                frames.fde(TEXT + 0x20, 16, PUSH)
                frames.bytes = (
                    frames.bytes[:start] + struct.pack("<I", length) + frames.bytes[start + 4 :]
                )

            self.assert_costs_one_function(self.around(add), "past the end|cut short")

    def test_a_bad_index_is_not_used(self):
        frames = self.around(lambda _: None)
        good = frames.header()
        for index in (
            good[:12] + good[20:] + good[12:20],
            good[:12] + bytes(16),
            good[:8] + struct.pack("<I", 1 << 30) + good[12:],
            good[:8] + struct.pack("<I", 1) + good[12:],
            b"\x07" + good[1:],
        ):
            self.assertEqual(table(elf(frames, index=index))[0], self.SOUND)

    def test_random_damage_ends_in_a_status_and_ordered_rows(self):
        rng = random.Random(2)
        frames = self.around(
            lambda f: f.cie("zPLR").fde(TEXT + 0x20, 16, REMEMBER + PUSH + RESTORE_STATE)
        )
        for trial in range(150):
            image = bytearray(elf(frames, index=trial % 2 == 0))
            for _ in range(rng.randint(1, 4)):
                area = rng.choice(
                    [(0, 240), (EH_FRAME_HDR, EH_FRAME_HDR + 36), *[(EH_FRAME, len(image))] * 3]
                )
                image[rng.randrange(*area)] = rng.choice([0, 0xFF, 0x80, rng.randrange(256)])
            options = ["--compact"] if trial % 3 == 0 else []
            done = unspool(
                "table", write("lib.so", image), "-f", "jsonl", *options, status=None, timeout=20
            )
            self.assertIn(done.returncode, (0, 1, 2), done.stderr)
            bounds = [
                int(row[key], 16) for row in json_lines(done.stdout) for key in ("start", "end")
            ]
            self.assertEqual(bounds, sorted(bounds))

    def test_files_that_are_no_object(self):
        for path, cause in [
            ("/no/such/file", "No such file"),
            ("/tmp", "directory"),
            ("/dev/zero", "not a regular file"),
            (write("text", b"hello\n" * 40), "not an ELF file"),
            (write("riscv", elf(Frames(), machine=243)), "unsupported architecture"),
            (write("cut", elf(self.around(lambda _: None))[:0x2000]), "cut short"),
        ]:
            with self.subTest(cause):
                message = unspool("table", path, status=2).stderr
                self.assertIn(str(path), message)
                self.assertIn(cause, message)
