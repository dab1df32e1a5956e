"""usage: returning.py AWAY HOME; sleeps in one cgroup for long, and then runs in the other."""

import mmap
import sys
import time
from pathlib import Path


def spin(seconds):
    """Returns when it began and ended."""
    start_ns = time.monotonic_ns()
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
    return start_ns, time.monotonic_ns()


def enter(folder):
    Path(folder, "cgroup.procs").write_text("0")


spin(1)
enter(sys.argv[1])
time.sleep(13)
enter(sys.argv[2])
# The first that the recorder hears of the process again is one mapping, and not a sample.
mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC).close()
print(*spin(0.5))
