"""Node, Python and Ruby: what sampling costs the target and the profiler, beside the peers."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from measure import ROOT, UNSPOOL, Command, show, statistics_in

SECONDS = 20
RATE = "99"
SPINNERS = ROOT / "bench/spinners"
PY_SPY = ROOT / "build-tools/py-spy/bin/py-spy"
RBSPY = ROOT / "build-tools/rbspy/bin/rbspy"
Profiler = Callable[[str, Path], Command]


class Cost(NamedTuple):
    """In percent of the time that passed."""

    slowdown: float
    cpu: float


def unspool(*options: str) -> Profiler:
    return lambda pid, out: [UNSPOOL, "record", "-F", RATE, "-p", pid, "-o", out, *options]


def py_spy(pid: str, out: Path) -> Command:
    return [PY_SPY, "record", "--native", "-r", RATE, "-p", pid, "-f", "raw", "-o", out]


def rbspy(pid: str, out: Path) -> Command:
    files: Command = ["--raw-file", f"{out}.gz", "-f", out, "-o", "collapsed"]
    return [RBSPY, "record", "--silent", "-r", RATE, "-p", pid, *files]


def cpu_seconds(command: Command) -> float:
    """With that of its eBPF program."""
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    assert process.stderr
    said = process.stderr.read()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{said}")
    program_ns = statistics_in(said)["program-ns"] if "--stats" in command else 0
    return float(usage.ru_utime + usage.ru_stime) + program_ns / 1e9


def cost(target: Command, profiler: Profiler | None, folder: Path) -> Cost:
    with subprocess.Popen(target, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        process.stdout.readline()
        cpu = 0.0
        try:
            if profiler:
                cpu = cpu_seconds([*profiler(str(process.pid), folder / "out"), "-d", str(SECONDS)])
            else:
                time.sleep(SECONDS / 2)
        finally:
            process.kill()
        lost_ns = statistics.median(map(int, process.stdout.read().split()))
    return Cost(lost_ns / 1e7, 100 * cpu / SECONDS)


def compare(name: str, target: Command, peer: Profiler | None, folder: Path) -> None:
    alone = cost(target, None, folder).slowdown
    theirs = cost(target, peer, folder) if peer else None
    engines = {"ptrace": unspool("--engine", "ptrace")}
    if os.geteuid() == 0:
        engines = {"eBPF": unspool("--stats"), **engines}
    for engine, profiler in engines.items():
        ours = cost(target, profiler, folder)
        for what, index, base in ("slowdown", 0, alone), ("profiler's CPU", 1, 0):
            label, figure = f"{name}, {engine}: {what}", ours[index] - base
            if not (peer and theirs):
                show(label, f"{figure:.2f}%")
                continue
            ratio = figure / (theirs[index] - base)
            beside = f"{figure:.2f}%, {peer.__name__.replace('_', '-')} {theirs[index] - base:.2f}%"
            show(label, f"{ratio:.2f}x", "<= 0.5x", ratio <= 0.5, beside)


def overhead(folder: Path) -> None:
    print(f"Sampling a script at {RATE} Hz for {SECONDS} s")
    compare("Python", ["/usr/bin/python3", SPINNERS / "spin.py"], py_spy, folder)
    compare("Ruby", ["/usr/bin/ruby", SPINNERS / "spin.rb"], rbspy, folder)
    compare("Node", ["/usr/bin/node", SPINNERS / "spin.cjs"], None, folder)
