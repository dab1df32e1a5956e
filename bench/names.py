"""Naming 100,000 addresses with libunspool-names, beside llvm-symbolizer and blazesym."""

import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from from_tests import debug_files, llvm_names
from measure import ROOT, Command, output_of, show

ADDRESS_COUNT = 100_000
ROUNDS = 7
OURS = ROOT / "build/bench/name_addresses"
BLAZESYM = ROOT / "build-tools/blazesym/release/blazesym-names"
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")


def _debug_file_of(path: Path) -> Path:
    return Path(debug_files.place_by_id(Path("/"), debug_files.build_id(path)))


def _programs() -> Iterator[tuple[str, Path, Path]]:
    """A title, the file to ask about, and one with the same code that LLVM can read."""
    for title, path in {
        "C: glibc, zlib": _debug_file_of(LIBRARIES / "libc.so.6"),
        "C: python3.11, zlib": _debug_file_of(Path("/usr/bin/python3.11")),
        "C++: libstdc++": LIBRARIES / "debug/libstdc++.so.6.0.30",
        "C++: libjvm, zlib": _debug_file_of(
            Path("/usr/lib/jvm/java-17-openjdk-amd64/lib/server/libjvm.so")
        ),
        "Rust: blazesym": BLAZESYM,
    }.items():
        yield title, path, path
    for language in "C", "C++", "Rust":
        for sample in debug_files.samples(language):
            yield f"{language}: {sample.kind}", sample.path, sample.reference


def _cost(command: Command, addresses: Path) -> tuple[float, float]:
    """CPU time in ms, and peak RSS in MB. Through time(1), as a fork of Python starts large."""
    script = 'TIMEFORMAT="%3U %3S"; time /usr/bin/time -f %M "$@" >/dev/null'
    with addresses.open() as stdin:
        said = subprocess.run(
            ["bash", "-c", script, "-", *command],
            stdin=stdin,
            stderr=subprocess.PIPE,
            env=llvm_names.OFFLINE,
            text=True,
            check=True,
        ).stderr
    kilobytes, user, system = map(float, said.split()[-3:])
    return 1000 * (user + system), kilobytes / 1024


def _contest(title: str, path: Path, addresses: Path) -> None:
    commands: dict[str, Command] = {
        "ours": [OURS, path],
        "blazesym": [BLAZESYM, path],
        # On its standard input, it would flush after each address.
        "llvm": [llvm_names.LLVM, "-e", path, f"@{addresses}"],
    }
    rounds = [[_cost(each, addresses) for each in commands.values()] for _ in range(ROUNDS)]
    ours, *peers = (
        [statistics.median(figures) for figures in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    )
    lead = min(time for time, _ in peers) / ours[0]
    beside = "; ".join(
        f"{name} {time:.0f} ms, {memory:.0f} MB"
        for name, (time, memory) in zip(commands, (ours, *peers), strict=True)
    )
    is_met = lead >= 2 and ours[1] <= min(memory for _, memory in peers)
    show(title, f"{lead:.1f}", ">= 2, no larger", is_met, beside)


def naming(folder: Path) -> None:
    print(f"Naming {ADDRESS_COUNT} addresses: times faster than the faster peer")
    listing, known = folder / "addresses", None
    differences = total = 0
    for title, path, reference in _programs():
        if reference != known:
            known, addresses = reference, llvm_names.choose_addresses(reference, ADDRESS_COUNT)
            truth = llvm_names.Truth(reference, addresses)
            listing.write_text(llvm_names.as_input(addresses))
        tool = ROOT / "build/tests/tools/symbolize"
        found = output_of("sh", "-c", '"$0" "$1" <"$2"', tool, path, listing)
        differences += len(truth.differences(llvm_names.parse(found)))
        total += ADDRESS_COUNT
        _contest(title, path, listing)
    show("addresses that differ from LLVM", str(differences), "0", not differences, f"of {total}")
