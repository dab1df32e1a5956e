"""Spins in first() in a forked child, and then in second()."""

import os
import time


def first(end):
    while time.monotonic() < end:
        pass


def second(end):
    while time.monotonic() < end:
        pass


if os.fork():
    os.wait()
    second(time.monotonic() + 1.5)
else:
    first(time.monotonic() + 1.5)
