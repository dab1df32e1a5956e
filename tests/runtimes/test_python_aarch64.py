"""The newest Python that Debian has for aarch64, in the guest."""

import shutil
import unittest
from pathlib import Path

from guests import folder_with, run_in_guest
from script_truths import assert_agree, assert_chains
from scripts import PARKED, Runtime, bounce
from support import full_only, json_lines, once, report
from test_script_stacks import EMULATED, SCRIPT

PYTHON = Runtime("python", (3, 15), Path("/usr/bin/python3.15"))


@once
@full_only
class Guest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = folder_with("unspool")
        shutil.copy(bounce("aarch64-linux-gnu-gcc"), cls.folder)
        shutil.copy(PYTHON.program, cls.folder)
        script = SCRIPT.replace("SCENARIOS", " ".join(EMULATED))
        script = script.replace("--core /tmp/core", "--core /tmp/core --sysroot /sid")
        script += f"try python {len(PARKED)} '{' '.join(PARKED)}' "
        script += f"chroot /sid {PYTHON.path} /tmp/{PYTHON.program.name}\n"
        run_in_guest(cls.folder, script, cpus=2, sid=True)

    def text(self, ending):
        return (self.folder / f"python.{ending}").read_text()

    def test_parked_threads_live_and_from_a_core(self):
        for source in "live", "core":
            with self.subTest(source):
                printed = self.text("printed").splitlines()
                assert_agree(self, PYTHON, json_lines(self.text(source)), printed)

    def test_ebpf(self):
        samples = report(self.folder / "python.usp")
        assert_chains(self, PYTHON, samples, self.text("spans"), EMULATED, 0.9)
