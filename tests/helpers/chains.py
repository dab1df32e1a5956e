"""The call chains that tests/programs/chain.c was written to have."""

import contextlib
import os
import signal
import subprocess
import unittest

from support import build, enough, functions

WORK = ["spin", "realigned", "large", "work"]
START = ["main", "__libc_start_call_main", "__libc_start_main", "_start"]
PLAIN = WORK + START
RECURSIVE = WORK + ["recurse"] * 301 + START
THREAD = [*WORK, "in_thread", "start_thread", "clone3"]
FORKED = [*WORK, "with_children", *START]
PLUGIN = [*WORK, "in_plugin", "with_plugin", *START]
SIGNAL = [*WORK, "in_handler", "__restore_rt", "__pthread_kill_implementation", "raise", *START]
EVERY_KIND = PLAIN, THREAD, FORKED, RECURSIVE, SIGNAL, PLUGIN
LONG = {**os.environ, "SECONDS_TO_SPIN": "60"}


@contextlib.contextmanager
def started(*command, **options):
    """A process in a group of its own, which is ended afterwards."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    options = {**pipes, "env": LONG, "start_new_session": True, **options}
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def program():
    return build("chain.c", "-O2", "-g")


def plugin(padding):
    return build("plugin.c", "-O2", "-shared", "-fPIC", f"-DPADDING={padding}")


def in_spin(samples):
    return [sample for sample in samples if functions(sample)[:1] == ["spin"]]


def assert_each_and_only(case, found, chains):
    """A stack that is not one of the chains is wrong. A chain with no sample may be bad luck."""
    expected = {(tuple(chain), "root") for chain in chains}
    case.assertEqual(found - expected, set())
    for chain, _ in expected - found:
        enough(0, what=f"samples in {';'.join(dict.fromkeys(chain))}")


class ChainTest(unittest.TestCase):
    def assert_chains(self, samples, *chains):
        """Each sample in spin() is complete and has one of the chains, and each chain occurs."""
        found = {(tuple(functions(sample)), sample["end"]) for sample in in_spin(samples)}
        assert_each_and_only(self, found, chains)
