"""The report formats and the recording, on profiles whose contents are known."""

import os
import re
import signal
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

from chains import PLAIN, THREAD, ChainTest
from perf_builder import PERIOD, READ, PerfData, words
from support import ROOT, UNSPOOL, json_lines, need, need_root, report, run, scratch, unspool, write
from test_walk import BASE, LIBRARY, SP, at, process, whole

NAME = {name: f"lib.so+{at(name, 0, 0):#x}" for name in ("leaf", "plain", "start")}


def profile():
    """Three whole stacks; and a short one, in which `plain` calls itself."""
    data = whole(whole(whole(process())))
    return write("perf.data", data.sample(words(0, 0, at("plain")), ip=at("plain"), sp=SP).file())


def uneven_profile(heavy_period=27):
    """Three samples of period 1 in `leaf`, and a heavy one in `plain`."""
    data = process(fields=PERIOD)
    data.period = 1
    whole(whole(whole(data)))
    data.period = heavy_period
    return write("perf.data", data.sample(words(0, 0, at("start")), ip=at("plain"), sp=SP).file())


def recording(path):
    stored = scratch() / "out.usp"
    unspool("report", path, "-o", stored)
    return stored


class Formats(unittest.TestCase):
    def test_folded(self):
        self.assertEqual(
            unspool("report", profile(), "-f", "folded").stdout,
            "app;{start};{plain};{leaf} 3\n"
            "app;[incomplete: stack-copy-short];{plain};{plain} 1\n".format(**NAME),
        )

    def test_text_counts_recursion_once(self):
        by_self, by_total = unspool("report", profile()).stdout.split("\n\n")
        row = re.compile(r"([\d.]+)% +([\d.]+)% +(\d+) +[\d.]+ [nmu]?s +lib\.so +(\S+)")
        self.assertEqual(
            row.findall(by_self),
            [("75.0", "75.0", "3", NAME["leaf"]), ("25.0", "100.0", "1", NAME["plain"])],
        )
        self.assertEqual(row.findall(by_total)[0], ("25.0", "100.0", "4", NAME["plain"]))

    def test_jsonl(self):
        sample = report(profile())[0]
        expected = {"time_ns": 1003, "pid": 7, "tid": 7, "comm": "app", "end": "root"}
        self.assertEqual({key: sample[key] for key in expected}, expected)
        frame = {"kind": "native", "module": str(LIBRARY)}
        self.assertEqual(
            sample["frames"][:2],
            [
                {"address": hex(at("leaf")), "via": "registers", **frame},
                {"address": hex(at("plain")), "via": "cfi", **frame},
            ],
        )

    def test_the_summary(self):
        self.assertRegex(
            unspool("report", profile()).stderr,
            r"4 samples, 0 lost; 75.0% of stacks complete \(3 of 4\)\n"
            r" +25.0% stack-copy-short \(1\).*\n +in lib.so \(1\)\n",
        )

    def test_names_stay_text(self):
        name = b'a;b\n\x1b[2J"</script>\xff\xc2\x9b'
        data = whole(PerfData().comm(name).mmap(b"/" + name.replace(b"/", b""), BASE))
        path = write("perf.data", data.file())
        for form in "text", "folded", "jsonl", "html":
            with self.subTest(form):
                done = unspool("report", path, "-f", form, text=False)
                self.assertNotRegex((done.stdout + done.stderr).decode(), "[\x1b\x9b]")
        (line,) = unspool("report", path, "-f", "folded").stdout.splitlines()
        self.assertEqual(line.count(";"), 2)

    def test_a_profile_with_no_samples(self):
        path = write("perf.data", process().file())
        for form in "text", "folded", "jsonl":
            done = unspool("report", path, "-f", form)
            self.assertEqual((done.stdout, done.stderr), ("", "unspool: 0 samples, 0 lost\n"))


class Periods(unittest.TestCase):
    def counts(self, *arguments):
        done = unspool("report", *arguments, "-f", "folded")
        return [int(line.split()[-1]) for line in done.stdout.splitlines()], done.stderr

    def test_text_ranks_by_period_and_shows_counts(self):
        for path in uneven_profile(), recording(uneven_profile()):
            done = unspool("report", path)
            self.assertEqual(
                re.findall(
                    r"([\d.]+)% +([\d.]+)% +(\d+) +[\d.]+ [nmu]?s +lib\.so +(\S+)", done.stdout
                )[:2],
                [("90.0", "100.0", "1", NAME["plain"]), ("10.0", "10.0", "3", NAME["leaf"])],
            )
            self.assertIn("weighted by period", done.stderr)

    def test_folded_counts_samples_unless_asked_for_periods(self):
        counts, summary = self.counts(uneven_profile())
        self.assertEqual(counts, [1, 3])
        self.assertIn("--periods", summary)
        counts, summary = self.counts(uneven_profile(), "--periods")
        self.assertEqual(counts, [27, 3])
        self.assertNotIn("uneven", summary + self.counts(uneven_profile(1))[1])
        self.assertIn("folded", unspool("report", profile(), "--periods", status=2).stderr)

    def test_a_sum_of_periods_does_not_wrap(self):
        self.assertRegex(
            unspool("report", uneven_profile(2**64 - 1)).stdout, r"\n 100.0% +100.0% +1 "
        )

    def test_readings_are_told_apart_by_id_and_inheriting_thread(self):
        times, identifier, group, lost = 3, 4, 8, 16
        for layout, reading in [
            (times | identifier | lost, lambda total: [total, 77, 77, 1, 0]),
            (times | identifier | group, lambda total: [2, 77, 77, 500, 42, total, 1]),
        ]:
            data = process(fields=READ)
            data.read_format, data.inherit = layout, True
            for tid, total in (7, 10), (8, 100), (7, 15), (7, 15), (8, 3):
                data.readings = reading(total)
                data.sample(tid=tid, ip=at("start"), sp=SP)
            samples = report(write("perf.data", data.pipe()))
            self.assertEqual([sample["period"] for sample in samples], [10, 100, 5, 3])


class CompressedPerfData(unittest.TestCase):
    def test_a_small_file_cannot_yield_endless_records(self):
        data = whole(process(mask=0))
        data.records += data.records[-1:] * 1000000
        done = unspool("report", write("bomb", data.compress().file()), status=1)
        self.assertIn("expands beyond", done.stderr)
        self.assertLess(int(re.search(r"(\d+) samples", done.stderr)[1]), 500000)

    def test_stack_copies_may_shrink_to_nothing(self):
        data = process()
        for _ in range(1000):
            data.sample(bytes(60000), ip=at("start"), sp=SP)
        done = unspool("report", write("perf.data", data.compress().file()))
        self.assertIn("1000 samples", done.stderr)


class OutputFiles(unittest.TestCase):
    def test_no_input_is_overwritten(self):
        library, symbols, data = write("g", LIBRARY.read_bytes()), write("k", b"0 T a\n"), profile()
        link = scratch() / "link"
        link.symlink_to(library)
        for victim, *arguments in [
            (library, "table", library),
            (link, "table", library),
            (data, "report", "-"),
            (symbols, "report", data, "--kallsyms", symbols),
        ]:
            with self.subTest(arguments), data.open() as source:
                before = victim.read_bytes()
                done = unspool(*arguments, "-o", victim, stdin=source, status=2)
                self.assertIn("also the input", done.stderr)
                self.assertEqual(victim.read_bytes(), before)

    def test_a_link_is_followed_or_refused_but_never_replaced(self):
        link, target, data = scratch() / "link", scratch() / "target", profile()
        link.symlink_to(target)
        self.assertIn("leads nowhere", unspool("report", data, "-o", link, status=2).stderr)
        target.write_text("old")
        unspool("report", data, "-o", link)
        self.assertEqual(link.readlink(), target)
        self.assertEqual(target.read_text(), unspool("report", data).stdout)

    def test_a_file_under_dev_is_kept_like_any_other(self):
        with tempfile.NamedTemporaryFile(dir="/dev/shm") as file:
            Path(file.name).write_text("old")
            unspool("report", LIBRARY, "-o", file.name, status=2)
            self.assertEqual(Path(file.name).read_text(), "old")

    def test_a_descriptor_is_written_through(self):
        with (scratch() / "out").open("w+") as file:
            unspool("report", profile(), "-o", f"/dev/fd/{file.fileno()}", pass_fds=[file.fileno()])
            self.assertIn("Top functions", file.read())

    def test_a_descriptor_by_another_name_keeps_what_it_has(self):
        link = scratch() / "link"
        link.symlink_to("/dev/stdout")
        for name, number in ("/dev/stdout", 1), (link, 1), ("/proc/self/fd/7", 7):
            log = write("log", b"kept\n")
            run("sh", "-c", f"{UNSPOOL} report {profile()} -o {name} {number}>>{log}")
            self.assertRegex(log.read_text(), "(?s)^kept\n.*Top functions")

    def test_an_ending_must_not_promise_another_format(self):
        folder = scratch()
        for name in "a.gif", "a.JSON", "a.png", "a.pdf", "a.folded.gz":
            done = unspool("report", profile(), "-o", folder / name, status=2)
            self.assertIn(".txt, .folded, .html, .svg, .jsonl, .pprof", done.stderr)
        self.assertEqual(list(folder.iterdir()), [])
        unspool("report", profile(), "-o", folder / "a.json", "-f", "jsonl")
        for name in "out.data", "profile", "perf.out":
            unspool("report", profile(), "-o", folder / name)
            self.assertIn("Top functions", (folder / name).read_text())

    def interrupt(self, signal_number, *prefix):
        """Returns what the output's folder holds before and after the signal."""
        folder, source = scratch(), scratch() / "fifo"
        os.mkfifo(source)
        command = *prefix, UNSPOOL, "report", source, "-o", folder / "a.html"
        # The output is opened before the input.
        with subprocess.Popen(command) as reporter, source.open("w"):
            before = list(folder.iterdir())
            reporter.send_signal(signal_number)
            self.assertEqual(reporter.wait(60), -signal_number)
        return before, list(folder.iterdir())

    def test_an_interrupted_report_leaves_nothing(self):
        for signal_number in signal.SIGTERM, signal.SIGKILL:
            self.assertEqual(self.interrupt(signal_number), ([], []))

    def test_nor_does_one_whose_file_needs_a_temporary_name(self):
        need_root("to hide a process's descriptors from it")
        need("unshare")
        script = 'mount -t tmpfs none /proc/$$/task && exec "$@"'
        before, after = self.interrupt(signal.SIGTERM, "unshare", "-m", "sh", "-c", script, "sh")
        self.assertEqual((len(before), after), (1, []))

    def test_a_failed_report_leaves_the_old_output(self):
        output = write("out.txt", b"old")
        unspool("report", LIBRARY, "-o", output, status=2)
        self.assertIn("also the input", unspool("report", output, "-o", output, status=2).stderr)
        self.assertEqual([file.read_bytes() for file in output.parent.iterdir()], [b"old"])

    def test_a_full_disk(self):
        self.assertIn(
            "No space left", unspool("report", profile(), "-o", "/dev/full", status=2).stderr
        )


class Recordings(ChainTest):
    # tests/programs/chain.c, recorded at 99 Hz in the modes "plain" and "threads".
    VERSION_1 = ROOT / "tests/recordings/version-1.usp"

    def chunks(self):
        contents, at, chunks = self.VERSION_1.read_bytes(), 12, []
        while at < len(contents):
            size = 8 + struct.unpack_from("<I", contents, at + 4)[0]
            chunks.append(contents[at : at + size])
            at += size
        return contents[:12], chunks

    def test_it_reads_as_the_perf_data_that_it_came_from(self):
        path = profile()
        for form in "text", "folded", "jsonl":
            ours, theirs = (unspool("report", file, "-f", form) for file in (recording(path), path))
            self.assertEqual((ours.stdout, ours.stderr), (theirs.stdout, theirs.stderr))

    def test_version_1_opens_whole(self):
        self.assert_chains(report(self.VERSION_1), PLAIN, THREAD)
        piped = unspool("report", "-", "-f", "jsonl", input=self.VERSION_1.read_bytes(), text=False)
        self.assert_chains(json_lines(piped.stdout.decode()), PLAIN, THREAD)

    def test_no_symbols_gives_physical_frames_and_no_names(self):
        named = report(self.VERSION_1)
        physical = [[f["address"] for f in s["frames"] if not f.get("inlined")] for s in named]
        bare = report(self.VERSION_1, "--no-symbols")
        self.assertEqual([[f["address"] for f in s["frames"]] for s in bare], physical)
        self.assertFalse(any("function" in frame for s in bare for frame in s["frames"]))

    def test_each_chunk_stands_alone(self):
        header, (*chunks, end) = self.chunks()
        self.assertGreater(len(chunks), 2)
        parts = [report(write("one.usp", header + chunk + end)) for chunk in chunks]
        self.assertEqual([sample for part in parts for sample in part], report(self.VERSION_1))

    def test_a_damaged_chunk_costs_only_itself(self):
        header, (first, second, *rest) = self.chunks()
        expected = report(write("sound.usp", header + first + b"".join(rest)))
        for spot in 0, 5, 40, len(second) - 1:
            damaged = second[:spot] + bytes([second[spot] ^ 0x55]) + second[spot + 1 :]
            path = write("bad.usp", header + first + damaged + b"".join(rest))
            done = unspool("report", path, "-f", "jsonl", status=1)
            self.assertEqual(json_lines(done.stdout), expected)
            self.assertRegex(done.stderr, "bad.usp: .*corrupt")

    def test_a_chunk_may_expand_a_hundredfold_and_no_more(self):
        header, (first, *_, end) = self.chunks()

        def with_blank_lines(count):
            """A table of lines, in a raw zstd block and one that repeats a byte (RFC 8878)."""
            tables = bytes([1, 1, 0, 0, 3, count & 127 | 128, count >> 7, 1])
            frame = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(tables) + count)
            frame += (len(tables) << 3).to_bytes(3, "little") + tables
            frame += (count << 3 | 3).to_bytes(3, "little") + b"\0"
            self.assertEqual(len(frame), 24)
            return write("big.usp", header + first + b"USPC\x18\0\0\0" + frame + end)

        unspool("report", with_blank_lines(2400 - 8))
        self.assertIn("corrupt", unspool("report", with_blank_lines(2401 - 8), status=1).stderr)

    def test_samples_that_compress_to_nothing_are_read_back(self):
        data = process()
        for _ in range(30000):
            whole(data)
        self.assertIn("30000 samples", unspool("report", recording(write("a", data.file()))).stderr)

    def test_a_cut_recording_says_so(self):
        header, (first, second, *_) = self.chunks()
        for tail in b"", second[:100]:
            done = unspool("report", write("cut.usp", header + first + tail), status=1)
            self.assertRegex(done.stderr, "cut.usp: .*cut short")
            self.assertIn("spin", done.stdout)

    def test_a_later_version_is_refused(self):
        path = write("new.usp", b"UNSPOOL\0" + struct.pack("<I", 99))
        self.assertIn("version 99", unspool("report", path, status=2).stderr)
