"""Functions that a linker has folded into one get the name, calls and lines of just one of them."""

import itertools
import re
import unittest

from debug_files import objcopy
from support import PROGRAMS, build, full_only, need, run, scratch
from test_symbols import functions, symbolize

SOURCE = PROGRAMS / "names_folded.cc"
TAG = re.compile(r"(?:_|// )(ant|bee|cat|dog|eel|fox|gnu|hen|ibis|jay|kite|lark|owl)\b")
# These have names that another member's contains.
UNTAGGED = {"parse": "_jay", "update": "_lark"}
NO_CALLS = {"gnu", "hen", "ibis", "jay", "kite", "lark"}


def tags_of(frames, lines):
    texts = [text for frame in frames for text in (frame.function, lines[frame.line])]
    texts = [UNTAGGED.get(text, text) for text in texts]
    return {tag for text in texts for tag in TAG.findall(text)}


@full_only
class Folding(unittest.TestCase):
    def program(self, compiler, linker, *flags):
        need(f"ld.{linker}")
        flags = "-O2", "-g", "-ffunction-sections", *flags
        flags += ("-fno-ipa-icf",) if compiler == "g++" else ()
        second = build(SOURCE.name, "-c", "-DSECOND_UNIT", *flags, compiler=compiler)
        linking = f"-fuse-ld={linker}", "-Wl,--icf=all", "-rdynamic"
        return build(SOURCE.name, second, *flags, *linking, compiler=compiler)

    def assert_unmixed(self, path, reference):
        lines = ["", *SOURCE.read_text().splitlines()]
        bodies = {code for name, code in functions(reference, "-C").items() if TAG.search(name)}
        self.assertIn(len(bodies), (6, 7), "the members were not folded")
        for code in bodies:
            found = symbolize(path, code)
            tags = set().union(*(tags_of(frames, lines) for frames in found))
            self.assertEqual(len(tags), 1, set(map(tuple, found)))
            self.assertTrue(all(frames[-1].function and frames[-1].file for frames in found))
            self.assertEqual(max(map(len, found)), 1 if tags <= NO_CALLS else 2)

    def test_each_compiler_and_linker(self):
        choices = ["g++", "clang++"], ["gold", "lld", "mold"], ["-gdwarf-4", "-gdwarf-5"]
        for compiler, linker, version in itertools.product(*choices):
            with self.subTest(compiler=compiler, linker=linker, version=version):
                path = self.program(compiler, linker, version)
                self.assert_unmixed(path, path)

    def test_an_internal_function_keeps_its_parameters(self):
        """GCC's DWARF has only its bare name, and here a second unit claims its code."""
        need("g++", "ld.gold")
        folder = scratch()
        for unit in "ant", "bee":
            (folder / f"{unit}.cc").write_text(
                f"static int twice(int x) {{ return 2 * x; }} int (*{unit})(int) = twice;"
            )
        flags = "-g", "-shared", "-fPIC", "-ffunction-sections", "-fuse-ld=gold", "-Wl,--icf=all"
        run("g++", *flags, "ant.cc", "bee.cc", "-o", "library", cwd=folder)
        found = symbolize(folder / "library", functions(folder / "library", "-C")["twice(int)"])
        self.assertEqual({frames[-1].function for frames in found}, {"twice(int)"})

    def test_with_only_some_of_the_symbols(self):
        path = self.program("clang++", "lld", "-gdwarf-5")
        for kept in "a_owl", "index_ant", "longer_name_bee":
            options = "--strip-all", "--keep-section=.debug_*", "-R.dynsym", f"--keep-symbol={kept}"
            self.assert_unmixed(objcopy(path, *options), path)
