"""The programs on which accuracy is measured: how each is built and run under `verify`."""

import os
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measure import ROOT, json_lines, output_of

SOURCES = ROOT / "tests/programs/corpus"
FRAMES = ("frames.c", "images.c")
NO_CFI = "-O2 -fno-asynchronous-unwind-tables -fno-unwind-tables -fomit-frame-pointer -s"
# Debian keeps stb beside glibc's headers, which must come after musl's.
MUSL = "musl-gcc -idirafter /usr/include -static -DSTBI_NO_SIMD"
TRANSFERS = (
    "nested",
    "alternate",
    "restart",
    "null",
    "jump",
    "context",
    "children",
    "thread",
    "load",
)
PERL = r"""
my %h = map { $_ => sprintf "%05.1f", $_ / 3 } 1 .. 4; my @s = sort { $b <=> $a } values %h;
eval { die "x\n" }; "@s" =~ s/(\d)\./<$1>/gr; sub f { $_[0] ? f($_[0] - 1) : pack "N", 7 } f(2)
"""
PYTHON = """
def fail(n):
    return [fail(n - 1) for _ in "a"] if n else 1 / n
class Box:
    def __call__(self, x): return f"{x!r:>9}"
try: fail(2)
except ZeroDivisionError as error: sorted(map(Box(), {1.5: 1, error: 2, 3 ** 70: 3}), key=len)
"""


@dataclass(frozen=True)
class Program:
    name: str
    compiler: str = ""  # with its flags; empty for a program of the system's
    sources: tuple[str, ...] = FRAMES
    arguments: tuple[str, ...] = ("all",)
    options: tuple[str, ...] = ()  # verify's
    environment: dict[str, str] = field(default_factory=dict)
    own_code_only: bool = False  # the libraries beside it have CFI, and would flatter the figure


def _frames(name: str, compiler: str, own_code_only: bool = False) -> Program:
    options = () if "-static" in compiler or " -s" in compiler else ("--start", "main")
    return Program(name, compiler, options=options, own_code_only=own_code_only)


def _crypto(name: str, environment: dict[str, str]) -> Program:
    return Program(name, "gcc -O2", ("crypto.c",), (), ("--start", "second_round"), environment)


WITH_CFI = [
    *(
        _frames(f"{compiler} {level}", f"{compiler} {level}")
        for compiler in ("gcc", "clang")
        for level in ("-O0", "-O2", "-Os")
    ),
    _frames("clang -O2, lld", "clang -O2 -fuse-ld=lld"),
    _frames("gcc -O2, static", "gcc -O2 -static"),
    _frames("gcc -O2, IBT", "gcc -O2 -fcf-protection -fstack-clash-protection -Wl,-z,ibtplt"),
    _frames("gcc -O2, .debug_frame only", "gcc -O2 -g -fno-asynchronous-unwind-tables"),
    Program("C++ exceptions, g++", "g++ -O2", ("exceptions.cc",), (), ("--start", "main")),
    Program("C++ exceptions, clang++", "clang++ -O2", ("exceptions.cc",), (), ("--start", "main")),
    Program("Rust", "rustc -O", ("panics.rs",), ()),
    Program("signals, threads, the loader", "gcc -O2", ("transfers.c",), TRANSFERS),
    _crypto("OpenSSL", {}),
    # Without the SHA and AVX-512 extensions, its AVX2 code runs.
    _crypto("OpenSSL, AVX2", {"OPENSSL_ia32cap": ":~0xe0230000"}),
    Program("perl", arguments=("/usr/bin/perl", "-e", PERL)),
    Program(
        "python3",
        arguments=("/usr/bin/python3", "-IS", "-c", PYTHON),
        options=("--start", "PyRun_SimpleStringFlags", "--steps", "1500000"),
    ),
]
WITHOUT_CFI = [
    _frames("gcc -O2, stripped", f"gcc {NO_CFI}", own_code_only=True),
    _frames("clang -O2, stripped", f"clang {NO_CFI}", own_code_only=True),
]
STATIC_MUSL = [_frames("static musl, stripped", f"{MUSL} {NO_CFI}")]


def build(program: Program, folder: Path) -> list[str]:
    """Returns the command that runs it."""
    if not program.compiler:
        return list(program.arguments)
    path = folder / "program"
    sources = [SOURCES / source for source in program.sources]
    libraries = {"frames.c": ["-lm"], "crypto.c": ["-lcrypto"]}.get(program.sources[0], [])
    output_of(*program.compiler.split(), *sources, "-o", path, *libraries)
    return [str(path), *program.arguments]


def verify(unspool: Path, program: Program, folder: Path) -> list[Any]:
    command = [str(unspool), "verify", "-f", "jsonl", *program.options, "--"]
    done = subprocess.run(
        command + build(program, folder),
        env=os.environ | program.environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode not in (0, 1) or "ended with status" in done.stderr:
        raise RuntimeError(f"{program.name}: {done.stderr}")
    return json_lines(done.stdout)


def score(program: Program, findings: list[Any]) -> Counter[str]:
    """The counts from sample-only input, with the number of instructions."""
    kind = "module" if program.own_code_only else "total"
    line = next(
        line
        for line in findings
        if line["type"] == kind and line.get("module", "/program").endswith("/program")
    )
    return Counter(line["sample"], instructions=line["instructions"])
