"""HotSpot: how many stacks are whole, and what it costs to walk them."""

import os
from pathlib import Path
from typing import Any

from ebpf import run_recorder
from from_tests import jdks
from measure import ROOT, UNSPOOL, Command, output_of, share, show, statistics_in, user_samples

SECONDS = 60


def main_thread(command: Command, folder: Path) -> list[Any]:
    samples = user_samples(command, folder)
    tid = next(sample["tid"] for sample in samples if sample["comm"] == "main")
    return [sample for sample in samples if sample["tid"] == tid]


def show_completeness(folder: Path) -> None:
    print("The samples of a JVM's main thread that do not reach its root")
    output_of(jdks.HOMES[8] / "bin/javac", "-d", folder, ROOT / "tests/programs/java/Clock.java")
    for release, home in jdks.HOMES.items():
        javac = jdks.javac_on_java_util(release, folder / str(release))
        clock: Command = [home / "bin/java", "-Xcomp", "-cp", folder, "Clock", "5000"]
        for name, command, target in ("javac", javac, 0.3), ("currentTimeMillis", clock, 0.1):
            samples = main_thread(command, folder)
            short = 100 - share(samples, "end", "root")
            what = f"JDK {release}, {name}"
            show(what, f"{short:.3f}%", f"<= {target}%", short <= target, f"of {len(samples)}")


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
