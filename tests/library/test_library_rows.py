"""The rows that the public API gives, against readelf and against CFI made for the purpose."""

import bisect
import random
import re
import unittest
from pathlib import Path

import elf_builder as cfi
from elf_builder import TEXT, Frames, elf
from support import BUILD, LIBRARIES, need, run, write
from test_real_tables import merged, readelf_rows

NOT_FOUND, DAMAGED = "-7", "-8"
DERIVED = 1
X86_64 = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip".split()
RBX, RBP, RSP, R12 = 3, 6, 7, 12
PUSH = cfi.advance(1) + cfi.def_cfa_offset(16)


def ask(*arguments, **options):
    output = run(BUILD / "tests/tools/ask_library", *arguments, **options).stdout
    return [line.split() for line in output.splitlines()]


def each_row(path, *flags):
    *rows, (status,) = ask("rows", path, *flags)
    return rows, status


def find(path, addresses):
    return ask("find", path, input="".join(f"{address}\n" for address in addresses))


def in_words_of_readelf(cfa, fp, ra):
    def word(rule):
        named = re.sub(r"^r(\d+)", lambda match: X86_64[int(match[1])], rule)
        return "expr" if "expr" in rule else named

    return [word(cfa), *(re.sub(r"^(r\w+)\+0$", r"\1", word(rule)) for rule in (fp, ra))]


class RealRows(unittest.TestCase):
    LIBC = LIBRARIES / "libc.so.6"

    def test_iteration_agrees_with_readelf(self):
        need("readelf")
        rows, status = each_row(self.LIBC)
        ours = merged((*row[:2], *in_words_of_readelf(*row[2:5])) for row in rows)
        self.assertGreater(len(ours), 10_000)
        self.assertTrue(ours == readelf_rows(self.LIBC))
        self.assertEqual(status, "0")

    def test_lookup_agrees_with_readelf(self):
        need("readelf")
        truth = random.Random(4).sample(readelf_rows(self.LIBC), 3000)
        wanted = [(int(start, 16), rules) for start, _, rules in truth]
        wanted += [(int(end, 16) - 1, rules) for _, end, rules in truth]
        found = find(self.LIBC, [address for address, _ in wanted])
        for (address, rules), row in zip(wanted, found, strict=True):
            self.assertEqual(in_words_of_readelf(*row[2:5]), rules, hex(address))
            self.assertIn(address, range(int(row[0], 16), int(row[1], 16)))
        self.assertEqual(find(self.LIBC, [0, 2**64 - 1]), [[NOT_FOUND]] * 2)

    def test_aarch64_saves_each_register_where_readelf_says(self):
        need("readelf")
        libc = Path("/usr/aarch64-linux-gnu/lib/libc.so.6")
        if not libc.exists():
            self.skipTest(f"{libc} is not installed")
        rows, _ = each_row(libc)
        starts = [int(row[0], 16) for row in rows]
        compared = 0
        for record in run("readelf", "-wFN", libc).stdout.split("\n\n"):
            head, *lines = record.strip().split("\n")
            extent = re.search(r"FDE .*\.\.(\w+)", head)
            for line in lines[1:] if extent else []:
                rule = dict(zip(lines[0].split(), line.split(), strict=False))
                address, saved = int(rule["LOC"], 16), [rule.get("x29", ""), rule.get("ra", "")]
                if address < int(extent[1], 16) and all(text[:2] == "c-" for text in saved):
                    cfa = re.sub("^x", "r", rule["CFA"]).replace("sp", "r31")
                    row = rows[bisect.bisect(starts, address) - 1]
                    self.assertEqual(row[2:5], [cfa, *(f"cfa{text[1:]}" for text in saved)])
                    compared += 1
        self.assertGreater(compared, 5000)


class MadeRows(unittest.TestCase):
    def test_every_kind_of_rule(self):
        code = cfi.def_cfa_expression(cfi.breg(RBP, -8) + cfi.DEREF) + cfi.undefined(RBX)
        code += cfi.at_expression(RBP, cfi.breg(RBP, 0)) + cfi.in_register(R12, RBX)
        code += b"\x14" + bytes([RSP, 2])  # DW_CFA_val_offset
        code += b"\x16\x0d" + cfi.block(cfi.breg(RSP, 1))  # DW_CFA_val_expression for r13
        library = write("lib.so", elf(Frames().cie("zRS").fde(TEXT, 16, code)))
        row = [hex(TEXT), hex(TEXT + 16), "=expr:767806", "expr:7600", "cfa-8", "=cfa-16"]
        row += ["cfi", "3"]
        self.assertEqual(each_row(library), ([row], "0"))
        registers = ["same"] * 16 + ["cfa-8"]
        registers[RBX], registers[RBP], registers[RSP] = "undefined", "expr:7600", "=cfa-16"
        registers[R12], registers[R12 + 1] = "r3+0", "=expr:7701"
        self.assertEqual(find(library, [TEXT + 15]), [row + registers])

    def test_a_return_address_that_arrives_in_another_register(self):
        frames = Frames().cie(code=cfi.def_cfa(RSP, 0))
        frames.bytes = frames.bytes.replace(b"\x01\x78\x10", bytes([1, 0x78, RBX]))
        rows, _ = each_row(write("lib.so", elf(frames.fde(TEXT, 16))))
        self.assertEqual(rows[0][2:5], ["r7+0", "same", "r3+0"])

    def test_a_damaged_function_is_left_out_whole_and_reported(self):
        frames = Frames().cie().fde(TEXT, 16).fde(TEXT + 16, 16, PUSH * 2 + cfi.RESTORE_STATE)
        past_the_code = TEXT + cfi.TEXT_SIZE
        frames.fde(TEXT + 32, 16).fde(past_the_code, 16, cfi.RESTORE_STATE)
        library = write("lib.so", elf(frames, text=b"\xc3" * 48))
        rows, status = each_row(library)
        self.assertEqual([row[0] for row in rows], [hex(TEXT), hex(TEXT + 32)])
        self.assertEqual(status, DAMAGED)
        derived, lost = find(library, [TEXT + 16, past_the_code])
        self.assertEqual((derived[6], lost), ("code-analysis", [DAMAGED]))

    def test_rows_are_derived_from_code_only_on_request(self):
        push_pop_ret = b"\x53\x5b\xc3"
        library = write("lib.so", elf(Frames().cie().fde(TEXT + 16, 16), text=push_pop_ret))
        self.assertEqual([row[6] for row in each_row(library)[0]], ["cfi"])
        rows = [(row[2], row[5], row[6]) for row in each_row(library, DERIVED)[0][:3]]
        self.assertEqual(rows, [(f"r7+{size}", "=cfa+0", "code-analysis") for size in (8, 16, 8)])
