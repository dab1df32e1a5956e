"""Where .dwo files and .dwp packages are found. The truth is LLVM's view of an unsplit build."""

import itertools
import os
import shutil
from pathlib import Path

from debug_files import LLVM_DWP, objcopy, packed, separated
from perf_builder import PerfData
from support import PROGRAMS, build, full_only, need, run, scratch, unspool, write
from test_symbols import DwarfCase, code_of, functions, program, symbolize

SOURCES = PROGRAMS / "names_inline.c", PROGRAMS / "names_other.c"


def split(*flags, compiler="gcc", objects=".", output="split", is_relative=False):
    """Builds in a new folder, with the objects and the program in those places below it."""
    need(compiler)
    top = scratch()
    flags += (f"-fdebug-prefix-map={top}=.",) if is_relative else ()
    for folder in top / objects, (top / output).parent:
        folder.mkdir(parents=True, exist_ok=True)
    parts = [f"{objects}/{source.stem}.o" for source in SOURCES]
    for source, part in zip(SOURCES, parts, strict=True):
        run(compiler, "-O2", "-g", "-gsplit-dwarf", *flags, "-c", source, "-o", part, cwd=top)
    run(compiler, *flags, *parts, "-o", output, cwd=top)
    return top / output


class SplitDwarf(DwarfCase):
    def assert_whole(self, path, *options):
        self.assert_like_llvm(path, *options, reference=program())

    def test_compilers_and_versions(self):
        for compiler, version in itertools.product(["gcc", "clang"], ["-gdwarf-4", "-gdwarf-5"]):
            with self.subTest(compiler=compiler, version=version):
                whole = program(version, compiler=compiler)
                path = split(version, compiler=compiler)
                self.assert_like_llvm(path, reference=whole)
                if (compiler, version) != ("gcc", "-gdwarf-5"):  # which neither tool can pack
                    self.assert_like_llvm(packed(path, LLVM_DWP), reference=whole)

    @full_only
    def test_other_forms(self):
        forms = [
            ("gcc", "-gz"),
            ("gcc", "-gdwarf64"),
            ("gcc", "-ffunction-sections"),
            ("gcc", "-ffunction-sections", "-gdwarf-4"),
            ("clang", "-gsplit-dwarf=single"),
            ("clang", "-mllvm", "-minimize-addr-in-v5=Form"),
            ("clang", "-ffunction-sections"),
        ]
        for compiler, *flags in forms:
            with self.subTest(compiler=compiler, flags=flags):
                unsplit = [flag for flag in flags if "split" not in flag]
                whole = program(*unsplit, compiler=compiler)
                self.assert_like_llvm(split(*flags, compiler=compiler), reference=whole)

    @full_only
    def test_type_units(self):
        for compiler, version in itertools.product(["g++", "clang++"], ["-gdwarf-4", "-gdwarf-5"]):
            with self.subTest(compiler=compiler, version=version):
                whole = build("names_scopes.cc", "-O2", "-g", compiler=compiler)
                flags = "-O2", version, "-gsplit-dwarf", "-fdebug-types-section"
                folder = scratch()
                run(compiler, *flags, "-c", PROGRAMS / "names_scopes.cc", cwd=folder)
                run(compiler, "names_scopes.o", "-o", "split", cwd=folder)
                truth = symbolize(whole, code_of(whole))
                self.assertEqual(symbolize(folder / "split", code_of(whole)), truth)

    def test_relative_paths(self):
        self.assert_whole(split(is_relative=True))
        self.assert_whole(split(is_relative=True, objects="out/deps", output="out/release/app"))

    def test_build_that_has_moved(self):
        top = split(objects="out/deps", output="out/bin/app").parents[2]
        moved = top.rename(scratch() / "moved")
        self.assert_whole(moved / "out/bin/app")
        for part in moved.glob("out/deps/*.dwo"):
            part.rename(moved / "out/bin" / part.name)
        self.assert_whole(moved / "out/bin/app")

    def test_places_of_a_package(self):
        path = packed(split("-gdwarf-4"), "dwp")
        package = Path(f"{path}.dwp").rename(scratch() / "package")
        stripped = separated(path)
        places = "bin/app", "opt/real", "opt/program", "opt/program.debug", "usr/lib/debug/bin/app"
        for place in places:
            with self.subTest(place):
                root = scratch()
                objcopy(stripped, to=root / "opt/real")
                objcopy(stripped.with_name("program.debug"), to=root / "opt/program.debug")
                (root / "bin").mkdir()
                (root / "bin/app").symlink_to("/opt/real")
                (root / "bin/program.debug").symlink_to("/opt/program.debug")
                objcopy(package, "--compress-debug-sections", to=root / f"{place}.dwp")
                self.assert_whole("/bin/app", "-r", root)

    def has_inlined_calls(self, path):
        found = symbolize(path, functions(path)["local_function"])
        self.assertEqual({Path(frames[-1].file).name for frames in found}, {"names_inline.c"})
        return max(map(len, found)) > 1

    def test_files_of_another_build(self):
        path, other = split("-gdwarf-4"), split("-gdwarf-4", "-O1")
        run("dwp", "-e", other, "-o", f"{path}.dwp", cwd=other.parent)
        self.assert_whole(path)
        shutil.copy(other.with_name("names_inline.dwo"), path.parent)
        self.assertFalse(self.has_inlined_calls(path))

    def test_missing_file_is_named_in_a_note(self):
        path = split()
        path.with_name("names_inline.dwo").unlink()
        os.mkfifo(path.with_name("names_inline.dwo"))
        self.assertFalse(self.has_inlined_calls(path))
        data = PerfData().mmap(str(path), 0x10000)
        data.sample(ip=0x10000 + functions(path)["main"].start, sp=0x7000)
        done = unspool("report", write("perf.data", data.file()), "--sysroot", "/")
        self.assertRegex(done.stdout + done.stderr, r"names_inline\.dwo was not found.*\.dwp")
