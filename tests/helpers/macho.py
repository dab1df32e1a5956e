"""Mach-O files that lld links from tests/programs, and what LLVM's tools say of them."""

import functools
import re

from support import PROGRAMS, need, run, scratch

ARCHITECTURES = "x86_64", "arm64"
FRAME_POINTERS = "-fno-omit-frame-pointer", "-fomit-frame-pointer"


def link(arch, sources, *flags):
    need("clang", "ld64.lld-16")
    folder = scratch()
    options = f"--target={arch}-apple-macos11", "-O2", "-fno-stack-protector", "-fno-stack-check"
    objects = [folder / f"{source.name}.o" for source in sources]
    for source, output in zip(sources, objects, strict=True):
        run("clang", *options, *flags, "-c", source, "-o", output)
    platform = "-arch", arch, "-platform_version", "macos", "11.0", "11.0"
    path = folder / "code.dylib"
    run("ld64.lld-16", *platform, "-dylib", "-undefined", "dynamic_lookup", *objects, "-o", path)
    return path


@functools.cache
def library(arch, *flags):
    return link(arch, [PROGRAMS / "macho/code.c", PROGRAMS / "macho/code.S"], *flags)


@functools.cache
def universal():
    need("llvm-lipo-16")
    path = scratch() / "universal.dylib"
    run("llvm-lipo-16", "-create", *map(library, ARCHITECTURES), "-output", path)
    return path


def symbols(path):
    lines = run("llvm-nm-16", "--defined-only", path).stdout.splitlines()
    return {name[1:]: int(address, 16) for address, _, name in map(str.split, lines)}


def sections(path):
    """The address and the size of each, by name. In these files an address is also an offset."""
    rows = re.findall(r"\d+ (\w+) +(\w+) (\w+)", run("llvm-objdump-16", "-h", path).stdout)
    return {name: (int(address, 16), int(size, 16)) for name, size, address in rows}


def loader_arguments(path):
    return f"{symbols(path)['start']:x}", f"{sections(path)['__la_symbol_ptr'][0]:x}"
