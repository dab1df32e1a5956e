"""The stacks of every thread: what a core costs to read, and how long a live thread is paused."""

import contextlib
import os
import re
import signal
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from measure import ROOT, UNSPOOL, Command, cpu_ms, json_lines, output_of, show

THREADS = 200
GDB: Command = ["timeout", "60", "gdb", "-nx", "-batch", "-ex", "thread apply all bt"]


def compiled(folder: Path, source: str, *flags: str) -> Path:
    path = folder / Path(source).stem
    output_of("gcc", "-O2", "-g", "-D_GNU_SOURCE=", ROOT / source, "-o", path, *flags)
    return path


@contextlib.contextmanager
def ready(*command: str | Path) -> Iterator[tuple[int, IO[str]]]:
    """The id and the output of a process that has printed its first line."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            yield process.pid, process.stdout
        finally:
            process.kill()


def core_speed(folder: Path) -> None:
    print(f"Named stacks of a core of {THREADS} threads, in CPU time")
    program = compiled(folder, "tests/programs/parked.c")
    plugin = compiled(folder, "tests/programs/plugin.c", "-shared", "-fPIC")
    with ready(program, plugin, "wait", str(THREADS - 5)) as (pid, _):
        output_of("timeout", "60", "gcore", "-o", folder / "core", str(pid))
    core = folder / f"core.{pid}"
    named: Command = [UNSPOOL, "stack", "--core", core]
    assert len(json_lines(output_of(*named, "-f", "jsonl"))) == THREADS
    ours, gdb, elfutils = cpu_ms(
        named, [*GDB, program, core], ["eu-stack", "-n0", "-i", "-s", f"--core={core}"], rounds=7
    )
    beside = f"{ours:.0f} ms; gdb {gdb:.0f} ms, eu-stack {elfutils:.0f} ms"
    show(
        "with lines and inlined calls, to gdb",
        f"{ours / gdb:.3f}",
        "<= 0.1",
        10 * ours <= gdb,
        beside,
    )


def wakings(pid: int) -> list[str]:
    paths = sorted(Path(f"/proc/{pid}/task").glob("*/status"))
    return [re.findall(r"\nvoluntary_ctxt_switches:\s*(\d+)", p.read_text())[0] for p in paths]


def pause_by(program: Path, tool: Command, rounds: int) -> tuple[float, int]:
    """The median pause of the busy thread in microseconds, and how many of the others it woke."""
    with ready(program, str(THREADS - 1)) as (pid, said):
        times = []
        for _ in range(rounds):
            before = wakings(pid)
            output_of(*tool, "-p", str(pid))
            times.append(float(said.readline()))
        woken = sum(old != new for old, new in zip(before, wakings(pid), strict=True))
    return statistics.median(times), woken - 1


def pause_by_sampling(program: Path) -> float:
    with ready(program) as (pid, said):
        output_of(
            UNSPOOL, "record", "--engine", "ptrace", "-d", "1", "-o", "/dev/null", "-p", str(pid)
        )
        os.kill(pid, signal.SIGKILL)
        return statistics.median(map(float, said))


def pauses(folder: Path) -> None:
    print(f"Stacks of a live process of {THREADS} threads, one of them busy")
    program = compiled(folder, "bench/pauses.c")
    ours = pause_by(program, [UNSPOOL, "stack"], rounds=51)
    peers = {"eu-stack": pause_by(program, ["eu-stack"], 11), "gdb": pause_by(program, GDB, 3)}
    beside = ", ".join(f"{name} {time:.0f} us" for name, (time, _) in peers.items())
    show("pause of the busy thread", f"{ours[0]:.0f} us", beside=beside)
    beside = ", ".join(f"{name} {woken}" for name, (_, woken) in peers.items())
    show("waiting threads that are woken", str(ours[1]), beside=beside)
    show("pause for a sample of the ptrace engine", f"{pause_by_sampling(program):.0f} us")
