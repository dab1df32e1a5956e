"""Gets the stacks of a command of chain.c's kind, from each source of stacks that Unspool has."""

import contextlib
import os
import signal
import time
from pathlib import Path

from chains import started
from support import (
    allow_cores,
    functions,
    json_lines,
    need,
    need_ebpf,
    need_local_cores,
    need_perf_events,
    report,
    run,
    scratch,
    unspool,
)

ENGINES = "ebpf", "perf", "ptrace"
ATTACHING = tuple(f"{engine} -p" for engine in ENGINES)
OF_RUNNING = *ATTACHING, "stack -p", "perf record -p"
SOURCES = *OF_RUNNING, "core", "perf.data", *ENGINES
# Enough for the large frame of chain.c.
PERF_RECORD = "perf record -q --no-bpf-event -e cpu-clock:u -F 499 --call-graph dwarf,32768".split()


def need_engine(engine):
    {"ebpf": need_ebpf, "perf": need_perf_events, "ptrace": lambda: None}[engine]()


def with_variables(variables, command):
    return ["env", *(f"{name}={value}" for name, value in variables.items()), *map(str, command)]


@contextlib.contextmanager
def running(command, **options):
    """Yields the process once it has spun for a while, and so is done with its start."""
    with started(*map(str, command), **options) as process:
        deadline = time.monotonic() + 60
        while int(Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11]) < 5:
            if process.poll() is not None or time.monotonic() > deadline:
                raise AssertionError(f"{command} does not spin")
            time.sleep(0.01)
        yield process


def record(engine, *target):
    need_engine(engine)
    path = scratch() / "profile.usp"
    unspool("record", "--engine", engine, "-F", 499, "-o", path, *target)
    return path


def recorded(engine, command):
    return report(record(engine, "--", *command))


def attached(engine, process):
    return report(record(engine, "-p", process.pid, "-d", "0.2"))


def live_stacks(process):
    return json_lines(unspool("stack", "-p", process.pid, "-f", "jsonl").stdout)


def core_of(command):
    need_local_cores()
    folder = scratch()
    with running(command, cwd=folder, preexec_fn=allow_cores) as process:
        process.send_signal(signal.SIGABRT)
        process.wait()
    (core,) = folder.glob("core*")
    return core


def core_stacks(core, *options):
    return json_lines(unspool("stack", "--core", core, "-f", "jsonl", *options, status=None).stdout)


def perf_data(*target, options=("--no-buildid-cache",), **variables):
    need("perf")
    need_perf_events()
    path = scratch() / "perf.data"
    run(*PERF_RECORD, *options, "-o", path, *target, env={**os.environ, **variables})
    return path


def _of_running(source, process):
    if source == "stack -p":
        return live_stacks(process)
    if source == "perf record -p":
        return report(perf_data("-p", process.pid, "--", "sleep", "0.2"))
    return attached(source.split()[0], process)


def from_each(sources, command):
    """Yields each of the sources, with the samples that it has of the command."""
    if attaching := [source for source in sources if source in OF_RUNNING]:
        with running(command) as process:
            for source in attaching:
                yield source, _of_running(source, process)
    for source in sources:
        if source == "core":
            yield source, core_stacks(core_of(command))
        elif source == "perf.data":
            yield source, report(perf_data("--", *command))
        elif source in ENGINES:
            yield source, recorded(source, command)


def callers_of_work(samples):
    """For each sample under chain.c's work(): the frames from there outwards, and the end."""
    return [
        (tuple(names[names.index("work") + 1 :]), sample["end"])
        for sample in samples
        if "work" in (names := functions(sample))
    ]
