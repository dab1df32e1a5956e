"""Runs commands for the benchmarks, and prints figures."""

import json
import os
import re
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
UNSPOOL = ROOT / "build/unspool"
Command = Sequence[str | Path]


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        raise RuntimeError(f"{command} ended with {done.returncode}:\n{done.stderr}")
    return done.stdout


def json_lines(text: str) -> list[Any]:
    return [json.loads(line) for line in text.splitlines()]


def samples_in(path: Path) -> list[Any]:
    """Of a recording or a perf.data, without names."""
    return json_lines(output_of(UNSPOOL, "report", path, "-f", "jsonl", "--no-symbols"))


def user_samples(command: Command, folder: Path, *options: str) -> list[Any]:
    """Records a command, and returns the samples that have a user stack."""
    output_of(UNSPOOL, "record", *options, "-o", folder / "own.usp", "--", *command)
    return [sample for sample in samples_in(folder / "own.usp") if sample["end"] != "no-user-stack"]


def share(samples: list[Any], key: str, value: str) -> float:
    """In percent."""
    return 100 * [sample[key] for sample in samples].count(value) / len(samples)


def statistics_in(said: str) -> dict[str, int]:
    """The lines of `record --stats`, and the number of samples."""
    counts = {name: int(count) for name, count in re.findall(r"^(\S+) +(\d+)$", said, re.MULTILINE)}
    return {**counts, "samples": int(re.findall(r"(\d+) samples?, ", said)[0])}


def _start(command: Command) -> subprocess.Popen[bytes]:
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _cpu_ms(command: Command) -> float:
    process = _start(command)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise RuntimeError(f"{command} failed")
    return 1000 * float(usage.ru_utime + usage.ru_stime)


def cpu_ms(*commands: Command, rounds: int = 11) -> list[float]:
    """Median user and system time. The commands take turns, so that noise strikes them alike."""
    times = [[_cpu_ms(command) for command in commands] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def memory_mb(pid: int, field: str) -> float:
    """From /proc/PID/status, which has none for a process that has ended."""
    found = re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def peak_heap_mb(command: Command) -> float:
    """The largest RssAnon: all memory but that of mapped files."""
    process = _start(command)
    peak = 0.0
    while process.poll() is None:
        peak = max(peak, memory_mb(process.pid, "RssAnon"))
        time.sleep(0.0005)
    return peak


def show(what: str, figure: str, target: str = "", met: bool = True, beside: str = "") -> None:
    verdict = f"{target}: {'met' if met else 'MISSED'}" if target else ""
    print(f"  {what:<44} {figure:>9}  {verdict:<22} {beside}".rstrip(), flush=True)
