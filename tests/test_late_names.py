"""Names that come late, from a debuginfod server or from the namer itself, hold nothing back."""

import contextlib
import http.server
import os
import re
import shutil
import signal
import threading
import time
import unittest

import chains
from chains import LONG, in_spin, started
from parked import wait_until
from support import LIBRARIES, UNSPOOL, build, full_only, report, run, scratch, write

SAMPLING = "--engine", "ptrace", "-F", "99"


def stuck_dwarf():
    """A file, and an environment in which naming hangs while that exists. It then has a size."""
    gate = write("gate", b"")
    return gate, {
        **os.environ,
        "GATE": str(gate),
        "LD_PRELOAD": str(build("stuck_dwarf.c", "-shared", "-fPIC")),
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }


def newest_samples(folder):
    paths = sorted(folder.glob("*.usp"))
    return report(paths[-1]) if paths else []


def has_lines(samples):
    return [sample for sample in in_spin(samples) if "line" in sample["frames"][0]]


def stopped(process):
    """What it has said."""
    process.send_signal(signal.SIGTERM)
    return process.communicate(timeout=30)[1]


@full_only
class SlowServer(unittest.TestCase):
    """It has the program's debug file, and keeps that back until `may_answer` is set."""

    def setUp(self):
        if not (LIBRARIES / "libdebuginfod.so.1").exists():
            self.skipTest("libdebuginfod1 is not installed")
        self.program = scratch() / "chain"
        run("objcopy", "--strip-debug", chains.program(), self.program)
        build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", self.program).stdout)[1]
        self.may_answer = may_answer = threading.Event()
        self.was_asked = was_asked = threading.Event()

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                if build_id not in self.path:
                    return self.send_error(404)
                was_asked.set()
                may_answer.wait(200)
                with contextlib.suppress(OSError):
                    self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + chains.program().read_bytes())

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        for step in server.server_close, server.shutdown, may_answer.set:
            self.addCleanup(step)
        self.environment = {
            **LONG,
            "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
            "DEBUGINFOD_CACHE_PATH": str(scratch()),
            "no_proxy": "*",
        }

    def command(self, verb, *options):
        return UNSPOOL, verb, *SAMPLING, *options, "--", self.program, "plain"

    def test_the_agent_goes_on_with_local_names_and_later_has_the_rest(self):
        folder = scratch()
        command = self.command("agent", "--dir", folder, "--interval", "0.3")
        with started(*command, env=self.environment) as agent:
            wait_until(lambda: len(list(folder.glob("*.usp"))) > 4 and self.was_asked.is_set())
            wait_until(lambda: in_spin(newest_samples(folder)))
            self.assertFalse(has_lines(newest_samples(folder)))
            self.may_answer.set()
            wait_until(lambda: has_lines(newest_samples(folder)))
            self.assertEqual(stopped(agent).count("unspool: note: debuginfod has not sent"), 1)

    def test_no_verb_waits_for_it_to_exit(self):
        folder = scratch()
        for verb in ["agent", "--dir", folder], ["record", "-o", folder / "a.usp"], ["top"]:
            done = run(*self.command(*verb, "-d", "1.2"), env=self.environment, timeout=25)
            self.assertIn("note: debuginfod has not sent", done.stderr)
        self.assertIn("spin", done.stdout)
        self.assertEqual([bool(in_spin(report(path))) for path in folder.iterdir()], [True, True])

    def test_a_recording_gets_the_names_for_its_earlier_samples_too(self):
        path = scratch() / "a.usp"
        with started(*self.command("record", "-o", path), env=self.environment) as recorder:
            self.assertTrue(self.was_asked.wait(30))
            time.sleep(2)
            self.may_answer.set()
            self.assertNotIn("debuginfod", stopped(recorder))
        samples = in_spin(report(path))
        self.assertTrue(samples)
        self.assertEqual(
            [
                each
                for each in samples
                if not any("line" in f for f in each["frames"] if f["function"] == "main")
            ],
            [],
        )

    def test_a_file_in_the_cache_needs_no_server(self):
        self.may_answer.set()
        run(*self.command("record", "-o", "/dev/null", "-d", "1"), env=self.environment)
        self.may_answer.clear()
        folder = scratch()
        done = run(*self.command("agent", "--dir", folder, "-d", "0.7"), env=self.environment)
        self.assertTrue(has_lines(newest_samples(folder)))
        self.assertNotIn("debuginfod", done.stderr)


@full_only
class StuckNamer(unittest.TestCase):
    def start(self, *arguments, env):
        return started(UNSPOOL, *arguments, env=env)

    @contextlib.contextmanager
    def stuck_agent(self, folder):
        """Yields an agent that has shipped several intervals without their names."""
        gate, environment = stuck_dwarf()
        options = *SAMPLING, "--dir", folder, "--interval", "0.3"
        program = shutil.copy(chains.program(), scratch())
        command = "agent", *options, "--", program, "plain"
        with self.start(*command, env=LONG | environment) as agent:
            wait_until(lambda: gate.stat().st_size and len(list(folder.glob("*.usp"))) > 16)
            os.unlink(program)  # or report would supply the names
            self.assertEqual(in_spin(newest_samples(folder)), [])
            yield agent, gate

    def assert_nothing_lost(self, said, folder):
        self.assertIn("note: naming has fallen behind", said)
        taken = int(re.search(r"(\d+) samples, \d+ lost", said)[1])
        times = [sample["time_ns"] for path in folder.iterdir() for sample in report(path)]
        self.assertEqual((len(times), len(set(times))), (taken, taken))

    def test_the_agent_ships_and_exits_all_the_same(self):
        folder = scratch()
        with self.stuck_agent(folder) as (agent, _):
            self.assert_nothing_lost(stopped(agent), folder)

    def test_names_come_back_when_the_namer_does(self):
        folder = scratch()
        with self.stuck_agent(folder) as (agent, gate):
            gate.unlink()
            wait_until(lambda: has_lines(newest_samples(folder)))
            self.assert_nothing_lost(stopped(agent), folder)
