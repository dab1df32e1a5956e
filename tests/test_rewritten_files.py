"""One build id does not mean one file: tools that rewrite a binary keep its id."""

import functools
import gzip
import lzma
import os
import shutil
import unittest
from pathlib import Path

from chains import START
from sources import ENGINES, callers_of_work, core_of, core_stacks, perf_data, record, recorded
from support import (
    BUILD,
    build,
    enough,
    full_only,
    need,
    report,
    run,
    scratch,
    statistical,
    unspool,
    write,
)
from wire import fields_of

ID = "1234" * 10
FIXED_ID = f"-Wl,--build-id=0x{ID}"
LONG_PATH = "/long" * 2000


def program(*flags):
    return build("chain.c", "-O2", "-g", "-no-pie", FIXED_ID, *flags)


def rebuilt():
    """Its code is a little longer, and on the same pages."""
    return program("-falign-functions=64")


def rebuilt_larger():
    return program("-falign-functions=4096")


def rewritten(original, *command):
    """A copy that the command has changed in place."""
    need(command[0])
    copy = Path(shutil.copy(original, scratch()))
    run(*command, copy)
    return copy


@functools.cache
def patched():
    """Its code has the same addresses, but other offsets."""
    return rewritten(program(), "patchelf", "--set-rpath", LONG_PATH)


@functools.cache
def stripped(original):
    return rewritten(original, "strip")


def sysroot(files):
    """It has the machine's libraries, and `files`: for each path, what is to be there."""
    root = scratch()
    libraries = [word for word in run("ldd", program()).stdout.split() if word.startswith("/")]
    for path, source in {**{os.path.realpath(path): path for path in libraries}, **files}.items():
        place = root / str(path).lstrip("/")
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, place)
    return root


def debug_file(original):
    return rewritten(original, "objcopy", "--only-keep-debug")


def assembly(name, sizes, has_fdes=True):
    """A function with parts of these sizes."""
    part = ".cfi_startproc; .skip {}; .cfi_endproc" if has_fdes else ".skip {}"
    body = "; ".join(map(part.format, sizes))
    return f".type {name}, @function; {name}: {body}; .size {name}, . - {name}"


def assembled(functions):
    source = write("functions.s", "\n".join([*functions, ""]).encode())
    return build(source, "-shared", "-nostdlib", "-Wl,-z,noexecstack", FIXED_ID)


def first_of(samples):
    """The callers of work() in the first sample that has some; None if work() has no name."""
    return next(iter(callers_of_work(samples)), None)


WHOLE = tuple(START), "root"


@full_only
class DebugFiles(unittest.TestCase):
    def name_of_work(self, binary, root, named=None, symbol="work"):
        """What the address of work() is called in `binary`, which is put at /program in `root`."""
        shutil.copy(binary, root / "program")
        lines = run("nm", named or program()).stdout.splitlines()
        (line,) = (line for line in lines if line.endswith(f" {symbol}"))
        symbolize = BUILD / "tests" / "tools" / "symbolize"
        return run(symbolize, "-r", root, "/program", input=line.split()[0] + "\n").stdout.split(
            "\t"
        )[0]

    def by_id(self, binary, original, *wanted):
        place = f"/usr/lib/debug/.build-id/{ID[:2]}/{ID[2:]}.debug"
        return self.name_of_work(binary, sysroot({place: debug_file(original)}), *wanted).strip()

    def test_a_copy_with_the_same_code_at_the_same_addresses_keeps_its_names(self):
        for tool in (
            ["strip"],
            ["eu-strip"],
            ["llvm-strip", "--strip-sections"],
            ["strip", "-R", ".eh_frame", "-R", ".eh_frame_hdr"],
        ):
            for original in program(), patched():
                with self.subTest(tool=tool, is_patched=original == patched()):
                    self.assertEqual(self.by_id(rewritten(original, *tool), program()), "work")

    def test_another_build_with_that_id_gives_none(self):
        moved = rewritten(program(), "objcopy", "--change-addresses", "16")
        for other in rebuilt(), moved:
            for tool in ["strip"], ["llvm-strip", "--strip-sections"]:
                with self.subTest(tool=tool, is_moved=other == moved):
                    self.assertEqual(self.by_id(rewritten(program(), *tool), other), "")

    def test_a_build_with_its_functions_in_another_order_gives_none(self):
        for flags in (
            ["-DLONGER"],
            ["-DLONGER", "-m32", "-nostdlib", "-emain"],
            ["-shared", "-fPIC"],
        ):
            with self.subTest(flags):
                flags += "-O2", "-fno-toplevel-reorder", FIXED_ID
                ours, other = (build("reordered.c", *flags, *swap) for swap in ([], ["-DSWAP"]))
                self.assertNotEqual(self.by_id(stripped(ours), other, ours, "hot"), "idle")
                self.assertEqual(self.by_id(stripped(ours), ours, ours, "unmoved"), "unmoved")
                self.assertEqual(self.by_id(stripped(ours), other, ours, "unmoved"), "")

    def test_many_functions_in_another_order(self):
        sizes = [1 + number * 37 % 101 for number in range(3000)]
        functions = [assembly(f"f{number}", [size]) for number, size in enumerate(sizes)]
        ours, other = assembled(functions), assembled(functions[::-1])
        self.assertEqual(self.by_id(stripped(ours), ours, ours, "f7"), "f7")
        self.assertEqual(self.by_id(stripped(ours), other, ours, "f7"), "")

    def test_assembly_whose_symbols_are_not_its_fdes_keeps_its_names(self):
        functions = []
        for size in 8, 16, 24, 32:
            first, second = (assembly(f"{name}{size}", [size], False) for name in ("a", "b"))
            functions += [
                assembly(f"in_parts{size}", [size, size]),
                f".cfi_startproc; {first}; {second}; .cfi_endproc",
                f".cfi_startproc; nop; {assembly(f'late{size}', [size], False)}; .cfi_endproc",
            ]
        ours = assembled(functions)
        self.assertEqual(self.by_id(stripped(ours), ours, ours, "b16"), "b16")

    def test_assembly_whose_symbols_are_all_longer_than_their_fdes_keeps_its_names(self):
        functions = [assembly(f"f{size}", [size]) for size in range(1, 200)]
        ours = assembled([each.replace(".cfi_endproc", ".cfi_endproc; nop") for each in functions])
        self.assertEqual(self.by_id(stripped(ours), ours, ours, "f7"), "f7")

    def test_a_link_and_mini_debug_info_are_checked_too(self):
        for original, name in (program(), "work"), (rebuilt(), ""):
            debug = debug_file(original).rename(scratch() / "program.debug")
            linked = rewritten(stripped(program()), "objcopy", f"--add-gnu-debuglink={debug}")
            root = sysroot({"/program.debug": debug})
            self.assertEqual(self.name_of_work(linked, root).strip(), name)
            packed = write("mini.xz", lzma.compress(debug.read_bytes()))
            option = f"--add-section=.gnu_debugdata={packed}"
            with_mini = rewritten(stripped(program()), "objcopy", option)
            self.assertEqual(self.name_of_work(with_mini, scratch()).strip(), name)


@full_only
class Reordered(unittest.TestCase):
    """Two builds with one id and one code layout. Only the order of their functions differs."""

    @classmethod
    def setUpClass(cls):
        cls.ours, cls.other = (
            build("shuffled.c", "-O2", "-fno-toplevel-reorder", FIXED_ID, *flags)
            for flags in ([], ["-DBACKWARDS"])
        )
        cls.path = Path(shutil.copy(stripped(cls.ours), scratch()))
        cls.recording = record("ptrace", "--", cls.path)

    def setUp(self):
        self.path.unlink(missing_ok=True)

    def innermost(self, *options):
        frames = [sample["frames"][0] for sample in report(self.recording, *options)]
        names = {each.get("function") or "" for each in frames}
        return {name for name in names if name.startswith("shuffled_")}

    def test_a_recording_is_named_later_only_by_the_build_that_ran(self):
        for kind in Path, debug_file:
            with self.subTest(kind.__name__):
                roots = [sysroot({"any": kind(each)}) for each in (self.ours, self.other)]
                self.assertEqual(self.innermost("--sysroot", roots[0]), {"shuffled_loop"})
                self.assertEqual(self.innermost("--sysroot", roots[1]), set())

    def test_nor_by_another_at_its_path(self):
        shutil.copy(self.other, self.path)
        self.assertEqual(self.innermost(), set())
        root = sysroot({"any": debug_file(self.ours)})
        self.assertEqual(self.innermost("--sysroot", root), {"shuffled_loop"})
        said = unspool(
            "annotate", self.recording, "shuffled_loop", "--sysroot", root, status=None
        ).stdout
        self.assertIn("laid out differently", said)


@full_only
class Live(unittest.TestCase):
    @statistical
    def test_two_libraries_of_one_id_size_and_path_have_their_own_rules(self):
        """They differ only in the size of a frame, and the second replaces the first."""
        flags = "-O2", "-shared", "-fPIC", FIXED_ID
        builds = [build("plugin.c", *flags, f"-DPADDING={size}") for size in (200, 400)]
        self.assertEqual(*(each.stat().st_size for each in builds))
        script = 'for each in "$2" "$3"; do cp "$each" new && mv new lib.so && "$1" ./lib.so; done'
        chain = "in_plugin", "with_plugin", *START
        for engine in ENGINES:
            with self.subTest(engine):
                command = "env", "-C", scratch(), "sh", "-c", script, "-", program(), *builds
                samples = recorded(engine, command)
                self.assertEqual(set(callers_of_work(samples)) - {(chain, "root")}, set())
                enough({each["pid"] for each in samples if callers_of_work([each])}, 2, "processes")

    @statistical
    def test_the_kernel_keeps_their_tables_apart(self):
        """The frame of the program's own function differs, and the kernel can walk these stacks."""
        flags = "-O2", FIXED_ID
        builds = [build("padded.c", *flags, f"-DPADDING={size}") for size in (200, 400)]
        self.assertEqual(*(each.stat().st_size for each in builds))
        samples = recorded("ebpf", ["sh", "-c", '"$1" && "$2"', "-", *builds])
        self.assertEqual(set(callers_of_work(samples)), {(("in_plugin", *START), "root")})
        in_kernel = [each for each in samples if each.get("unwound_in") == "kernel"]
        enough({each["pid"] for each in in_kernel if callers_of_work([each])}, 2, "processes")


@full_only
class Recorded(unittest.TestCase):
    def setUp(self):
        self.path = Path(shutil.copy(program(), scratch()))

    def replace(self, source):
        Path(shutil.copy(source, scratch())).rename(self.path)

    def assert_refused(self, samples):
        ends = {sample["end"] for sample in samples if self.runs_in_program(sample)}
        self.assertEqual(ends, {"module-missing"})
        self.assertIsNone(first_of(samples))

    def runs_in_program(self, sample):
        return any(frame.get("module") == str(self.path) for frame in sample["frames"])

    def test_a_perf_data_takes_only_a_file_whose_code_lies_where_it_was_mapped(self):
        for option in "--buildid-all", "--buildid-mmap":
            self.replace(program())
            data = perf_data("--", self.path, "plain", options=["--no-buildid-cache", option])
            for other in patched(), rebuilt_larger():
                with self.subTest(option=option, is_patched=other == patched()):
                    self.assert_refused(report(data, "--sysroot", sysroot({self.path: other})))
                    self.replace(other)
                    self.assert_refused(report(data, env={"HOME": str(scratch())}))
            self.replace(rewritten(program(), "strip", "--strip-debug"))
            self.assertEqual(first_of(report(data)), WHOLE)

    def test_the_summary_names_a_replaced_file_that_nothing_vouches_for(self):
        home = {"HOME": str(scratch())}
        cached = perf_data("--", self.path, "plain", options=[], **home)
        data = perf_data("--", self.path, "plain")
        doubt = f"{self.path}: it has been replaced since the recording"
        self.assertNotIn(doubt, unspool("report", data).stderr)
        self.replace(program())
        self.assertIn(doubt, unspool("report", data).stderr)
        self.assertEqual(set(callers_of_work(report(data))), {WHOLE})
        self.assertNotIn(doubt, unspool("report", cached, env=home).stderr)

    def test_a_replacement_whose_instructions_are_not_the_sampled_ones_gives_no_names(self):
        data = perf_data("--", self.path, "plain")
        self.replace(program("-fpatchable-function-entry=3"))
        self.assertIn("by another build", unspool("report", data).stderr)
        frames = [frame for sample in report(data) for frame in sample["frames"]]
        names = {each.get("function") for each in frames if each.get("module") == str(self.path)}
        self.assertEqual(names, {None})

    def test_a_perf_data_refuses_a_file_with_more_code_or_less(self):
        self.replace(rebuilt_larger())
        data = perf_data("--", self.path, "plain")
        self.assert_refused(report(data, "--sysroot", sysroot({self.path: program()})))

    def test_perfs_cache_has_the_file_that_ran_or_an_earlier_one(self):
        home = {"HOME": str(scratch())}
        first = perf_data("--", self.path, "plain", options=[], **home)
        self.replace(rebuilt())
        self.assertEqual(set(callers_of_work(report(first, env=home))), {WHOLE})
        second = perf_data("--", self.path, "plain", options=[], **home)
        self.assertEqual(set(callers_of_work(report(second, env=home))), {WHOLE})
        self.replace(program("-falign-functions=128"))
        self.assert_refused(report(second, env=home))

    def test_a_core_holds_the_program_headers(self):
        core = core_of([self.path, "plain"])
        for other in patched(), rebuilt():
            self.replace(other)
            self.assert_refused(core_stacks(core))
        self.replace(rewritten(program(), "strip", "--strip-debug"))
        self.assertEqual(first_of(core_stacks(core)), WHOLE)

    def test_annotate_and_merging_tell_the_files_apart(self):
        first = record("ptrace", "--", self.path, "plain")
        self.replace(rebuilt())
        self.assertIn(
            "laid out differently", unspool("annotate", first, "spin", status=None).stdout
        )
        second = record("ptrace", "--", self.path, "plain")
        merged = scratch() / "merged.pb.gz"
        unspool("report", first, second, "-f", "pprof", "-o", merged)
        profile = fields_of(gzip.decompress(merged.read_bytes()))
        mappings, strings = profile[3], profile[6]
        ids = [strings[index] for each in mappings for index in fields_of(each)[6]]
        self.assertEqual(ids.count(ID.encode()), 2)
