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
MINUTES = 30
COMPARED_MINUTES = 5
# One process generates code throughout. Others come and go, each with its own scripts, runtimes
# and mappings, and one of them runs a binary that has just been built and is then deleted.
CHURN = f"""/usr/bin/python3 {ROOT}/bench/spinners/generate.py &
while :; do
    timeout 0.3 /usr/bin/python3 {ROOT}/bench/spinners/spin.py
    timeout 0.3 /usr/bin/node {ROOT}/bench/spinners/spin.cjs
    binary=$(mktemp -p .)
    gcc -O2 -Wl,--build-id=uuid {ROOT}/tests/programs/chain.c -o $binary && $binary plain
    rm $binary
    sleep 4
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
    folder.mkdir(exist_ok=True)
    return subprocess.Popen(
        words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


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
    engines = ["ebpf", "ptrace"] if os.geteuid() == 0 else ["ptrace"]
    agents = {name: start(server, folder / name, "--engine", name) for name in engines}
    sizes: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(60 * MINUTES):
        time.sleep(1)
        for name, agent in agents.items():
            sizes[name].append(memory_mb(agent.pid, "RssAnon"))
    span = 60 * COMPARED_MINUTES
    for name, agent in agents.items():
        stop(agent)
        medians = [
            statistics.median(sizes[name][at : at + span]) for at in range(0, 60 * MINUTES, span)
        ]
        growth = medians[-1] / medians[1] - 1  # The first span includes the start.
        by_span = " ".join(f"{size:.1f}" for size in medians)
        what = f"growth of its heap in {MINUTES} minutes, {name}"
        show(what, f"{growth:+.1%}", "<= 5%", growth <= 0.05, f"MB: {by_span}")


def endurance(folder: Path) -> None:
    print(f"The agent, with the {'eBPF' if os.geteuid() == 0 else 'best'} engine")
    with HTTPServer(("127.0.0.1", 0), Collector, bind_and_activate=False) as server:
        server.server_bind()
        show_outage(server, folder)
        show_memory(server, folder)
        server.shutdown()
