"""SFrame: sections that are assembled here, sound and damaged, and those that binutils writes."""

import functools
import random
import re
import struct
import unittest

import chains
from chains import ChainTest, in_spin
from elf_builder import (
    EH_FRAME_HDR,
    R10,
    RBP,
    RBX,
    RDI,
    RSP,
    TEXT,
    Frames,
    def_cfa,
    def_cfa_offset,
    elf,
)
from perf_builder import PerfData, words
from support import (
    PROGRAMS,
    ROOT,
    addresses,
    build,
    full_only,
    json_lines,
    need,
    need_perf_events,
    report,
    run,
    scratch,
    unspool,
    write,
)

SFRAME = 0x6000
VERSIONS = 2, 3
SORTED, FROM_FIELD = 1, 4
REPEATS, SIGNAL = 0x10, 0x80
HEADER_SIZE = 28


def fre(start, *data, base=RSP, size=1):
    """A row entry, as a function of the size of its start address."""
    info = (base == RSP) | len(data) << 1 | (size.bit_length() - 1) << 5
    body = b"".join((word % 256**size).to_bytes(size, "little") for word in data)
    return lambda width: start.to_bytes(width, "little") + bytes([info]) + body


def register(number, offset=0, dereferenced=False):
    return number << 3 | dereferenced << 1 | 1, offset


def at(number, offset):
    return register(number, offset, dereferenced=True)


def at_cfa(offset):
    return 2, offset


def fde(start, size, *entries, width=1, info=0, kind=0, block=0, count=None):
    body = b"".join(entry(width) for entry in entries)
    count = len(entries) if count is None else count
    return TEXT + start, size, count, info | width.bit_length() - 1, kind, block, body


def section(*fdes, version=3, flags=FROM_FIELD, abi=3, fp=0, ra=-8, auxiliary=b"", address=SFRAME):
    index = entries = b""
    for start, size, count, info, kind, block, body in fdes:
        field = address + HEADER_SIZE + len(auxiliary) + len(index)
        start -= field if flags & FROM_FIELD else address
        if version == 2:
            index += struct.pack("<iIIIBBH", start, size, len(entries), count, info, block, 0)
        else:
            index += struct.pack("<qII", start, size, len(entries))
            entries += struct.pack("<HBBB", count, info, kind, block)
        entries += body
    sizes = len(fdes), sum(function[2] for function in fdes), len(entries), 0, len(index)
    header = struct.pack("<HBBBbbB5I", 0xDEE2, version, flags, abi, fp, ra, len(auxiliary), *sizes)
    return header + auxiliary + index + entries


def library(contents, frames=None, sections=True):
    extra = [(".sframe", SFRAME, contents, 2)]
    image = elf(frames or Frames(), index=not sections, sections=sections, extra=extra)
    if not sections:  # PT_GNU_EH_FRAME becomes PT_GNU_SFRAME
        old = struct.pack("<IIQQQ", 0x6474E550, 4, *[EH_FRAME_HDR] * 3)
        image = image.replace(old, struct.pack("<IIQQQ", 0x6474E554, 4, *[SFRAME] * 3))
    return write("lib.so", image)


def table(path, *options, status=0, base=TEXT):
    done = unspool("table", path, "-f", "jsonl", *options, status=status, timeout=20)
    rows = [
        (int(row["start"], 16) - base, int(row["end"], 16) - base, row["cfa"], row["fp"], row["ra"])
        for row in json_lines(done.stdout)
    ]
    return rows, done.stderr


def rows_of(*fdes, **options):
    return table(library(section(*fdes, **options)))[0]


def pushes(start, **options):
    return fde(start, 16, fre(0, 8), fre(1, 16, -16), fre(4, 16, -16, base=RBP), **options)


def pushing(start):
    return [
        (start, start + 1, "rsp+8", "same", "cfa-8"),
        (start + 1, start + 4, "rsp+16", "cfa-16", "cfa-8"),
        (start + 4, start + 16, "rbp+16", "cfa-16", "cfa-8"),
    ]


class Rows(unittest.TestCase):
    def test_both_meanings_of_the_start_address_with_and_without_an_auxiliary_header(self):
        for version in VERSIONS:
            for flags in SORTED, SORTED | FROM_FIELD:
                for auxiliary in b"", b"\xff" * 12:
                    options = {"version": version, "flags": flags, "auxiliary": auxiliary}
                    with self.subTest(options):
                        rows = rows_of(pushes(0), pushes(0x20), **options)
                        self.assertEqual(rows, pushing(0) + pushing(0x20))

    def test_unsorted_functions_are_listed_and_found(self):
        for version in VERSIONS:
            path = library(section(pushes(0x40), pushes(0), pushes(0x20), version=version))
            self.assertEqual(table(path)[0], pushing(0) + pushing(0x20) + pushing(0x40))
            self.assertEqual(table(path, "--pc", f"{TEXT + 2:x}")[0], pushing(0)[1:2])

    def test_every_size_of_address_and_offset(self):
        for version in VERSIONS:
            for width, start in (1, 0xF0), (2, 0x1234), (4, 0x2345):
                for size, offset in (1, 120), (2, 32000), (4, 1 << 30):
                    entries = fre(0, 8), fre(start, offset, -offset, size=size)
                    self.assertEqual(
                        rows_of(fde(0, 0x2400, *entries, width=width), version=version)[1],
                        (start, 0x2400, f"rsp+{offset}", f"cfa-{offset}", "cfa-8"),
                    )

    def test_the_rows_of_a_plt_repeat(self):
        plt = fde(0x10, 44, fre(0, 8), fre(11, 16), info=REPEATS, block=16)
        bounds = [0x10, 0x1B, 0x20, 0x2B, 0x30, 0x3B, 0x3C]
        expected = [
            (bounds[i], bounds[i + 1], ["rsp+8", "rsp+16"][i % 2], "same", "cfa-8")
            for i in range(6)
        ]
        for version in VERSIONS:
            path = library(section(plt, version=version))
            self.assertEqual(table(path)[0], expected)
            self.assertEqual(table(path, "--pc", f"{TEXT + 0x2C:x}")[0], expected[3:4])

    def test_stubs_that_cannot_be_as_described_are_left_out(self):
        plt_got = fde(0x10, 16, fre(0, 16), info=REPEATS, block=8)
        self.assertEqual(rows_of(pushes(0), plt_got), pushing(0))

    def test_offsets_that_the_header_fixes_and_that_it_does_not(self):
        for version in VERSIONS:
            (row,) = rows_of(fde(0, 8, fre(0, 32)), fp=-24, ra=-16, version=version)
            self.assertEqual(row[2:], ("rsp+32", "cfa-24", "cfa-16"))
            rows = rows_of(fde(0, 8, fre(0, 32, -8), fre(4, 32, -24, -32)), ra=0, version=version)
            self.assertEqual([row[3:] for row in rows], [("same", "cfa-8"), ("cfa-32", "cfa-24")])

    def test_outermost_frames(self):
        for version in VERSIONS:
            rows = rows_of(fde(0, 8, fre(0, 8), fre(4)), version=version)
            self.assertEqual([row[4] for row in rows], ["cfa-8", "undefined"])
        self.assertEqual([row[4] for row in rows_of(fde(0, 8))], ["undefined"])

    def test_no_other_function_without_rows_is_outermost(self):
        self.assertEqual(rows_of(pushes(0), fde(16, 8), version=2), pushing(0))
        self.assertEqual(rows_of(pushes(0), fde(16, 8, kind=1)), pushing(0))

    def test_flexible_rules(self):
        for data, expected in [
            (register(R10), ("r10+0", "same", "cfa-8")),
            ((*at(RBP, -8), 0, *at(RBP, 0)), ("expr", "expr", "cfa-8")),
            ((*register(RSP), *register(RDI)), ("rsp+0", "same", "rdi")),
            ((*register(RSP, 40), *at_cfa(-24), *at_cfa(-16)), ("rsp+40", "cfa-16", "cfa-24")),
            ((*register(RSP, 8), 0, *register(RBX)), ("rsp+8", "rbx", "cfa-8")),
            ((*register(RSP, 8), 0, 0), ("rsp+8", "same", "cfa-8")),
        ]:
            for size in 1, 2, 4:
                (row,) = rows_of(fde(0, 8, fre(0, *data, size=size), kind=1))
                self.assertEqual(row[2:], expected)

    def test_the_last_entry_at_an_address_holds_and_one_at_the_end_is_empty(self):
        rows = rows_of(fde(0, 8, fre(0, 8), fre(0, 16), fre(8, 24)))
        self.assertEqual(rows, [(0, 8, "rsp+16", "same", "cfa-8")])

    def test_it_is_found_without_section_headers(self):
        for version in VERSIONS:
            path = library(section(pushes(0), version=version) + b"other data", sections=False)
            self.assertEqual(table(path)[0], pushing(0))

    def test_sections_that_a_linker_only_joined(self):
        first = section(pushes(0)).ljust(64, b"\0")
        second = section(pushes(0x20), version=2, address=SFRAME + 64)
        self.assertEqual(table(library(first + second))[0], pushing(0) + pushing(0x20))

    def test_eh_frame_speaks_first(self):
        frames = Frames().cie().fde(TEXT, 4, def_cfa_offset(64))
        rows, _ = table(library(section(pushes(0)), frames))
        self.assertEqual(rows, [(0, 4, "rsp+64", "same", "cfa-8"), pushing(0)[2]])


class Damage(unittest.TestCase):
    def test_a_bad_header_is_named_and_costs_no_other_format(self):
        sound = section(pushes(0x20))
        for contents, cause in [
            (section(pushes(0x20), version=1), "version 1 is obsolete"),
            (section(pushes(0x20), version=4), "version is unknown"),
            (section(pushes(0x20), abi=2), "ABI"),
            (b"\xde\xe2" + sound[2:], "ABI"),
            (section(pushes(0x20), flags=0x40), "unknown flag"),
            (b"??" + sound[2:], "magic number"),
            (sound[:3], "cut short"),
            (sound[:20], "cut short"),
            (sound[:8] + b"\xff" * 4 + sound[12:], "index runs past the end"),
        ]:
            with self.subTest(cause):
                rows, message = table(library(contents, Frames().cie().fde(TEXT, 4)), status=1)
                self.assertEqual(rows, [(0, 4, "rsp+8", "same", "cfa-8")])
                self.assertRegex(message, rf"\.sframe is damaged at offset 0x0: .*{cause}")

    def assert_costs_itself(self, function, cause, version=3):
        path = library(section(pushes(0), pushes(0x40), function, version=version))
        rows, message = table(path, status=1)
        self.assertEqual(rows, pushing(0) + pushing(0x40))
        self.assertRegex(message, f"{cause}.*; 1 damaged record")

    def test_a_bad_record_costs_its_function(self):
        for function, cause in [
            (fde(0x20, 16, fre(0, 8), info=3), "unknown type"),
            (fde(0x20, 16, fre(0, 8), info=REPEATS), "block of no size"),
            (fde(0x20, 16, fre(0, 8), count=0xFFFF), "past the end"),
            (fde(0x20, 16, fre(0, 8, size=8)), "unknown size"),
            (fde(0x20, 16, fre(0, 8, -16, -24)), "wrong number of offsets"),
            (fde(0x20, 16, fre(0, 8), fre(8, 16), fre(4, 24)), "out of order"),
            (fde(0x20, 16, *[fre(0, 8)] * 100), "out of order"),
            (fde(0x20, 16, fre(0, 8), fre(17, 16)), "outside its function"),
            (fde(0x20, 0xFFFF_FFFF, fre(0, 8), info=REPEATS, block=1), "outside the code"),
            (fde(SFRAME - TEXT, 16, fre(0, 8)), "outside the code"),
        ]:
            for version in VERSIONS:
                with self.subTest(cause, version=version):
                    self.assert_costs_itself(function, cause, version)

    def test_a_bad_flexible_record_costs_its_function(self):
        for kind, data, cause in [
            (2, register(RSP, 8), "unknown type"),
            (1, at_cfa(8), "not based on a register"),
            (1, register(25, 8), "unknown register"),
            (1, (*register(RSP, 8), 2), "wrong number of offsets"),
        ]:
            with self.subTest(cause):
                self.assert_costs_itself(fde(0x20, 16, fre(0, *data), kind=kind), cause)

    def test_functions_that_share_their_entries(self):
        entries = [fre(i // 16, 8) for i in range(4100)]
        for count, status in (4, 0), (40, 1):
            first = fde(0, 257, *entries, width=2)
            others = [fde(257 * i, 257, width=2, count=len(entries)) for i in range(1, count)]
            contents = bytearray(section(first, *others, version=2))
            for i in range(count):
                struct.pack_into("<I", contents, HEADER_SIZE + 20 * i + 8, 0)
            _, said = table(library(contents), status=status)
            self.assertEqual("share the same unwind information" in said, bool(status))

    def test_x86_64_needs_a_return_address(self):
        _, message = table(library(section(fde(0, 8, fre(0, 8)), ra=0)), status=2)
        self.assertIn("no return address", message)

    def test_random_damage_ends_in_a_status_and_ordered_rows(self):
        rng = random.Random(3)
        plt = fde(0x100, 64, fre(0, 8), fre(11, 16), info=REPEATS, block=16)
        flexible = fde(0x20, 16, fre(0, *at(RBP, -8), 0, *at(RBP, 0)), kind=1)
        for trial in range(150):
            functions = pushes(0), flexible, pushes(0x40, width=4), plt
            contents = bytearray(section(*functions, version=rng.choice(VERSIONS)))
            for _ in range(rng.randint(1, 4)):
                value = rng.choice([0, 0xFF, 0x80, rng.randrange(256)])
                contents[rng.randrange(len(contents))] = value
            path = library(bytes(contents), sections=trial % 2 == 0)
            options = ["--compact"] if trial % 3 == 0 else []
            done = unspool("table", path, "-f", "jsonl", *options, status=None, timeout=20)
            self.assertIn(done.returncode, (0, 1, 2), done.stderr)
            rows = json_lines(done.stdout)
            bounds = [int(row[key], 16) for row in rows for key in ("start", "end")]
            self.assertEqual(bounds, sorted(bounds))


BASE, SP = 0x7F00_0000_0000, 0x7FFC_0000_1000
START, LEAF, FRAMED, REALIGNED, TRAMPOLINE, INTERRUPTS, RED_ZONE, ON_RBX, SHIFTED = range(
    BASE + TEXT + 8, BASE + TEXT + 9 * 0x20, 0x20
)


class Walking(unittest.TestCase):
    def walk(self, stack, **registers):
        def function(address, *entries, **options):
            return fde(address - 8 - BASE - TEXT, 0x20, *entries, **options)

        contents = section(
            function(START, fre(0)),
            function(LEAF, fre(0, 8)),
            function(FRAMED, fre(0, 16, -16, base=RBP)),
            function(REALIGNED, fre(0, *at(RBP, -8), 0, *at(RBP, 0)), kind=1),
            function(TRAMPOLINE, info=SIGNAL),
            function(INTERRUPTS, fre(0, 16), info=SIGNAL),
            function(RED_ZONE, fre(0, 8), fre(1, 8, -16)),
            function(SHIFTED, fre(0, *register(RSP, 8), 0, *register(RDI, -16)), kind=1),
        )
        frames = Frames().cie().fde(ON_RBX - 8 - BASE, 0x20, def_cfa(RBX, 8))
        data = PerfData().comm("app").mmap(library(contents, frames), BASE)
        data.sample(words(*stack), sp=SP, **registers)
        (sample,) = report(write("perf.data", data.file()), "--no-symbols")
        self.ways = [frame["via"] for frame in sample["frames"]]
        return addresses(sample), sample["end"]

    def test_frames_say_how_they_were_found(self):
        result = self.walk([FRAMED, 0, 0, START], ip=LEAF, bp=SP + 16)
        self.assertEqual(result, ([LEAF, FRAMED, START], "root"))
        self.assertEqual(self.ways, ["registers", "sframe", "sframe"])

    def test_a_realigned_frame_gives_back_the_frame_pointer(self):
        stack = [REALIGNED, SP + 40, SP + 48, 0, FRAMED, 0, 0, START]
        result = self.walk(stack, ip=LEAF, bp=SP + 16)
        self.assertEqual(result, ([LEAF, REALIGNED, FRAMED, START], "root"))

    def test_a_frame_pointer_that_is_a_register_plus_an_offset(self):
        result = self.walk([FRAMED, 0, START], ip=SHIFTED, di=SP + 24)
        self.assertEqual(result, ([SHIFTED, FRAMED, START], "root"))

    def test_a_signal_frame_without_rows_is_the_kernels(self):
        context = [0] * 20 + [SP + 23 * 8, LEAF - 8]  # struct ucontext, up to rsp and rip
        result = self.walk([TRAMPOLINE, *context, START], ip=LEAF)
        self.assertEqual(result, ([LEAF, TRAMPOLINE, LEAF - 8, START], "root"))

    def test_the_caller_of_a_signal_frame_is_looked_up_at_its_very_address(self):
        result = self.walk([0, LEAF - 8, START], ip=INTERRUPTS)
        self.assertEqual(result, ([INTERRUPTS, LEAF - 8, START], "root"))

    def test_a_frame_pointer_saved_in_the_red_zone_is_not_guessed(self):
        result = self.walk([FRAMED, 0, START], ip=RED_ZONE, bp=SP + 8)
        self.assertEqual(result, ([RED_ZONE, FRAMED], "register-missing"))

    def test_other_saved_registers_are_lost(self):
        result = self.walk([ON_RBX, START], ip=LEAF, bx=SP + 8)
        self.assertEqual(result, ([LEAF, ON_RBX], "register-missing"))


@functools.cache
def binutils(release):
    """A folder with that release's programs under their plain names."""
    folder = scratch()
    for name in "as", "ld", "objcopy", "readelf":
        tool = ROOT / f"build-tools/binutils-{release}/bin/x86_64-conda-linux-gnu-{name}"
        need(tool)
        (folder / name).symlink_to(tool)
    return folder


def without(release, program, *sections):
    output = scratch() / program.name
    run(binutils(release) / "objcopy", *(f"-R{name}" for name in sections), program, output)
    return output


def by_address(rows):
    """The CFA means nothing in an outermost frame."""
    return {
        address: ("undefined",) if rules[2] == "undefined" else tuple(rules)
        for start, end, *rules in rows
        for address in range(start, end)
    }


def readelf_rule(text):
    if text.startswith("("):
        return "expr"
    plain = {"u": "same", "f": "cfa-8", "U": "cfa-8"}
    bases = {"sp": "rsp", "fp": "rbp", "c": "cfa"}
    return plain.get(text) or re.sub(r"^(sp|fp|c)\b", lambda match: bases[match[0]], text)


def readelf_rows(release, program):
    listing = run(binutils(release) / "readelf", "--sframe", program).stdout
    rows = []
    for function in listing.split("func idx")[1:]:
        start, size = (int(n, 0) for n in re.search(r"pc = (\w+), size = (\d+)", function).groups())
        entries = re.findall(r"^ +(\w{16}) +(\S+) +(\S+) +(\S+)", function, re.M)
        # readelf does not print the size of a block, which is 16 in all PLTs of x86-64 but one.
        for block in range(start, start + size, 16) if "[m]" in function else [0]:
            for offset, *rules in entries:
                rows.append((block + int(offset, 16), start + size, *map(readelf_rule, rules)))
    return by_address(rows)


def addresses_of(program, name):
    found = re.search(
        rf" {re.escape(name)} +\w+ +(\w+) \w+ (\w+)", run("readelf", "-SW", program).stdout
    )
    start, size = (int(found[1], 16), int(found[2], 16)) if found else (0, 0)
    return set(range(start, start + size))


@full_only
class Binutils(ChainTest):
    RELEASES = ("2.44", "2.46")  # which write versions 2 and 3
    EH_FRAME = (".eh_frame", ".eh_frame_hdr")

    def compile(self, release, *flags, **options):
        return build("chain.c", f"-B{binutils(release)}", "-Wa,--gsframe", *flags, **options)

    def assert_agrees(self, ours, theirs):
        """.eh_frame has one expression for a PLT, where SFrame spells out the rows."""
        self.assertGreater(len(ours), 1000)
        for address, rules in ours.items():
            if theirs[address][:2] != ("expr", "same"):
                self.assertEqual(rules, theirs[address], hex(address))

    def test_rows_agree_with_readelf_and_with_eh_frame(self):
        for release in self.RELEASES:
            for flags in ["-O0"], ["-O2"], ["-Os", "-no-pie", "-fcf-protection", "-Wl,-z,ibtplt"]:
                with self.subTest(release=release, flags=flags):
                    program = self.compile(release, *flags)
                    ours = by_address(table(without(release, program, *self.EH_FRAME), base=0)[0])
                    theirs = readelf_rows(release, program)
                    for address in addresses_of(program, ".plt.got") - ours.keys():
                        theirs.pop(address, None)
                    self.assertEqual(ours, theirs)
                    eh_frame = by_address(table(without(release, program, ".sframe"), base=0)[0])
                    self.assert_agrees(ours, eh_frame)

    def test_a_program_without_section_headers(self):
        for release in self.RELEASES:
            program = without(release, self.compile(release, "-O2"), *self.EH_FRAME)
            bare = scratch() / "bare"
            run(binutils(release) / "objcopy", "--strip-section-headers", program, bare)
            self.assertEqual(table(bare), table(program))

    def test_a_linker_that_does_not_know_sframe(self):
        need("ld.lld")
        for release in self.RELEASES:
            with self.subTest(release):
                second_input = PROGRAMS / "plugin.c", "-DPADDING=1"
                program = self.compile(release, "-O2", "-fuse-ld=lld", *second_input)
                ours = by_address(table(without(release, program, *self.EH_FRAME), base=0)[0])
                eh_frame = by_address(table(without(release, program, ".sframe"), base=0)[0])
                self.assert_agrees(ours, eh_frame)

    def test_a_program_without_eh_frame_has_complete_stacks(self):
        need_perf_events()
        # Version 2 can describe clang's way to realign the stack, but not gcc's.
        for release, compiler, flags in (
            ("2.44", "clang", ["-fno-integrated-as"]),
            ("2.46", "gcc", []),
        ):
            with self.subTest(release):
                program = self.compile(release, "-O2", *flags, compiler=compiler)
                recording = scratch() / "out.usp"
                stripped = without(release, program, *self.EH_FRAME)
                # In threads, because Debian's _start has no SFrame.
                unspool("record", "-o", recording, "--", stripped, "threads")
                samples = report(recording)
                self.assert_chains(samples, chains.THREAD)
                for sample in in_spin(samples):
                    ways = [frame["via"] for frame in sample["frames"] if frame["kind"] == "native"]
                    self.assertEqual(ways[1:6], ["sframe"] * 5)
