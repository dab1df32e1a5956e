"""usp_backtrace beside libunwind's unw_backtrace and a walk of frame pointers, in one process."""

import itertools
import random
import statistics
from pathlib import Path

from measure import ROOT, json_lines, output_of, show
from tables import LIBLLVM

STAGES = 2048


def stages_source() -> str:
    """Functions that differ in length, in the size of their frames and in what they save."""
    draw = random.Random(1)
    lines = ['#include "backtraces.h"']
    for number in range(STAGES):
        kept = [f"kept{i}" for i in range(draw.randrange(6))]
        lines += [
            f"static long stage_{number}(const unsigned short *path, int left) {{",
            f"volatile long local[{draw.choice([1, 1, 2, 3, 5, 8, 13, 21, 34])}];",
            *[f"local[0] = {number + i};" for i in range(draw.randrange(1, 20))],
            *[f"long {name} = local[0];" for name in kept],
            "if (left) TABLE[path[left - 1]](path, left - 1); else at_top();",
            f"return {' * '.join(['local[0]', *kept])}; }}",
        ]
    names = ", ".join(f"stage_{number}" for number in range(STAGES))
    return "\n".join([*lines, f"stage *const TABLE[STAGES] = {{{names}}};\n"])


def build(folder: Path) -> Path:
    source, program = folder / "stages.c", folder / "backtraces"
    source.write_text(stages_source())
    gcc = "gcc", "-O2", f"-I{ROOT}/bench", f"-I{ROOT}/include"
    output_of(*gcc, "-c", source, "-DTABLE=plain_stages", "-o", folder / "plain.o")
    framed = "-DTABLE=framed_stages", "-fno-omit-frame-pointer"
    output_of(*gcc, "-c", source, *framed, "-o", folder / "framed.o")
    libraries = f"-L{ROOT}/build", f"-Wl,-rpath,{ROOT}/build", "-lunspool", "-lunwind"
    objects = folder / "plain.o", folder / "framed.o"
    output_of(*gcc, *framed, ROOT / "bench/backtraces.c", *objects, *libraries, "-o", program)
    return program


def backtraces(folder: Path) -> None:
    print("In process: times faster per frame than unw_backtrace, and the cost in frame pointers")
    program = build(folder)
    lines = json_lines(output_of(program, "walks"))
    for (stacks, depth), group in itertools.groupby(lines, lambda it: (it["stacks"], it["depth"])):
        rounds = list(group)
        ours, theirs, chain = (
            statistics.median(each[side] for each in rounds)
            for side in ("unspool", "libunwind", "frame pointers")
        )
        what = f"{'one stack' if stacks == 1 else f'{stacks} stacks'}, depth {depth}"
        differing = rounds[0]["differing"]
        beside = f"{ours:.2f} ns; unw_backtrace {theirs:.2f} ns; {differing} stacks differ"
        show(what, f"{theirs / ours:.1f}", ">= 2", theirs >= 2 * ours and not differing, beside)
        beside = f"frame pointers {chain:.2f} ns"
        show("", f"{ours / chain:.1f}", "toward 1.5", ours <= 1.5 * chain, beside)
    starts = [json_lines(output_of(program, "start", LIBLLVM))[0] for _ in range(11)]
    init, first = (statistics.median(each[part] for each in starts) / 1e6 for part in starts[0])
    beside = f"init {init:.2f} ms; the first two stacks {first:.2f} ms"
    total = init + first
    show("init and first calls, with libLLVM loaded", f"{total:.2f} ms", "< 5", total < 5, beside)
