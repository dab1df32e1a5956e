"""`unspool top`, on a pipe and on a terminal, and `unspool doctor`."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import unittest

import chains
from chains import started
from support import UNSPOOL, build, full_only, need_ebpf, once, run, unspool

AWKWARD = """
def spin():
    while True: pass
spin.__code__ = spin.__code__.replace(co_qualname="\\x1b[2J\\n" + "漢" * 200)
spin()"""


CALLS = """
def inner():
    print(flush=True)
    while True: pass
def middle(): inner()
def outer(): middle()
outer()"""


class Terminal:
    def __init__(self, rows, columns):
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.text = b""

    def page_with(self, pattern):
        """The lines of the next whole page that has it."""
        for _ in range(200):
            if b"\x1b[J" not in self.text:
                assert select.select([self.master], [], [], 30)[0], self.text
                self.text += os.read(self.master, 1 << 16)
                continue
            page, self.text = self.text.split(b"\x1b[J", 1)
            page = page.decode().split("\x1b[H")[-1]
            if re.search(pattern, page):
                return re.sub(r"\x1b\[(K|[17]?m)", "", page).split("\r\n")
        raise AssertionError(f"no page has {pattern}")


class Top(unittest.TestCase):
    def test_without_a_terminal_it_prints_a_page_each_second(self):
        command = "--", chains.program(), "signal"
        done = unspool("top", "--engine", "ptrace", "-d", "1.3", *command, env=chains.LONG)
        pages = done.stdout.split("ptrace engine")[1:]
        self.assertEqual(len(pages), 2)
        self.assertNotIn("\x1b", done.stdout)
        self.assertRegex(pages[-1], r"function\n +\d\d+\.\d% +\d\d+\.\d% +chain +spin\n")

    @full_only
    def test_a_wait_is_under_the_function_that_waits(self):
        need_ebpf()
        done = unspool("top", "--engine", "ebpf", "--mode", "wall", "--", "sleep", "2.2")
        self.assertRegex(done.stdout, r"function\n.*nanosleep")
        self.assertNotIn("schedule", done.stdout)

    def test_on_a_terminal(self):
        terminal = Terminal(12, 60)
        before = termios.tcgetattr(terminal.slave)
        streams = {
            "stdin": terminal.slave,
            "stdout": terminal.slave,
            "env": {**os.environ, "TERM": "xterm"},
        }
        with started(sys.executable, "-c", AWKWARD) as target:
            with started(
                UNSPOOL, "top", "--engine", "ptrace", "-p", str(target.pid), **streams
            ) as top:
                terminal.page_with("漢")
                os.write(terminal.master, b"ti")
                lines = terminal.page_with(r"(?s)^(?!.*python3\S*\+0x).*TOTAL(?!.*_PyEval).*漢")
                os.write(terminal.master, b"q")
                self.assertEqual(top.wait(30), 0)
        self.assertLessEqual(len(lines), 12)
        self.assertLess(max(len(line) + line.count("漢") for line in lines), 60)
        self.assertIn("\\x1b[2J\\x0a漢漢", "\n".join(lines))
        self.assertNotIn("\x1b", "".join(lines))
        self.assertEqual(termios.tcgetattr(terminal.slave), before)
        self.assertIn(b"\x1b[?1049l", terminal.text + os.read(terminal.master, 1 << 16))

    @full_only
    def test_it_opens_the_callers_of_the_chosen_function(self):
        terminal = Terminal(40, 100)

        def press(keys, pattern):
            os.write(terminal.master, keys)
            return terminal.page_with(pattern)

        def chosen(name):
            return rf"\x1b\[7m[^\n]* {name}\x1b"

        streams = {"stdin": terminal.slave, "stdout": terminal.slave}
        streams["env"] = {**os.environ, "TERM": "xterm"}
        with started(sys.executable, "-c", CALLS) as target:
            target.stdout.readline()
            command = UNSPOOL, "top", "--engine", "ptrace", "--hide-interpreter"
            with started(*command, "-p", str(target.pid), **streams) as top:
                terminal.page_with(chosen("inner"))
                press(b"t", r"(?s)TOTAL.* middle\x1b")
                rows = press(b" ", "PAUSED")
                rows = rows[[row.endswith("function") for row in rows].index(True) + 1 : -1]
                names = [row.split()[-1] for row in rows]
                press(b"\x1b[B" * 3 + b"\x1b[A" * 4, chosen(re.escape(names[3])))
                press(b"\x1bOB" * names.index("middle") + b"\r", "callers of middle")
                page = press(b"\x1b[A", "callers of middle")
                rows = page[[row.endswith("of middle") for row in page].index(True) + 1 :]
                self.assertEqual(
                    [row.split()[-1] for row in rows[:3]], ["middle", "outer", "<module>"]
                )
                self.assertEqual([row.split()[0] for row in rows[:3]], ["100.0%"] * 3)
                press(b"\x1b", chosen("middle"))
                press(b"s" + b"k" * 9 + b"\x1b[C", "callers of inner")
                press(b"\x1b[D", "SELF")
                os.write(terminal.master, b"q")
                self.assertEqual(top.wait(30), 0)

    def test_a_closed_pipe_ends_it(self):
        command = UNSPOOL, "top", "--engine", "ptrace", "--", chains.program(), "signal"
        with started(*command, stderr=subprocess.DEVNULL) as top:
            top.stdout.close()
            self.assertEqual(top.wait(30), 0)


class Doctor(unittest.TestCase):
    def verdicts(self, *prefix, status=0):
        said = run(*prefix, UNSPOOL, "doctor", status=status).stdout
        return {
            name: rest for name, *rest in re.findall(r"^(\w+) engine +(\w+) +(.*)", said, re.M)
        }, said

    def test_it_agrees_with_record(self):
        need_ebpf()
        forbid_perf = build("forbid_perf.c", "-O2")
        no_ebpf = "setpriv", "--bounding-set=-bpf,-sys_admin"
        for prefix, best in ((), "ebpf"), (no_ebpf, "perf"), ([forbid_perf], "ptrace"):
            verdicts, said = self.verdicts(*prefix)
            self.assertIn(f"will use the {best} engine", said)
            self.assertEqual(list(verdicts), ["ebpf", "perf", "ptrace"])
            for engine, (verdict, detail) in verdicts.items():
                options = "--engine", engine, "-o", "/dev/null"
                done = run(*prefix, UNSPOOL, "record", *options, "--", "true", status=None)
                self.assertEqual(verdict == "works", done.returncode == 0)
                self.assertIn(detail, done.stderr)
        self.assertIn("CAP_BPF", self.verdicts(*no_ebpf)[0]["ebpf"][1])

    @once  # LeakSanitizer needs ptrace
    def test_where_nothing_works(self):
        forbid = [
            build("forbid_perf.c", "-O2", *flags) for flags in ([], ["-DFORBIDDEN=SYS_ptrace"])
        ]
        verdicts, said = self.verdicts(*forbid, status=1)
        self.assertEqual({verdict for verdict, _ in verdicts.values()}, {"fails"})
        self.assertIn("--cap-add SYS_PTRACE", said)
