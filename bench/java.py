"""HotSpot: how many stacks are whole, and what it costs to walk them."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

from ebpf import run_recorder
from from_tests import jdks
from measure import ROOT, UNSPOOL, Command, output_of, show, statistics_in, user_samples

SECONDS = 60
TARGET = 0.1  # in percent


def main_thread(command: Command, folder: Path, rate: int) -> list[Any]:
    samples = user_samples(command, folder, "-F", str(rate))
    tid = next(sample["tid"] for sample in samples if sample["comm"] == "main")
    return [sample for sample in samples if sample["tid"] == tid]


def show_completeness(folder: Path) -> None:
    print("The samples of a JVM's main thread that do not reach its root")
    output_of(jdks.HOMES[8] / "bin/javac", "-d", folder, ROOT / "tests/programs/java/Clock.java")
    for release, home in jdks.HOMES.items():
        javac = jdks.javac_on_java_util(release, folder / str(release))
        clock: Command = [home / "bin/java", "-Xcomp", "-cp", folder, "Clock", "5000"]
        cases = ("javac", javac, 199), ("javac", javac, 999), ("currentTimeMillis", clock, 999)
        for name, command, rate in cases:
            samples = main_thread(command, folder, rate)
            ends = Counter(sample["end"] for sample in samples if sample["end"] != "root")
            short = 100 * ends.total() / len(samples)
            beside = [f"of {len(samples)}", *(f"{count} {end}" for end, count in ends.items())]
            what = f"JDK {release}, {name} at {rate} Hz"
            show(what, f"{short:.3f}%", f"<= {TARGET}%", short <= TARGET, ", ".join(beside))


def show_cost(folder: Path) -> None:
    print(f"Unspool's CPU time at 99 Hz to the JVM's, with javac recompiling for {SECONDS} s")
    program = ROOT / "bench/Recompile.java"
    _, *arguments = jdks.javac_on_java_util(17, folder / "17")
    command: Command = [jdks.HOMES[17] / "bin/java", program, str(SECONDS), *arguments]
    for engine in ["ebpf", "perf"] if os.geteuid() == 0 else ["perf"]:
        options = ["--engine", engine, *(["--stats"] if engine == "ebpf" else [])]
        recorder: Command = [UNSPOOL, "record", "-F", "99", *options, "-o", folder / "own.usp"]
        run = run_recorder(recorder, command, folder)
        counts = statistics_in(run.said)
        own_ms = run.own_ms + counts.get("program-ns", 0) / 1e6
        percent = 100 * own_ms / run.command_ms
        beside = f"{own_ms:.0f} ms, {1000 * own_ms / counts['samples']:.0f} us a sample"
        show(f"the {engine} engine", f"{percent:.2f}%", "<= 1%", percent <= 1, beside)


def hotspot(folder: Path) -> None:
    show_completeness(folder)
    show_cost(folder)
