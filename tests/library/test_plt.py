"""The PLT stubs of each linker: their names, and the stack at each of their instructions."""

import functools
import os
import re
import shutil
import struct
import unittest

from perf_builder import CONTEXT_USER, PerfData, words
from support import (
    addresses,
    build,
    full_only,
    functions,
    need,
    once,
    report,
    run,
    scratch,
    unspool,
    write,
)

X86_64, I386 = "x86_64-linux-gnu", "i686-linux-gnu"
AARCH64, ARM = "aarch64-linux-gnu", "arm-linux-gnueabihf"
COMMON = {"lazy": (), "now": ("-Wl,-z,now",), "fixed": ("-no-pie",), "static": ("-static",)}
RETPOLINE = "-Wl,-z,retpolineplt"
X86 = {
    ("bfd", "ibt"): ("-Wl,-z,ibtplt",),
    ("lld", "ibt"): ("-Wl,-z,force-ibt",),
    ("lld", "retpoline"): (RETPOLINE,),
    ("lld", "retpoline now"): (RETPOLINE, "-Wl,-z,now"),
    ("lld", "retpoline fixed"): (RETPOLINE, "-no-pie"),
}
SPECIAL = {
    X86_64: X86,
    I386: X86,
    AARCH64: {
        (linker, name): ("-no-pie", *(f"-Wl,-z,{option}" for option in name.split()))
        for linker in ("bfd", "lld")
        for name in ("force-bti", "pac-plt", "force-bti pac-plt")
    },
    ARM: {
        ("bfd", "long"): ("-Wl,--long-plt",),
        ("gold", "long"): ("-Wl,--long-plt",),
        ("lld", "far"): ("-Wl,--section-start=.got.plt=0x20000000",),
    },
}
BASE = 0x40000000


@functools.cache
def linker_option(linker):
    if linker in ("bfd", "gold"):
        return f"-fuse-ld={linker}"
    need(f"ld.{linker}")
    folder = scratch()
    os.symlink(shutil.which(f"ld.{linker}"), folder / "ld")
    return f"-B{folder}"


def programs(target):
    linkers = "bfd", "gold", "lld", "mold"
    layouts = {(linker, name): flags for linker in linkers for name, flags in COMMON.items()}
    for (linker, name), flags in (layouts | SPECIAL[target]).items():
        options = "-O1", "-fPIC", "-funwind-tables", linker_option(linker), *flags
        yield f"{linker} {name}", build("names_plt.c", *options, compiler=f"{target}-gcc")


class Program:
    """What objdump says of a program."""

    def __init__(self, target, path):
        self.path = path
        sections = [f"-j{name}" for name in (".plt", ".plt.sec", ".plt.got", ".iplt")]
        self.stubs = self.instructions(run(f"{target}-objdump", "-d", *sections, path).stdout)
        main = self.instructions(run(f"{target}-objdump", "--disassemble=main", path).stdout)
        following = dict(zip(main, list(main)[1:], strict=False))
        calls = {at: re.match(r"(?:call|blx?)\s+(\w+) <", text) for at, text in main.items()}
        # Each is a stub's address and the return address.
        self.calls = [(int(m[1], 16), following.get(at)) for at, m in calls.items() if m]
        self.calls = [call for call in self.calls if call[0] in self.stubs]
        headers = run("readelf", "-lW", path).stdout
        loads = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+) \w+ R E", headers)
        self.segments = [[int(number, 16) for number in load] for load in loads]

    @staticmethod
    def instructions(listing):
        return {
            int(at, 16): text for at, text in re.findall(r"^ *(\w+):\t.*?\t(.*)", listing, re.M)
        }

    def run_of(self, start):
        """The instructions from there to the first jump or call."""
        found = []
        for address, text in self.stubs.items():
            if address >= start:
                found.append(address)
                if re.match(r"(bnd )?jmp|call|br\s|ldr\s+pc", text):
                    break
        return found

    def perf_data(self, **options):
        data = PerfData(**options)
        for offset, address, size in self.segments:
            data.mmap(self.path, BASE + address, size, offset)
        return data


@full_only
@once
class Names(unittest.TestCase):
    def check(self, target, machine):
        for layout, path in programs(target):
            with self.subTest(layout):
                program = Program(target, path)
                data, expected = program.perf_data(mask=0, machine=machine), []
                called = ["chosen"] if "static" in layout else ["getenv", "free", "puts", "chosen"]
                for (stub, _), name in zip(program.calls[-len(called) :], called, strict=True):
                    for address in program.run_of(stub):
                        data.sample(chain=[CONTEXT_USER, BASE + address])
                        expected.append(f"{name}@plt")
                found = [functions(s)[0] for s in report(write("perf.data", data.file()))]
                self.assertEqual(found, expected)

    def test_x86_64(self):
        self.check(X86_64, "x86_64")

    def test_i386(self):
        self.check(I386, "i686")

    def test_aarch64(self):
        self.check(AARCH64, "aarch64")

    def test_arm(self):
        self.check(ARM, "armv7l")

    def test_the_header_and_the_trampoline_for_tls_are_no_stubs(self):
        flags = "-shared", "-fPIC", "-O1", "-DWITH_TLS", "-mtls-dialect=desc"
        program = Program(AARCH64, build("names_plt.c", *flags, compiler=f"{AARCH64}-gcc"))
        data = program.perf_data(mask=0, machine="aarch64")
        starts = [at for at, text in program.stubs.items() if text.startswith("stp")]
        self.assertEqual(len(starts), 2)
        for address in (address for start in starts for address in program.run_of(start)):
            data.sample(chain=[CONTEXT_USER, BASE + address])
        self.assertEqual({functions(s)[0] for s in report(write("perf.data", data.file()))}, {None})


@full_only
@once
class Stacks(unittest.TestCase):
    def test_x86(self):
        for target in X86_64, I386:
            for layout, path in programs(target):
                with self.subTest(f"{target} {layout}"):
                    done = unspool(
                        "verify", "--start", "main", "--steps", "4000", "--", path, status=None
                    )
                    self.assertRegex(done.stdout, r"\nsample +\d+ exact .* 0 short, 0 wrong")

    def check_by_hand(self, target, machine, names, link, pushed):
        """The caller is in the link register. The header pushes that, and may change it."""
        for layout, path in programs(target):
            with self.subTest(layout):
                program = Program(target, path)
                mask = 2 ** len(names) - 1
                data, expected = program.perf_data(mask=mask, machine=machine, names=names), []
                caller = BASE + program.calls[-1][1] | (target == ARM)
                header = [at for at, text in program.stubs.items() if re.match("stp|push", text)]
                states = [(at, False) for stub, _ in program.calls for at in program.run_of(stub)]
                states += [(at, at > start) for start in header for at in program.run_of(start)]
                for address, has_pushed in states:
                    stack = (pushed(caller) if has_pushed else b"") + bytes(256)
                    link_value = 0xBAD0 if has_pushed and target == ARM else caller
                    registers = {"ip": BASE + address, "sp": 0x7E000000, link: link_value}
                    stack = stack.ljust(-(-len(stack) // 8) * 8, b"\0")
                    data.sample(stack, abi=1 if target == ARM else 2, **registers)
                    expected.append([BASE + address, caller & ~1])
                samples = report(write("perf.data", data.file()))
                self.assertEqual([[a & ~1 for a in addresses(s)[:2]] for s in samples], expected)

    def test_aarch64(self):
        names = [f"x{number}" for number in range(31)] + ["sp", "ip"]
        self.check_by_hand(AARCH64, "aarch64", names, "x30", lambda caller: words(0, caller))

    def test_arm(self):
        names = [f"r{number}" for number in range(13)] + ["sp", "lr", "ip"]
        self.check_by_hand(ARM, "armv7l", names, "lr", struct.Struct("<I").pack)
