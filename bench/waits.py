"""What recording its waits costs a program that does nothing but wait."""

import statistics
from pathlib import Path

from measure import ROOT, UNSPOOL, Command, output_of, show

ROUNDS = 15
PLACES: dict[str, tuple[Command, int]] = {
    "on one CPU": (("taskset", "-c", "0"), 100_000),
    "on any CPU": ((), 20_000),
}


def ping_pong(folder: Path) -> None:
    print("Two threads that wake each other through pipes: the time of a round trip")
    program = folder / "ping_pong"
    output_of("gcc", "-O2", "-o", program, ROOT / "bench/ping_pong.c")
    record: Command = UNSPOOL, "record", "--engine", "ebpf", "-o", folder / "waits.usp", "--mode"
    perf: Command = "perf", "record", "-qgc1", "-e", "cs", "-o", folder / "perf.data"
    for place, (pinning, count) in PLACES.items():
        work: Command = *pinning, program, str(count)
        commands: dict[str, Command] = {
            "alone": work,
            "--mode wall": (*record, "wall", "--", *work),
            "--mode off-cpu": (*record, "off-cpu", "--", *work),
            "perf, each switch": (*perf, "--", *work),
        }
        # The commands take turns, so that noise strikes them alike.
        rounds = [[float(output_of(*each)) for each in commands.values()] for _ in range(ROUNDS)]
        alone = statistics.median(times[0] for times in rounds)
        for i, name in list(enumerate(commands))[1:]:
            slowdown = 100 * (statistics.median(times[i] / times[0] for times in rounds) - 1)
            target = "" if name.startswith("perf") else "under 10%"
            beside = f"alone {alone / 1000:.2f} µs"
            show(f"{place}, {name}", f"{slowdown:+.1f}%", target, slowdown < 10, beside)
