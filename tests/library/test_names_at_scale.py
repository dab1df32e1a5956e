"""Names, lines and inlined calls equal llvm-symbolizer's, for each language and kind of file."""

import unittest

import debug_files
from llvm_names import OFFLINE, Truth, as_input, choose_addresses, parse
from support import BUILD, full_only, once, run

ADDRESS_COUNT = 100_000


@full_only
@once
class LikeLlvm(unittest.TestCase):
    def check(self, language):
        reference = None
        for sample in debug_files.samples(language):
            if sample.reference != reference:
                reference, proven = sample.reference, None
                addresses = choose_addresses(reference, ADDRESS_COUNT)
                truth = Truth(reference, addresses)
                self.assertGreater(sum(len(calls) > 1 for calls in truth.linkage), 30_000)
            with self.subTest(sample.kind):
                command = BUILD / "tests/tools/symbolize", sample.path
                output = run(*command, input=as_input(addresses), env=OFFLINE).stdout
                if output != proven:
                    self.assertEqual(truth.differences(parse(output))[:3], [])
                    proven = output

    def test_c(self):
        self.check("C")

    def test_cxx(self):
        self.check("C++")

    def test_rust(self):
        self.check("Rust")
