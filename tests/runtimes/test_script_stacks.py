"""`unspool stack` on Node, Python and Ruby, live and from a core, held to their own tracebacks."""

import contextlib
import json
import shutil
import signal
import subprocess
import unittest

from chains import started
from guests import folder_with, run_in_guest
from parked import stacks, state, wait_until
from script_truths import assert_agree, assert_chains
from scripts import ALWAYS, PARKED, bounce, for_each_runtime
from support import (
    allow_cores,
    full_only,
    json_lines,
    need_local_cores,
    once,
    report,
    scratch,
    unspool,
)


def scenarios_of(runtime):
    """Each of Node's threads is an isolate, which makes its core large."""
    return PARKED[:2] if runtime.kind == "js" else PARKED


@contextlib.contextmanager
def parked(runtime):
    folder = scratch()
    command = runtime.command("park", *scenarios_of(runtime))
    with started(*command, stdin=subprocess.PIPE, cwd=folder, preexec_fn=allow_cores) as process:
        process.printed = [process.stdout.readline() for _ in scenarios_of(runtime)]
        tids = [json.loads(line)[0] for line in process.printed]
        for _ in range(5):  # one may only be waiting for the interpreter's lock
            wait_until(lambda: all(state(process.pid, tid) == "S" for tid in tids))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
        process.folder = folder
        yield process


def core_of(process):
    need_local_cores()
    process.send_signal(signal.SIGXCPU)  # which none of them handles
    process.wait(120)
    (core,) = process.folder.glob("*core*")
    return core


@for_each_runtime(globals())
class Parked:
    def test_live_and_from_a_core(self):
        with parked(self.runtime) as target:
            assert_agree(self, self.runtime, stacks("-p", target.pid), target.printed)
            core = core_of(target)
        assert_agree(self, self.runtime, stacks("--core", core), target.printed)
        core.unlink()


class Output(unittest.TestCase):
    def test_text(self):
        for runtime in ALWAYS:
            with self.subTest(runtime.kind), parked(runtime) as target:
                text = unspool("stack", "-p", target.pid, "--hide-interpreter").stdout
                self.assertRegex(text, rf"größe_函数𠮷 at \S+/{runtime.program.name}:\d+")
                self.assertIn(f"bounce_{runtime.kind} in bounce.so", text)
                self.assertNotRegex(text, "_PyEval|rb_vm_exec|Builtins_")


SCRIPT = """
set -e
cp bounce.so chains.* /tmp
mkfifo /tmp/input
try() {
    kind=$1 count=$2 parked=$3; shift 3
    ./unspool record -F 49 -o /tmp/$kind.usp -- "$@" /tmp/bounce.so 1.5 SCENARIOS \\
        >/tmp/$kind.spans 2>/tmp/said || { cat /tmp/said; exit 1; }
    "$@" /tmp/bounce.so park $parked <>/tmp/input >/tmp/$kind.printed &
    until [ $(wc -l </tmp/$kind.printed) = $count ]; do sleep 1; done
    sleep 1
    ./unspool stack -p $! -f jsonl >/tmp/$kind.live || true
    kill -XCPU $!
    wait $! || true
    ./unspool stack --core /tmp/core -f jsonl >/tmp/$kind.core || true
    rm /tmp/core
    for ending in usp spans printed live core; do
        dd if=/tmp/$kind.$ending of=$kind.$ending bs=1M 2>/dev/null
    done
}
ulimit -c unlimited
"""
EMULATED = ["plain", "alternating", "resuming"]


@once
@full_only
class Aarch64(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = folder_with("unspool")
        shutil.copy(bounce("aarch64-linux-gnu-gcc"), cls.folder)
        script = SCRIPT.replace("SCENARIOS", " ".join(EMULATED))
        for runtime in ALWAYS:
            shutil.copy(runtime.program, cls.folder)
            scenarios = scenarios_of(runtime)
            script += f"try {runtime.kind} {len(scenarios)} '{' '.join(scenarios)}' "
            script += f"{runtime.path} /tmp/{runtime.program.name}\n"
        run_in_guest(cls.folder, script, cpus=2)

    def text(self, runtime, ending):
        return (self.folder / f"{runtime.kind}.{ending}").read_text()

    def test_parked_threads_live_and_from_a_core(self):
        for runtime in ALWAYS:
            for source in "live", "core":
                with self.subTest(runtime=runtime.kind, source=source):
                    printed = self.text(runtime, "printed").splitlines()
                    assert_agree(self, runtime, json_lines(self.text(runtime, source)), printed)

    def test_ebpf(self):
        for runtime in ALWAYS:
            with self.subTest(runtime.kind):
                samples = report(self.folder / f"{runtime.kind}.usp")
                assert_chains(self, runtime, samples, self.text(runtime, "spans"), EMULATED, 0.9)
