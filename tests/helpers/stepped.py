"""Every state of a single-stepped x86 program, with what a CPU and a shadow stack would record."""

import dataclasses
import functools
import itertools
import struct

from perf_builder import ALL_REGISTERS, REGISTERS, PerfData
from support import build, run, scratch

SAMPLED = [name for bit, name in enumerate(REGISTERS) if ALL_REGISTERS >> bit & 1]


@dataclasses.dataclass
class State:
    registers: dict
    code: bytes
    stack: bytes
    word_size: int
    callers: tuple = ()  # the true return addresses up to main's, innermost first
    branches: tuple = ()  # the calls (from, to) in a call-stack LBR of any depth, innermost first
    in_longjmp: bool = False  # whose CFI describes where it is going

    @property
    def pc(self):
        return self.registers["ip"]

    @property
    def sp(self):
        return self.registers["sp"]

    @property
    def returns(self):
        return self.code.removeprefix(b"\xf3")[0] in b"\xc2\xc3"

    def word(self, address):
        offset = address - self.sp
        return int.from_bytes(self.stack[offset : offset + self.word_size], "little")

    def frame_pointer_chain(self):
        """As the kernel follows it."""
        chain, frame = [self.pc], self.registers["bp"]
        while self.sp <= frame < self.sp + len(self.stack) and len(chain) < 127:
            chain.append(self.word(frame + self.word_size))
            frame = self.word(frame)
        return chain


def follow(states):
    """A call is a step that jumps, and pushes an address just after the instruction."""
    shadow, branches = [], []
    for index, (before, state) in enumerate(itertools.pairwise(states)):
        pushed = state.word(state.sp) if state.sp == before.sp - state.word_size else 0
        if 0 < pushed - before.pc <= 15 and before.code[0] in b"\xe8\xff\x41\x65\x67":
            shadow.append((state.sp, pushed))
            branches.append((before.pc, state.pc))
        elif before.returns:
            branches = branches[:-1]
        live = [entry for entry in shadow if entry[0] >= state.sp]
        if len(live) < len(shadow) - 1:
            live = []  # it lands in main
            for near in states[index - 14 : index + 8]:
                near.in_longjmp = True
        shadow = live
        state.callers = tuple(address for _, address in reversed(shadow))
        state.branches = tuple(reversed(branches))


class Run:
    def __init__(self, program, word_size):
        path = scratch() / "states"
        run(build("step_states.c", "-O1"), path, program)
        maps, _, rest = path.read_bytes().partition(b"\0")
        path.unlink()
        self.mappings = [line.split() for line in maps.decode().splitlines() if " r-xp " in line]
        self.abi = word_size // 4
        self.states, offset = [], 0
        while offset < len(rest):
            *values, code, size = struct.unpack_from("<20Q8sQ", rest, offset)
            offset += 22 * 8 + size
            registers = dict(zip(SAMPLED, values, strict=True))
            self.states.append(State(registers, code, rest[offset - size : offset], word_size))
        follow(self.states)

    def perf_data(self, **options):
        """One that has the program's mappings, and no sample yet."""
        data = PerfData(**options)
        for addresses, _, offset, _, _, path in self.mappings:
            start, end = (int(address, 16) for address in addresses.split("-"))
            data.mmap(path, start, end - start, int(offset, 16))
        return data


@functools.cache
def every_instruction(*flags, compiler="gcc"):
    program = build("every_instruction.c", "-O2", "-w", *flags, compiler=compiler)
    return Run(program, 4 if compiler.startswith("i686") else 8)
