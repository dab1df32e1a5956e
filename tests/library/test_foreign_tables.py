"""The rows and stubs of i386, aarch64 and arm files, against binutils."""

import bisect
import random
import re
import unittest
from pathlib import Path

from support import build, full_only, once, run, scratch, unspool, write
from test_real_tables import our_rows, readelf_rows
from test_symbols import names

I386, AARCH64, ARM = "i686-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf"


def libc(triple):
    path = Path(f"/usr/{triple}/lib/libc.so.6")
    if not path.exists():
        raise unittest.SkipTest(f"{path} is not installed")
    return path


def codecs(triple, *flags):
    flags += "-O2", "-shared", "-fPIC", "-idirafter", "/usr/include", "-DSTBI_NO_SIMD"
    return build("corpus/images.c", *flags, compiler=f"{triple}-gcc")


def exidx_rows(path):
    """Each entry's address, CFA and return address, from readelf's account of its instructions."""
    for entry in re.split(r"\n(?=0x)", run("readelf", "-u", path).stdout)[1:]:
        base, offset, slots = "sp", 0, {}
        for step in re.findall(r"^  (?:0x\w\w )+ *(.*)", entry, re.MULTILINE):
            if match := re.fullmatch(r"vsp = vsp ([-+]) (\d+)", step):
                offset += int(match[1] + match[2])
            elif match := re.fullmatch(r"vsp = (r\d+)", step):
                base, offset = match[1], 0
            elif match := re.fullmatch(r"pop \{D(\d+)(?:-D(\d+))?\}", step):
                offset += 8 * (int(match[2] or match[1]) - int(match[1]) + 1)
            for name in re.findall(r"r\d+", step) if step.startswith("pop") else ():
                slots[name], offset = offset, offset + 4
        slot = slots.get("r15", slots.get("r14"))
        if "finish" in entry or slots:
            ra = "lr" if slot is None else f"cfa{slot - offset:+}"
            yield int(entry.split()[0].rstrip(":"), 16), f"{base}{offset:+}", ra


class Rows:
    def __init__(self, rows):
        self.rows = [(int(start, 16), int(end, 16), rules) for start, end, rules in rows]
        self.starts = [row[0] for row in self.rows]

    def at(self, address):
        _, end, rules = self.rows[bisect.bisect_right(self.starts, address) - 1]
        return rules if self.starts[0] <= address < end else None


@once
class Recorded(unittest.TestCase):
    def assert_as_readelf(self, path, fp_name, least):
        theirs = readelf_rows(path, fp_name)
        # readelf does not tell an undefined link register from one that is untouched.
        ours = Rows(our_rows(path))
        self.assertGreater(len(theirs), least)
        for start, end, (cfa, fp, ra) in theirs:
            for address in int(start, 16), int(end, 16) - 1:
                our_cfa, our_fp, our_ra = ours.at(address)
                self.assertEqual((our_cfa, our_fp), (cfa.replace("r13", "sp"), fp), start)
                unsaid = {"undefined", "x30", "x15", "lr"}
                self.assertIn(our_ra, unsaid if ra in ("undefined", "same") else {ra}, start)
        self.assertEqual(our_rows(path, "--compact"), our_rows(path))

    def test_i386(self):
        self.assert_as_readelf(libc(I386), "ebp", 50_000)

    def test_aarch64(self):
        self.assert_as_readelf(libc(AARCH64), "x29", 10_000)

    @full_only
    def test_arms_debug_frame(self):
        self.assert_as_readelf(codecs(ARM, "-g"), "r11", 500)

    def test_exidx(self):
        for path in libc(ARM), libc(ARM).with_name("libstdc++.so.6"):
            ours, theirs = Rows(our_rows(path)), list(exidx_rows(path))
            self.assertGreater(len(theirs), 500)
            for address, cfa, ra in theirs:
                self.assertEqual(ours.at(address)[::2], [cfa, ra], hex(address))

    def test_a_damaged_exidx_costs_only_its_entries(self):
        path = codecs(ARM, "-funwind-tables")
        listing = run("readelf", "-SW", path).stdout
        start, size = (
            int(n, 16) for n in re.search(r"ARM_EXIDX +\w+ (\w+) (\w+)", listing).groups()
        )
        whole, generator = len(our_rows(path)), random.Random(4)
        for _ in range(40):
            image = bytearray(path.read_bytes())
            at = start + generator.randrange(0, size, 8) + 4
            image[at : at + 4] = generator.randbytes(4)
            done = unspool("table", write("damaged.so", image), "-f", "jsonl", status=None)
            self.assertIn(done.returncode, (0, 1), done.stderr)
            self.assertGreaterEqual(done.stdout.count("\n"), whole - 1)


@full_only
class Derived(unittest.TestCase):
    """The compiler's own CFI is the truth for what is read from a copy that has none."""

    def assert_derived_as_recorded(self, triple, *flags):
        path, bare = (
            codecs(triple, "-g", "-fno-asynchronous-unwind-tables", *flags),
            scratch() / "x",
        )
        run(f"{triple}-objcopy", "--strip-all", "-R", ".eh_frame*", path, bare)
        ours, truth = Rows(our_rows(bare, "--analyse")), readelf_rows(path, "none")
        alike = 0
        for start, _, (cfa, _, _) in truth:
            derived = (ours.at(int(start, 16)) or ["none+0"])[0]
            bases = [re.split("[-+]", text)[0] for text in (derived, cfa.replace("r13", "sp"))]
            # Where it measures from the other register, verify is the judge.
            alike += derived == cfa.replace("r13", "sp") or "none" != bases[0] != bases[1]
        self.assertGreater(len(truth), 400)
        self.assertGreater(alike, 0.99 * len(truth))

    def test_i386(self):
        self.assert_derived_as_recorded(I386)

    def test_aarch64(self):
        self.assert_derived_as_recorded(AARCH64, "-fomit-frame-pointer", "-fno-unwind-tables")

    def test_thumb(self):
        self.assert_derived_as_recorded(ARM)

    def test_any_bytes_can_be_analysed(self):
        generator = random.Random(4)
        for triple in I386, AARCH64, ARM:
            noise = write("noise", generator.randbytes(40_000))
            source = write("noise.s", f'.text\n.incbin "{noise}"\n'.encode())
            run(f"{triple}-gcc", "-shared", "-nostdlib", source, "-o", noise.with_suffix(".so"))
            done = unspool("table", "--analyse", noise.with_suffix(".so"), status=None)
            self.assertIn(done.returncode, (0, 2), done.stderr)


class Stubs(unittest.TestCase):
    def test_they_are_named_as_objdump_names_them(self):
        for triple, *flags in (
            (I386,),
            (I386, "-no-pie"),
            (I386, "-fcf-protection", "-Wl,-z,ibtplt"),
            (AARCH64,),
            (AARCH64, "-no-pie", "-Wl,-z,force-bti"),
            (ARM,),
        ):
            with self.subTest(triple=triple, flags=flags):
                path = build("chain.c", "-O2", *flags, compiler=f"{triple}-gcc")
                listing = run(f"{triple}-objdump", "-d", path).stdout
                stubs = re.findall(r"^(\w+) <(\w+@plt)>:", listing, re.MULTILINE)
                self.assertGreater(len(stubs), 10)
                found = names(path, [int(address, 16) + 4 for address, _ in stubs])
                self.assertEqual(found, [name for _, name in stubs])
