"""Every row of real libraries, against libdw and readelf."""

import re
import unittest

from support import (
    BUILD,
    LIBRARIES,
    build,
    full_only,
    json_lines,
    need,
    once,
    run,
    scratch,
    unspool,
)

ROW = re.compile(r'"start": "(\w+)", "end": "(\w+)", "cfa": "(.*?)", "fp": "(.*?)", "ra": "(.*?)"')


def merged(rows):
    """Joins neighbours with equal rules, since tools differ in where they start a row."""
    result = []
    for start, end, *rules in rows:
        if result and result[-1][1] == start and result[-1][2] == rules:
            result[-1][1] = end
        else:
            result.append([start, end, rules])
    return result


def our_rows(path, *options):
    return merged(ROW.findall(unspool("table", path, "-f", "jsonl", *options).stdout))


def libdw_rows(path):
    return merged(
        line.split() for line in run(BUILD / "tests/tools/libdw_rows", path).stdout.splitlines()
    )


def readelf_rows(path, fp_name="rbp"):
    """readelf has one word, "u", for a register that is undefined and one that has no rule."""
    words = {"exp": "expr", "vexp": "expr", "s": "same"}
    initial, rows = {}, []
    for record in run("readelf", "-wFN", path).stdout.split("\n\n"):
        head, *lines = re.sub(r"r\d+ \((\w+)\)", r"\1", record.strip()).split("\n")
        states = []
        for line in lines[1:]:
            rule = dict(zip(lines[0].split(), line.split(), strict=True))
            texts = [
                re.sub(r"^c(?=[-+])", "cfa", rule.get(key, "u")) for key in ("CFA", fp_name, "ra")
            ]
            cfa, fp, ra = (words.get(text, text) for text in texts)
            states.append(
                (
                    int(rule["LOC"], 16),
                    cfa,
                    "same" if fp == "u" else fp,
                    "undefined" if ra == "u" else ra,
                )
            )
        if " CIE" in head:
            initial[head.split()[0]] = states[0][1:] if states else None
        elif match := re.search(r"FDE cie=(\w+) pc=(\w+)\.\.(\w+)", head):
            start, end = int(match[2], 16), int(match[3], 16)
            states = states or [(start, *initial[match[1]])]
            ends = [min(state[0], end) for state in states[1:]] + [end]
            rows += [(s[0], e, *s[1:]) for s, e in zip(states, ends, strict=True) if s[0] < e]
    return merged((hex(start), hex(end), *rules) for start, end, *rules in sorted(rows))


@once
class RealTables(unittest.TestCase):
    def assert_same_rows(self, ours, theirs, least):
        self.assertGreater(len(theirs), least)
        for our_row, their_row in zip(ours, theirs, strict=False):
            self.assertEqual(our_row, their_row)
        self.assertEqual(len(ours), len(theirs))

    def library(self, name):
        if not (LIBRARIES / name).exists():
            self.skipTest(f"{name} is not installed")
        return LIBRARIES / name

    def test_libraries_agree_with_readelf(self):
        need("readelf")
        for name in "libc.so.6", "libstdc++.so.6", "libcrypto.so.3", "ld-linux-x86-64.so.2":
            with self.subTest(name):
                theirs = readelf_rows(self.library(name))
                self.assert_same_rows(our_rows(LIBRARIES / name), theirs, 1000)
                self.assert_same_rows(our_rows(LIBRARIES / name, "--compact"), theirs, 1000)

    @full_only
    def test_libllvm_agrees_with_libdw(self):
        path = self.library("libLLVM-14.so.1")
        theirs = libdw_rows(path)
        self.assert_same_rows(our_rows(path), theirs, 500_000)
        self.assert_same_rows(our_rows(path, "--compact"), theirs, 500_000)

    def test_the_table_of_libllvm_takes_at_most_four_bytes_a_row(self):
        path = self.library("libLLVM-14.so.1")
        (statistics,) = json_lines(unspool("table", path, "--stats", "-f", "jsonl").stdout)
        row_count = int(run(BUILD / "tests/tools/libdw_rows", path, "count").stdout)
        self.assertEqual(statistics["rows"], row_count)
        self.assertLessEqual(statistics["bytes"], 4 * row_count)

    def test_programs_as_they_are_linked_agree_with_readelf(self):
        no_eh_frame = "-g", "-fno-asynchronous-unwind-tables"
        for compiler, flags in [
            ("gcc", ["-static"]),
            ("gcc", [*no_eh_frame, "-gz"]),
            ("gcc", [*no_eh_frame, "-gdwarf64", "-fno-dwarf2-cfi-asm"]),
            ("clang", ["-fuse-ld=lld"]),
        ]:
            with self.subTest(flags):
                program = build("chain.c", "-O2", *flags, compiler=compiler)
                self.assert_same_rows(our_rows(program), readelf_rows(program), 30)

    def test_debug_frame_in_a_separate_zstd_file(self):
        program = build("chain.c", "-O2", "-g", "-fno-asynchronous-unwind-tables")
        folder = scratch()
        run(
            "objcopy",
            "--only-keep-debug",
            "--compress-debug-sections=zstd",
            program,
            folder / "x.debug",
        )
        run("objcopy", "--strip-all", "--add-gnu-debuglink=x.debug", program, "x", cwd=folder)
        self.assert_same_rows(our_rows(folder / "x"), readelf_rows(program), 30)

    def test_text_names_each_function_and_its_range(self):
        program = build("chain.c", "-O2")
        start, size = re.search(r"(\w+) (\w+) T spin\n", run("nm", "-S", program).stdout).groups()
        heading = f"{int(start, 16):#x}..{int(start, 16) + int(size, 16):#x}  .eh_frame  spin\n"
        self.assertIn(heading, unspool("table", program).stdout)
        self.assertTrue(unspool("table", program, "--pc", start).stdout.startswith(heading))
