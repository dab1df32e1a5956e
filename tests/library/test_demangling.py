"""Every language that libiberty knows, by what its source says or as c++filt prints it."""

import unittest

from debug_files import objcopy
from support import PROGRAMS, build, full_only, need, run, scratch
from test_symbols import code_of, functions, names, program, symbolize


def chains(path, *options):
    found = symbolize(path, code_of(path), *options)
    return {tuple(frame.function for frame in frames) for frames in found}


def shown(symbol):
    renamed = objcopy(program(), f"--redefine-sym=main={symbol}")
    return names(renamed, [functions(program())["main"].start])[0]


def filtered(symbol, *options):
    need("c++filt")
    text = run("c++filt", *options, symbol).stdout.strip()
    assert text != symbol
    return text


class Demangling(unittest.TestCase):
    @full_only
    def test_d(self):
        path = build("names_d.d", "-O2", "-g", "-shared", "-fPIC", "-fno-druntime", compiler="gdc")
        self.assertIn(("shop.cart.Cart.put(int)", "shop.cart.fill(int)"), chains(path))

    @full_only
    def test_ada_beside_c(self):
        need("gnatmake")
        folder = scratch()
        (folder / "helper.c").write_text("void written__in_c(void) {}\n")
        run("gcc", "-g", "-c", "helper.c", cwd=folder)
        run("gnatmake", "-O1", "-g", PROGRAMS / "names_ada.adb", "-largs", "helper.o", cwd=folder)
        found = chains(folder / "names_ada")
        self.assertLessEqual(
            {("names_ada.shop.put", "names_ada.shop.fill"), ("names_ada",), ("written__in_c",)},
            found,
        )
        self.assertIn(("names_ada.shop.fill",), chains(folder / "names_ada", "-n"))

    def test_c_that_looks_like_ada_or_d(self):
        for symbol in "bpf_map__fd", "_ada_check", "_DYNAMIC_lookup":
            self.assertEqual(shown(symbol), symbol)

    def test_a_part_of_a_d_function(self):
        symbol = "_D4shop4cart4fillFiZv"
        readable = filtered(symbol, "--format=dlang")
        self.assertEqual(shown(f"{symbol}.part.0"), f"{readable} [clone .part.0]")

    def test_java(self):
        symbol = "_ZN4java4lang6Object6equalsEJbPS1_"
        self.assertEqual(shown(symbol), filtered(symbol, "--format=java"))

    def test_cxx_that_is_too_long_for_cxxfilt_by_default(self):
        symbol = "_Z1fI" + "".join(f"N5space6Box{n:03}IiEE" for n in range(400)) + "EvRT_"
        self.assertEqual(shown(symbol), filtered(symbol, "--no-recurse-limit"))

    def test_deep_names_take_no_more_stack_than_there_is(self):
        for symbol in "_Z1f" + "P" * 16000 + "i", "_D1fF" + "P" * 16000 + "i", "_Z1f" + "P" * 10**5:
            self.assertEqual(shown(symbol), symbol)

    def test_d_that_expands_without_bound_stays_mangled(self):
        # Each associative array has the type before it as its key and its value.
        symbol = "_D1fFHiiHQeQg" + "HQgQi" * 60 + "Zv"
        self.assertEqual(shown(symbol), symbol)
        short = "_D1fFHiiHQeQg" + "HQgQi" * 2 + "Zv"
        self.assertEqual(shown(short), filtered(short, "--format=dlang"))
