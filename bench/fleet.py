"""What it costs to leave the eBPF engine on: a cgroup of 100 processes, at 19 Hz."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from measure import UNSPOOL, Command, memory_mb, output_of, show, statistics_in
from sampling import CLANG, PYTHON

PROCESS_COUNT = 100
SHORT_PROCESS_COUNT = 10_000
WARM_UP_S = 20
STEADY_S = 60
WORK: list[Command] = [
    ["/usr/bin/python3", "-c", f"while True: exec(open('{PYTHON[1]}').read())"],
    ["perl", "-e", 'while (1) { my %h = map { $_ => "x$_" } 1..9999; my @k = sort keys %h }'],
    ["awk", 'BEGIN { for (;;) a[i++ % 9999] = sprintf("%d", i) }'],
    ["bash", "-c", "while :; do ((i++)); done"],
    ["gzip", "-cf", "/dev/urandom"],
    ["xz", "-c", "-0", "-T2", "--format=raw", "--lzma2=preset=0", "-"],
    ["sha256sum", "/dev/zero"],
    ["dd", "if=/dev/zero", "of=/dev/null", "bs=512"],
    ["sh", "-c", "while :; do ls -lR /usr/include; done"],
    ["sh", "-c", 'while :; do "$@"; done', "sh", *CLANG],
]


def unified_root() -> Path:
    return Path(output_of("findmnt", "-nft", "cgroup2", "-o", "TARGET").strip())


def inside(cgroup: Path, command: Command) -> Command:
    return ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', cgroup, *command]


@contextlib.contextmanager
def busy_cgroup() -> Iterator[Path]:
    cgroup = unified_root() / f"unspool-bench-{os.getpid()}"
    cgroup.mkdir()
    processes = []
    try:
        with open("/dev/urandom", "rb") as noise:
            for i in range(PROCESS_COUNT):
                command = inside(cgroup, WORK[i % len(WORK)])
                processes.append(subprocess.Popen(command, stdin=noise, stdout=subprocess.DEVNULL))
        yield cgroup
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        for process in processes:
            process.wait()
        while "populated 1" in (cgroup / "cgroup.events").read_text():
            time.sleep(0.1)
        cgroup.rmdir()


def cpu_s(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def machine_share(used_s: float, elapsed_s: float) -> float:
    return 100 * used_s / elapsed_s / len(os.sched_getaffinity(0))


def run_short_processes(cgroup: Path) -> None:
    """With the rest held still, so that these are what is sampled."""
    others = [int(pid) for pid in (cgroup / "cgroup.procs").read_text().split()]
    for pid in others:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGSTOP)
    script = f"seq {SHORT_PROCESS_COUNT} | xargs -P2 -n1 expr 1 +"
    output_of(*inside(cgroup, ["sh", "-c", script]))
    time.sleep(2)


def overhead(folder: Path) -> None:
    if os.geteuid() != 0:
        print("A cgroup needs root")
        return
    print(f"The eBPF engine at 19 Hz, on a cgroup of {PROCESS_COUNT} busy processes")
    with busy_cgroup() as cgroup:
        time.sleep(10)
        options = "--stats", "-F", "19", "-o", folder / "fleet.usp", "--cgroup", cgroup
        recorder = subprocess.Popen(
            [UNSPOOL, "record", *options], stderr=subprocess.PIPE, text=True
        )
        try:
            time.sleep(WARM_UP_S)
            warm_s = cpu_s(recorder.pid)
            time.sleep(STEADY_S)
            steady_s = cpu_s(recorder.pid) - warm_s
            run_short_processes(cgroup)
            sizes, times = [memory_mb(recorder.pid, "VmRSS")], [cpu_s(recorder.pid)]
            for _ in range(2):
                run_short_processes(cgroup)
                sizes.append(memory_mb(recorder.pid, "VmRSS"))
                times.append(cpu_s(recorder.pid))
            peak_mb = memory_mb(recorder.pid, "VmHWM")
        finally:
            recorder.terminate()
            said = recorder.communicate()[1]
    counts = statistics_in(said)
    print("  " + next(line.strip() for line in said.splitlines() if " samples, " in line))
    in_program = 100 * counts["program-ns"] / counts["samples"] * 19 / 1e9
    steady = machine_share(steady_s, STEADY_S) + in_program
    beside = f"{in_program:.3f}% in the program; the first {WARM_UP_S} s take {warm_s:.2f} s"
    show("the machine's CPU, once warm", f"{steady:.3f}%", "<= 0.25%", steady <= 0.25, beside)
    maps_mb = counts["map-bytes"] / 2**20
    total = peak_mb + maps_mb
    beside = f"VmHWM {peak_mb:.0f} MB, maps {maps_mb:.0f} MB"
    show("peak memory, with the maps", f"{total:.0f} MB", "<= 80 MB", total <= 80, beside)
    growth = (sizes[-1] - sizes[0]) / 2
    beside = f"{1e6 * (times[-1] - times[0]) / 2 / SHORT_PROCESS_COUNT:.0f} us of CPU for each"
    show(
        f"growth for {SHORT_PROCESS_COUNT:,} short processes",
        f"{growth:.2f} MB",
        "< 1 MB",
        growth < 1,
        beside,
    )
