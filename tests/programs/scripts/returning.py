"""usage: returning.py AWAY HOME; sleeps in one cgroup for long, and then runs in the other."""

import mmap
import os
import sys
import time
from pathlib import Path


def spin(seconds, says_when=False):
    if says_when:
        os.write(1, b"%d" % time.monotonic_ns())
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def enter(folder):
    Path(folder, "cgroup.procs").write_text("0")


spin(1)
enter(sys.argv[1])
time.sleep(13)
enter(sys.argv[2])
# The first that the recorder hears of the process again is one mapping, and not a sample.
mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC).close()
spin(0.5, says_when=True)
