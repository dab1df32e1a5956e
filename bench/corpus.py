"""The programs on which accuracy is measured: how each is built and run under `verify`."""

import os
import shlex
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass, field, replace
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
    guest_setup: str = "true"  # a shell command

    @property
    def needs_guest(self) -> bool:
        return "aarch64-" in self.compiler or "arm-" in self.compiler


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
    Program("Rust", "/usr/bin/rustc -O", ("panics.rs",), ()),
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

I386 = "i686-linux-gnu-"
AARCH64 = "aarch64-linux-gnu-"
ARM = "arm-linux-gnueabihf-"
STB = "-idirafter /usr/include -DSTBI_NO_SIMD"
SIGNED = "-mbranch-protection=standard"
FROM_MAIN = ("--start", "main")
LIBC_DEBUG_FRAME = "ln -s /armhf-debug/usr/lib/debug /usr/lib/debug"

SWITCHES = ("alternate", "jump", "context")
SIGNALS = tuple(name for name in TRANSFERS if name not in SWITCHES)


def _on_aarch64(name: str, flag: str) -> list[Program]:
    clang = "clang --target=aarch64-linux-gnu"
    return [
        Program(f"{name} gcc -O2", f"{AARCH64}gcc -O2 {flag} {STB}", options=FROM_MAIN),
        Program(f"{name} clang -O2", f"{clang} -O2 {flag} {STB}", options=FROM_MAIN),
        Program(f"{name} C++", f"{AARCH64}g++ -O2 {flag}", ("exceptions.cc",), (), FROM_MAIN),
        Program(f"{name} signals, threads", f"{AARCH64}gcc -O2 {flag}", ("transfers.c",), SIGNALS),
    ]


ON_I386 = [
    *(
        Program(f"i386 {name}", f"{compiler} {STB}")
        for name, compiler in (
            ("gcc -O0", f"{I386}gcc -O0"),
            ("gcc -O2", f"{I386}gcc -O2"),
            ("gcc -Os, static", f"{I386}gcc -Os -static"),
            ("clang -O2", "clang --target=i686-linux-gnu -O2"),
        )
    ),
    Program("i386 C++", f"{I386}g++ -O2", ("exceptions.cc",), (), FROM_MAIN),
    Program("i386 signals, threads", f"{I386}gcc -O2", ("transfers.c",), SIGNALS),
]
ON_AARCH64 = _on_aarch64("aarch64", "")
ON_SIGNING_AARCH64 = _on_aarch64("signed", SIGNED)
ON_ARM = [
    replace(program, guest_setup=LIBC_DEBUG_FRAME)
    for program in (
        # All of its 2.7 million steps take a guest 18 minutes, which EXIDX's build gets.
        Program("arm Thumb", f"{ARM}gcc -O2 -g {STB}", options=(*FROM_MAIN, "--steps", "200000")),
        Program("arm ARM", f"{ARM}gcc -O2 -g -marm {STB}", arguments=(), options=FROM_MAIN),
        Program("arm C++", f"{ARM}g++ -O2 -g", ("exceptions.cc",), (), FROM_MAIN),
        Program("arm signals, threads", f"{ARM}gcc -O2 -g", ("transfers.c",), SIGNALS),
    )
]
# What these need is not in a sample, and they do little else.
SWITCHING_STACKS = [
    Program(f"{name} switches", f"{prefix}gcc -O2 -g", ("transfers.c",), SWITCHES, FROM_MAIN)
    for name, prefix in (("i386", I386), ("aarch64", AARCH64), ("arm", ARM))
]
WITH_EXIDX = [Program("arm Thumb, EXIDX", f"{ARM}gcc -O2 -funwind-tables {STB}", options=FROM_MAIN)]
FOREIGN_WITHOUT_CFI = [
    Program("i386 stripped", f"{I386}gcc {NO_CFI} {STB}", own_code_only=True),
    Program(
        "aarch64 stripped",
        f"{AARCH64}gcc {NO_CFI} {STB}",
        options=("--start", "__libc_start_main"),
        own_code_only=True,
    ),
]
EVERY_PROGRAM = (
    WITH_CFI
    + WITHOUT_CFI
    + STATIC_MUSL
    + ON_I386
    + ON_AARCH64
    + ON_SIGNING_AARCH64
    + ON_ARM
    + WITH_EXIDX
    + FOREIGN_WITHOUT_CFI
)


def build(program: Program, folder: Path) -> list[str]:
    """Returns the command that runs it."""
    if not program.compiler:
        return list(program.arguments)
    path = folder / "program"
    sources = [SOURCES / source for source in program.sources]
    libraries = {"frames.c": ["-lm"], "crypto.c": ["-lcrypto"]}.get(program.sources[0], [])
    output_of(*program.compiler.split(), *sources, "-o", path, *libraries)
    return [str(path), *program.arguments]


def _in_guest(program: Program, folder: Path, arguments: list[str]) -> list[str]:
    shutil.copy(ROOT / "build-arm64/unspool", folder)
    command = shlex.join(["./unspool", *arguments]).replace(str(folder), "/mnt")
    return [
        "env",
        "ARCH=arm64",
        str(ROOT / "scripts/guest"),
        str(folder),
        f"{program.guest_setup} && {command}",
    ]


def verify(unspool: Path, program: Program, folder: Path) -> list[Any]:
    findings = folder / "findings.jsonl"
    arguments = ["verify", "-o", str(findings), *program.options, "--", *build(program, folder)]
    done = subprocess.run(
        _in_guest(program, folder, arguments)
        if program.needs_guest
        else [str(unspool), *arguments],
        env=os.environ | program.environment,
        capture_output=True,
        text=True,
        check=False,
    )
    said = done.stdout + done.stderr
    if done.returncode not in (0, 1) or "ended with status" in said:
        raise RuntimeError(f"{program.name}: {said}")
    return json_lines(findings.read_text())


def score(program: Program, findings: list[Any]) -> Counter[str]:
    """The counts from sample-only input, with the number of instructions."""
    kind = "module" if program.own_code_only else "total"
    line = next(
        line
        for line in findings
        if line["type"] == kind and line.get("module", "/program").endswith("/program")
    )
    return Counter(line["sample"], instructions=line["instructions"])
