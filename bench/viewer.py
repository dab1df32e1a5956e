"""A large recording as an HTML page: writing it, opening it and using it."""

import json
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from from_tests import recording_builder
from measure import ROOT, UNSPOOL, output_of, show

SAMPLES, STACKS, FUNCTIONS, THREADS = 1_000_000, 100_000, 20_000, 16
ROUNDS = 5
Action = tuple[Any, ...]
REVERSE = ("reverse the stacks", ("press", "3"))


def _grow_stacks(dice: random.Random) -> tuple[list[tuple[int, int]], list[int]]:
    """Each stack leaves an earlier one at some frame, and goes on with frames of its own."""
    nodes, depths = [(1, 0)], [0, 1]
    leaves: list[int] = []
    while len(leaves) < STACKS:
        node = dice.randint(1, len(nodes))
        if depths[node] > 50:
            continue
        for _ in range(dice.randint(2, 14)):
            nodes.append((len(nodes) + 1 - node, dice.randrange(FUNCTIONS)))
            depths.append(depths[node] + 1)
            node = len(nodes)
        leaves.append(node)
    mean_depth = statistics.mean(depths[leaf] for leaf in leaves)
    print(f"  ({len(nodes):,} calls of {FUNCTIONS:,} functions; mean depth {mean_depth:.0f})")
    return nodes, leaves


def _tables() -> bytes:
    """As docs/recording-format.md has them."""
    dice = random.Random(1)
    nodes, leaves = _grow_stacks(dice)
    strings = ["", "/bin/app", "app.cc", "app", "cpu-clock", "root"]
    module, file, comm, event, end = range(1, len(strings))
    first_name = len(strings)
    strings += [f"app::Part{i // 20}<int>::step{i}(Context const&)" for i in range(FUNCTIONS)]
    traces = [(7, 7 + i % THREADS, comm, event, leaf, end) for i, leaf in enumerate(leaves)]
    hot = (int(STACKS * dice.random() ** 4) for _ in range(SAMPLES - STACKS))
    order = [*range(STACKS), *hot]
    dice.shuffle(order)
    return b"".join(
        [
            recording_builder.string_table(strings),
            recording_builder.table(2, [(0,), (module,)]),
            recording_builder.table(3, [(first_name + i, file, 1 + i) for i in range(FUNCTIONS)]),
            recording_builder.table(4, [(1, 0, 0x1000 + i, 0, 0, 1) for i in range(FUNCTIONS)]),
            recording_builder.table(5, [(i,) for i in range(FUNCTIONS)]),
            recording_builder.table(6, nodes),
            recording_builder.table(7, traces),
            recording_builder.table(8, [(62_500, trace, 1_000_000) for trace in order]),
        ]
    )


def _wall_ms(*command: str | Path) -> float:
    start = time.perf_counter()
    output_of(*command)
    return 1000 * (time.perf_counter() - start)


def _drive(actions: Sequence[Action]) -> list[Any]:
    """What the page shows after each action."""
    done = subprocess.run(
        ["node", ROOT / "tests/browser/drive.js", shutil.which("chromium") or "chromium"],
        input="".join(json.dumps(action) + "\n" for action in actions),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    if problems := [problem for reply in replies for problem in reply["problems"]]:
        raise RuntimeError(f"the page failed: {problems}")
    return replies


def _use(page: Path) -> dict[str, list[float]]:
    """The times from each kind of input to the frame that shows its effect, in ms."""
    steps: list[tuple[str, Action]] = [
        ("open", ("open", str(page), {"width": 1600, "height": 900})),
        *(("zoom", ("click", x, depth)) for x in (0.2, 0.5, 0.8) for depth in (4, 1)),
        ("search", ("search", "Part12")),
        ("select a range of time", ("drag", 0.2, 0.7)),
        REVERSE,
        ("zoom in the reversed view", ("click", 0.02, 1)),
        ("show the table", ("press", "f")),
        ("show the callers of a function", ("press", "4")),
        ("show the callees of a function", ("press", "5")),
    ]
    # A new browser for each round, so that nothing is compiled or cached yet.
    replies = [reply for _ in range(ROUNDS) for reply in _drive([action for _, action in steps])]
    whole, zoomed = (reply["zoom"] for reply in replies[:2])
    if not whole.endswith(f" {SAMPLES:,} samples") or zoomed == whole:
        raise RuntimeError("the page did not show the whole recording and then zoom")
    reversed_view = replies[steps.index(REVERSE)]
    if "reversed" not in reversed_view["switched_on"] or len(reversed_view["drawn"]) < 2:
        raise RuntimeError("the page did not show the reversed view")
    times: dict[str, list[float]] = {}
    for (what, _), reply in zip(steps * ROUNDS, replies, strict=True):
        times.setdefault(what, []).append(reply["latency_ms"])
    return times


def large_page(folder: Path) -> None:
    print(f"The page of {SAMPLES:,} samples and {STACKS:,} distinct stacks")
    recording, page = folder / "large.usp", folder / "large.html"
    recording.write_bytes(recording_builder.recording_bytes(_tables()))
    written = [_wall_ms(UNSPOOL, "report", recording, "-o", page) for _ in range(ROUNDS)]
    targets = {"write": 2000, "open": 2000, "zoom": 100, REVERSE[0]: 500}
    for what, times in {"write": written, **_use(page)}.items():
        median, target = statistics.median(times), targets.get(what, 0)
        beside = f"slowest {max(times):.0f}"
        show(
            f"ms to {what}", f"{median:.0f}", f"< {target}" * bool(target), median < target, beside
        )
    show("MB of HTML", f"{page.stat().st_size / 1e6:.1f}")
