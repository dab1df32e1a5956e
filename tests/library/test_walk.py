"""The walker and the perf.data reader, on stacks and files that are laid out by hand."""

import random
import unittest

import perf_builder as perf
from elf_builder import (
    DEREF,
    RBP,
    RBX,
    RDI,
    RIP,
    RSP,
    TEXT,
    Frames,
    advance,
    at_expression,
    breg,
    def_cfa,
    def_cfa_expression,
    def_cfa_offset,
    elf,
    in_register,
    saved,
    sleb,
    uleb,
    undefined,
)
from perf_builder import PerfData, mask_of, words
from support import addresses, json_lines, report, scratch, unspool, write

BASE, SP = 0x7F00_0000_0000, 0x7FFC_0000_1000
CFI = {
    "start": undefined(RIP),
    "leaf": b"",
    "plain": def_cfa_offset(24),
    "framed": def_cfa(RBP, 16) + saved(RBP, 16),
    "saves_rbx": def_cfa_offset(16) + saved(RBX, 16),
    "on_rbx": def_cfa(RBX, 32),
    "popped": def_cfa_offset(16) + saved(RBP, 16) + advance(1) + def_cfa_offset(8),
    "red_zone": saved(RBP, 16),
    "realigned": def_cfa_expression(breg(RBP, -8) + DEREF) + at_expression(RBP, breg(RBP, 0)),
    "vfork": def_cfa_offset(0) + in_register(RIP, RDI),
    "stuck": def_cfa_offset(0) + b"\x11" + uleb(RIP) + sleb(0),
    "endless": def_cfa_expression(b"\x2f\xfd\xff"),
    "damaged": b"\x3f",
    "trampoline": def_cfa_expression(breg(RSP, 0) + DEREF) + at_expression(RIP, breg(RSP, 8)),
}
SIZE = 0x40


def at(name, offset=8, base=BASE):
    return base + TEXT + SIZE * list(CFI).index(name) + offset


def library():
    frames = Frames()
    for name, code in CFI.items():
        frames.cie("zRS" if name == "trampoline" else "zR").fde(at(name, 0, 0), SIZE, code)
    return write("lib.so", elf(frames, index=True))


LIBRARY = library()


def process(**options):
    return PerfData(**options).comm("app").mmap(LIBRARY, BASE)


def stacks(data, status=0):
    samples = report(write("perf.data", data.file()), "--no-symbols", status=status)
    return [(addresses(sample), sample["end"]) for sample in samples]


def walk(stack, **registers):
    (result,) = stacks(process().sample(words(*stack), sp=SP, **registers))
    return result


def whole(data, base=BASE, **options):
    """Adds a sample whose stack is WHOLE."""
    stack = words(at("plain", base=base), 0, 0, at("start", base=base))
    return data.sample(stack, ip=at("leaf", base=base), sp=SP, **options)


WHOLE = [at("leaf"), at("plain"), at("start")], "root"


class Walking(unittest.TestCase):
    def test_a_return_address_is_looked_up_less_one_and_the_first_pc_is_not(self):
        after_last_call = at("plain", SIZE)
        frames = [at("leaf", 0), after_last_call, at("start")]
        self.assertEqual(walk([after_last_call, 0, 0, at("start")], ip=frames[0]), (frames, "root"))

    def test_frame_pointers_are_restored(self):
        stack = [0, SP + 40, at("framed"), 0, 0, 0, at("start")]
        frames = [at("framed"), at("framed"), at("start")]
        self.assertEqual(walk(stack, ip=at("framed"), bp=SP + 8), (frames, "root"))

    def test_after_its_pop_the_frame_pointer_is_the_callers(self):
        frames = [at("popped"), at("framed"), at("start")]
        self.assertEqual(
            walk([at("framed"), 0, at("start")], ip=at("popped"), bp=SP + 8), (frames, "root")
        )

    def test_a_frame_pointer_saved_in_the_red_zone_is_not_guessed(self):
        result = walk([at("framed"), 0, at("start")], ip=at("red_zone"), bp=SP + 8)
        self.assertEqual(result, ([at("red_zone"), at("framed")], "register-missing"))

    def test_the_slow_path_recovers_a_register_that_a_callee_reused(self):
        stack = [at("saves_rbx"), SP + 24, at("on_rbx"), 0, 0, 0, at("start")]
        frames = [at("leaf"), at("saves_rbx"), at("on_rbx"), at("start")]
        self.assertEqual(walk(stack, ip=at("leaf"), bx=0x1234), (frames, "root"))

    def test_a_realigned_frame(self):
        stack = [SP + 40, SP + 48, 0, 0, at("framed"), 0, 0, at("start")]
        frames = [at("realigned"), at("framed"), at("start")]
        self.assertEqual(walk(stack, ip=at("realigned"), bp=SP + 8), (frames, "root"))

    def test_a_return_address_in_a_register(self):
        frames = [at("vfork"), at("plain"), at("start")]
        self.assertEqual(
            walk([0, 0, at("start")], ip=at("vfork"), di=at("plain")), (frames, "root")
        )

    def test_the_pc_that_a_signal_interrupted_is_exact(self):
        stack = [at("trampoline"), SP + 24, at("plain", 0), 0, 0, at("start")]
        frames = [at("leaf"), at("trampoline"), at("plain", 0), at("start")]
        self.assertEqual(walk(stack, ip=at("leaf")), (frames, "root"))

    def test_each_reason_for_a_short_stack(self):
        for stack, ip, frame_count, end in [
            ([at("plain"), 0], at("leaf"), 2, "stack-copy-short"),
            ([0x1234], at("leaf"), 1, "bad-return-address"),
            ([0], at("leaf"), 1, "bad-return-address"),
            ([0], BASE + TEXT + 0x2000, 1, "no-unwind-info"),
            ([0], 0x5000, 1, "unmapped-address"),
            ([at("stuck")] * 4, at("stuck"), 1, "bad-rule"),
            ([0], at("endless"), 1, "bad-rule"),
            ([at("damaged"), 0], at("leaf"), 2, "bad-rule"),
        ]:
            with self.subTest(end=end, ip=hex(ip)):
                frames, found_end = walk(stack, ip=ip)
                self.assertEqual((len(frames), found_end), (frame_count, end))

    def test_a_cycle_of_frames_ends(self):
        frames, end = walk([SP + 16, at("framed"), SP, at("framed")], ip=at("framed"), bp=SP)
        self.assertEqual((len(frames), end), (3, "bad-rule"))
        frames, end = walk([SP, at("trampoline")], ip=at("trampoline"))
        self.assertEqual((len(frames), end), (1, "bad-rule"))

    def test_a_deep_stack(self):
        frames, end = walk([at("leaf")] * 8000 + [at("start")], ip=at("leaf"))
        self.assertEqual((len(frames), end), (8002, "root"))


class Samples(unittest.TestCase):
    def test_any_register_mask(self):
        rng = random.Random(3)
        for _ in range(20):
            mask = rng.getrandbits(24) & perf.ALL_REGISTERS | mask_of("sp")
            self.assertEqual(stacks(whole(process(mask=mask))), [WHOLE])

    def test_a_register_that_was_not_sampled(self):
        self.assertEqual(
            stacks(whole(process(mask=mask_of("ip")))), [([at("leaf")], "register-missing")]
        )
        data = process(mask=mask_of("ip", "sp")).sample(words(0, 0), ip=at("framed"), sp=SP)
        self.assertEqual(stacks(data), [([at("framed")], "register-missing")])

    def test_fields_that_stand_before_the_registers(self):
        fields = perf.IDENTIFIER | perf.CPU | perf.PERIOD | perf.READ | perf.RAW | perf.BRANCHES
        self.assertEqual(stacks(whole(process(fields=fields))), [WHOLE])

    def test_kernel_frames_come_first(self):
        kernel = [0xFFFFFFFF81000100, 0xFFFFFFFF81000200]
        options = {"chain": [perf.CONTEXT_KERNEL, *kernel], "mode": perf.KERNEL}
        data = whole(process(), **options).sample(pid=2, abi=0, **options)
        data.sample(b"", ip=at("leaf"), cx=at("leaf"), sp=SP, **options)
        whole(data.comm("next", is_exec=True), **options)
        self.assertEqual(
            stacks(data), [(kernel + WHOLE[0], "root")] + [(kernel, "no-user-stack")] * 3
        )

    def test_kernel_names_come_from_the_given_symbols(self):
        symbols = b"ffffffff81000000 T _text\nffffffff81000100 T inner\n"
        symbols += b"ffffffff81000180 T outer\nffffffff81000200 T next\n"
        chain = [perf.CONTEXT_KERNEL, 0xFFFFFFFF81000100, 0xFFFFFFFF81000200]
        data = write("perf.data", process().sample(chain=chain, mode=perf.KERNEL, abi=0).file())
        (sample,) = report(data, "--kallsyms", write("kallsyms", symbols))
        self.assertEqual(
            [(f["kind"], f["function"]) for f in sample["frames"]],
            [("kernel", "inner"), ("kernel", "outer")],
        )

    def test_a_frame_pointer_chain_is_whole_only_if_every_function_keeps_it(self):
        kept = [at("framed"), at("framed"), at("start")]
        broken = [at("leaf"), at("framed"), at("start")]
        data = process(mask=0)
        for chain in kept, broken, [*kept[:2], 0x1234, at("start")]:
            data.sample(chain=[perf.CONTEXT_USER, *chain])
        expected = [
            (kept, "root"),
            (broken, "frame-pointer-chain"),
            (kept[:2], "frame-pointer-chain"),
        ]
        self.assertEqual(stacks(data), expected)

    def test_lost_records_are_counted(self):
        data = write("perf.data", whole(process()).lost(5).lost(7).file())
        self.assertIn(" 1 sample, 12 lost\n", unspool("report", data).stderr)


class Processes(unittest.TestCase):
    def test_a_sample_can_precede_its_mapping_in_the_file(self):
        data = (
            whole(whole(PerfData(), time=5002), time=5001)
            .end_round()
            .mmap(LIBRARY, BASE, time=5000)
            .end_round()
        )
        for form in data.file(), data.pipe():
            samples = json_lines(
                unspool("report", "-", "-f", "jsonl", input=form, text=False).stdout.decode()
            )
            self.assertEqual(
                [(s["time_ns"], s["end"]) for s in samples], [(5001, "root"), (5002, "root")]
            )

    def test_fork_inherits_mappings_and_exec_replaces_them(self):
        data = whole(process().fork(7, 8), pid=8)
        whole(whole(data.comm("new", pid=8, is_exec=True), pid=8))
        self.assertEqual(stacks(data), [WHOLE, ([at("leaf")], "unmapped-address"), WHOLE])

    def test_a_reused_pid_starts_afresh(self):
        data = whole(whole(process()).exit(7).comm("other", pid=9).fork(9, 7))
        self.assertEqual(stacks(data), [WHOLE, ([at("leaf")], "unmapped-address")])

    def test_threads_share_mappings_and_outlive_their_leader(self):
        data = process().fork(7, 7, tid=9).comm("worker", tid=9).exit(7)
        for pid in range(100, 1500):
            data.fork(1, pid).exit(pid)
        (sample,) = report(write("perf.data", whole(data, tid=9).file()))
        self.assertEqual(
            [sample[key] for key in ("pid", "tid", "comm", "end")], [7, 9, "worker", "root"]
        )

    def test_a_reused_address_belongs_to_the_new_mapping(self):
        other = write("other.so", elf(Frames().cie().fde(TEXT, 0x1000, undefined(RIP))))
        data = whole(whole(process()).mmap(other, BASE))
        samples = report(write("perf.data", data.file()))
        found = [(len(s["frames"]), s["frames"][0]["module"]) for s in samples]
        self.assertEqual(found, [(3, str(LIBRARY)), (1, str(other))])

    def test_a_mapping_that_is_split_keeps_its_offsets(self):
        self.assertEqual(stacks(whole(process().mmap("//anon", BASE + 0x100, 0x100))), [WHOLE])

    def test_a_missing_file_is_named_and_a_sysroot_supplies_it(self):
        data = write("perf.data", whole(PerfData().mmap("/opt/gone/lib.so", BASE)).file())
        done = unspool("report", data, "-f", "jsonl")
        self.assertEqual(json_lines(done.stdout)[0]["end"], "module-missing")
        self.assertIn("/opt/gone/lib.so: No such file", done.stderr)
        root = scratch()
        (root / "opt/gone").mkdir(parents=True)
        (root / "opt/gone/lib.so").write_bytes(LIBRARY.read_bytes())
        (sample,) = report(data, "--sysroot", root)
        self.assertEqual(
            (sample["end"], sample["frames"][0]["module"]), ("root", "/opt/gone/lib.so")
        )

    def test_a_file_with_another_build_id_is_not_used(self):
        data = write(
            "perf.data", whole(PerfData().mmap(LIBRARY, BASE, build_id=b"\xab" * 20)).file()
        )
        done = unspool("report", data, "-f", "jsonl")
        self.assertEqual(json_lines(done.stdout)[0]["end"], "module-missing")
        self.assertIn("ab" * 20, done.stderr)


class BadFiles(unittest.TestCase):
    def ten_samples(self):
        data = process()
        for _ in range(10):
            whole(data).end_round()
        return data

    def test_a_cut_file_gives_the_samples_before_the_cut(self):
        data = self.ten_samples()
        last = len(data.records[-2])
        for contents in data.file(), data.pipe():
            path = write("cut.data", contents[: contents.rindex(data.records[-2]) + last // 2])
            done = unspool("report", path, "-f", "jsonl", status=1)
            self.assertEqual([s["end"] for s in json_lines(done.stdout)], ["root"] * 9)
            self.assertRegex(done.stderr, "cut.data: .*cut short")

    def test_a_file_that_perf_did_not_finish(self):
        contents = bytearray(self.ten_samples().file()[:-28])
        contents[48:56] = bytes(8)
        self.assertEqual(len(report(write("perf.data", contents), status=1)), 10)

    def test_reading_goes_on_after_a_corrupt_record(self):
        data = self.ten_samples()
        data.records[6] = bytes(8) + data.records[6][8:]
        self.assertEqual(stacks(data, status=1), [WHOLE] * 9)

    def test_files_of_other_kinds(self):
        for path, cause in [
            ("/no/such/file", "No such file"),
            (scratch(), "directory"),
            (write("empty", b""), "empty"),
            (write("text", b"some words\n"), "neither"),
            (LIBRARY, "ELF"),
            (write("packed", b"\x1f\x8b\x08" + bytes(20)), "gzip"),
            (write("header", b"PERFILE2" + words(104, 0)), "header"),
            (write("big", b"2ELIFREP" + bytes(200)), "big-endian"),
            (write("foreign", whole(process(machine="riscv64")).file()), "riscv64"),
            (write("foreign", whole(process(machine="riscv64")).pipe()), "riscv64"),
        ]:
            with self.subTest(cause):
                done = unspool("report", path, status=2)
                self.assertEqual(done.stdout, "")
                self.assertRegex(done.stderr, f"{path}: .*{cause}")

    def test_random_damage_ends_in_a_status(self):
        rng = random.Random(4)
        data = self.ten_samples().fork(7, 8).exit(8).lost(1)
        for trial in range(150):
            contents = bytearray(data.pipe() if trial % 2 else data.file())
            for _ in range(rng.randint(1, 12)):
                contents[rng.randrange(8, len(contents))] = rng.choice(
                    [0, 0xFF, rng.randrange(256)]
                )
            done = unspool(
                "report", write("perf.data", contents), "-f", "jsonl", status=None, timeout=20
            )
            self.assertIn(done.returncode, (0, 1, 2), done.stderr)
            json_lines(done.stdout)
