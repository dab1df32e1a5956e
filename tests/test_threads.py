"""What the recorder's threads share, as ThreadSanitizer sees it."""

import unittest

from support import ROOT, need, run, scratch


class Threads(unittest.TestCase):
    def test_each_thread_may_make_its_own_maps(self):
        need("gcc", "pkg-config", "setarch")
        program = scratch() / "maps"
        sources = "tests/tools/maps_in_threads.c", "src/base/stb_ds.c", "src/base/alloc.c"
        flags = run("pkg-config", "--cflags", "stb").stdout.split()
        flags += "-fsanitize=thread", "-D_GNU_SOURCE", "-Isrc"
        run("gcc", *flags, *sources, "-o", program, cwd=ROOT)
        # ThreadSanitizer cannot live with the widest randomisation of addresses.
        run("setarch", "-R", program)
