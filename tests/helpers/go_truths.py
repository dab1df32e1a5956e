"""The call chains that tests/programs/go/ was written to have."""

import functools
import os
from collections import Counter

from support import GO, PROGRAMS, ROOT, functions, need, run, scratch

NEWEST_GO = ROOT / "build-tools/go-1.26/bin/go"
SOURCES = PROGRAMS / "go"

# Chains are outermost first. Each starts with a root, which is "thread" if C started it.
RUN = ["runtime.goexit", "main.run"]
HOSTED_RUN = ["thread", "main.run"]
NEST = ["main.nest", *["c_nest", "main.goNest"] * 12]
C_THREAD = ["thread", "c_thread", "c_nest", "main.goNest"]
CALL_C = ["main.callC", "c_spin"]
WAIT_IN_C = ["main.waitInC", "c_wait"]
WAITS = [WAIT_IN_C, ["main.waitInGo"], ["main.waitForChannel"]]


def ways(run_chain):
    """Each way's chain, and a function that shows that a sample is on the far side of a switch."""
    return {
        "Go": ([*run_chain, "main.spin"], "main.spin"),
        "C": ([*run_chain, *CALL_C], "c_spin"),
        "short calls": ([*run_chain, "main.callOften", "c_nothing"], "runtime.asmcgocall"),
        "short callbacks": (
            [*run_chain, "main.callBackOften", "c_call_back_often", "main.goNothing"],
            "runtime.cgocallbackg",
        ),
        "vDSO": ([*run_chain, "main.readClock"], "[vdso]"),
        "system stack": ([*run_chain, "main.allocate"], "runtime.systemstack"),
        "Go's handler": ([*run_chain, "main.signalInGo"], "runtime.sigtramp"),
        "C's handler": ([*run_chain, "main.signalInC", "c_raise", "c_handler", "c_spin"], "c_spin"),
        "growing": (["runtime.goexit", "main.grow"], "runtime.newstack"),
        "nested Go": ([*run_chain, *NEST, "main.spin"], "main.spin"),
        "nested C": ([*run_chain, *NEST, *CALL_C], "c_spin"),
        "nested vDSO": ([*run_chain, *NEST, "main.readClock"], "[vdso]"),
        "nested system stack": ([*run_chain, *NEST, "main.allocate"], "runtime.systemstack"),
        "starting a thread": ([*run_chain, "main.runThread", "c_run_thread"], "c_run_thread"),
        "Go on C's thread": ([*C_THREAD, "main.spin"], "main.spin"),
        "C on C's thread": ([*C_THREAD, *CALL_C], "c_spin"),
    }


def parked(run_chain):
    return [
        [*run_chain, "main.waitInGo"],
        ["runtime.goexit", *WAIT_IN_C],
        *(["runtime.goexit", *NEST, *wait] for wait in WAITS),
        *([*C_THREAD, *wait] for wait in WAITS),
        *[["runtime.goexit", "main.runThread", "c_run_thread"]] * len(WAITS),
    ]


OURS = {name for chain in parked(RUN) + [c for c, _ in ways(RUN).values()] for name in chain[1:]}


@functools.cache
def built(go=GO, mode="exe", machine="amd64", cgo=True):
    """The program, stripped."""
    compiler = {"amd64": "gcc", "arm64": "aarch64-linux-gnu-gcc"}[machine]
    need(go, compiler)
    settings = {
        "CGO_ENABLED": str(int(cgo)),
        "CC": compiler,
        "GOARCH": machine,
        "GOTOOLCHAIN": "local",
    }
    output = scratch() / "switches"
    options = f"-buildmode={mode}", "-buildvcs=false", "-ldflags=-s -w", "-o", output
    run(go, "build", *options, cwd=SOURCES, env={**os.environ, **settings}, timeout=600)
    return output


def chain_of(sample):
    names = functions(sample)
    root = "runtime.goexit" if names[-1] == "runtime.goexit" else "thread"
    return [root, *(name for name in reversed(names) if name in OURS)]


def is_wrong(sample, known):
    """Whether a stack that claims to be complete is not."""
    chain = chain_of(sample)
    names = functions(sample)
    # Work on the system stack is done for a goroutine, and C calls every callback.
    lacks_goroutine = "runtime.systemstack" in names and chain[0] == "thread"
    lacks_c = "runtime.cgocallback" in names
    if "crosscall2" in names:
        lacks_goroutine = lacks_c = False
    return lacks_goroutine or lacks_c or not any(c[: len(chain)] == chain for c, _ in known)


def wrong_ones(samples, run_chain=RUN):
    known = ways(run_chain).values()
    return [s["frames"] for s in samples if s["end"] == "root" and is_wrong(s, known)]


def judge(samples, run_chain=RUN):
    """Counts each sample as "right", "wrong" or by its end. Also counts right ones by way."""
    known = ways(run_chain)
    verdicts, seen = Counter(), Counter()
    for sample in samples:
        if sample["end"] != "root":
            verdicts[sample["end"]] += sample["end"] != "no-user-stack"
        elif is_wrong(sample, known.values()):
            verdicts["wrong"] += 1
        else:
            verdicts["right"] += 1
            chain = chain_of(sample)
            places = {*functions(sample), *(frame.get("module") for frame in sample["frames"])}
            seen.update(
                way
                for way, (whole, sign) in known.items()
                if sign in places and chain in (whole, whole[:-1] if "short" in way else None)
            )
    return +verdicts, seen
