"""The public API against libdw's unwinder, on the same samples."""

import statistics
from pathlib import Path
from typing import Any

from measure import ROOT, Command, json_lines, output_of, show
from sampling import CLANG, PYTHON

NEWER_ELFUTILS = ROOT / "build-tools/elfutils-0.194/lib"


def contests(command: Command) -> list[Any]:
    """One for each form of each libdw. Within one, both sides unwind the same samples in turns."""
    program: Command = [ROOT / "build/bench/sample_api"]
    found = json_lines(output_of(*program, *command))
    if NEWER_ELFUTILS.is_dir():
        loader = "/lib64/ld-linux-x86-64.so.2", "--library-path", NEWER_ELFUTILS
        found += json_lines(output_of(*loader, *program, *command))
    return found


def closest(found: list[Any], in_ring: bool, *parts: str) -> tuple[float, str]:
    """The smallest lead over any peer, and the times per frame behind it."""
    leads = []
    for contest in found:
        rounds = [each for each in contest["rounds"] if each["in_ring"] == in_ring]
        ours, theirs = (
            statistics.median(sum(each[part][side] for part in parts) for each in rounds)
            / contest["frames"]
            for side in (0, 1)
        )
        leads.append((theirs / ours, f"{ours:.0f} ns; {contest['peer']} {theirs:.0f} ns"))
    return min(leads)


def sample_api(_folder: Path) -> None:
    print("The sample API: times faster per frame than the closest form of libdw's unwinder")
    for name, command in ("python3", PYTHON), ("clang++", CLANG):
        found = contests(command)
        lead, beside = closest(found, True, "unwinding")
        show(f"{name}, samples in a ring buffer", f"{lead:.1f}", ">= 10", lead >= 10, beside)
        lead, beside = closest(found, True, "loading", "unwinding")
        show(f"{name}, with the opening of the files", f"{lead:.1f}", beside=beside)
        lead, beside = closest(found, False, "unwinding")
        show(f"{name}, samples spread over the heap", f"{lead:.1f}", beside=beside)
        same, samples, shorter = (
            sum(contest[key] for contest in found) for key in ("same", "samples", "peer_shorter")
        )
        share = 100 * same / samples
        beside = f"{same} of {samples} comparisons; libdw stops early in {shorter}"
        show(
            f"{name}, samples with the same frames", f"{share:.2f}%", ">= 99%", share >= 99, beside
        )
