"""OCaml 5 runs on stacks of its own. programs/ocaml was written to have these chains."""

import functools
import os
import re
import shutil
import unittest

from fibers import live_and_core, record, whole_share
from support import (
    PROGRAMS,
    ROOT,
    enough,
    full_only,
    json_lines,
    once,
    run,
    scratch,
    statistical,
    unspool,
    user_frames,
)

OCAML = ROOT / "build-tools/ocaml-5"
CALLS = "((spin|(c_spin )?c_(allocating|noalloc|blocking|many)) )?calls "
# Innermost first, up to repeat(). A function that is about to be called may lack.
MODES = {
    "calls": CALLS,
    "gc": "collects ",
    "callbacks": f"({CALLS}nests |nests )?(c_calling_back nests ){{0,10}}",
    "exceptions": "((throws|(c_spin )?c_raising) )?catches ",
    "effects": f"((({CALLS})?asks )?passes_on )?handles ",
    "switches": "(switches )?handles ",
    "growth": f"({CALLS}(descends ){{301}}|(descends ){{0,301}})handles ",
}
OURS = {*re.findall(r"[a-z_]{3,}", " ".join(MODES.values())), "repeat", "run", "main"}
OURS |= {"c_allocating", "c_noalloc", "c_blocking", "c_many", "c_wait", "waits", "waits_in_fiber"}


@functools.cache
def program():
    if not OCAML.exists():
        raise unittest.SkipTest("needs scripts/test --full")
    folder = scratch()
    for name in "stacks.ml", "stubs.c":
        shutil.copy(PROGRAMS / "ocaml" / name, folder)
    tools = {"CONDA_OCAML_AS": "as", "CONDA_OCAML_CC": "gcc", "CONDA_OCAML_MKEXE": "gcc -Wl,-E"}
    tools["OCAMLLIB"] = str(OCAML / "lib/ocaml")
    environment = os.environ | tools | {"PATH": f"{OCAML}/bin:{os.environ['PATH']}"}
    run("gcc", "-O2", "-c", "stubs.c", cwd=folder)
    run("ocamlopt", "-g", "stubs.o", "stacks.ml", "-o", "stacks", cwd=folder, env=environment)
    return folder / "stacks"


def own_chain(sample):
    """Our functions, without their module and serial number."""
    names = [frame.get("function", "") for frame in user_frames(sample)]
    names = [re.sub(r"^(caml)?Stacks[.$]|_\d+$", "", name) for name in names]
    return "".join(f"{name} " for name in names if name in OURS)


def settled(samples):
    """Under eBPF, those from the first that the kernel could finish. How soon that is, is luck."""
    if not any(sample.get("unwound_in") for sample in samples):
        return samples
    whole = [s for s in samples if s.get("unwound_in") == "kernel" and "repeat" in own_chain(s)]
    enough(whole, 1, "stacks from the kernel")
    return samples[samples.index(whole[0]) :] if whole else samples[-1:]


@full_only
class Ocaml(unittest.TestCase):
    def assert_true(self, samples, mode):
        whole = [own_chain(sample) for sample in samples if sample["end"] == "root"]
        enough([chain for chain in whole if not chain.startswith("repeat")], 30)
        for chain in set(whole):
            self.assertRegex(chain, f"^(((({MODES[mode]})?repeat )?run )?main )?$")

    def check_modes(self, engine, share):
        for mode in MODES:
            with self.subTest(mode):
                samples = record(engine, program(), mode, "0.4")
                self.assert_true(samples, mode)
                self.assertGreater(whole_share(settled(samples)), share)

    @statistical
    def test_ptrace(self):
        self.check_modes("ptrace", 0.95)

    @statistical
    def test_ebpf(self):
        self.check_modes("ebpf", 0.9)

    @statistical
    def test_each_domain_has_its_threads_root(self):
        samples = record("ebpf", program(), "domains", "0.5")
        self.assertGreater(whole_share(settled(samples)), 0.9)
        working = [s for s in samples if "repeat" in own_chain(s) and s["end"] == "root"]
        enough({sample["tid"] for sample in working}, 2, "domains")
        self.assertEqual({s["frames"][-2]["function"] for s in working}, {"start_thread"})

    def under_handlers(self, count):
        """The later samples in a function that is finished in user space."""
        samples = record("ebpf", program(), f"{count}-handlers", "0.6")
        found = [s for s in samples[len(samples) // 2 :] if "c_noalloc" in own_chain(s)]
        enough(found, 20)
        return found

    @statistical
    def test_many_nested_handlers(self):
        whole = [sample for sample in self.under_handlers(60) if sample["end"] == "root"]
        enough(whole, 5)
        self.assertEqual({own_chain(sample).count("handles") for sample in whole}, {60})

    @statistical
    def test_more_handlers_than_ebpf_copies(self):
        samples = self.under_handlers(100)
        deep = [sample for sample in samples if own_chain(sample).count("handles") > 60]
        enough([sample for sample in deep if sample["end"] != "root"], 5)
        self.assertLessEqual({sample["end"] for sample in deep}, {"stack-copy-short", "root"})

    def test_the_perf_engine_says_that_it_has_one_stack(self):
        samples = record("perf", program(), "calls", "0.2")
        self.assertEqual([s for s in samples if "calls" in own_chain(s) and s["end"] == "root"], [])

    def test_a_wait_in_a_fiber_under_a_callback_and_its_core(self):
        chain = "c_wait waits handles waits_in_fiber c_calling_back run main "
        for thread in live_and_core(program(), "wait", "0"):
            self.assertEqual((own_chain(thread), thread["end"]), (chain, "root"))

    @once
    def test_every_instruction(self):
        """The shadow stack follows neither a raise nor an effect, so the chains test those."""
        start = re.search(r"camlStacks\Wrun_\d+", run("nm", program()).stdout)[0]
        command = program(), "calls", "gc", "callbacks", "growth", "0"
        total = json_lines(
            unspool("verify", "-f", "jsonl", "--start", start, "--", *command).stdout
        )[0]
        self.assertGreater(total["instructions"], 3000)
        self.assertEqual(total["live"]["exact"], total["instructions"])
