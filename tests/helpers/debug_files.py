"""Large programs in C, C++ and Rust, each with every kind of debug file."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from support import PROGRAMS, ROOT, need, run, scratch

RUSTC = "/usr/bin/rustc"  # Debian's, whichever comes first in PATH
LLVM_DWP = "llvm-dwp-16"


class Sample(NamedTuple):
    kind: str
    path: Path
    # A program with the same code, of which LLVM can read the debug information.
    reference: Path


def objcopy(source, *options, to=None):
    need("objcopy")
    to = to or scratch() / source.name
    to.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", *options, source, to)
    return to


def build_id(path):
    need("readelf")
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def place_by_id(root, identity):
    return root / "usr/lib/debug/.build-id" / identity[:2] / f"{identity[2:]}.debug"


def compile_c(compiler, *flags):
    """Unspool's own unwinder, which has enough code and needs no other library to be linked."""
    need(compiler)
    folder = scratch()
    sources = [*ROOT.glob("src/cfi/**/*.c"), *ROOT.glob("src/walk/*.c")]
    includes = f"-I{ROOT}/src", f"-I{ROOT}/include", "-I/usr/include/stb", "-D_GNU_SOURCE"
    run(compiler, "-c", "-O2", "-g", "-fPIC", *flags, *includes, *sorted(sources), cwd=folder)
    run(compiler, "-shared", *sorted(folder.glob("*.o")), "-o", folder / "program")
    return folder / "program"


def compile_cxx(compiler, *flags):
    compiler = {"gcc": "g++", "clang": "clang++"}[compiler]
    need(compiler)
    folder = scratch()
    run(compiler, "-c", "-O2", "-g", *flags, PROGRAMS / "names_large.cc", cwd=folder)
    run(compiler, "names_large.o", "-o", "program", cwd=folder)
    return folder / "program"


def compile_rust(*flags):
    need(RUSTC)
    folder = scratch()
    # Debian's release has split DWARF only as an unstable option.
    command = RUSTC, "-O", "-g", "-Zunstable-options", *flags, PROGRAMS / "names_large.rs"
    run(*command, "-o", "program", cwd=folder, env=os.environ | {"RUSTC_BOOTSTRAP": "1"})
    return folder / "program"


def separated(path):
    debug = objcopy(path, "--only-keep-debug", to=scratch() / "program.debug")
    return objcopy(path, "-S", f"--add-gnu-debuglink={debug}", to=debug.with_name("program"))


def with_dwz(path, *options):
    need("dwz")
    folder = scratch()
    copies = [shutil.copy(path, folder / name) for name in ("program", "twin")]
    run("dwz", *options, "-m", folder / "shared", "-M", "shared", *copies)
    return folder / "program"


def packed(path, tool):
    """A copy whose .dwo files are in a package, and gone."""
    need(tool)
    copy = Path(shutil.copy(path, scratch()))
    parts = sorted(path.parent.glob("*.dwo"))
    run(tool, *parts, "-o", f"{copy}.dwp")
    for part in parts:
        part.unlink()
    return copy


def _whole(path, suits_dwz=True):
    yield Sample("in the program", path, path)
    yield Sample("separate", separated(path), path)
    for kind in "zlib", "zstd":
        yield Sample(kind, objcopy(path, f"--compress-debug-sections={kind}"), path)
    if suits_dwz:
        yield Sample("dwz", with_dwz(path), path)
        yield Sample("dwz, .debug_sup", with_dwz(path, "--dwarf-5"), path)


def _split(path, version, tool):
    """Use each before asking for the next, which deletes its .dwo files."""
    yield Sample(f".dwo, DWARF {version}", path, path)
    yield Sample(f".dwp, DWARF {version}", packed(path, tool), path)


def _c_family(compile_with):
    yield from _whole(compile_with("gcc"))
    yield from _split(compile_with("gcc", "-gdwarf-4", "-gsplit-dwarf"), 4, "dwp")
    yield from _split(compile_with("clang", "-gdwarf-5", "-gsplit-dwarf"), 5, LLVM_DWP)


def samples(language):
    if language != "Rust":
        yield from _c_family({"C": compile_c, "C++": compile_cxx}[language])
        return
    yield from _whole(compile_rust())
    flags = "-Csplit-debuginfo=unpacked", "-Csymbol-mangling-version=v0"
    yield from _split(compile_rust(*flags), 4, LLVM_DWP)
