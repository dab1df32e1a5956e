"""The quick part of the accuracy corpus. The truth is verify's shadow stack."""

import dataclasses
import re
import sys
import unittest

from guests import folder_with
from support import PROGRAMS, ROOT, UNSPOOL, full_only, need, once, scratch

sys.path.append(str(ROOT / "bench"))
import corpus  # noqa: E402

NAMED = {program.name: program for program in corpus.EVERY_PROGRAM}


def findings_of(name, **changes):
    program = dataclasses.replace(NAMED[name], **changes)
    if program.sources == corpus.FRAMES and not program.arguments and "sources" not in changes:
        program = dataclasses.replace(program, sources=("frames.c", "no_images.c"))
    need(program.compiler.split()[0])
    return corpus.verify(UNSPOOL, program, scratch())


def faults(findings):
    return [line for line in findings if line["type"] == "fault"]


def functions(findings):
    return {line.get("function"): line for line in findings if line["type"] == "function"}


class Exact(unittest.TestCase):
    def assert_flawless(self, findings, at_least):
        self.assertEqual(faults(findings), [])
        self.assertEqual(findings[0]["sample"]["exact"], findings[0]["instructions"])
        self.assertGreater(findings[0]["instructions"], at_least)

    def check_frames(self, *names):
        """Without its argument the program tours only its own frames."""
        for name in names:
            with self.subTest(name):
                self.assert_flawless(findings_of(name, arguments=()), 800)

    def test_a_static_program(self):
        self.check_frames("gcc -O2, static")

    @full_only
    def test_the_loader_and_code_without_cfi(self):
        self.check_frames("gcc -O2, stripped")

    def test_static_musl(self):
        total = findings_of("static musl, stripped", arguments=(), sources=corpus.FRAMES)[0]
        self.assertGreater(total["sample"]["exact"], max(0.99 * total["instructions"], 800))
        self.assertEqual(total["sample"]["wrong"], 0)

    def test_llds_plt(self):
        self.check_frames("clang -O2, lld")

    @full_only
    @once
    def test_other_builds(self):
        self.check_frames("gcc -O0", "clang -Os", "gcc -O2, IBT", "gcc -O2, .debug_frame only")

    @full_only
    @once
    def test_large_functions_without_cfi(self):
        self.assert_flawless(findings_of("clang -O2, stripped"), 20_000)

    @full_only
    @once
    def test_openssl_without_its_sha_extensions(self):
        self.assert_flawless(findings_of("OpenSSL, AVX2"), 10_000)

    def test_generated_code(self):
        program = corpus.Program("jit", "gcc -O2", ("../jit_frames.c",), (), ("--start", "main"))
        findings = corpus.verify(UNSPOOL, program, scratch())
        self.assert_flawless(findings, 14)
        (generated,) = [f for f in findings if (f["type"], f.get("module")) == ("module", "//anon")]
        self.assertEqual(generated["instructions"], 14)


@once
@full_only
class Distances(unittest.TestCase):
    def test_records_that_hold_only_in_a_functions_body(self):
        folder_with("unspool")
        for name in "aarch64 clang -O2", "arm Thumb, EXIDX":
            with self.subTest(name):
                findings = findings_of(name, sources=("distances.c",), arguments=())
                (own,) = [
                    f
                    for f in findings
                    if (f["type"], f.get("module")) == ("module", "/mnt/program")
                ]
                self.assertGreater(own["instructions"], 1000)
                self.assertEqual(own["sample"]["exact"], own["instructions"], faults(findings))
                self.assertEqual(findings[0]["sample"]["wrong"], 0, faults(findings))


@once
@full_only
class Transfers(unittest.TestCase):
    def test_signals_jumps_contexts_children_and_threads(self):
        findings = findings_of("signals, threads, the loader", options=("--start", "main"))
        self.assertEqual({fault["outcome"] for fault in faults(findings)}, {"short"})
        self.assertEqual([fault for fault in faults(findings) if "live" in fault["views"]], [])
        source = (PROGRAMS / "corpus/transfers.c").read_text()
        for witness in re.findall(r"^WITNESS\((\w+)\)", source, re.MULTILINE):
            line = functions(findings)[witness]
            # A sample holds one stack only.
            outcome = "short" if witness == "on_alternate_stack" else "exact"
            self.assertEqual(line["sample"][outcome], line["instructions"], witness)
            self.assertEqual(line["live"]["exact"], line["instructions"], witness)

    def test_a_throw_is_short_only_in_its_last_instructions(self):
        findings = findings_of("C++ exceptions, g++")
        self.assertEqual(
            {(fault["outcome"], fault["end"], fault["function"]) for fault in faults(findings)},
            {("short", "mid-switch", f"_Unwind_{name}") for name in ("RaiseException", "Resume")},
        )
        self.assertLess(findings[0]["sample"]["short"], 40)
