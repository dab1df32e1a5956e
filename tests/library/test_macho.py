"""Mach-O: tables against LLVM's tools and frames known by construction, walks against a shadow."""

import bisect
import ctypes
import itertools
import random
import re
import shutil
import struct
import unittest

from macho import (
    ARCHITECTURES,
    FRAME_POINTERS,
    library,
    link,
    loader_arguments,
    sections,
    symbols,
    universal,
)
from support import (
    BUILD,
    ROOT,
    build,
    full_only,
    json_lines,
    need,
    once,
    run,
    scratch,
    unspool,
    write,
)
from test_real_tables import merged, our_rows


def row_at(path, address, *options):
    (row,) = json_lines(
        unspool("table", path, "-f", "jsonl", "--pc", hex(address), *options).stdout
    )
    return row["cfa"], row["fp"], row["ra"]


def body_rows(path):
    """By the name of their function."""
    rows = json_lines(unspool("table", path, "-f", "jsonl").stdout)
    starts = {int(row["start"], 16): (row["cfa"], row["fp"], row["ra"]) for row in rows}
    return {name: starts.get(address) for name, address in symbols(path).items()}


def frameless(name, pushes, room):
    lines = [f"push %{name}\n.cfi_def_cfa_offset {16 + 8 * i}" for i, name in enumerate(pushes)]
    lines += [f"sub ${room}, %rsp\n.cfi_def_cfa_offset {8 + 8 * len(pushes) + room}"]
    lines += [f".cfi_offset %{pushes[i]}, {-16 - 8 * i}" for i in reversed(range(len(pushes)))]
    return (
        f".globl _{name}\n_{name}:\n.cfi_startproc\n" + "\n".join(lines) + "\nud2\n.cfi_endproc\n"
    )


class CompactUnwind(unittest.TestCase):
    def test_every_order_of_pushes_on_both_kinds_of_page(self):
        registers = "rbx", "r12", "r13", "r14", "r15", "rbp"
        orders = [order for n in range(1, 7) for order in itertools.permutations(registers, n)]
        # A run of one encoding among others makes for compressed pages.
        orders += [orders[i % 2] for i in range(1500)]
        shapes = {f"f{i}": (order, 4096 if i % 5 == 0 else 64) for i, order in enumerate(orders)}
        text = "".join(frameless(name, *shape) for name, shape in shapes.items())
        path = link("x86_64", [write("orders.s", f"{text}.subsections_via_symbols\n".encode())])
        start, size = sections(path)["__unwind_info"]
        section = path.read_bytes()[start : start + size]
        at, count = struct.unpack_from("<II", section, 20)
        pages = [struct.unpack_from("<I", section, at + 12 * i + 4)[0] for i in range(count - 1)]
        self.assertEqual({section[page] for page in pages}, {2, 3})
        self.assertNotIn(
            "__eh_frame", {name for name, (_, size) in sections(path).items() if size > 64}
        )
        expected = {
            name: (
                f"rsp+{8 + 8 * len(pushes) + room}",
                f"cfa-{16 + 8 * pushes.index('rbp')}" if "rbp" in pushes else "same",
                "cfa-8",
            )
            for name, (pushes, room) in shapes.items()
        }
        self.assertEqual(body_rows(path), expected)

    def test_frame_pointers_and_the_escape_to_dwarf(self):
        for arch, cfa, dwarf in ("x86_64", "rbp+16", "rsp+8"), ("arm64", "x29+16", "sp+0"):
            rows = body_rows(library(arch, FRAME_POINTERS[0]))
            self.assertEqual(rows["dynamic"], (cfa, "cfa-16", "cfa-8"))
            self.assertEqual(rows["described_by_dwarf"][0], dwarf)
            self.assertIsNone(rows["unrecorded_caller"])

    def test_analysis_adds_what_the_encodings_leave_out(self):
        for arch, bare in (
            ("x86_64", ("rsp+8", "same", "cfa-8")),
            ("arm64", ("sp+0", "same", "x30")),
        ):
            path = library(arch, FRAME_POINTERS[0])
            places = [symbols(path)[name] for name in ("dynamic", "unrecorded_leaf")]
            for address in *places, sections(path)["__stubs"][0]:
                self.assertEqual(row_at(path, address, "--analyse"), bare, (arch, hex(address)))

    def test_headers_are_not_analysed(self):
        for arch in ARCHITECTURES:
            rows = json_lines(unspool("table", library(arch), "--analyse", "-f", "jsonl").stdout)
            self.assertEqual(int(rows[0]["start"], 16), sections(library(arch))["__text"][0])

    def test_functions_are_named(self):
        path = library("arm64")
        self.assertRegex(
            unspool("table", path).stdout, rf"{symbols(path)['hidden']:#x}\.\.\w+  \S+  hidden\n"
        )


class Universal(unittest.TestCase):
    def test_each_part(self):
        for arch in ARCHITECTURES:
            self.assertEqual(our_rows(universal(), "--arch", arch), our_rows(library(arch)))

    def test_the_part_must_be_named(self):
        self.assertRegex(unspool("table", universal(), status=2).stderr, "universal.*--arch")
        said = unspool("table", universal(), "--arch", "i386", status=2).stderr
        self.assertIn("no part for i386", said)


class BadInput(unittest.TestCase):
    def table(self, image, status):
        return unspool("table", write("bad.dylib", image), "--analyse", status=status, timeout=20)

    def changed(self, arch, at, new):
        image = bytearray(library(arch).read_bytes())
        image[at : at + len(new)] = new
        return image

    def test_load_commands(self):
        for at, value in (16, 1000), (20, 1 << 30), (36, 0), (36, 1 << 30), (32 + 64, 1000):
            said = self.table(self.changed("x86_64", at, struct.pack("<I", value)), 2).stderr
            self.assertRegex(said, r"load command \d+ is damaged")

    def test_a_segment_beyond_the_file(self):
        image = self.changed("arm64", 32 + 40, struct.pack("<Q", 1 << 40))
        self.assertIn("cut short", self.table(image, None).stderr)

    def test_other_machines(self):
        self.assertIn("neither", self.table(self.changed("arm64", 4, b"\x12\0\0\0"), 2).stderr)
        self.assertIn("not an ELF file", self.table(b"\xca\xfe\xba\xbe\0\0\0\x3d" * 9, 2).stderr)

    def test_damaged_compact_unwind_leaves_the_rest(self):
        start, _ = sections(library("x86_64"))["__unwind_info"]
        for at, cause in (0, "version is unknown"), (20, "points outside"):
            done = self.table(self.changed("x86_64", start + at, b"\xff\xff"), 1)
            self.assertIn(cause, done.stderr)
            self.assertIn("described_by_dwarf", done.stdout)

    def test_an_entry_that_fdes_cut_into_many_parts(self):
        """To analyse all of it for each part would take time as the square of its size."""
        by_dwarf = ".cfi_startproc\n.cfi_escape 0\nret\n.cfi_endproc\n.skip 255, 0xcc\n"
        text = frameless("first", ["rbx"], 64) + "".join(f"_f{i}:\n{by_dwarf}" for i in range(200))
        path = link("x86_64", [write("parts.s", f"{text}.subsections_via_symbols\n".encode())])
        self.table(path.read_bytes(), 0)
        image = bytearray(path.read_bytes())
        start, _ = sections(path)["__unwind_info"]
        index = start + struct.unpack_from("<I", image, start + 20)[0]
        page = start + struct.unpack_from("<I", image, index + 4)[0]
        struct.pack_into("<H", image, page + 6, 1)  # its first entry now holds to the end
        function_starts = image.index(struct.pack("<II", 0x26, 16))
        struct.pack_into("<I", image, function_starts + 12, 0)
        self.assertIn("share the same unwind information", self.table(image, 1).stderr)

    def test_an_empty_section_a_lone_terminator_and_a_lone_cie(self):
        image = library("x86_64").read_bytes()
        start, _ = sections(library("x86_64"))["__eh_frame"]
        size_at = image.index(b"__eh_frame") + 40
        for size, first in (0, b""), (4, bytes(4)), (4 + image[start], b""):
            changed = self.changed("x86_64", size_at, struct.pack("<Q", size))
            changed[start : start + len(first)] = first
            self.assertNotIn("eh_frame", self.table(changed, 0).stdout)

    def test_random_damage_and_every_kind_of_cut(self):
        chance = random.Random(7)
        for path in library("x86_64"), library("arm64"), universal():
            image = path.read_bytes()
            busy = [at for at, byte in enumerate(image) if byte]
            for attempt in range(60):
                changed = bytearray(image if attempt % 4 else image[: chance.choice(busy)])
                for at in (at for at in chance.sample(busy, 12) if at < len(changed)):
                    changed[at] = chance.choice((0, 1, 0x7F, 0xFF, chance.randrange(256)))
                arch = ["--arch", "arm64"] if path == universal() else []
                done = unspool(
                    "table", write("bad", changed), "--analyse", *arch, status=None, timeout=20
                )
                self.assertIn(done.returncode, (0, 1, 2), done.stderr)
                self.assertNotIn("Sanitizer", done.stderr)


class Steps(unittest.TestCase):
    def assert_exact(self, findings):
        (module,) = (
            f for f in findings if f["type"] == "module" and f["module"].endswith(".dylib")
        )
        self.assertGreater(module["instructions"], 300)
        for view in "live", "sample":
            self.assertGreaterEqual(module[view]["exact"], 0.999 * module["instructions"], findings)
        stepped = {finding.get("function") for finding in findings}
        self.assertLessEqual({"unrecorded_caller", "described_by_dwarf", "large"}, stepped)

    def test_x86_64(self):
        loader = build("macho/loader.c", "-O2")
        for flags in itertools.product(FRAME_POINTERS, ("-O0", "-O2", "-Os")):
            with self.subTest(flags):
                path = library("x86_64", *flags)
                command = "--start", "main", "--", loader, path, *loader_arguments(path)
                self.assert_exact(
                    json_lines(unspool("verify", "-f", "jsonl", *command, status=None).stdout)
                )

    @once
    @full_only
    def test_arm64(self):
        built = ROOT / "build-arm64/unspool"
        if not built.exists():
            self.skipTest("needs scripts/build-arm64")
        folder = scratch()
        shutil.copy(built, folder)
        shutil.copy(build("macho/loader.c", "-O2", compiler="aarch64-linux-gnu-gcc"), folder)
        script = "cp *.dylib /tmp"
        for i, flag in enumerate(FRAME_POINTERS):
            path = shutil.copy(library("arm64", flag), folder / f"{i}.dylib")
            command = f"./loader /tmp/{i}.dylib {' '.join(loader_arguments(path))}"
            script += f"\n./unspool verify -f jsonl --start main -- {command} >{i}.jsonl || true"
        run("env", "ARCH=arm64", "TIMEOUT=200", ROOT / "scripts/guest", folder, script)
        for i, flag in enumerate(FRAME_POINTERS):
            with self.subTest(flag):
                self.assert_exact(json_lines((folder / f"{i}.jsonl").read_text()))


def saved_in(rules):
    """Where the frame pointer and the return address are, in the words of `table`."""
    saved = {
        name: f"cfa{offset}" if offset else "expr"
        for name, offset in re.findall(r"(\w+)=\[(?:CFA([-+]\d+)|DW_OP)", rules)
    }
    return saved.get("RBP", saved.get("W29", "same")), saved.get("RIP", saved.get("W30", "x30"))


def dwarfdump_rows(path):
    """With the extent of each FDE."""
    rows, extents = [], []
    for record in re.split(r"\n(?=\w{8} )", run("llvm-dwarfdump-16", "--eh-frame", path).stdout):
        if not (match := re.search(r"FDE cie=\w+ pc=(\w+)\.\.\.(\w+)", record)):
            continue
        end = int(match[2], 16)
        extents.append((int(match[1], 16), end))
        states = re.findall(r"0x(\w+): CFA=([^:\n]+)(.*)", record)
        starts = [int(state[0], 16) for state in states]
        for start, stop, (_, _, rules), known in zip(
            starts, [*starts[1:], end], states, cfas_in(record, states), strict=True
        ):
            if start < min(stop, end):
                rows.append((start, min(stop, end), known, *saved_in(rules)))
    return merged((hex(start), hex(end), *rules) for start, end, *rules in sorted(rows)), extents


def cfas_in(record, states):
    """The CFA of each row: as printed, unless a state is restored, where LLVM 16 forgets it."""
    printed = [re.fullmatch(r"(\w+)([-+]\d+)?", state[1].strip()) for state in states]
    steps = re.split(r"DW_CFA_advance_loc.*", record)
    base, offset, remembered, found = None, None, [], []
    for step, shown in zip(steps, printed, strict=False):
        if base is None:
            base, offset = ("RSP", 8) if "RIP" in record else ("WSP", 0)
        for operation, operands in re.findall(r"DW_CFA_(\w+):(.*)", step):
            words = operands.split()
            if operation == "remember_state":
                remembered.append((base, offset))
            elif operation == "restore_state":
                base, offset = remembered.pop()
            elif operation.startswith("def_cfa"):
                base = (
                    "expr"
                    if "expression" in operation
                    else base
                    if "offset" in operation
                    else words[0]
                )
                offset = int(words[-1]) if operation in ("def_cfa", "def_cfa_offset") else offset
        if "restore_state" not in record:
            base, offset = (shown[1], int(shown[2] or 0)) if shown else ("expr", 0)
        name = re.sub(r"^w(?=\d)", "x", base.lower()).replace("wsp", "sp")
        found.append(name if base == "expr" else f"{name}{offset:+}")
    return found


@full_only
class RealLibraries(unittest.TestCase):
    def test_every_row_of_an_fde(self):
        need("llvm-dwarfdump-16")
        names = "libgfortran.5.dylib", "libgcc_s.1.1.dylib", "libc++.1.0.dylib"
        for platform, name in itertools.product(("osx-64", "osx-arm64"), names):
            with self.subTest(f"{platform} {name}"):
                path = ROOT / "build-tools" / platform / "lib" / name
                if not path.exists():
                    self.skipTest(f"{path} is not installed")
                theirs, extents = dwarfdump_rows(path)
                starts = sorted(extents)
                rows = json_lines(unspool("table", path, "-f", "jsonl").stdout)
                self.assertGreater(len(rows), 100)
                ours = merged(
                    (row["start"], row["end"], row["cfa"], row["fp"], row["ra"])
                    for row in rows
                    if (i := bisect.bisect(starts, (int(row["start"], 16), 1 << 64)))
                    and int(row["start"], 16) < starts[i - 1][1]
                )
                self.assertEqual(
                    [pair for pair in itertools.zip_longest(ours, theirs) if pair[0] != pair[1]][
                        :3
                    ],
                    [],
                )


@once
class Library(unittest.TestCase):
    def load(self, library_file, machine):
        """The status, and then the module's machine and build id."""
        cache, module = ctypes.c_void_p(), ctypes.c_void_p()
        library_file.usp_cache_create(None, ctypes.byref(cache))
        options = (ctypes.c_uint64 * 5)(40, 0, 0, 0, machine)
        status = library_file.usp_cache_load_file(
            cache, bytes(universal()), options, ctypes.byref(module)
        )
        info = (ctypes.c_uint64 * 6)(48)
        library_file.usp_module_describe(module, info)
        found = status, info[5] & 0xFFFF, ctypes.string_at(info[3], info[4]).hex()
        library_file.usp_cache_destroy(cache)
        return found

    def test_the_machine_picks_the_part_and_its_uuid_is_the_build_id(self):
        ours = ctypes.CDLL(str(BUILD / "libunspool.so"))
        for arch, machine in ("x86_64", 62), ("arm64", 183):
            uuid = run("llvm-dwarfdump-16", "--uuid", library(arch)).stdout.split()[1]
            self.assertEqual(self.load(ours, machine), (0, machine, uuid.replace("-", "").lower()))
        self.assertNotEqual(self.load(ours, 0)[0], 0)

    def test_a_walk_goes_through_a_module(self):
        ours = f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lunspool"
        loader = build("macho/loader.c", "-O2", "-D_GNU_SOURCE", "-DWALK", *ours)
        for flag in FRAME_POINTERS:
            path = library("x86_64", flag)
            *offsets, stop = (
                run(loader, path, *loader_arguments(path)).stdout.split("\n")[0].split()
            )
            starts = sorted((address, name) for name, address in symbols(path).items())
            names = [starts[bisect.bisect(starts, (int(at, 16), "")) - 1][1] for at in offsets]
            self.assertEqual((names, stop), (["switches", "start"], "root"))
