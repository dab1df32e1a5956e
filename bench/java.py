"""HotSpot: how many stacks are whole, and what it costs to walk them."""

import os
import zipfile
from pathlib import Path
from typing import Any

from ebpf import run_recorder, share
from measure import ROOT, UNSPOOL, Command, json_lines, output_of, show, statistics_in

HOMES = {
    8: ROOT / "build-tools/jdk-8",
    11: ROOT / "build-tools/jdk-11/lib/jvm",
    17: Path("/usr/lib/jvm/java-17-openjdk-amd64"),
    21: ROOT / "build-tools/jdk-21/lib/jvm",
    25: ROOT / "build-tools/jdk-25/lib/jvm",
}
SECONDS = 60


def java_util(release: int, folder: Path) -> Command:
    """The arguments with which javac compiles the JDK's own java.util."""
    folder /= str(release)
    top = "java/util/" if release == 8 else "java.base/java/util/"
    with zipfile.ZipFile(HOMES[release] / ("src.zip" if release == 8 else "lib/src.zip")) as source:
        names = [n for n in source.namelist() if n.startswith(top) and n.endswith(".java")]
        source.extractall(folder, names)
    patch = [] if release == 8 else ["--patch-module", f"java.base={folder}/java.base"]
    return [*patch, "-nowarn", "-XDignore.symbol.file", "-d", folder, *(folder / n for n in names)]


def main_thread(command: Command, folder: Path) -> list[Any]:
    output_of(UNSPOOL, "record", "-o", folder / "own.usp", "--", *command)
    report = output_of(UNSPOOL, "report", folder / "own.usp", "-f", "jsonl", "--no-symbols")
    samples = [sample for sample in json_lines(report) if sample["end"] != "no-user-stack"]
    tid = next(sample["tid"] for sample in samples if sample["comm"] == "main")
    return [sample for sample in samples if sample["tid"] == tid]


def show_completeness(folder: Path) -> None:
    print("The samples of a JVM's main thread that do not reach its root")
    output_of(HOMES[8] / "bin/javac", "-d", folder, ROOT / "tests/programs/java/Clock.java")
    for release, home in HOMES.items():
        javac: Command = [home / "bin/javac", *java_util(release, folder)]
        clock: Command = [home / "bin/java", "-Xcomp", "-cp", folder, "Clock", "5000"]
        for name, command, target in ("javac", javac, 0.3), ("currentTimeMillis", clock, 0.1):
            samples = main_thread(command, folder)
            short = 100 - share(samples, "end", "root")
            what = f"JDK {release}, {name}"
            show(what, f"{short:.3f}%", f"<= {target}%", short <= target, f"of {len(samples)}")


def show_cost(folder: Path) -> None:
    print(f"Unspool's CPU time at 99 Hz to the JVM's, with javac recompiling for {SECONDS} s")
    program = ROOT / "bench/Recompile.java"
    command: Command = [HOMES[17] / "bin/java", program, str(SECONDS), *java_util(17, folder)]
    for engine in ["ebpf", "perf"] if os.geteuid() == 0 else ["perf"]:
        options = ["--engine", engine, *(["--stats"] if engine == "ebpf" else [])]
        recorder: Command = [UNSPOOL, "record", "-F", "99", *options, "-o", folder / "own.usp"]
        run = run_recorder(recorder, command, folder)
        counts = statistics_in(run.said)
        own_ms = run.own_ms + counts.get("program-ns", 0) / 1e6
        percent = own_ms / 10 / sum(map(float, (folder / "times").read_text().split()))
        beside = f"{own_ms:.0f} ms, {1000 * own_ms / counts['samples']:.0f} us a sample"
        show(f"the {engine} engine", f"{percent:.2f}%", "<= 1%", percent <= 1, beside)


def hotspot(folder: Path) -> None:
    show_completeness(folder)
    show_cost(folder)
