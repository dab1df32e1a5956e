"""aarch64 and arm samples, made by hand over frames whose layout is known."""

import functools
import re
import shutil
import struct
import unittest

from guests import ARM64, folder_with, run_in_guest
from perf_builder import CONTEXT_USER, KERNEL, PerfData, words
from support import (
    PROGRAMS,
    ROOT,
    addresses,
    build,
    full_only,
    functions,
    once,
    report,
    run,
    unspool,
    user_frames,
    write,
)

BASE = 0x7F12340000
BASE_32 = 0x76540000
SP = 0x7FFFF00000
SP_32 = 0x7E000000
SIGNATURE = 0x002B << 48
X = [f"x{number}" for number in range(31)] + ["sp", "ip"]
R = [f"r{number}" for number in range(13)] + ["sp", "lr", "ip"]
# perf_reg_value in Linux's arch/arm64/kernel/perf_regs.c.
R_UNDER_ARM64 = R + ["none"] * 14 + ["lr", "sp", "ip"]


class Labels:
    def __init__(self, path, base):
        self.path = path
        for address, name in re.findall(r"(\w+) [tT] (\w+)", run("llvm-nm", path).stdout):
            setattr(self, name.lstrip("_"), base + int(address, 16))


@functools.cache
def aarch64():
    flags = "-shared", "-nostdlib", "-march=armv8.3-a"
    return Labels(build("frames_aarch64.S", *flags, compiler="aarch64-linux-gnu-gcc"), BASE)


@functools.cache
def arm():
    path = build("frames_arm.S", "-shared", "-nostdlib", compiler="arm-linux-gnueabihf-gcc")
    return Labels(path, BASE_32)


def halves(*values):
    return struct.pack(f"<{len(values)}I", *values) + bytes(4 * (len(values) % 2))


def only_sample(data, *options):
    (sample,) = report(write("perf.data", data.file()), *options, status=None)
    return sample


class Aarch64(unittest.TestCase):
    def setUp(self):
        self.at = aarch64()

    def data(self, mask=2**33 - 1):
        return PerfData(mask, machine="aarch64", names=X).mmap(self.at.path, BASE)

    def outer(self, sp):
        """The frames of apart() and dynamic(), which has 32 bytes from alloca."""
        apart = words(0, 0, 0, sp + 96, 0, 0, self.at.in_dynamic | SIGNATURE, 0)
        return apart + bytes(32) + words(0, self.at.in_root, 0, 0, 0, 0)

    def assert_stack(self, data, *expected, end="root"):
        sample = only_sample(data)
        self.assertEqual((addresses(sample), sample["end"]), (list(expected), end))
        return sample

    def assert_under_apart(self, data, *inner):
        at = self.at
        return self.assert_stack(data, *inner, at.in_apart, at.in_dynamic, at.in_root)

    def test_a_leaf_and_registers_saved_apart(self):
        at = self.at
        data = self.data().sample(self.outer(SP), ip=at.in_leaf, sp=SP, x29=0, x30=at.in_apart)
        self.assert_under_apart(data, at.in_leaf)

    def test_a_signal_whose_handler_the_kernel_has_half_entered(self):
        at = self.at
        kept = {f"x{number}": number for number in range(19, 29)} | {"x30": at.in_apart}
        for saved_sp, expected in (SP + 1024, at.in_leaf), (SP, at.in_prologue):
            saved = kept | {"sp": saved_sp, "ip": at.in_leaf}
            context = bytes(128 + 176 + 8) + words(*(saved.get(name, 0) for name in X))
            stack = context.ljust(1024, b"\0") + self.outer(SP + 1024)
            data = self.data().sample(stack, mode=KERNEL, ip=at.in_prologue, sp=SP, **kept)
            sample = only_sample(data)
            user = [int(f["address"], 16) for f in user_frames(sample, inlined=True)]
            self.assertEqual(user[0], expected)
            if saved_sp != SP:
                self.assertEqual(user[1:], [at.in_apart, at.in_dynamic, at.in_root])

    def test_every_instruction_of_a_plt_entry(self):
        listing = run("llvm-objdump", "-d", self.at.path).stdout
        entry = BASE + int(re.search(r"(\w+) <elsewhere@plt>:", listing)[1], 16)
        for pc in range(entry, entry + 16, 4):
            data = self.data().sample(self.outer(SP), ip=pc, sp=SP, x30=self.at.in_apart)
            self.assertEqual(functions(self.assert_under_apart(data, pc))[0], "elsewhere@plt")

    def test_x30_is_not_believed_beyond_the_first_frame(self):
        at = self.at
        data = self.data().sample(self.outer(SP), ip=at.in_leaf, sp=SP, x30=at.in_forgetful)
        self.assert_stack(data, at.in_leaf, at.in_forgetful, end="register-missing")

    def test_a_sample_without_x30(self):
        data = self.data(0b1101 << 29).sample(self.outer(SP), ip=self.at.in_leaf, sp=SP)
        self.assert_stack(data, self.at.in_leaf, end="register-missing")

    def test_a_return_address_in_another_register(self):
        at = self.at
        registers = {"ip": at.in_leaf, "sp": SP, "x30": at.in_aside, "x15": at.in_apart}
        data = self.data().sample(self.outer(SP), **registers)
        self.assert_under_apart(data, at.in_leaf, at.in_aside)

    def test_cfi_that_holds_only_at_calls(self):
        for pc in self.at.in_prologue, self.at.in_epilogue:
            stack = bytes(48) + self.outer(SP + 48)
            data = self.data().sample(stack, ip=pc, sp=SP, x29=SP + 144, x30=self.at.in_apart)
            self.assert_under_apart(data, pc)

    def test_such_cfi_far_from_any_call_or_return(self):
        at = self.at
        frame = words(SP + 144, at.in_apart, 0, 0, 0, 0)
        for pc, own in (
            (at.in_distant_prologue, frame),
            (at.in_distant_epilogue, b""),
            (at.in_bypass, b""),
            (at.in_jumpy_prologue, frame),
            (at.in_jumpy_epilogue, b""),
        ):
            with self.subTest(hex(pc)):
                sp = SP + len(own)
                registers = {"ip": pc, "sp": SP, "x29": sp + 96, "x30": at.in_apart}
                self.assert_under_apart(self.data().sample(own + self.outer(sp), **registers), pc)

    def test_the_last_move_of_sp_in_a_throw(self):
        at = self.at
        stack = self.outer(SP)[:48] + words(at.in_root, 0) + self.outer(SP + 64)
        data = self.data().sample(stack, ip=at.in_landing, sp=SP, x4=64, x30=at.in_apart)
        self.assert_under_apart(data, at.in_landing)

    def test_a_signal_through_a_vdso_that_is_not_at_hand(self):
        at, vdso = self.at, BASE + 0x100000
        interrupted = SP + 1024
        context = words(*[0] * 30, at.in_apart, interrupted, at.leaf)
        stack = (bytes(128 + 176 + 8) + context).ljust(1024, b"\0") + self.outer(interrupted)
        data = self.data().mmap("[vdso]", vdso, 0x1000)
        data.sample(stack, ip=at.in_leaf, sp=SP, x30=vdso + 0x7BC)
        sample = self.assert_under_apart(data, at.in_leaf, vdso + 0x7BC, at.leaf)
        self.assertEqual(functions(sample)[2], "leaf")

    def test_a_signed_frame_record_that_is_not_at_the_top_of_its_frame(self):
        at = self.at
        for name in "//anon", "[vdso]":
            code, chained = BASE + 0x100000, SP + 80
            stack = words(chained, at.in_chained | SIGNATURE).ljust(80, b"\0")
            stack += words(0, at.in_apart).ljust(96, b"\0") + self.outer(chained + 96)
            data = self.data().mmap(name, code, 0x1000)
            data.sample(stack, ip=code + 64, sp=SP, x29=SP, x30=code + 32)
            self.assert_under_apart(data, code + 64, at.in_chained)

    def generated(self, inner, **registers):
        """A sample in generated code, with the frames `inner` below that of chained()."""
        code, chained = BASE + 0x100000, SP + len(inner)
        stack = inner + words(0, self.at.in_apart).ljust(96, b"\0") + self.outer(chained + 96)
        registers = {"ip": code + 64, "sp": SP, "x29": chained, "x30": code + 32} | registers
        return self.data().mmap("//anon", code, 0x1000).sample(stack, **registers), code + 64

    def test_the_frame_pointer_of_a_distant_caller_is_not_followed(self):
        at = self.at
        callers = words(at.in_bare_outer, 0, 0, at.in_chained_again, 0, 0)
        for own in words(at.in_bare, 0), words(0, at.in_bare), words(at.in_bare) + bytes(200):
            data, pc = self.generated(own + callers)
            self.assert_stack(data, pc, end="no-unwind-info")

    def test_a_frame_record_below_callers_that_keep_none(self):
        at = self.at
        callers = words(at.in_bare_outer, 0, 0, at.in_chained_again, 0, 0)
        data, pc = self.generated(words(SP + 64, at.in_bare) + callers, x29=SP)
        self.assert_under_apart(data, pc, at.in_bare, at.in_bare_outer, at.in_chained_again)
        callers = words(SP + 32, at.in_chained)
        data, pc = self.generated(words(SP + 32, at.in_paired) + callers, x29=SP)
        self.assert_under_apart(data, pc, at.in_paired, at.in_chained)

    def test_a_generated_leaf_whose_frame_holds_a_stale_record(self):
        at = self.at
        data, pc = self.generated(words(SP + 96, at.in_chained) + bytes(80), x30=at.in_chained)
        self.assert_under_apart(data, pc, at.in_chained)

    def test_a_leafs_caller_is_added_to_a_chain_of_frame_pointers(self):
        at = self.at
        chain = CONTEXT_USER, at.in_leaf, at.in_dynamic | SIGNATURE, at.in_root
        data = self.data(1 << 30).sample(chain=chain, x30=at.in_chained)
        self.assert_stack(data, at.in_leaf, at.in_chained, at.in_dynamic, at.in_root)

    def test_a_file_of_this_machine_is_not_taken_for_the_one_that_ran(self):
        data = PerfData(2**33 - 1, machine="aarch64", names=X).mmap("/usr/bin/true", BASE)
        data.sample(bytes(64), ip=BASE + 0x2400, sp=SP)
        done = unspool("report", write("perf.data", data.file()), status=None)
        self.assertIn("it is for x86-64, and the profile is of aarch64", done.stderr)


@full_only
@once
class InProcess(unittest.TestCase):
    def test_cfi_that_holds_only_at_calls(self):
        folder = folder_with("libunspool.so.0")
        flags = PROGRAMS / "frames_aarch64.S", "-O2", "-march=armv8.3-a", f"-I{ROOT}/include"
        library = f"-L{ARM64}", "-lunspool", "-Wl,--allow-shlib-undefined"
        program = build("self/careless.c", *flags, *library, compiler="aarch64-linux-gnu-gcc")
        shutil.copy(program, folder)
        run_in_guest(folder, "LD_LIBRARY_PATH=/mnt ./careless")


class Arm(unittest.TestCase):
    def setUp(self):
        self.at = arm()

    def under_wide(self, sp):
        """The frames of wide() and doomed(), which has 16 bytes from alloca."""
        at = self.at
        return halves(sp + 32, at.in_doomed | 1, 0, 0, 0, 0, 0, 0, 0, at.in_start | 1)

    def walk(self, stack, machine="armv7l", names=R, mask=0xFFFF, **registers):
        data = PerfData(mask, machine=machine, names=names).mmap(self.at.path, BASE_32)
        return only_sample(data.sample(stack, abi=1, sp=SP_32, **registers))

    def assert_under_wide(self, sample, *inner):
        at = self.at
        expected = [*inner, at.in_wide, at.in_doomed | 1, at.in_start | 1]
        self.assertEqual((addresses(sample), sample["end"]), (expected, "root"))
        self.assertEqual(functions(sample)[-3:], ["wide", "doomed", "_start"])

    def test_a_function_before_within_and_after_its_body(self):
        at = self.at
        saved = halves(0, at.in_wide)
        for pc, frame, link in (
            (at.narrow & ~1, b"", at.in_wide),
            (at.in_prologue, saved, at.in_wide),
            (at.in_narrow, bytes(1040) + saved, at.in_narrow | 1),
            (at.in_epilogue, bytes(16) + saved, at.in_narrow | 1),
        ):
            stack = frame + self.under_wide(SP_32 + len(frame))
            self.assert_under_wide(self.walk(stack, ip=pc, lr=link), pc)

    def test_a_prologue_and_an_epilogue_far_from_any_call_or_return(self):
        at = self.at
        for pc, frame in (
            (at.in_distant_prologue, halves(0, 0, 0, at.in_wide)),
            (at.in_distant_epilogue, b""),
            (at.in_tail_call, b""),
        ):
            with self.subTest(hex(pc)):
                stack = frame + self.under_wide(SP_32 + len(frame))
                self.assert_under_wide(self.walk(stack, ip=pc, lr=at.in_wide), pc)

    def test_a_32_bit_task_under_a_64_bit_kernel(self):
        at = self.at
        for mask in 2**33 - 1, 0xFFFF, 0b111 << 30 | 1 << 7:
            kernel = {"machine": "aarch64", "names": R_UNDER_ARM64, "mask": mask}
            sample = self.walk(self.under_wide(SP_32), ip=at.narrow & ~1, lr=at.in_wide, **kernel)
            self.assert_under_wide(sample, at.narrow & ~1)

    def test_a_link_register_that_a_call_has_left_behind(self):
        sample = self.walk(self.under_wide(SP_32), ip=self.at.in_careless, lr=self.at.in_wide)
        self.assertEqual((functions(sample), sample["end"]), (["careless"], "register-missing"))

    def test_a_throw_that_has_unwound_its_own_caller(self):
        at, pc = self.at, self.at.narrow & ~1
        for saved_sp, end in (SP_32 + 16, "root"), (SP_32 + 24, "mid-switch"):
            stack = halves(0, saved_sp, at.in_wide, at.in_wide) + self.under_wide(SP_32 + 16)
            sample = self.walk(stack, ip=pc, lr=at.in_thrower | 1)
            self.assertEqual((functions(sample)[1], sample["end"]), ("thrower", end))

    def test_both_kinds_of_signal_frame(self):
        at, pc = self.at, self.at.narrow & ~1
        for trampoline, offset in (at.plain_trampoline, 32), (at.info_trampoline, 160):
            context = halves(*[0] * 13, SP_32 + 512, at.in_wide, pc)
            stack = (bytes(offset) + context).ljust(512, b"\0") + self.under_wide(SP_32 + 512)
            sample = self.walk(stack, ip=pc, lr=trampoline | 1)
            self.assert_under_wide(sample, pc, trampoline | 1, pc)
