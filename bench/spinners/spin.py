"""Watches the clock, 30 calls deep, and prints the ns that it has lost in each second."""

import time

SHORTEST_GAP_NS = 3000


def watch() -> int:
    lost = 0
    last = time.monotonic_ns()
    end = last + 10**9
    while last < end:
        now = time.monotonic_ns()
        lost += now - last if now - last > SHORTEST_GAP_NS else 0
        last = now
    return lost


def descend(depth: int) -> int:
    return sum(map(descend, [depth - 1])) if depth else watch()


while True:
    print(descend(30), flush=True)
