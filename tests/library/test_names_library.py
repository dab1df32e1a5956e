"""libunspool-names. The truth is a fixture's source, what nm says, or llvm-symbolizer."""

import contextlib
import functools
import os
import re
import resource
import shutil
import subprocess
import unittest
import zipfile
from pathlib import Path
from typing import NamedTuple

import test_split_dwarf
from chains import started
from debug_files import build_id, objcopy, packed, place_by_id, separated, with_dwz
from jitdump_builder import Jitdump
from llvm_names import OFFLINE, as_input
from support import (
    BUILD,
    GO,
    ORDINARY,
    PROGRAMS,
    ROOT,
    build,
    full_only,
    need,
    once,
    run,
    scratch,
    write,
)
from test_library import link
from test_symbols import (
    LIBC,
    DebuginfodCase,
    code_of,
    functions,
    llvm_frames,
    program,
    with_mini_debug_info,
)

ASK = BUILD / "tests/tools/ask_names"
UNUSABLE, BUILD_ID = -5, -6
NOT_CODE, GENERATED, FILE_MISSING, NO_SYMBOL = 1, 2, 3, 4
NO_LINES, DEBUGINFOD = 1, 2


class Answer(NamedTuple):
    unnamed: int
    path: str
    build_id: str
    file_address: int
    problem: str
    frames: list

    @property
    def names(self):
        return [name for name, _, _ in self.frames]


class Refused(Exception):
    pass


def talk(process, *words):
    print(*words, file=process.stdin, flush=True)
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return line[:-1]


@contextlib.contextmanager
def conversation(*command, env=OFFLINE, **options):
    with started(*command, stdin=subprocess.PIPE, env=env, **options) as process:
        yield process
        said = process.communicate(timeout=60)[1]
        assert process.returncode <= 0 and "Sanitizer" not in said, said


@contextlib.contextmanager
def library(flags=0, limit=0, sysroot="", tool=ASK, **options):
    """Yields a function that makes a call."""

    def call(*words):
        status, *fields = talk(process, *words).split("\t")
        if int(status):
            raise Refused(int(status), *fields)
        if not fields:
            return None
        frames = list(zip(fields[5::3], fields[6::3], map(int, fields[7::3]), strict=True))
        return Answer(int(fields[0]), *fields[1:3], int(fields[3]), fields[4], frames)

    with conversation(tool, **options) as process:
        call.pid = process.pid
        call("create", flags, limit, sysroot)
        yield call
        assert process.poll() is None


@contextlib.contextmanager
def target(*flags, compiler="gcc", **options):
    """Yields a pid, and a function that has the process do something."""
    path = build("names_target.c", "-O1", "-g", *flags, compiler=compiler)
    with conversation(path, **options) as process:
        yield process.pid, lambda *words: int(talk(process, *words))


@functools.cache
def plugin(name, *flags):
    """A library in which `entry` is an alias of a function with that name."""
    folder = scratch()
    source = f"int {name}(int x) {{ return x + 1; }}\n"
    source += f'int entry(int) __attribute__((alias("{name}")));\n'
    (folder / f"{name}.c").write_text(source)
    run("gcc", "-g", "-shared", "-fPIC", *flags, f"{name}.c", "-o", "lib.so", cwd=folder)
    return folder / "lib.so"


def file_offset(path, address):
    found = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", run("readelf", "-lW", path).stdout)
    rows = [[int(number, 16) for number in row] for row in found]
    return next(offset + address - at for offset, at, size in rows if at <= address < at + size)


def announce(pid, do, code):
    """Has the target map a jitdump in which `new` takes the place of `old`."""
    dump = Jitdump(pid).load(1, code, "old").lines(code, (0, 7, b"query.sql")).load(2, code, "new")
    path = write(f"jit-{pid}.dump", dump.bytes)
    do("map", path, 0)
    return path


def padded(path):
    """A copy that is large enough to be read in pieces."""
    copy = Path(shutil.copy(path, scratch()))
    os.truncate(copy, copy.stat().st_size + (1 << 20))
    return copy


class Files(unittest.TestCase):
    def assert_like_llvm(self, ask, path, convert=lambda address: address, verb="address"):
        addresses = code_of(path)
        for address, truth in zip(addresses, llvm_frames(path, addresses), strict=True):
            found = ask(verb, 0, convert(address))
            self.assertEqual(found.file_address, address)
            self.assertEqual(found.names, [frame.function for frame in truth])
            self.assertEqual([line for _, _, line in found.frames], [each.line for each in truth])

    def test_by_path(self):
        with library() as ask:
            ask("open", 0, "-", padded(program()))
            self.assert_like_llvm(ask, program())
            self.assertEqual(ask("address", 0, 0).unnamed, NOT_CODE)
            self.assertEqual(ask("offset", 0, 1 << 40).build_id, build_id(program()))

    @full_only
    def test_by_build_id_and_offset_with_only_a_debug_file(self):
        layouts = [
            [],
            ["-no-pie"],
            ["-Wl,-z,noseparate-code"],
            ["-Wl,-z,max-page-size=0x200000"],
            ["-fuse-ld=gold"],
            ["-fuse-ld=lld"],
            ["-fuse-ld=lld", "-falign-functions=4096"],
            ["-fuse-ld=mold"],
        ]
        for flags in layouts:
            path, root = program(*flags), scratch()
            objcopy(path, "--only-keep-debug", to=place_by_id(root, build_id(path)))
            with self.subTest(flags), library(sysroot=root) as ask:
                ask("open", 0, build_id(path))
                start = functions(path)["local_function"].start
                found = ask("offset", 0, file_offset(path, start))
                self.assertEqual((found.file_address, found.names[-1]), (start, "local_function"))

    def test_by_build_id_with_the_binary(self):
        root = scratch()
        objcopy(program(), "--strip-all", to=root / "bin/app")
        start = functions(program())["local_function"].start
        with library(sysroot=root) as ask:
            ask("open", 0, build_id(program()), "/bin/app")
            self.assertEqual(ask("address", 0, start).unnamed, NO_SYMBOL)
        objcopy(program(), "--only-keep-debug", to=root / "bin/app.debug")
        with library(sysroot=root) as ask:
            ask("open", 0, build_id(program()), "/bin/app")
            moved = file_offset(program(), start) - start
            self.assert_like_llvm(ask, program(), lambda address: address + moved, "offset")

    def test_refusals_name_their_cause(self):
        with library() as ask:
            for arguments, status, cause in [
                (("-", "/missing"), UNUSABLE, "/missing: No such file"),
                (("-", __file__), UNUSABLE, "not an ELF file"),
                (("abcdef",), UNUSABLE, "with the build id abcdef was found"),
                (("abcdef", program()), BUILD_ID, f"{build_id(program())}, not abcdef"),
            ]:
                with self.assertRaisesRegex(Refused, f"{status}.*{cause}"):
                    ask("open", 0, *arguments)

    def test_without_lines(self):
        with library(NO_LINES) as ask:
            ask("open", 0, "-", program())
            found = ask("address", 0, functions(program())["local_function"][8])
            self.assertEqual(found.frames, [("local_function", "", 0)])

    def test_a_file_that_is_rebuilt_is_opened_anew(self):
        path = scratch() / "lib.so"
        with library() as ask:
            for name in "first", "other":
                path.unlink(missing_ok=True)
                shutil.copy(plugin(name), path)
                ask("open", 0, "-", path)
                self.assertEqual(ask("address", 0, functions(path)[name].start).names, [name])
                ask("close", 0)

    def test_a_file_that_shrinks_gives_an_error(self):
        path = shutil.copy(place_by_id(Path("/"), build_id(LIBC)), scratch())
        with library() as ask:
            ask("open", 0, "-", path)
            os.truncate(path, 0)
            with self.assertRaisesRegex(Refused, f"{UNUSABLE}.*written to since"):
                ask("address", 0, functions(LIBC, "-D")["qsort@@GLIBC_2.2.5"].start)

    def test_a_lack_of_descriptors_is_not_remembered(self):
        start = functions(program())["local_function"].start
        with library() as ask:
            ask("open", 0, "-", separated(program()))
            limits = resource.prlimit(ask.pid, resource.RLIMIT_NOFILE)
            resource.prlimit(ask.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
            self.assertRaisesRegex(Refused, "no descriptor", ask, "address", 0, start)
            resource.prlimit(ask.pid, resource.RLIMIT_NOFILE, limits)
            self.assertTrue(ask("address", 0, start).frames[0][1])

    def test_the_example(self):
        example = link(ROOT / "examples/names.c", "c", package="unspool-names")
        addresses = code_of(program())
        expected = "".join(
            f"{'  inlined in ' * bool(depth)}{name}{f' at {file}:{line}' * (file != '??')}\n"
            for frames in llvm_frames(program(), addresses)
            for depth, (name, file, line) in enumerate(frames)
        )
        self.assertEqual(run(example, program(), input=as_input(addresses)).stdout, expected)


@full_only
class Network(DebuginfodCase):
    def test_only_when_asked(self):
        self.serve(program())
        stripped, start = objcopy(program(), "--strip-all"), functions(program())["main"].start
        with library(env=self.environment(self.url)) as ask:
            ask("open", 0, "-", stripped)
            self.assertEqual(ask("address", 0, start).unnamed, NO_SYMBOL)
            self.assertRaises(Refused, ask, "open", 0, build_id(program()))
        self.assertEqual(self.requests, [])
        for arguments in ("-", stripped), (build_id(program()),):
            with library(DEBUGINFOD, env=self.environment(self.url)) as ask:
                ask("open", 0, *arguments)
                self.assertEqual(ask("address", 0, start).names[-1], "main")


@full_only
class Processes(unittest.TestCase):
    def test_program_library_and_vdso(self):
        with target() as (pid, do), library() as ask:
            found = ask("process", pid, do("self"))
            self.assertEqual(found.frames[0][:2], ("serve", str(PROGRAMS / "names_target.c")))
            found = ask("process", pid, do("find", "-qsort"))
            self.assertEqual((found.names[-1], found.build_id), ("qsort", build_id(LIBC)))
            self.assertEqual(found.file_address, functions(LIBC, "-D")["qsort@@GLIBC_2.2.5"].start)
            found = ask("process", pid, do("find", "__vdso_time"))
            self.assertEqual((found.names, found.path), (["time"], "[vdso]"))
            self.assertEqual(ask("process", pid, do("generate")).unnamed, GENERATED)
            self.assertEqual(ask("process", pid, 8).unnamed, NOT_CODE)
            found = ask("process", pid, do("map", __file__, 0))
            self.assertEqual((found.unnamed, found.path), (FILE_MISSING, __file__))
        with library() as ask, self.assertRaisesRegex(Refused, f"process {pid}: No such process"):
            ask("process", pid, 4096)

    def test_i386(self):
        with target(compiler="i686-linux-gnu-gcc") as (pid, do), library() as ask:
            self.assertEqual(ask("process", pid, do("self")).names, ["serve"])

    def test_a_library_that_takes_the_place_of_another(self):
        path = scratch() / "same.so"
        with target() as (pid, do), library() as ask:
            addresses = set()
            for name, place in ("first", None), ("other", None), ("third", path), ("again", path):
                path.unlink(missing_ok=True)
                addresses.add(address := do("load", shutil.copy(plugin(name), place or scratch())))
                self.assertEqual(ask("process", pid, address).names, [name])
                do("unload")
            self.assertEqual(len(addresses), 1)
            self.assertEqual(ask("process", pid, address).unnamed, NOT_CODE)

    def test_a_deleted_library_after_the_main_thread_has_ended(self):
        path = Path(shutil.copy(plugin("first"), scratch()))
        with target() as (pid, do), library() as ask:
            address = do("load", path)
            path.unlink()
            do("leave")
            found = ask("process", pid, address)
            expected = (0, ["first"]) if os.geteuid() == 0 else (FILE_MISSING, [])
            self.assertEqual((found.unnamed, found.names), expected)

    def test_as_an_ordinary_user(self):
        tool = shutil.copy(ASK, scratch())
        shutil.copy(BUILD / "libunspool-names.so.0", Path(tool).parent)
        options = {"env": OFFLINE | {"LD_LIBRARY_PATH": str(Path(tool).parent)}, **ORDINARY}
        with target(**ORDINARY) as (pid, do), library(tool=tool, **options) as ask:
            for name in "first", "other":
                self.assertEqual(ask("process", pid, do("load", plugin(name))).names, [name])
                do("unload")
            if ORDINARY:
                self.assertRaisesRegex(Refused, "Permission denied", ask, "process", os.getpid(), 1)

    def test_a_library_in_an_archive(self):
        archive, start = scratch() / "app.apk", functions(plugin("first"))["first"].start
        with zipfile.ZipFile(archive, "w") as writer:
            writer.writestr("a" * (4096 - 30), plugin("first").read_bytes().ljust(0x8000, b"\0"))
            writer.writestr("b" * (4096 - 30), plugin("other").read_bytes())
        with target() as (pid, do), library() as ask:
            page = do("map", archive, 4096 + start // 4096 * 4096)
            self.assertEqual(ask("process", pid, page + start % 4096).names, ["first"])
            do("remap", archive, 0xA000 + start // 4096 * 4096)
            self.assertEqual(ask("process", pid, page + start % 4096).names, ["other"])

    def test_generated_code_above_a_debug_file_that_is_open(self):
        debug_file = objcopy(program(), "--only-keep-debug")
        with target() as (pid, do), library() as ask:
            ask("open", 0, "-", debug_file)
            self.assertEqual(ask("process", pid, do("below", debug_file)).unnamed, GENERATED)

    def test_a_child_with_its_parents_jitdump(self):
        with target() as (pid, do), library() as ask:
            code = do("generate")
            dump = Jitdump(1).load(1, code, "old").load(2, code + 0x100, "kept")
            dump.load(3, code, "reused").load(4, code + 0x200, "own", pid=pid)
            do("map", write("jit-1.dump", dump.load(5, code + 0x200, "parent's").bytes), 0)
            found = [ask("process", pid, code + offset).names for offset in (0, 0x100, 0x200)]
            self.assertEqual(found, [[], ["kept"], ["own"]])

    def test_code_that_was_copied_to_other_memory(self):
        preloaded = {"LD_PRELOAD": str(build("move_text.c", "-O2", "-shared", "-fPIC"))}
        for way in "anon", "memfd", "file":
            environment = OFFLINE | preloaded | {"MOVE": way}
            with self.subTest(way), target(env=environment) as (pid, do), library() as ask:
                self.assertEqual(ask("process", pid, do("self")).names, ["serve"])
                self.assertEqual(ask("process", pid, do("generate")).unnamed, GENERATED)

    def test_copied_code_in_the_layouts_of_other_linkers(self):
        """gold's code has no part of its file below it. lld's and mold's start within a page."""
        mover = build("move_text.c", "-O2", "-shared", "-fPIC")
        padding = ".skip 40000"
        source = f'__asm__(".text; {padding}; .globl middle; middle: ret; {padding}");\n'
        source = write("middle.c", source.encode())
        for linker in "bfd", "gold", "lld", "mold":
            path = build(source, "-shared", f"-fuse-ld={linker}")
            for part in "", "part":
                moving = {"MOVE": "anon", "MOVE_WHOSE": path.name, "MOVE_WHAT": part}
                environment = OFFLINE | moving | {"LD_PRELOAD": f"{mover} {path}"}
                with (
                    self.subTest(linker=linker, part=part),
                    target(env=environment) as (pid, do),
                    library() as ask,
                ):
                    address = do("find", "-middle")
                    self.assertEqual(ask("process", pid, address).names, ["middle"])

    def test_generated_code(self):
        with target() as (pid, do), library() as ask:
            code, listing = do("generate"), Path(f"/tmp/perf-{pid}.map")
            self.addCleanup(listing.unlink, missing_ok=True)
            for name in "first", "later":
                with listing.open("a") as file:
                    print(f"{code:x} 100 {name}", file=file)
                self.assertEqual(ask("process", pid, code + 8).frames, [(name, "", 0)])
            self.assertEqual(ask("process", pid, code + 0x100).unnamed, GENERATED)
            announce(pid, do, code)
            self.assertEqual(ask("process", pid, code + 8).frames, [("new", "query.sql", 7)])

    def test_a_held_process_is_named_after_its_end(self):
        path = padded(plugin("first"))
        with library(limit=1) as ask:
            with target() as (pid, do):
                addresses = do("load", path), do("self"), do("generate")
                dump = announce(pid, do, addresses[2])
                ask("hold", pid)
            path.unlink()
            dump.unlink()
            for _ in range(2):
                found = [ask("process", pid, address).names for address in addresses]
                self.assertEqual(found, [["first"], ["serve"], ["new"]])
                ask("trim", 0)
            ask("release", pid)
            self.assertRaises(Refused, ask, "process", pid, addresses[0])


def resources(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    mappings = len(Path(f"/proc/{pid}/maps").read_text().splitlines())
    megabytes = int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1024
    return len(os.listdir(f"/proc/{pid}/fd")), mappings, megabytes


@full_only
@once
class Limit(unittest.TestCase):
    def test_new_files_for_ever(self):
        folder, image = scratch(), padded(program()).read_bytes()
        start = functions(program())["main"].start
        with library(limit=4 << 20) as ask:
            for number in range(2000):
                (folder / "app").write_bytes(image)
                ask("open", 0, "-", folder / "app")
                (folder / "app").unlink()
                self.assertEqual(ask("address", 0, start).names[-1], "main")
                ask("close", 0)
                if number == 100:
                    early = resources(ask.pid)
            for before, after in zip(early, resources(ask.pid), strict=True):
                self.assertLessEqual(after, before + 4)

    def test_open_files_give_back_what_was_read(self):
        address = functions(LIBC, "-D")["qsort@@GLIBC_2.2.5"].start
        whole = objcopy(place_by_id(Path("/"), build_id(LIBC)), "--decompress-debug-sections")
        with library(limit=1) as ask:
            for slot in range(8):
                ask("open", slot, "-", shutil.copy(whole, scratch()))
                for step in range(-1500, 1500):
                    ask("address", slot, address + 1024 * step)
                self.assertEqual(ask("address", slot, address).names[-1], "qsort")
                if not slot:
                    one = resources(ask.pid)[2]
            self.assertLess(resources(ask.pid)[2], 1.5 * one)
            ask("trim", 0)
            self.assertEqual(ask("address", 0, address).names[-1], "qsort")


@full_only
class NoMemory(unittest.TestCase):
    """tests/tools/starve.h fails each allocation in turn."""

    def survives(self, *lines, sysroot=""):
        script = "".join(f"{line}\n" for line in (f"create 0 0 {sysroot}", *lines))
        self.assertGreater(int(run(ASK, "-s", input=script, env=OFFLINE).stdout), 15)

    def survives_in(self, path, reference):
        lookups = [f"address 0 {address}" for address in code_of(reference)[::37][:12]]
        self.survives(f"open 0 - {path}", *lookups, "trim 0", lookups[0], "close 0")

    def test_each_kind_of_debug_file(self):
        split = test_split_dwarf.split("-gdwarf-4", is_relative=True)
        self.survives_in(split, split)
        self.survives_in(packed(split, "dwp"), split)
        for path in padded(program()), separated(program()), with_mini_debug_info(program()):
            self.survives_in(path, program())
        for kind in "zlib", "zstd":
            self.survives_in(objcopy(program(), f"--compress-debug-sections={kind}"), program())
        scopes = build("names_scopes.cc", "-O2", "-g", compiler="g++")
        self.survives_in(with_dwz(scopes), scopes)

    def test_folded_functions_and_stubs(self):
        flags = "-O2", "-g", "-ffunction-sections"
        second = build("names_folded.cc", "-c", "-DSECOND_UNIT", *flags, compiler="clang++")
        linking = "-fuse-ld=lld", "-Wl,--icf=all"
        path = build("names_folded.cc", second, *flags, *linking, compiler="clang++")
        self.survives_in(path, path)
        path = build("names_plt.c", "-O1", "-fPIC")
        stubs = re.findall(r"(?m)^(\w+) <.*@plt>:", run("objdump", "-d", path).stdout)
        self.survives(f"open 0 - {path}", *(f"address 0 0x{stub}" for stub in stubs))

    def test_d_and_go(self):
        path = objcopy(program(), "--redefine-sym=main=_D4shop4cart4fillFiZv")
        self.survives(f"open 0 - {path}", f"address 0 {functions(program())['main'].start}")
        need(GO)
        path = scratch() / "names_go"
        run(GO, "build", "-o", path, PROGRAMS / "names_go.go")
        self.survives(f"open 0 - {path}", f"address 0 {functions(path)['main.main'].start + 20}")

    def test_by_build_id(self):
        root = scratch()
        objcopy(program(), "--only-keep-debug", to=place_by_id(root, build_id(program())))
        offset = file_offset(program(), functions(program())["main"].start)
        lines = f"open 0 {build_id(program())} /app", f"offset 0 {offset}", "open 1 abcd /app"
        self.survives(*lines, sysroot=root)

    def test_a_process(self):
        with target() as (pid, do):
            places = do("self"), do("load", plugin("first")), do("find", "__vdso_time"), 8
            code, listing = do("generate"), Path(f"/tmp/perf-{pid}.map")
            self.addCleanup(listing.unlink, missing_ok=True)
            listing.write_text(f"{code + 0x200:x} 100 listed\n")
            announce(pid, do, code)
            lookups = [f"process {pid} {address}" for address in (*places, code, code + 0x200)]
            self.survives(*lookups, f"hold {pid}", *lookups, f"release {pid}")
