"""The eBPF engine: how many stacks it completes, and what a sample costs."""

import os
import resource
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

from measure import (
    ROOT,
    UNSPOOL,
    Command,
    cpu_ms,
    output_of,
    share,
    show,
    statistics_in,
    user_samples,
)
from sampling import CLANG, PYTHON

LONG_PYTHON: Command = [
    "/usr/bin/python3",
    "-c",
    f"for _ in range(4): exec(open('{PYTHON[1]}').read())",
]
PERF_RECORD: Command = [
    "perf",
    "record",
    "-q",
    "-N",
    "-m",
    "32M",
    "-F",
    "999",
    "--call-graph",
    "dwarf,65528",
]
# Runs a command, and writes its CPU time to the file that is named first.
TIMED: Command = ["bash", "-c", 'TIMEFORMAT="%3U %3S"; { time "$@" 2>&3; } 3>&2 2>"$0"']
ROUNDS = 5


@dataclass
class Run:
    own_ms: float  # the recorder's CPU time, without its command's
    command_ms: float
    said: str


def run_recorder(recorder: Command, command: Command, folder: Path) -> Run:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    words = [*recorder, "--", *TIMED, folder / "times", *command]
    said = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    total = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    command_s = sum(map(float, (folder / "times").read_text().split()))
    return Run(1000 * (total - command_s), 1000 * command_s, said)


def record(command: Command, folder: Path) -> Run:
    return run_recorder([UNSPOOL, "record", "--stats", "-o", folder / "own.usp"], command, folder)


def recursion(folder: Path) -> Command:
    output_of("gcc", "-O2", ROOT / "tests/programs/far_stacks.c", "-o", folder / "far_stacks")
    return ["env", "SECONDS_TO_SPIN=2", folder / "far_stacks", "recurse", "1000"]


def small_build(folder: Path) -> Command:
    for i in range(100):
        (folder / f"{i}.c").write_text(f'#include <stdio.h>\nvoid f{i}(void) {{ puts("{i}"); }}\n')
    return ["make", "-s", "-B", "-j2", "-C", folder, "CFLAGS=-O2", *(f"{i}.o" for i in range(100))]


def show_completeness(folder: Path) -> None:
    print("The eBPF engine's complete stacks, of the samples that have a user stack")
    for name, command, target in (
        ("clang++", CLANG, 99.9),
        ("a recursion 1,000 deep", recursion(folder), 99.9),
        ("make -j2 over 100 files", small_build(folder), 99.5),
    ):
        samples = user_samples(command, folder, "--engine", "ebpf")
        complete = share(samples, "end", "root")
        beside = f"{share(samples, 'unwound_in', 'kernel'):.1f}% of {len(samples)} in the kernel"
        show(name, f"{complete:.2f}%", f">= {target}%", complete >= target, beside)
    samples = user_samples(LONG_PYTHON, folder, "--engine", "ebpf")
    warm = share(samples[len(samples) // 4 :], "unwound_in", "kernel")
    beside = f"{share(samples, 'unwound_in', 'kernel'):.1f}% from the start"
    show("python3 in the kernel, once warm", f"{warm:.2f}%", ">= 99%", warm >= 99, beside)


def show_frame_cost(folder: Path) -> None:
    print("Inside the BPF program, for the samples that it finishes")
    for name, command in (
        ("python3", LONG_PYTHON),
        ("clang++", CLANG),
        ("the recursion", recursion(folder)),
    ):
        runs = [statistics_in(record(command, folder).said) for _ in range(ROUNDS)]
        each = statistics.median(run["finished-ns"] / run["finished-frames"] for run in runs)
        depth = runs[0]["finished-frames"] / runs[0]["finished"]
        show(
            f"{name}, a frame",
            f"{each:.0f} ns",
            "<= 150 ns",
            each <= 150,
            f"{depth:.0f} frames a sample",
        )


def interrupt_us(recorder: Command, folder: Path) -> float:
    return float(output_of(*recorder, "-o", folder / "scratch", "--", folder / "interrupts"))


def show_sample_cost(folder: Path) -> None:
    print("CPU time for a named sample, kernel and user space together, to perf's")
    output_of("gcc", "-O2", ROOT / "bench/interrupts.c", "-o", folder / "interrupts")
    timer_us = interrupt_us(["perf", "record", "-q", "-N", "-F", "999"], folder)
    copying_us = interrupt_us(PERF_RECORD, folder)
    data = folder / "perf.data"
    for name, command in ("python3", LONG_PYTHON), ("clang++", CLANG):
        ours, theirs = [], []
        for _ in range(ROUNDS):
            run = record(command, folder)
            counts = statistics_in(run.said)
            own_us = 1000 * run.own_ms + counts["program-ns"] / 1000
            ours.append(timer_us + own_us / counts["samples"])
            peer_ms = run_recorder([*PERF_RECORD, "-o", data], command, folder).own_ms
            peer_ms += cpu_ms(["perf", "script", "--no-inline", "-i", data], rounds=1)[0]
            count = output_of("perf", "script", "-G", "-F", "tid", "-i", data).count("\n")
            theirs.append(copying_us + 1000 * peer_ms / count)
        own, peer = statistics.median(ours), statistics.median(theirs)
        beside = f"{own:.0f} us; perf record and perf script {peer:.0f} us"
        show(name, f"{own / peer:.3f}", "<= 0.333", 3 * own <= peer, beside)
    print(
        f"  the interrupt alone takes {timer_us:.1f} us, and {copying_us:.1f} us with perf's copy"
    )


def engine(folder: Path) -> None:
    if os.geteuid() != 0:
        print("The eBPF engine needs root")
        return
    show_completeness(folder)
    show_frame_cost(folder)
    show_sample_cost(folder)
