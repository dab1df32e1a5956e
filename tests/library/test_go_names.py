"""Names, lines and inlined calls of stripped Go programs, against Go's runtime and its tools."""

import functools
import os
import random
import re
import struct
import unittest
from pathlib import Path
from typing import NamedTuple

from support import GO, PROGRAMS, ROOT, full_only, need, run, scratch, write
from test_symbols import SYMBOLIZE, Frame, as_input, functions, names, symbolize

SOURCE = PROGRAMS / "names_go.go"
ENVIRONMENT = {**os.environ, "CGO_ENABLED": "1", "CC": "gcc", "GOTOOLCHAIN": "local"}
# Flags for the go command and for its linker, and whether there is C code.
BUILDS = {
    "plain": ([], "", False),
    "pie": (["-buildmode=pie"], "", False),
    "cgo": ([], "-linkmode=external", True),
    "cgo pie": (["-buildmode=pie"], "-linkmode=external", True),
    "cgo pie lld": (["-buildmode=pie"], "-linkmode=external -extldflags=-fuse-ld=lld", True),
    "library": (["-buildmode=c-shared"], "", True),
}


class Program(NamedTuple):
    whole: Path
    stripped: Path
    functions: dict[str, range]  # those that Go compiled or assembled, by the symbol table


def go_tool(go, *arguments, **options):
    need(go, "gcc", "ld.lld")
    return run(go, *arguments, env=ENVIRONMENT, cwd=scratch(), timeout=600, **options).stdout


def go_build(go, kind, more_linker_flags=""):
    flags, linker_flags, has_c = BUILDS[kind]
    sources = [SOURCE, PROGRAMS / "names_cgo.go"] if has_c else [SOURCE]
    output = scratch() / "program"
    go_tool(
        go, "build", *flags, f"-ldflags={linker_flags} {more_linker_flags}", "-o", output, *sources
    )
    return output


@functools.cache
def program(go, kind):
    whole = go_build(go, kind, "-w")
    stripped = scratch() / "program"
    run("strip", "-o", stripped, whole)
    bounds = re.findall(r"(\w+) t runtime\.e?text$", run("nm", "-n", whole).stdout, re.M | re.I)
    text = range(*(int(bound, 16) for bound in bounds))
    found = {name: code for name, code in functions(whole).items() if code and code.start in text}
    markers = "go:textfipsstart", "go:textfipsend"  # a byte each, which never runs
    return Program(whole, stripped, {name: found[name] for name in found if name not in markers})


def spread(built):
    """Each function's first and last byte, and some between."""
    return sorted({at for code in built.functions.values() for at in [*code[::23], code[-1]]})


def marked(function):
    lines = SOURCE.read_text().split("\n")
    (number,) = [i + 1 for i, line in enumerate(lines) if line.endswith(f"// in {function}")]
    return Frame(f"main.{function}", str(SOURCE), number)


def without_section_headers(path):
    image = bytearray(path.read_bytes())
    image[0x28:0x30], image[0x3C:0x40] = bytes(8), bytes(4)  # e_shoff; e_shnum and e_shstrndx
    return write("program", image)


def section_in_file(path, name):
    found = re.search(rf" {name} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", path).stdout)
    return int(found[1], 16), int(found[2], 16)


def generic(name):
    """Go's runtime prints `[...]` for type arguments, which newer tables hold in full."""
    return re.sub(r"\[.*\]", "[...]", name)


class Debian(unittest.TestCase):
    GO = GO

    def each_build(self, but=None):
        return [(kind, program(self.GO, kind)) for kind in BUILDS if kind != but]

    def assert_same(self, addresses, ours, theirs):
        self.assertGreater(len(addresses), 10000)
        rows = zip(map(hex, addresses), ours, theirs, strict=True)
        self.assertEqual([row for row in rows if row[1] != row[2]][:5], [])

    def test_the_innermost_call_is_the_one_that_the_runtime_reports(self):
        for kind, built in self.each_build(but="library"):
            with self.subTest(kind):
                addresses = spread(built)
                outer = built.functions["main.outer"].start
                answers = run(built.stripped, input="".join(f"{a - outer}\n" for a in addresses))
                theirs = [line.split("\t") for line in answers.stdout.splitlines()]
                theirs = [(generic(name), file, int(line)) for name, file, line in theirs]
                ours = [frames[0] for frames in symbolize(built.stripped, addresses)]
                # The runtime takes the table's first name, at offset 0, for no name.
                first = next((a[0] for a, b in zip(ours, theirs, strict=True) if not b[0]), None)
                ours = [("" if name == first else generic(name), *place) for name, *place in ours]
                self.assert_same(addresses, ours, theirs)

    def test_the_outermost_function_and_the_line_are_those_of_addr2line(self):
        for kind in "plain", "cgo":
            with self.subTest(kind):
                built = program(self.GO, kind)
                addresses = spread(built)
                lines = go_tool(
                    self.GO, "tool", "addr2line", built.whole, input=as_input(addresses)
                ).splitlines()
                theirs = list(zip(lines[::2], lines[1::2], strict=True))
                ours = [
                    (frames[-1].function, f"{frames[0].file}:{frames[0].line}")
                    for frames in symbolize(built.stripped, addresses)
                ]
                self.assert_same(addresses, ours, theirs)
                self.assertEqual(names(built.stripped, addresses, "-n"), lines[::2])

    def assert_has_the_chain(self, path, code):
        chains = {tuple(frames) for frames in symbolize(path, code)}
        deepest = {chain for chain in chains if len(chain) > 2}
        self.assertIn((marked("inner"), marked("middle"), marked("outer")), deepest)
        self.assertEqual({chain[1:] for chain in deepest}, {(marked("middle"), marked("outer"))})
        self.assertEqual({chain[-1].function for chain in chains}, {"main.outer"})

    def test_inlined_calls_have_the_lines_of_the_source(self):
        for kind, built in self.each_build():
            with self.subTest(kind):
                self.assert_has_the_chain(built.stripped, built.functions["main.outer"])

    def test_without_section_headers(self):
        for kind, built in self.each_build():
            with self.subTest(kind):
                bare = without_section_headers(built.stripped)
                self.assert_has_the_chain(bare, built.functions["main.outer"])

    def test_a_program_that_the_linker_stripped(self):
        code = program(self.GO, "plain").functions["main.outer"]
        self.assert_has_the_chain(go_build(self.GO, "plain", "-s -w"), code)

    def test_padding_has_no_name(self):
        built = program(self.GO, "plain")
        starts = {code.start for code in functions(built.whole).values()}
        padding = [code.stop for code in built.functions.values() if code.stop not in starts]
        self.assertGreater(len(padding), 500)
        self.assertEqual(set(names(built.stripped, padding)), {None})

    def test_c_code_has_its_own_name_or_none(self):
        for kind in "cgo", "cgo pie":
            with self.subTest(kind):
                built = program(self.GO, kind)
                code = functions(built.whole)["in_c"]
                self.assertEqual(set(names(built.whole, code)), {"in_c"})
                self.assertEqual(set(names(built.stripped, code)), {None})

    def test_a_damaged_record_costs_its_function(self):
        built = program(self.GO, "plain")
        image = bytearray(built.stripped.read_bytes())
        table, _ = section_in_file(built.stripped, ".gopclntab")
        index = table + struct.unpack_from("<Q", image, table + 64)[0]
        addresses = sorted({code.start for code in functions(built.whole).values()})
        image[index + 8 * 100 + 4 : index + 8 * 101] = b"\xff" * 4
        pairs = zip(
            names(built.stripped, addresses), names(write("program", image), addresses), strict=True
        )
        self.assertEqual([after for before, after in pairs if before != after], [None])

    def test_random_damage_is_survived(self):
        rng = random.Random(6)
        built = program(self.GO, "plain")
        table, size = section_in_file(built.stripped, ".gopclntab")
        addresses = spread(built)[::20]
        for trial in range(40):
            image = bytearray(built.stripped.read_bytes())
            reach, count = (size, 2000) if trial % 2 else (72, 1)  # anywhere, or in the header
            for _ in range(count):
                image[table + rng.randrange(reach)] = rng.choice([0, 255, 128, rng.randrange(256)])
            done = run(SYMBOLIZE, write("program", image), input=as_input(addresses), timeout=20)
            self.assertGreaterEqual(done.stdout.count("\n"), len(addresses))


@full_only
class Newest(Debian):
    GO = ROOT / "build-tools/go-1.26/bin/go"
