"""No output holds a command's arguments, and none that others can read holds a kernel address."""

import gzip
import json
import os
import re
import shutil
import struct
import subprocess
import unittest
from collections import Counter

import perf_builder as perf
import pytest
from elf_builder import uleb
from recording_builder import Trace, recording_of
from support import (
    NOBODY,
    UNSPOOL,
    json_lines,
    need,
    need_perf_events,
    need_root,
    report,
    run,
    scratch,
    unspool,
    write,
)
from test_walk import process, whole

ENDINGS = "txt", "folded", "html", "svg", "jsonl", "pprof", "otlp", "firefox.json", "usp"
SECRET = "HUNTER2"
TITLES = {
    "./app --password X X": "./app",
    "python3-config X": "python3-config",
    "/usr/bin/python3.11 -uB -X X -WX app.py X": "/usr/bin/python3.11 app.py",
    "python3.13t -Im http.server X": "python3.13t -m http.server",
    "python -mpip X": "python -m pip",
    "python -c X X": "python",
    "python -ucX -u X": "python",
    "python - X": "python",
    "python -- app.py X": "python app.py",
    "python -X": "python",
    "node --max-old-space-size=9 -r X.js --expose-gc app.js X": "node app.js",
    "node --eval=X X": "node",
    "node -p X": "node",
    "node --newer-option X.js app.js": "node",
    "ruby -w -I X -rX --yjit app.rb X": "ruby app.rb",
    "ruby -ne X X": "ruby",
    "perl -w -MX -I X app.pl X": "perl app.pl",
    "perl -lne X X": "perl",
    "perl -pie X X": "perl",
    "php -d X=X app.php X": "php app.php",
    "php -f app.php X": "php -f app.php",
    "php -r X": "php",
    "php -- X": "php",
    "java -Dkey=X -Xmx1g -cp X --add-opens X Main X": "java Main",
    "java -javaagent:X -jar app.jar X": "java -jar app.jar",
    "java -p X -m app/a.Main X": "java -m app/a.Main",
    "java --module=app/a.Main X": "java --module app/a.Main",
    "java @X X": "java",
    "bash -eo pipefail run.sh X": "bash run.sh",
    "sh -ec X X X": "sh",
    "sh -s X": "sh",
    "env -u X KEY=X timeout -k 1 5 nice -n 3 python app.py X": "env timeout nice python app.py",
    "env -S X X": "env",
    "env --split-string=X X": "env",
    "sudo -u X KEY=X ./app X": "sudo ./app",
    "sudo --newer-option X ./app": "sudo",
    "chrt -o ./app X": "chrt",
    "taskset -c 0 ./app -- X": "taskset ./app",
    "node https://me:X@host/a.js": "node",
}
# The first release put spaces between the words, so a value that had one looks like two.
OLD_TITLES = {
    "./app X": "./app",
    "python3 app.py X": "python3 app.py",
    "python3 -W a X app.py": "python3",
    "sh -c echo X": "sh",
    "java -Dkey=a X Main": "java",
    "java -cp lib org.shop.Main X": "java org.shop.Main",
    "java -Dkey=X -jar app.jar X": "java -jar app.jar",
    "env KEY=a X ./app": "env",
    "env KEY=X node app.js X": "env node app.js",
    "perf record -o X -- ./app X": "perf record ./app",
    "Web Content (process 12)": "Web Content (process 12)",
    "cgroup /sys/fs/cgroup/web": "cgroup /sys/fs/cgroup/web",
    "all processes": "all processes",
}
KERNEL = 0xFFFFFFFF9A400000
INNER, OUTER, UNNAMED, OTHER_UNNAMED = (KERNEL + n for n in (0x1234, 0x2345, -0x3456, -0x4567))
KALLSYMS = f"{KERNEL:x} T _text\n{KERNEL + 0x1000:x} T inner\n{KERNEL + 0x2000:x} T outer\n"
KALLSYMS += f"{KERNEL + 0x3000:x} T _etext\n"
IN_THE_KERNEL = "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=100000000"


@pytest.fixture(autouse=True, scope="module")
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def plain_bytes(path):
    """A file's bytes, decompressed."""
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):
        return gzip.decompress(data)
    if not data.startswith(b"UNSPOOL"):
        return data
    need("zstd")
    frames, at = b"", 12
    while at < len(data):
        (size,) = struct.unpack_from("<I", data, at + 4)
        frames += data[at + 8 : at + 8 + size]
        at += 8 + size
    return run("zstd", "-d", input=frames, text=False).stdout


def every_format(source, *options):
    folder = scratch()
    for ending in ENDINGS:
        unspool("report", source, *options, "-o", folder / f"out.{ending}")
        yield folder / f"out.{ending}"


def title_of(source, *options):
    profile = json.loads(unspool("report", source, "-f", "firefox", *options).stdout)
    return profile["meta"]["product"]


def with_secret(command):
    """X stands for the secret, but for the option -X."""
    return re.sub(r"(?<!-)X", SECRET, command)


def perf_data_of(command):
    """In pipe form, with the feature that holds perf's own command line."""
    words = [perf.padded(word) for word in with_secret(command).split()]
    body = b"".join(struct.pack("<I", len(word)) + word for word in words)
    data = whole(process())
    data.records.insert(0, perf.record(80, perf.words(11) + struct.pack("<I", len(words)) + body))
    return write("perf.data", data.pipe())


def old_recording(title):
    return recording_of(Trace(), facts=(with_secret(title), 0, "host", 0))


class Arguments(unittest.TestCase):
    def assert_no_secret(self, *paths):
        self.assertEqual([p.name for p in paths if SECRET.encode() in plain_bytes(p)], [])

    def test_titles(self):
        for command, title in TITLES.items():
            with self.subTest(command):
                data = perf_data_of(f"perf record -g -F 99 --call-graph dwarf -Ibp {command}")
                self.assertEqual(title_of(data), f"perf record {title}")

    def test_titles_of_old_recordings(self):
        for old, title in OLD_TITLES.items():
            with self.subTest(old):
                self.assertEqual(title_of(old_recording(old)), title)

    def test_no_format_has_them_from_any_input(self):
        for source in old_recording("app X"), perf_data_of("perf record -- app X"):
            self.assertIn(SECRET.encode(), source.read_bytes())
            page = scratch() / "diff.html"
            unspool("diff", source, source, "-o", page)
            self.assert_no_secret(page, *every_format(source))

    def test_record(self):
        script, folder = write("job.sh", b"sleep 0.1"), scratch()
        for ending in ENDINGS:
            options = "--engine", "ptrace", "--mode", "wall", "-o", folder / f"out.{ending}"
            done = unspool("record", *options, "--", "env", f"KEY={SECRET}", "sh", script, SECRET)
            self.assertNotIn(SECRET, done.stderr)
        self.assert_no_secret(*folder.iterdir())
        self.assertEqual(title_of(folder / "out.usp"), f"env sh {script}")

    def test_a_given_title_stays_whole_and_leaves_nothing_of_the_last(self):
        first, second = scratch() / "first.usp", scratch() / "second.usp"
        unspool("record", "--engine", "ptrace", "--title", f"a {SECRET}", "-o", first, "--", "true")
        self.assertEqual(title_of(first), f"a {SECRET}")
        unspool("report", first, "--title", "run 2 -x", "-o", second)
        self.assertEqual(title_of(second), "run 2 -x")
        self.assert_no_secret(second)


def kernel_profile():
    data = process()
    for chain in (INNER, OUTER), (INNER, OUTER), (UNNAMED, OUTER), (OTHER_UNNAMED, OUTER):
        whole(data, chain=[perf.CONTEXT_KERNEL, *chain], mode=perf.KERNEL)
    return write("perf.data", data.file()), "--kallsyms", write("kallsyms", KALLSYMS.encode())


def has_address(path, address=KERNEL):
    """Whether one within 2 GB of it is there in hexadecimal, decimal or LEB128, or as 8 bytes."""
    spellings = (
        f"{address:x}"[:8].encode() + rb"[0-9a-f]{8}",
        str(address)[:9].encode() + rb"\d{11}",
        str(address - 2**64).encode()[:4] + rb"\d{7}\b",
        rb"[\x80-\xff]{5}" + re.escape(uleb(address)[5:]),
        re.escape(struct.pack("<Q", address)[3:]),
    )
    return bool(re.search(b"|".join(spellings), plain_bytes(path)))


def kernel_frames(samples):
    return [frame for each in samples for frame in each["frames"] if frame["kind"] == "kernel"]


def existing(name, mode):
    path = write(name, b"")
    path.chmod(mode)
    return path


class KernelAddresses(unittest.TestCase):
    def private_recording(self):
        path = existing("private.usp", 0o600)
        unspool("report", *kernel_profile(), "-o", path)
        return path

    def test_no_format_has_them_from_any_input(self):
        recording, folded = self.private_recording(), existing("private.folded", 0o600)
        unspool("report", recording, "-o", folded)
        noted = recording_of(Trace(), notes=[f"odd at {INNER:#x}, {OUTER:x}"])
        for source in recording, folded, noted:
            source.chmod(0o644)
            self.assertTrue(source == noted or has_address(source))
        for source in kernel_profile(), [recording], [recording, "--no-symbols"], [folded], [noted]:
            self.assertEqual([p.name for p in every_format(*source) if has_address(p)], [])

    def test_frames_keep_their_names_and_stay_distinct(self):
        path = scratch() / "shared.usp"
        unspool("report", *kernel_profile(), "-o", path)
        pairs = zip(
            kernel_frames(report(*kernel_profile())), kernel_frames(report(path)), strict=True
        )
        found = {
            (a["address"], b["address"], a.get("function"), b.get("function")) for a, b in pairs
        }
        true, hidden, names, later_names = zip(*found, strict=True)
        self.assertEqual(sorted(true), sorted(map(hex, (INNER, OUTER, UNNAMED, OTHER_UNNAMED))))
        self.assertEqual((len(set(hidden)), later_names), (4, names))
        self.assertEqual(Counter(names), {"inner": 1, "outer": 1, None: 2})

    def test_which_files_keep_them(self):
        for name, mode, keeps in (
            ("a.jsonl", 0o600, True),
            ("a.jsonl", 0o640, False),
            ("a.usp", 0o604, False),
            ("a.pprof", 0o600, False),
            ("a.html", 0o600, False),
        ):
            with self.subTest(name=name, mode=mode):
                path = existing(name, mode)
                unspool("report", *kernel_profile(), "-o", path)
                self.assertEqual((has_address(path), path.stat().st_mode & 0o777), (keeps, mode))

    def test_another_users_private_file_does_not(self):
        need_root("to write another user's file")
        path = existing("a.usp", 0o600)
        os.chown(path, NOBODY, NOBODY)
        unspool("report", *kernel_profile(), "-o", path)
        self.assertEqual((has_address(path), path.stat().st_uid), (False, NOBODY))

    def test_standard_output(self):
        path = scratch() / "redirected"
        with path.open("wb") as out:
            command = UNSPOOL, "report", *kernel_profile(), "-f", "jsonl"
            subprocess.run(command, stdout=out, stderr=subprocess.DEVNULL, check=True)
        self.assertEqual(len(kernel_frames(json_lines(path.read_text()))), 8)
        self.assertFalse(has_address(path))
        for name, keeps in ("jsonl", True), ("usp", False):
            piped = unspool("report", *kernel_profile(), "-f", name, text=False).stdout
            self.assertEqual(has_address(write("piped", piped)), keeps)

    def test_diff(self):
        before = self.private_recording()
        before.chmod(0o644)
        for name in "diff.txt", "diff.html":
            path = scratch() / name
            unspool("diff", before, recording_of(Trace()), "-o", path)
            self.assertIn("[kernel]+0x", path.read_text())
            self.assertFalse(has_address(path))

    def test_diff_does_not_match_the_serial_numbers_of_two_recordings(self):
        path = scratch() / "shared.usp"
        unspool("report", *kernel_profile(), "-o", path)
        text = unspool("diff", path, recording_of(Trace())).stdout
        self.assertEqual(set(re.findall(r"\[kernel\]\S*", text)), {"[kernel]"})

    def test_roots_recording_serves_an_ordinary_user(self):
        need_root("to sample the kernel")
        need_perf_events()
        folder, private = scratch(), existing("private.usp", 0o600)
        options = "record", "--engine", "perf", "-F", "99", "-d", "1.7"
        unspool(*options, "-o", private, "--", *IN_THE_KERNEL, status=None)
        address = int(kernel_frames(report(private))[0]["address"], 16)
        self.assertTrue(has_address(private, address))
        unspool(*options, "--", *IN_THE_KERNEL, cwd=folder, status=None)
        self.assertFalse(has_address(folder / "unspool.usp", address))
        command = shutil.copy(UNSPOOL, folder), "report", "unspool.usp", "-f", "jsonl"
        done = run(*command, cwd=folder, user=NOBODY, group=NOBODY, extra_groups=[])
        places = {(f["address"], f.get("function")) for f in kernel_frames(json_lines(done.stdout))}
        self.assertIn("vfs_read", {function for _, function in places})
        self.assertEqual(len(dict(places)), len(places), "a number has two names")


class Modes(unittest.TestCase):
    def mode_of_report(self, source, mode, verb="report", group=-1):
        source.chmod(mode)
        os.chown(source, -1, group)
        path = scratch() / "out.html"
        unspool(verb, *[recording_of(Trace())] * (verb == "diff"), source, "-o", path)
        return path.stat().st_mode & 0o777

    def test_a_report_is_no_more_readable_than_its_recording(self):
        for verb in "report", "diff":
            for mode, expected in (0o600, 0o600), (0o440, 0o640), (0o666, 0o644):
                self.assertEqual(self.mode_of_report(recording_of(Trace()), mode, verb), expected)

    def test_nor_by_another_group(self):
        need_root("to give a file to another group")
        self.assertEqual(self.mode_of_report(recording_of(Trace()), 0o640, group=NOBODY), 0o600)

    def test_every_perf_data_is_private_but_its_report_is_not(self):
        self.assertEqual(self.mode_of_report(kernel_profile()[0], 0o600), 0o644)
