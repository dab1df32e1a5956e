"""Real application servers under load from loopback. test_node.py has a Node cluster."""

import contextlib
import http.client
import socket
import subprocess
import threading
import unittest
from collections import Counter

from chains import started
from jobs import JOBS, assert_jobs, place
from parked import wait_until
from support import (
    full_only,
    need,
    need_ebpf,
    once,
    report,
    scratch,
    share_within,
    statistical,
    unspool,
)

CLIENTS = 4
MOST_REQUESTS = 2000


def get(port, job):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    with contextlib.closing(connection), contextlib.suppress(OSError):
        connection.request("GET", f"/{job}")
        return connection.getresponse().read() == b"ok"
    return False


@contextlib.contextmanager
def load(port):
    stop = threading.Event()

    def ask(job):
        for _ in range(MOST_REQUESTS):
            if stop.is_set() or not get(port, job):
                return

    clients = [threading.Thread(target=ask, args=[job]) for job in JOBS * (CLIENTS // 2)]
    for client in clients:
        client.start()
    try:
        yield
    finally:
        stop.set()
        for client in clients:
            client.join()


@once
@full_only
class Servers(unittest.TestCase):
    def check(self, kind, *words, seconds=1.5):
        need(words[0])
        need_ebpf()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        command = [word.replace("ADDRESS", f"127.0.0.1:{port}") for word in words]
        quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with started(*command, **quietly, **place()) as server:
            wait_until(lambda: get(port, "crc"), interval=0.1)
            for engine in "ebpf", "ptrace":
                with self.subTest(engine), load(port):
                    path = scratch() / "server.usp"
                    options = "--engine", engine, "-d", seconds, "-o", path, "-p", server.pid
                    self.assertNotIn("frames from", unspool("record", *options).stderr)
                    samples = [each for each in report(path) if each["end"] != "no-user-stack"]
                    assert_jobs(self, kind, samples, least=100)
                    ends = Counter(sample["end"] for sample in samples)
                    share_within(
                        ends["root"] / ends.total(), low=0.99, what=f"of {ends}, the share"
                    )

    def check_gunicorn(self, worker_class):
        """Workers are replaced as it runs. Their starts can take up a second of the recording."""
        options = "--workers=2", f"--worker-class={worker_class}", "--max-requests=150"
        command = "/usr/bin/gunicorn", *options, "--bind=ADDRESS", "jobs:application"
        self.check("python", *command, seconds=4)

    @statistical
    def test_gunicorn_with_sync_workers(self):
        self.check_gunicorn("sync")

    @statistical
    def test_gunicorn_with_gevent_workers(self):
        self.check_gunicorn("gevent")

    @statistical
    def test_uwsgi(self):
        options = "--plugin=python3", "--master", "--processes=2", "--threads=2", "--module=jobs"
        self.check("python", "/usr/bin/uwsgi", *options, "--http-socket=ADDRESS")

    @statistical
    def test_puma(self):
        self.check("ruby", "/usr/bin/puma", "--workers=2", "--threads=2", "--bind=tcp://ADDRESS")
