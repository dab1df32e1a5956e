"""The agent: what an outage and a restart lose, and whether its memory grows."""

import os
import re
import statistics
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from measure import ROOT, UNSPOOL, Command, memory_mb, show

OUTAGE_SECONDS = 30
MINUTES = 10
# Processes come and go, each with its own scripts, runtimes and mappings.
CHURN = f"""while :; do
    timeout 0.5 /usr/bin/python3 {ROOT}/bench/spinners/spin.py
    timeout 0.5 /usr/bin/node {ROOT}/bench/spinners/spin.cjs
    gcc -O2 -c {ROOT}/tests/programs/chain.c -o /dev/null
    sleep 2
done"""


class Collector(BaseHTTPRequestHandler):
    bodies: list[bytes] = []

    def do_POST(self) -> None:
        self.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def start(server: HTTPServer, folder: Path, *options: str | Path) -> subprocess.Popen[str]:
    url = f"http://127.0.0.1:{server.server_port}"
    command: Command = [UNSPOOL, "agent", "--otlp", url, "--spool", folder / "spool", *options]
    words = [*command, "--", "sh", "-c", CHURN]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def stop(agent: subprocess.Popen[str]) -> int:
    """Returns how many intervals it has written to --dir."""
    agent.terminate()
    return sum(map(int, re.findall(r"wrote (\d+) recordings", agent.communicate()[1])))


def show_outage(server: HTTPServer, folder: Path) -> None:
    options: Command = ["--interval", "1", "--dir", folder / "copies"]
    made = 0
    for has_ended in False, True:
        agent = start(server, folder, *options)
        time.sleep(OUTAGE_SECONDS / 2)
        if has_ended:
            server.server_activate()
            threading.Thread(target=server.serve_forever, daemon=True).start()
            time.sleep(OUTAGE_SECONDS / 2)
        made += stop(agent)
    lost = made - len(set(Collector.bodies))
    what = f"profiles lost in {OUTAGE_SECONDS} s down and a restart"
    show(what, str(lost), "0", not lost, f"of {made}")


def show_memory(server: HTTPServer, folder: Path) -> None:
    agent = start(server, folder)
    minutes = []
    for _ in range(MINUTES):
        sizes = []
        for _ in range(60):
            time.sleep(1)
            sizes.append(memory_mb(agent.pid, "RssAnon"))
        minutes.append(statistics.median(sizes))
    stop(agent)
    growth = minutes[-1] / minutes[MINUTES // 2 - 1] - 1
    by_minute = " ".join(f"{size:.1f}" for size in minutes)
    what = f"growth of its heap, minute {MINUTES // 2} to {MINUTES}"
    show(what, f"{growth:+.1%}", "<= 5%", growth <= 0.05, f"MB: {by_minute}")


def endurance(folder: Path) -> None:
    print(f"The agent, with the {'eBPF' if os.geteuid() == 0 else 'best'} engine")
    with HTTPServer(("127.0.0.1", 0), Collector, bind_and_activate=False) as server:
        server.server_bind()
        show_outage(server, folder)
        show_memory(server, folder)
        server.shutdown()
