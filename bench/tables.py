"""Building the whole table of a large library."""

from pathlib import Path

from measure import ROOT, UNSPOOL, Command, cpu_ms, json_lines, output_of, show

LIBLLVM = "/usr/lib/x86_64-linux-gnu/libLLVM-14.so.1"


def whole_table(_folder: Path) -> None:
    print("The whole table of libLLVM-14")
    build: Command = [UNSPOOL, "table", LIBLLVM, "--stats", "-f", "jsonl"]
    visit: Command = [ROOT / "build/tests/tools/libdw_rows", LIBLLVM, "count"]
    ours, theirs = cpu_ms(build, visit, rounds=21)
    beside = f"{ours:.0f} ms; libdw {theirs:.0f} ms"
    show(
        "times faster than libdw visits its rows",
        f"{theirs / ours:.1f}",
        ">= 5",
        theirs >= 5 * ours,
        beside,
    )
    size, rows = json_lines(output_of(*build))[0]["bytes"], int(output_of(*visit))
    beside = f"{size} bytes, {rows} rows"
    show(
        "bytes a row, with index and rules", f"{size / rows:.2f}", "<= 4", size <= 4 * rows, beside
    )
