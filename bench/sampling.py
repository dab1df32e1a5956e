"""The main job: how many stacks are complete, and what a report costs."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from measure import ROOT, UNSPOOL, Command, cpu_ms, output_of, peak_heap_mb, samples_in, share, show

CLANG: Command = ["clang++", "-O2", "-c", ROOT / "bench/regex.cc", "-o", "/dev/null"]
PYTHON: Command = ["/usr/bin/python3", ROOT / "bench/python_work.py"]
ENTRY_CODE_SIZE = 64


def perf_record(path: Path, command: Command, copy: int = 65528, frequency: int = 999) -> Path:
    options = "-q", "-N", "-m", "32M" if os.geteuid() == 0 else "512K", "-F", str(frequency)
    output_of("perf", "record", *options, "--call-graph", f"dwarf,{copy}", "-o", path, *command)
    return path


def samply_import(path: Path) -> Command:
    return ["samply", "import", "--save-only", "-o", path.with_suffix(".json"), path]


def complete_by_unspool(path: Path) -> float:
    """Of the native stack, which is all that a perf.data has."""
    samples = samples_in(path)
    return share(samples, "end", "root") + share(samples, "end", "runtime-frames-missing")


def complete_by_perf(path: Path) -> float:
    options = "--no-inline", "--max-stack", "1024", "-F", "tid,ip,sym"
    samples = output_of("perf", "script", "-i", path, *options).strip().split("\n\n")
    return 100 * sum(s.endswith((" _start", " _dl_start_user")) for s in samples) / len(samples)


def entry_offset(path: str) -> int:
    """Where the file's entry point is, from its first loaded address, as samply counts."""
    if not Path(path).is_file():
        return -ENTRY_CODE_SIZE
    words = output_of("readelf", "-lW", path).split()
    return int(words[words.index("point") + 1], 16) - int(words[words.index("LOAD") + 2], 16)


def complete_by_samply(path: Path) -> float:
    output_of(*samply_import(path))
    profile = json.loads(path.with_suffix(".json").read_text())
    entries = [entry_offset(library["path"]) for library in profile["libs"]]
    verdicts = []
    for thread in profile["threads"]:
        stacks, frames = thread["stackTable"], thread["frameTable"]
        for stack in filter(lambda stack: stack is not None, thread["samples"]["stack"]):
            while stacks["prefix"][stack] is not None:
                stack = stacks["prefix"][stack]
            frame = stacks["frame"][stack]
            resource = thread["funcTable"]["resource"][frames["func"][frame]]
            entry = entries[thread["resourceTable"]["lib"][resource]] if resource >= 0 else -99
            verdicts.append(0 <= frames["address"][frame] - entry < ENTRY_CODE_SIZE)
    return 100 * verdicts.count(True) / len(verdicts)


def completeness(folder: Path) -> None:
    print("Complete stacks, of all samples")
    peers: dict[str, Callable[[Path], float]] = {"perf": complete_by_perf}
    if shutil.which("samply"):
        peers["samply"] = complete_by_samply
    for name, command, target in ("python3", PYTHON, 99.5), ("clang++", CLANG, 95):
        output_of(UNSPOOL, "record", "--engine", "perf", "-o", folder / "own.usp", "--", *command)
        own = complete_by_unspool(folder / "own.usp")
        by_default = complete_by_perf(perf_record(folder / "perf.data", command, copy=8192))
        beside = f"perf with its default copy {by_default:.1f}%"
        show(f"{name}, unspool record", f"{own:.2f}%", f">= {target}%", own >= target, beside)
        output_of(UNSPOOL, "record", "--engine", "ptrace", "-o", folder / "own.usp", "--", *command)
        show(f"{name}, with the ptrace engine", f"{complete_by_unspool(folder / 'own.usp'):.2f}%")
        path = perf_record(folder / "perf.data", command)
        beside = ", ".join(f"{peer} {measure(path):.1f}%" for peer, measure in peers.items())
        show(
            f"{name}, one perf.data with 64 KB copies",
            f"{complete_by_unspool(path):.2f}%",
            beside=beside,
        )


def report_speed(folder: Path) -> None:
    path = perf_record(folder / "perf.data", CLANG)
    size = path.stat().st_size
    print(f"A perf.data of clang++ ({size / 1e6:.0f} MB) to folded, in CPU time")
    named: Command = [UNSPOOL, "report", path, "-f", "folded"]
    bare: Command = [*named, "--no-symbols"]
    if shutil.which("samply"):
        ours, theirs = cpu_ms(bare, samply_import(path))
        beside = f"{ours:.0f} ms; samply import {theirs:.0f} ms"
        show(
            "--no-symbols, to samply",
            f"{ours / theirs:.3f}",
            "<= 0.333",
            3 * ours <= theirs,
            beside,
        )
    else:
        print("  samply is not installed")
    ours, reading = cpu_ms(bare, ["dd", f"if={path}", "of=/dev/null", "bs=256k"])
    show(
        "--no-symbols, to reading the file", f"{ours / reading:.1f}", beside=f"dd {reading:.0f} ms"
    )
    ours, plain, theirs = cpu_ms(
        named, [*named, "--no-inline"], ["perf", "script", "--no-inline", "-i", path]
    )
    for what, time in ("with lines and inlined calls", ours), ("--no-inline", plain):
        beside = f"{time:.0f} ms; perf script --no-inline {theirs:.0f} ms"
        show(f"{what}, to perf", f"{time / theirs:.3f}", "<= 0.1", 10 * time <= theirs, beside)

    large = perf_record(folder / "large.data", CLANG, frequency=int(999 * 1.3e9 / size))
    large_size = large.stat().st_size
    heap = peak_heap_mb([UNSPOOL, "report", large, "-f", "folded"])
    show(f"heap for {large_size / 1e9:.2f} GB", f"{heap:.0f} MB", "< 100 MB", heap < 100)
    small_ms, large_ms = cpu_ms(bare, [UNSPOOL, "report", large, "-f", "folded", "--no-symbols"])
    growth = (large_ms / large_size) / (small_ms / size)
    beside = f"{large_ms:.0f} ms and {small_ms:.0f} ms"
    show("time per byte, that file to the smaller", f"{growth:.2f}", "<= 1", growth <= 1, beside)
