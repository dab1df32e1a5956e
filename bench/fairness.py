"""Whether threads and processes that live 1 to 20 ms get their share of the samples."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from measure import UNSPOOL, output_of, show
from stacks import compiled

SAMPLES = 1200


class Run(NamedTuple):
    engine: str
    frequency: int
    kind: str
    attaches: bool


def record(run: Run, program: Path, path: Path) -> None:
    recorder = [str(UNSPOOL), "record", "--engine", run.engine, "-F", str(run.frequency)]
    recorder += ["-o", str(path)]
    command = [str(program), run.kind, str(max(SAMPLES / run.frequency, 5))]
    quiet = subprocess.DEVNULL
    if not run.attaches:
        subprocess.run([*recorder, "--", *command], input=b"", capture_output=True, check=True)
        return
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet) as target,
        subprocess.Popen([*recorder, "-p", str(target.pid)], stderr=quiet) as attached,
    ):
        while not path.exists() and attached.poll() is None:
            time.sleep(0.01)
        target.communicate()


def fleeting_share(run: Run, program: Path) -> tuple[float, int]:
    """In percent, and the number of samples that it is of."""
    path = program.with_name("-".join(map(str, run)) + ".usp")
    record(run, program, path)
    folded = output_of(UNSPOOL, "report", path, "-f", "folded")
    rows = [line.rsplit(" ", 1) for line in folded.splitlines()]
    fleeting, lasting = (
        sum(int(count) for stack, count in rows if name in stack.split(";"))
        for name in ("fleeting", "lasting")
    )
    return 100 * fleeting / (fleeting + lasting), fleeting + lasting


def short_lives(folder: Path) -> None:
    print("The share of the samples in short-lived tasks that use half of the CPU time")
    program = compiled(folder, "tests/programs/short_lives.c")
    kinds = "threads", "processes"
    runs = [Run(engine, 99, kind, False) for engine in ("perf", "ptrace") for kind in kinds]
    if os.geteuid() == 0:
        runs += [
            Run("ebpf", frequency, kind, attaches)
            for frequency in (19, 99, 999)
            for kind in kinds
            for attaches in (False, True)
        ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda run: fleeting_share(run, program), runs)
        for run, (share, count) in zip(runs, results, strict=True):
            target = "-p" if run.attaches else "a command"
            what = f"{run.engine}, {run.frequency} Hz, {run.kind}, {target}"
            goal = "45% to 55%" if run.engine == "ebpf" else ""
            show(what, f"{share:.1f}%", goal, abs(share - 50) <= 5, f"of {count}")
