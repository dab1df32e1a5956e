"""Compares names, lines and inlined calls with llvm-symbolizer's, for many addresses."""

import os
import random
import re
from collections import defaultdict

from support import need, run

LLVM = "llvm-symbolizer-19"  # 16 misplaces the range lists of split DWARF 4
OFFLINE = {name: value for name, value in os.environ.items() if "DEBUGINFOD" not in name}


def as_input(addresses):
    return "".join(f"{address:#x}\n" for address in addresses)


def symbols_of(path):
    """The start, size and name of each function."""
    need("nm")
    listing = run("nm", "--defined-only", "-S", "--without-symbol-versions", path).stdout
    found = re.findall(r"^(\w+) (\w+) [tTwWi] (.*)$", listing, re.M)
    return [(int(start, 16), int(size, 16), name) for start, size, name in found]


def choose_addresses(path, count):
    """Different addresses inside functions, in no order."""
    code = {(start, size) for start, size, _ in symbols_of(path)}
    starts, sizes = zip(*sorted(code), strict=True)
    choose = random.Random(1)
    if sum(sizes) < 4 * count:
        return choose.sample(sorted({at + i for at, size in code for i in range(size)}), count)
    found = {}
    while len(found) < count:
        for index in choose.choices(range(len(sizes)), sizes, k=count - len(found)):
            found[starts[index] + choose.randrange(sizes[index])] = None
    return list(found)


def parse(output):
    """Of tests/tools/symbolize: for each address a function, file and line for each call."""
    rows = [line.split("\t") for line in output.split("\n")[:-1]]
    return [list(zip(row[::3], row[1::3], map(int, row[2::3]), strict=False)) for row in rows]


def ask_llvm(path, addresses, kind):
    """For each address its calls. A name is without its @VERSION."""
    need(LLVM)
    command = LLVM, "--no-demangle", f"--functions={kind}", "-e", path
    blocks = run(*command, input=as_input(addresses), env=OFFLINE).stdout.split("\n\n")[:-1]
    return [re.findall(r"([^@\n]*).*\n(.*):(\d+):\d+", block) for block in blocks]


def demangled(names):
    """As c++filt prints them, and for Rust without their hashes."""
    need("c++filt")
    rust = {name for name in names if re.match(r"_R|_ZN.*17h[0-9a-f]{16}E", name)}
    found = {}
    for group, options in (rust, ["--no-verbose"]), (set(names) - rust, []):
        lines = run("c++filt", "-r", *options, input="\n".join(group)).stdout.split("\n")
        found |= zip(group, lines, strict=False)
    return found


class Truth:
    """What LLVM says of some addresses. It keeps to the letter of the files, where Unspool

    - qualifies a name that DWARF gives only bare, and shows C's own name for __GI_puts;
    - may prefer another of the symbols at one address.
    """

    def __init__(self, path, addresses):
        self.addresses = addresses
        self.linkage = ask_llvm(path, addresses, "linkage")
        self.short = ask_llvm(path, addresses, "short")
        self.starts = defaultdict(set)
        symbols = symbols_of(path)
        used = {name for calls in self.linkage for name, _, _ in calls}
        self.readable = demangled(used | {name for _, _, name in symbols})
        for start, _, name in symbols:
            self.starts[self.readable[name]].add(start)

    def is_same_name(self, ours, linkage, short, is_outermost):
        theirs = self.readable[linkage]
        if ours == theirs or (not ours and theirs == "??"):
            return True
        if is_outermost:
            return bool(self.starts[ours] & self.starts[theirs])
        return theirs == linkage and (ours == short or ours.endswith(f"::{short}"))

    def agrees(self, ours, linkage, short):
        if len(ours) != len(linkage):
            return False
        for depth, (name, file, line) in enumerate(ours):
            their_name, their_file, their_line = linkage[depth]
            if line != int(their_line):
                return False
            if (
                line
                and file != their_file
                and os.path.normpath(file) != os.path.normpath(their_file)
            ):
                return False
            if not self.is_same_name(name, their_name, short[depth][0], depth == len(ours) - 1):
                return False
        return True

    def differences(self, found):
        """The address, our calls and LLVM's, wherever they differ."""
        rows = zip(self.addresses, found, self.linkage, self.short, strict=True)
        return [(hex(at), *row[:2]) for at, *row in rows if not self.agrees(*row)]
