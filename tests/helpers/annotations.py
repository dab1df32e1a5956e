"""Recordings whose samples lie at chosen instructions, and a reader of what `annotate` prints."""

import re
import time
from typing import NamedTuple

from recording_builder import recording_bytes, string_table, table
from support import run, unspool, write

KINDS = {"native": 0, "java": 2, "js": 3, "python": 4, "ruby": 5}
PERIOD = 1_000_000


class Frame(NamedTuple):
    lines: tuple  # of (function, file, line), from the innermost inlined call outwards
    kind: str = "native"
    module: tuple = ("", "")  # its path and build id
    address: int = 0
    execution: int = 0  # 3 for a stub


def script_frame(kind, function, file, line):
    return Frame(((function, str(file), line),), kind)


class Binary:
    """What binutils say of a file. `tools` is the prefix of their names."""

    def __init__(self, path, tools=""):
        self.path, self.tools = path, tools
        found = re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)
        self.module = str(path), found[1] if found else ""

    def instructions(self, symbol):
        """By address: the mnemonic, the operands, and the size."""
        syntax = [] if self.tools.startswith(("arm", "aarch64")) else ["-Mintel"]
        command = f"{self.tools}objdump", *syntax, "-w", "-z", f"--disassemble={symbol}", self.path
        rows = re.findall(r"(?m)^ *(\w+):\t([\w ]+)\t(\S+)\s*?(.*)$", run(*command).stdout)
        return {
            int(address, 16): (mnemonic, operands.strip(), len(code.replace(" ", "")) // 2)
            for address, code, mnemonic, operands in rows
        }

    def frames(self, addresses):
        command = f"{self.tools}addr2line", "-afie", self.path, *map(hex, addresses)
        answers = re.split(r"(?m)^0x\w+\n", run(*command).stdout)[1:]
        calls = (re.findall(r"(.+)\n(.*):([\d?]+)", answer) for answer in answers)
        return [
            Frame(
                tuple((n, f.strip("?"), int(line.strip("?") or 0)) for n, f, line in lines),
                module=self.module,
                address=address,
            )
            for address, lines in zip(addresses, calls, strict=True)
        ]


def recording(*stacks, began=None, host=""):
    """Each stack is its frames, outermost first, its number of samples, and perhaps its event."""
    strings, modules, frames, nodes, traces, samples = {"": 0}, {("", ""): 0}, {}, [], [], []

    def string(text):
        return strings.setdefault(text, len(strings))

    for stack, count, *event in stacks:
        for depth, frame in enumerate(stack):
            nodes.append((1 if depth else len(nodes) + 1, frames.setdefault(frame, len(frames))))
        samples += [(1, len(traces), PERIOD)] * count
        traces.append((7, 7, string("app"), string([*event, "cpu-clock"][0]), len(nodes)))
    lines = [(string(n), string(f), line) for frame in frames for n, f, line in frame.lines]
    locations = [
        (
            modules.setdefault(f.module, len(modules)),
            KINDS[f.kind],
            f.address,
            0,
            0,
            len(f.lines),
            f.execution,
        )
        for f in frames
    ]
    tables = [
        table(2, [tuple(map(string, module)) for module in modules]),
        table(3, lines or [(0,)]),
        table(4, locations),
        table(5, [(index,) for index in frames.values()]),
        table(6, nodes),
        table(7, traces),
        table(8, samples),
        table(9, [(0, 0, string(host), int((began or time.time()) * 1e9))]),
    ]
    return write("made.usp", recording_bytes(string_table(strings) + b"".join(tables)))


class Row(NamedTuple):
    self_share: float
    samples: int
    text: str


class Annotation:
    """`lines` is by line number, and `instructions` by address."""

    def __init__(self, *arguments, **options):
        self.text = unspool("annotate", *arguments, **options).stdout
        self.titles = re.findall(r"(?m)^(.*)\n.*of the profile", self.text)
        self.lines, self.instructions = {}, {}
        width = 0
        for text in self.text.splitlines():
            if heading := re.match(r"   self   total  samples( +time)?", text):
                width = heading.end()
            amounts, rest = text[:width], text[width:]
            if not width or heading or not re.fullmatch(r"[ \d.%nums]*", amounts):
                continue
            sums = float(amounts[:7].strip(" %") or 0), int(amounts[15:24].strip() or 0)
            if row := re.fullmatch(r" +([0-9a-f]+):(?:  (.*))?", rest):
                self.instructions[int(row[1], 16)] = Row(*sums, row[2] or "")
            elif row := re.fullmatch(r" +(\d+)(?:  (.*))?", rest):
                self.lines[int(row[1])] = Row(*sums, row[2] or "")


def sampled(rows):
    return {key: row.samples for key, row in rows.items() if row.samples}
