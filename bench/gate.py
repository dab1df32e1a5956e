"""How often `diff --fail-above` fires on pairs of real runs that are equal, and that are not."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from measure import UNSPOOL, cpu_ms, output_of, show
from stacks import compiled

PAIRS = int(os.environ.get("UNSPOOL_PAIRS", "20"))
LIMITS = "5", "10"
REGRESSION = 3
TRIAL_STEPS = 100_000_000

# What each function does, in percent of its usual work: parse is half, and emit a fifth.
USUAL = "100", "100"
VARIANTS = {
    "equal runs": USUAL,
    "a half 20% slower": ("120", "100"),
    "a fifth 20% slower": ("100", "120"),
}


class Shape(NamedTuple):
    name: str
    seconds: int
    rounds: int
    frequency: int = 999


SHAPES = [
    Shape("one call each", 1, 1),
    Shape("calls of 2 to 5 ms", 2, 200),
    # Here each sample is a draw by chance, and it takes about 10,000 to see 20% of a fifth.
    Shape("calls of 10 to 25 us", 2, 40_000, 4999),
]


def fires(before: Path, after: Path, limit: str) -> bool:
    command: list[str | Path] = [UNSPOOL, "diff", before, after, "--fail-above", limit]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, REGRESSION):
        raise RuntimeError(done.stderr)
    return done.returncode == REGRESSION


def try_shape(shape: Shape, program: Path, steps_per_second: float) -> None:
    def record(name: str, work: tuple[str, str]) -> Path:
        path = program.with_name(name)
        command = str(program), str(shape.rounds), f"{shape.seconds * steps_per_second:.0f}", *work
        output_of(UNSPOOL, "record", "-F", str(shape.frequency), "-o", path, "--", *command)
        return path

    print(f" {shape.name}, for {shape.seconds} s at {shape.frequency} Hz")
    counts = {(variant, limit): 0 for variant in VARIANTS for limit in LIMITS}
    for _ in range(PAIRS):
        before = record("before.usp", USUAL)
        for variant, work in VARIANTS.items():
            after = record("after.usp", work)
            for limit in LIMITS:
                counts[variant, limit] += fires(before, after, limit)
    for (variant, limit), count in counts.items():
        wanted = 0 if VARIANTS[variant] == USUAL else PAIRS
        show(f"{variant}, --fail-above {limit}", str(count), str(wanted), count == wanted)


def regressions(folder: Path) -> None:
    print(f"How often the gate fires, of {PAIRS} pairs of runs")
    program = compiled(folder, "bench/regression.c")
    (ms,) = cpu_ms([program, "1", str(TRIAL_STEPS), *USUAL], rounds=3)
    for shape in SHAPES:
        try_shape(shape, program, TRIAL_STEPS * 1000 / ms)
