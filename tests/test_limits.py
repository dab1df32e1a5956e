"""Input at and past the limits of docs/limits.md, with little memory and time to read it in."""

import itertools
import lzma
import os
import resource
import struct
import unittest

from elf_builder import RIP, TEXT, Frames, elf, uleb, undefined
from perf_builder import PerfData, words
from support import addresses, full_only, json_lines, once, unspool, write

MIB = 1 << 20
BASE, SP = 0x7F00_0000_0000, 0x7FFC_0000_1000
FIRST, CALLEE = TEXT + 8, TEXT + 0x48  # a thread's first function, and one with an empty frame
MOST_MAPPINGS, MOST_FRAMES = 65536, 16384


def object_with(*sections):
    """A library of two functions, with more sections given as (name, contents, flags)."""
    frames = Frames().cie().fde(TEXT, 0x40, undefined(RIP)).fde(TEXT + 0x40, 0x40)
    extra, address = [], 0x6000
    for name, contents, flags in sections:
        extra.append((name, address, contents, flags))
        address += len(contents)
    return elf(frames, extra=extra)


def sample_in(path, data=None, base=BASE, **options):
    """A perf.data with one sample, whose stack is complete if the library at `path` is read."""
    data = (data or PerfData()).mmap(path, base, **options)
    return data.sample(words(base + FIRST), ip=base + CALLEE, sp=SP, **options)


def core_of(paths, stack=(BASE + FIRST,)):
    """One thread in the first of the files, which are mapped 16 KB apart."""

    def note(kind, contents):
        return struct.pack("<III8s", 5, len(contents), kind, b"CORE") + contents

    registers = [0] * 27
    registers[16], registers[19] = BASE + CALLEE, SP
    status = bytes(32) + struct.pack("<i", 7) + bytes(76) + words(*registers, 0)
    files = words(len(paths), 4096)
    files += b"".join(words(BASE + (i << 14), BASE + (i + 1 << 14), 0) for i in range(len(paths)))
    files += b"".join(os.fsencode(path) + b"\0" for path in paths)
    notes, memory = (
        note(1, status) + note(0x46494C45, files + bytes(-len(files) % 4)),
        words(*stack),
    )
    header = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header += struct.pack("<HHIQQQIHHHHHH", 4, 62, 1, 0, 64, 0, 0, 64, 56, 2, 0, 0, 0)
    header += struct.pack("<II6Q", 4, 0, 176, 0, 0, len(notes), 0, 4)
    header += struct.pack("<II6Q", 1, 6, 176 + len(notes), SP, 0, len(memory), len(memory), 1)
    return write("core", header + notes + memory)


def zstd_run(size, byte=0):
    """A frame of one byte, repeated (RFC 8878, 3.1.1): four bytes for each 128 KB."""
    block = 128 << 10
    blocks = [(block << 3 | 2).to_bytes(3, "little") + bytes([byte])] * (size // block)
    return struct.pack("<IBBQ", 0xFD2FB528, 0xC0, 0x38, size) + b"".join(blocks) + b"\1\0\0"


def compressed_section(name, size):
    return name, struct.pack("<IIQQ", 2, 0, size, 1) + zstd_run(size), 0x800


class LimitTest(unittest.TestCase):
    def confined(self, *arguments, mib=256, **options):
        def limit():
            resource.setrlimit(resource.RLIMIT_AS, (mib * MIB,) * 2)
            resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

        return unspool(*arguments, preexec_fn=limit, timeout=120, **options)

    def report(self, data, **options):
        """The samples of a perf.data, and the summary."""
        done = self.confined("report", write("perf.data", data.file()), "-f", "jsonl", **options)
        return json_lines(done.stdout), done.stderr


@once
class Mappings(LimitTest):
    LIBRARY = write("lib.so", object_with())

    def crowded(self, count):
        """Downwards, as Linux hands them out."""
        data = PerfData()
        for i in range(count):
            data.mmap("//anon", BASE - (i + 1 << 14))
        return data

    def test_of_one_process(self):
        data = sample_in(self.LIBRARY, self.crowded(MOST_MAPPINGS - 1))
        (last, excess), summary = self.report(sample_in(self.LIBRARY, data, BASE + MIB))
        self.assertEqual((last["end"], excess["end"]), ("root", "unmapped-address"))
        self.assertIn(f"a process has more than {MOST_MAPPINGS} mappings", summary)

    def test_holes_do_not_multiply_them_past_the_limit(self):
        data = sample_in(self.LIBRARY).mmap(self.LIBRARY, 1 << 32, size=1 << 32)
        for i in range(MOST_MAPPINGS):
            data.mmap("//anon", (1 << 32) + (i + 1 << 15), protection=3)
        self.assertIn(f"a process has more than {MOST_MAPPINGS} mappings", self.report(data)[1])

    def test_of_all_processes(self):
        data = sample_in(self.LIBRARY, self.crowded(10000))
        for pid in range(100, 20100):  # whose copies would take 6 GB
            data.fork(7, pid)
        for pid in 100, 20099:
            data.sample(words(BASE + FIRST), ip=BASE + CALLEE, sp=SP, pid=pid)
        samples, summary = self.report(data, mib=512)
        self.assertEqual([each["end"] for each in samples], ["root", "root", "unmapped-address"])
        self.assertIn("the processes together have more than", summary)

    def test_processes_that_have_ended_do_not_count(self):
        data = sample_in(self.LIBRARY, self.crowded(1000))
        for pid in range(100, 12100):
            data.fork(7, pid).exit(pid)
        data.fork(7, 99).sample(words(BASE + FIRST), ip=BASE + CALLEE, sp=SP, pid=99)
        self.assertEqual([sample["end"] for sample in self.report(data)[0]], ["root", "root"])

    def test_of_a_core(self):
        self.confined("stack", "--core", core_of([self.LIBRARY] * MOST_MAPPINGS))
        done = self.confined(
            "stack", "--core", core_of([self.LIBRARY] * (MOST_MAPPINGS + 1)), status=1
        )
        self.assertIn(f"more than {MOST_MAPPINGS} mappings", done.stderr)

    @full_only
    def test_files(self):
        data = PerfData()
        for i in range(30001):  # each spelling counts as a file
            dots = "".join("/." if i >> bit & 1 else "//" for bit in range(15))
            sample_in(f"{self.LIBRARY.parent}{dots}/lib.so", data)
        path = write("perf.data", data.file())
        summary = self.confined("report", path, "--no-symbols", mib=4096).stderr
        self.assertIn("only the first 30000 files", summary)


@once
class Depth(LimitTest):
    def test_a_core(self):
        for depth, end in (MOST_FRAMES, "root"), (10 * MOST_FRAMES, "depth-limit"):
            core = core_of([Mappings.LIBRARY], [BASE + CALLEE] * (depth - 2) + [BASE + FIRST])
            done = self.confined("stack", "--core", core, "-f", "jsonl", status=int(end != "root"))
            (thread,) = json_lines(done.stdout)
            self.assertEqual((len(addresses(thread)), thread["end"]), (MOST_FRAMES, end))

    def test_folded_stacks_in_every_format(self):
        deepest = ";".join(["f"] * MOST_FRAMES)
        path = write("deep.folded", f"{deepest} 3\n{deepest};{deepest * 99} 5\n".encode())
        for form in "text", "folded", "html", "jsonl", "pprof", "otlp", "firefox", "usp":
            done = self.confined("report", path, "-f", form, "-o", "/dev/null", status=1)
            self.assertRegex(done.stderr, f"(?s)line 2.* at most {MOST_FRAMES} frames.* 3 samples")


@once
class Sizes(LimitTest):
    def test_a_count_that_would_be_listed(self):
        path = write("many.folded", b"main 1000000000000\n")
        self.assertIn("1000000000000", self.confined("report", path, "-f", "folded").stdout)
        done = self.confined("report", path, "-f", "jsonl", status=2)
        self.assertIn("more than 10000000", done.stderr)

    def test_a_file_that_is_larger_than_the_address_space(self):
        path = write("large.folded", b"main 1\n")
        os.truncate(path, 1 << 30)
        self.assertIn("ulimit -v", self.confined("report", path, status=2).stderr)

    def test_memory_that_runs_out(self):
        path = write("many.folded", b"main 10000000\n")
        done = self.confined("report", path, "-f", "usp", "-o", "/dev/null", mib=128, status=2)
        self.assertIn("out of memory", done.stderr)

    def test_a_debug_file_that_is_too_large_to_sum(self):
        library = write("lib.so", object_with((".gnu_debuglink", b"big\0" + bytes(4), 0)))
        library.with_name("big").write_bytes(object_with())
        os.truncate(library.with_name("big"), 1 << 40)
        self.assertEqual(self.report(sample_in(library), mib=1 << 21)[0][0]["end"], "root")


@once
class Expansion(LimitTest):
    def test_a_debug_section(self):
        for size, is_refused in (32 * MIB, False), (4096 * MIB, True):
            library = write("lib.so", object_with(compressed_section(".debug_info", size)))
            (sample,), summary = self.report(sample_in(library))
            self.assertEqual(sample["end"], "root")
            self.assertEqual(".debug_info expands past the limit" in summary, is_refused, summary)

    def test_unwind_information(self):
        library = write("lib.so", object_with(compressed_section(".debug_frame", 4096 * MIB)))
        done = self.confined("table", library, mib=8192, status=1)
        self.assertIn("cannot be decompressed", done.stderr)

    def test_mini_debug_info(self):
        packed = lzma.compress(bytes(80 * MIB), preset=0)
        library = write("lib.so", object_with((".gnu_debugdata", packed, 0)))
        self.assertIn(".gnu_debugdata expands past the limit", self.report(sample_in(library))[1])

    def recording(self, chunks, status):
        path = write("made.usp", b"UNSPOOL\0\1\0\0\0" + chunks + b"USPC\0\0\0\0")
        return self.confined("report", path, status=status).stderr

    def test_a_chunk_of_a_recording(self):
        frame = zstd_run(4096 * MIB)
        self.assertIn("corrupt", self.recording(b"USPC" + struct.pack("<I", len(frame)) + frame, 2))

    def test_damaged_chunks_that_overlap(self):
        """Each is a frame whose raw blocks hold the later chunks, and which fails at its end."""
        count, step = 100000, 40
        chunks = []
        for i in range(count):
            left = (count - i) * step
            head = b"USPC" + struct.pack("<IIBBQ", left - 8, 0xFD2FB528, 0xC0, 0x38, left)
            chunks.append((head + (step - 3 << 3).to_bytes(3, "little")).ljust(step, b"\0"))
        self.assertIn("corrupt", self.recording(b"".join(chunks), 2))


class GoTables(unittest.TestCase):
    def table(self, count, size, status, name=b"f", frames=None):
        """So many functions of that size, which all have one name and an empty frame."""
        parts = name + b"\0", bytes(4), b"x\0", b"\0\2" + uleb(size) + b"\0"
        offsets = itertools.accumulate(map(len, parts), initial=72)
        contents = struct.pack("<I4B8Q", 0xFFFFFFF0, 0, 0, 1, 8, count, 1, TEXT, *offsets)
        contents += b"".join(parts)
        for i in range(count + 1):
            contents += struct.pack("<II", i * size, 8 * (count + 1) + 40 * i)
        for i in range(count):
            contents += struct.pack("<5I20x", i * size, 0, 0, 0, 1)
        image = elf(frames or Frames(), extra=[(".gopclntab", 0x8000, contents, 2)])
        return unspool("table", write("go", image), status=status, timeout=20).stderr

    def test_a_name_at_and_past_the_limit(self):
        self.table(100, 16, 0, name=b"f" * 65536)
        frames = Frames().cie().fde(TEXT + 0x2000, 1)
        self.assertIn("out of bounds", self.table(100, 16, 1, b"f" * 65537, frames))

    def test_functions_that_claim_more_code_than_there_is(self):
        self.table(3, 0x1000, 0)
        self.assertIn("lies outside the code", self.table(3000, 0x1000, 1))

    def test_a_function_that_others_cut_into_many_parts(self):
        for count, status in (8, 0), (200, 1):
            frames = Frames().cie()
            for i in range(count):
                frames.fde(TEXT + 1 + 2 * i, 1)
            said = self.table(1, 0x3000, status, frames=frames)
            self.assertEqual("share the same unwind information" in said, bool(status))
