"""`annotate`, held to objdump and to samples that were placed at known instructions."""

import os
import re
import shutil
import time
import unittest
from collections import Counter

from annotations import Annotation, Binary, Frame, recording, sampled, script_frame
from support import (
    PROGRAMS,
    build,
    full_only,
    need,
    need_perf_events,
    report,
    run,
    scratch,
    unspool,
    write,
)

SOURCE = PROGRAMS / "annotated.c"
TEXT = SOURCE.read_text().splitlines()
LINE = {m[1]: n for n, text in enumerate(TEXT, 1) if (m := re.search(r"@(\w+)", text))}
FLAGS = "-O2", "-g", "-Wl,--build-id"


def frames_of(binary, symbol):
    """A frame for each instruction of the symbol."""
    return binary.frames(list(binary.instructions(symbol)))


def at_line(frames, mark):
    return next(frame for frame in frames if frame.lines[0][2] == LINE[mark])


class Native(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.binary = binary = Binary(build(SOURCE.name, *FLAGS))
        work = frames_of(binary, "work")
        calls = [
            a + size - 1 for a, (m, _, size) in binary.instructions("work").items() if m == "call"
        ]
        cls.callback, cls.call = binary.frames(calls)
        cls.loop, cls.product = at_line(work, "loop"), at_line(work, "product")
        cls.callee = at_line(frames_of(binary, "namesake"), "namesake")
        cold = frames_of(binary, "work.cold")[0]
        cls.cold = cold._replace(lines=(("work.cold", *cold.lines[-1][1:]),))
        cls.path = recording(
            ([cls.loop], 10),
            ([cls.product], 20),
            ([cls.callback, cls.callee], 30),
            ([cls.call, cls.callee], 35),
            ([cls.cold], 5),
        )

    def test_lines_have_their_own_samples_and_those_of_their_calls(self):
        found = Annotation(self.path, "work")
        expected = {"loop": 10, "inlined": 20, "callback": 30, "call": 35, "cold": 5}
        self.assertEqual(sampled(found.lines), {LINE[mark]: n for mark, n in expected.items()})
        own = {n: row.self_share for n, row in found.lines.items() if row.self_share}
        self.assertEqual(own, {LINE["loop"]: 10, LINE["cold"]: 5})
        start = next(n for n, text in enumerate(TEXT, 1) if "double work(" in text)
        whole = {n: TEXT[n - 1] for n in range(start, TEXT.index("}", start) + 2)}
        self.assertEqual({n: row.text for n, row in found.lines.items()}, whole)

    def test_a_call_has_its_callees_samples_and_the_cold_part_is_listed(self):
        rows = Annotation(self.path, "work").instructions
        calls = {row.text: row.samples for row in rows.values() if "call" in row.text}
        self.assertEqual([n for text, n in calls.items() if text.endswith("<namesake>")], [35])
        self.assertEqual([n for text, n in calls.items() if "calls namesake" in text], [30])
        for frame, share in (self.loop, 10), (self.product, 20), (self.cold, 5):
            self.assertEqual(rows[frame.address].self_share, share)
        both = self.binary.instructions("work") | self.binary.instructions("work.cold")
        self.assertEqual(set(rows), set(both))

    def test_an_inlined_function_has_only_its_own_instructions(self):
        found = Annotation(self.path, "mix")
        self.assertEqual(sampled(found.lines), {LINE["product"]: 20})
        own = {f.address for f in frames_of(self.binary, "work") if f.lines[0][0] == "mix"}
        self.assertEqual(set(found.instructions), own)
        self.assertIn("inlined in work", found.text)

    def test_recursion_counts_once(self):
        found = Annotation(recording(([self.call] * 3 + [self.loop], 4)), "work")
        self.assertEqual(sampled(found.lines), {LINE["call"]: 4, LINE["loop"]: 4})

    def test_events_are_not_added_up(self):
        path = recording(([self.loop], 3), ([self.loop], 8, "faults"), ([self.callee], 1, "other"))
        parts = unspool("annotate", path, "work", "--no-instructions").stdout.split("Event ")[1:]
        counts = [re.findall(rf"% +(\d+) .* {LINE['loop']}  ", part) for part in parts]
        self.assertEqual(counts, [["3"], ["8"], []])
        found = Annotation(path, "work", "--event", "faults")
        self.assertEqual(sampled(found.lines), {LINE["loop"]: 8})

    def test_a_binary_that_is_gone_rebuilt_or_moved(self):
        folder = scratch()
        frame = self.loop._replace(module=(str(folder / "app"), self.binary.module[1]))
        path = recording(([frame], 2))
        for cause in "was not found", "its build id differs":
            found = Annotation(path, "work")
            self.assertIn(cause, found.text)
            self.assertEqual(found.instructions, {frame.address: (100, 2, "")})
            self.assertEqual(sampled(found.lines), {LINE["loop"]: 2})
            shutil.copy("/bin/true", folder / "app")
        root = scratch()
        (inner := root / folder.relative_to("/")).mkdir(parents=True)
        shutil.copy(self.binary.path, inner / "app")
        for option in ("--sysroot", root), ("--source-dir", inner):
            rows = Annotation(path, "work", *option).instructions
            self.assertEqual(set(rows), set(self.binary.instructions("work")))

    def test_without_a_build_id_the_names_and_the_time_must_agree(self):
        frame = self.loop._replace(module=(str(self.binary.path), ""))
        rows = Annotation(recording(([frame], 1)), "work").instructions
        self.assertEqual(set(rows), set(self.binary.instructions("work")))
        astray = frame._replace(address=self.callee.address)
        for path in recording(([astray], 1)), recording(([frame], 1), began=1):
            found = Annotation(path, "work")
            self.assertEqual([row.text for row in found.instructions.values()], [""])
            self.assertIn("instructions are missing", found.text)

    def test_a_stripped_function_goes_by_its_address(self):
        run("strip", "-o", stripped := scratch() / "app", self.binary.path)
        addresses = list(self.binary.instructions("work"))
        frame = Frame((), module=Binary(stripped).module, address=addresses[5])
        found = Annotation(recording(([frame], 2)), f"app+{frame.address:#x}")
        self.assertEqual(list(found.instructions), addresses)
        self.assertEqual(sampled(found.instructions), {frame.address: 2})
        self.assertIn("debug information", found.text)

    @full_only
    def test_a_perf_data_and_a_recording(self):
        need("perf")
        need_perf_events()
        data, own = scratch() / "perf.data", scratch() / "own.usp"
        command = self.binary.path, 100_000_000
        run("perf", "record", "-N", "-e", "cpu-clock:u", "-o", data, *command)
        unspool("record", "--mode", "wall", "-o", own, "--", *command)
        script = run("perf", "script", "-i", data, "-F", "ip,sym,symoff").stdout
        start = min(self.binary.instructions("work"))
        truth = Counter(start + int(at, 16) for at in re.findall(r" work\+(\w+)", script))
        rows = Annotation(data, "work").instructions
        self.assertTrue(truth)
        self.assertEqual({a: row.samples for a, row in rows.items() if row.self_share}, truth)
        self.assertTrue(report(own))
        text = unspool("annotate", own, "work").stdout
        self.assertRegex(text, rf"\d [mu]?s .* {LINE['inlined']}  .*@inlined")


# Where the two disassemblers spell one instruction in different ways.
SPELLINGS = {"movabs": "mov", "xchg": "nop", "cs": "nop", "data16": "nop", "stmdb": "push"}
SPELLINGS |= {"movk": "mov", "movz": "mov", "ldmia": "pop", "bcs": "bhs", "bcc": "blo"}
SPELLINGS |= {"lsr": "mov"}


def spelt(mnemonic):
    mnemonic = re.sub(r"\.[nw]$", "", mnemonic)
    return SPELLINGS.get(mnemonic, mnemonic)


@full_only
class Architectures(unittest.TestCase):
    def check(self, tools, *flags):
        binary = Binary(build(SOURCE.name, *FLAGS, *flags, compiler=f"{tools}gcc"), tools)
        truth = binary.instructions("work")
        self.assertGreater(len(truth), 30)
        run(f"{tools}strip", "-o", stripped := scratch() / "app", "-x", "-K", "work", binary.path)
        address = list(truth)[7]
        for path in binary.path, stripped:
            frame = Frame((("work", "", 0),), module=Binary(path).module, address=address)
            rows = Annotation(recording(([frame], 3)), "work", "--all").instructions
            ours = {at: spelt(row.text.split()[0]) for at, row in rows.items()}
            self.assertEqual(ours, {at: spelt(each[0]) for at, each in truth.items()})
            self.assertEqual(sampled(rows), {address: 3})
            for at, (mnemonic, operands, _) in truth.items():
                if mnemonic[0] in "bjc" and (target := re.search(r"(\w+) <", operands)):
                    self.assertIn(f"0x{target[1]}", rows[at].text)

    def test_x86_64(self):
        self.check("x86_64-linux-gnu-")

    def test_i386(self):
        self.check("i686-linux-gnu-")

    def test_aarch64(self):
        self.check("aarch64-linux-gnu-")

    def test_arm(self):
        self.check("arm-linux-gnueabihf-", "-marm")

    def test_thumb(self):
        self.check("arm-linux-gnueabihf-", "-mthumb")


class Matching(unittest.TestCase):
    NAMES = (
        ("init", "/a/net.c"),
        ("init", "/a/disk.c"),
        ("init.part.0", "/a/disk.c"),
        ("reinit", "/a/net.c"),
        ("Cart::total(int) const", "/a/cart.cc"),
        ("Cart::total(int) const [clone .cold]", "/a/cart.cc"),
        ("long sum<long>(std::vector<long>&)", "/a/cart.cc"),
        ("subtotal", "/a/cart.cc"),
        ("summary", "/a/cart.cc"),
        ("main.(*Cart).part", "/a/cart.go"),
        ("main.cold", "/a/cart.go"),
    )

    def test_the_closest_matches_are_shown_hottest_first(self):
        frames = (script_frame("native", name, file, 1) for name, file in self.NAMES)
        path = recording(*(([frame], count) for count, frame in enumerate(frames, 1)))
        cases = {
            "init": ["init at /a/disk.c", "init at /a/net.c"],
            "init (net.c)": ["init at /a/net.c"],
            "total": ["Cart::total(int) const at /a/cart.cc"],
            "sum": ["long sum<long>(std::vector<long>&) at /a/cart.cc"],
            "part": ["main.(*Cart).part at /a/cart.go"],
            "main.cold": ["main.cold at /a/cart.go"],
            "REIN": ["reinit at /a/net.c"],
        }
        for wanted, titles in cases.items():
            self.assertEqual(Annotation(path, wanted).titles, titles)
        found = Annotation(path, "ini", "--limit", 1)
        self.assertEqual(found.titles, ["init at /a/disk.c"])
        self.assertRegex(found.text, r"2 more.*\n.* reinit \(net.c\)\n.* init \(net.c\)\n$")
        self.assertIn("no function", unspool("annotate", path, "absent", status=2).stderr)

    def test_bad_arguments(self):
        path = recording(([script_frame("native", "f", "", 0)], 1))
        for words in [], [""], ["f", "g"], ["f", "--limit", "0"], ["f", "--source-dir", path]:
            self.assertEqual(unspool("annotate", path, *words, status=2).stdout, "")
        before = path.read_bytes()
        unspool("annotate", path, "f", "-o", path, status=2)
        self.assertEqual(path.read_bytes(), before)


def annotated(path, kind="python", line=2, *options, **facts):
    frame = script_frame(kind, "f", path, line)
    return Annotation(recording(([frame], 1), **facts), "f", *options, timeout=20)


class Sources(unittest.TestCase):
    def test_an_output_is_no_more_readable_than_the_source_in_it(self):
        self.addCleanup(os.umask, os.umask(0o022))
        source = write("app.py", b"def f():\n    return 'secret'\n")
        path = recording(([script_frame("python", "f", source, 2)], 1))
        path.chmod(0o644)
        cases = [
            (0o644, ["report", path, "-f", "html"], 0o644),
            (0o600, ["report", path, "-f", "html"], 0o600),
            (0o600, ["report", path, "-f", "html", "--no-source"], 0o644),
            (0o640, ["annotate", path, "f"], 0o640),
        ]
        for source_mode, command, mode in cases:
            source.chmod(source_mode)
            out = scratch() / "out"
            unspool(*command, "-o", out)
            self.assertEqual(out.stat().st_mode & 0o777, mode, command)

    def test_text_as_editors_save_it(self):
        text = "def f():\n\treturn 'größe'\n"
        forms = [
            text.encode(),
            text.encode("latin-1"),
            text.encode("utf-8-sig"),
            text.replace("\n", "\r\n").encode(),
            text.replace("\n", "\r").encode(),
            text.rstrip().encode(),
        ]
        for form in forms:
            found = annotated(write("app.py", form))
            lines = {n: row.text for n, row in found.lines.items()}
            self.assertEqual(lines, {1: "def f():", 2: "        return 'größe'"})
            self.assertNotRegex(found.text, "Note|Warning")

    def test_text_stays_text(self):
        found = annotated(write("a\x1b.py", "\x1b[2J\x9b\u202e\n".encode() + b"x" * 10**6))
        self.assertNotRegex(found.text, "[\x1b\x9b\u202e]")
        self.assertRegex(found.lines[2].text, "^x{500}…$")

    def test_only_source_files_are_read(self):
        folder = scratch()
        (folder / "key").write_text("secret\nsecret\n")
        (folder / "other.rb").write_text("secret\nsecret\n")
        (folder / "binary.py").write_text("secret\nsecret\0")
        (folder / "link.py").symlink_to("key")
        (folder / "device.py").symlink_to("/dev/zero")
        (folder / "folder.py").mkdir()
        os.mkfifo(folder / "fifo.py")
        with (folder / "large.py").open("w") as file:
            file.write("secret\nsecret\n")
            file.truncate(1 << 30)
        for path in [*folder.iterdir(), folder / "absent.py"]:
            found = annotated(path)
            self.assertEqual(found.lines, {2: (100, 1, "")})
            self.assertIn(f"Note: {path} ", found.text)
        script = write("tool", b"#!/usr/bin/env python3\nf()\n")
        self.assertEqual(annotated(script).lines[2].text, "f()")

    def test_a_script_that_has_changed_since_the_recording(self):
        path = write("app.py", b"def f():\n    pass\n")
        began = time.time() + 10
        self.assertNotRegex(annotated(path, began=began).text, "changed|unknown")
        self.assertIn("has changed", annotated(path, line=2**32 - 1, began=began).text)
        self.assertIn("unknown", annotated(path, began=began, host="elsewhere").text)
        os.utime(path, (began + 1, began + 1))
        self.assertIn("has changed since the recording", annotated(path, began=began).text)

    def test_a_fresh_checkout_is_not_said_to_have_changed(self):
        path = write("app.py", b"def f():\n    pass\n")
        if run("stat", "-c", "%W", path.parent).stdout.strip() == "0":
            self.skipTest("needs a file system that knows when a folder was made")
        text = annotated(path, began=time.time() - 3600).text
        self.assertIn("unknown", text)
        self.assertNotIn("changed", text)

    def test_a_long_function_shows_the_lines_near_its_samples(self):
        path = write("app.py", b"def f():\n" + b"    pass\n" * 300 + b"\n\ndef g():\n    pass\n")
        made = recording(*(([script_frame("python", "f", path, n)], 1) for n in (100, 105, 200)))
        found = Annotation(made, "f")
        self.assertEqual(list(found.lines), [1, *range(97, 109), *range(197, 204)])
        self.assertIn("88 lines without samples", found.text)
        self.assertEqual(list(Annotation(made, "f", "--all").lines), list(range(1, 302)))

    def test_java_by_its_package_and_a_module_by_its_url(self):
        project = scratch()
        (package := project / "src/main/java/com/shop").mkdir(parents=True)
        (package / "Cart.java").write_text("class Cart {\n  int total;\n}\n")
        path = recording(([script_frame("java", "com.shop.Cart$Line.total", "Cart.java", 2)], 1))
        for options, folder in ([], project), (["--source-dir", project], "/"):
            found = Annotation(path, "total", *options, cwd=folder)
            self.assertEqual(found.lines[2].text, "  int total;")
        url = write("my app.mjs", b"\nf();\n").as_uri()
        self.assertEqual(annotated(url, "js").lines[2].text, "f();")

    def built(self, compiler, *flags):
        source = shutil.copy(SOURCE, scratch() / "app.c")
        need(compiler)
        run(compiler, *FLAGS, *flags, source, "-o", source.with_name("app"))
        binary = Binary(source.with_name("app"))
        address = min(binary.instructions("work"))
        frame = Frame((("work", str(source), LINE["loop"]),), "native", binary.module, address)
        return source, recording(([frame], 1))

    @full_only
    def test_a_checksum_decides_whatever_the_times_say(self):
        for flags in [], ["-gz", "-gdwarf64"]:
            source, path = self.built("clang", "-gdwarf-5", *flags)
            original = source.read_bytes()
            source.write_bytes(original.replace(b"\n", b"\r\n"))
            self.assertNotRegex(Annotation(path, "work").text, "changed|unknown")
            source.write_bytes(original.replace(b"65521", b"65519"))
            os.utime(source, (0, 0))
            self.assertIn("has changed since the build", Annotation(path, "work").text)
            found = Annotation(path, "work", "--source-dir", write("app.c", original).parent)
            self.assertNotRegex(found.text, "changed|unknown")

    @full_only
    def test_without_a_checksum_the_time_of_the_binary_decides(self):
        source, path = self.built("gcc")
        self.assertNotRegex(Annotation(path, "work").text, "changed|unknown")
        later = source.with_name("app").stat().st_mtime + 1
        os.utime(source, (later, later))
        self.assertIn("has changed since the build", Annotation(path, "work").text)


class Scripts(unittest.TestCase):
    def test_a_script_and_its_interpreter_are_not_each_others_callees(self):
        evaluator = Frame((("evaluate", "", 0),), module=("/usr/bin/python3", "ab"), address=16)
        library = Frame((("crc32", "", 0),), module=("/lib/libz.so.1", "cd"), address=16)
        helper = evaluator._replace(lines=(("add", "", 0),), address=32)
        first, second = (script_frame("python", "f", "/app.py", line) for line in (1, 2))
        path = recording(
            ([evaluator, first], 2),
            ([evaluator, first, helper], 3),
            ([evaluator, second, library], 5),
        )
        self.assertEqual(Annotation(path, "f").lines, {1: (50, 5, ""), 2: (0, 5, "")})
        self.assertEqual(Annotation(path, "evaluate").instructions[16][:2], (20, 10))
