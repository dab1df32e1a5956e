"""What is asked of a script's stacks, on any machine."""

import json
import re
from pathlib import Path

from scripts import CHAINS, during, named, spans, verdicts
from support import enough, functions, share_within

EVALUATORS = {"python": "_PyEval_EvalFrameDefault", "ruby": "rb_vm_exec"}


def assert_chains(case, runtime, samples, printed, scenarios=CHAINS, share=0.99):
    found = verdicts(runtime, samples, printed)
    case.assertEqual(set(found), set(scenarios))
    for scenario, counts in found.items():
        with case.subTest(scenario):
            case.assertEqual([each for each in counts if each.startswith("wrong")], [])
            right = counts["leaf"] + counts["on the way"]
            # The rest are incomplete or partly unknown, and one such must not decide it.
            case.assertGreaterEqual(right + 2, share * counts.total(), counts)
            in_leaf = counts["leaf"] / max(counts.total(), 1)
            share_within(in_leaf, low=1 / 3, what=f"the share of the leaf of {scenario}")


def assert_no_wrong_name(case, samples, printed):
    """Each made_N is on line 1 + N % 7 of a file of that name, and is called by `even` or `odd`."""
    (span,) = spans(printed)
    names = set()
    for sample in during(span, samples):
        stack = {str(name).removeprefix("Object#") for name in functions(sample, inlined=True)}
        callers = {"even", "odd"} & stack
        for frame in sample["frames"]:
            if made := re.fullmatch(r"(?:Object#)?(made_(\d+))", frame.get("function", "")):
                number = int(made[2])
                line = 1 + number % 7
                case.assertEqual((frame["file"], frame.get("line", line)), (made[1], line))
                case.assertNotIn(("odd", "even")[number % 2], callers)
                names |= {made[1]} if callers else set()
    enough(names, 6, "generated functions")


def comparable(runtime, name, file, line):
    """A frame, less what the runtime's own traceback has no word for, or words its own way."""
    if runtime.kind == "js":
        is_computed = not name or name.endswith("]")  # a property of each function object
        return ("(anonymous)" if is_computed else name).split(".")[-1], file, line
    if runtime.kind == "python":
        return name.split(".")[-1], file, line
    return name if runtime.version >= (3, 4) else re.sub(r"[\w:]+[#.]", "", name), file, line


def script_frames(runtime, thread):
    frames = [
        (frame.get("function"), frame.get("file"), frame.get("line"))
        for frame in thread["frames"]
        if frame["kind"] == runtime.kind
    ]
    if runtime.kind == "ruby" and runtime.version >= (3, 4):  # which hides its own files
        for index in reversed(range(len(frames))):
            if frames[index][1].startswith("<internal:"):
                frames[index] = frames[index][0], *frames[index + 1][1:]
    return [comparable(runtime, *frame) for frame in frames]


def assert_agree(case, runtime, threads, printed):
    """The parked threads have the frames that they have printed."""
    by_tid = {thread["tid"]: thread for thread in threads}
    for tid, traceback in map(json.loads, printed):
        thread = by_tid[tid]
        case.assertEqual(thread["end"], "root")
        ours = script_frames(runtime, thread)
        theirs = [comparable(runtime, *frame) for frame in traceback]
        park, _, _ = comparable(runtime, named(runtime.kind, "park"), "", 0)
        ours = ours[[name for name, _, _ in ours].index(park) :]
        theirs = theirs[[name for name, _, _ in theirs].index(park) :]
        case.assertEqual(ours, theirs)
        assert_at_evaluators(case, runtime, thread)


def assert_at_evaluators(case, runtime, thread):
    """Each run of an interpreter's frames stands just inside a native frame of its evaluator."""
    if runtime.kind not in EVALUATORS:
        return
    frames = [frame for frame in thread["frames"] if not frame.get("inlined")]
    hosts = [
        outer.get("function", "").removesuffix(".cold")
        for inner, outer in zip(frames, frames[1:], strict=False)
        if inner["kind"] == runtime.kind and outer["kind"] == "native"
    ]
    evaluator = EVALUATORS[runtime.kind]
    case.assertEqual(hosts, [evaluator] * functions(thread).count(evaluator))


def modules_of(sample):
    return {
        Path(frame.get("module", "")).name
        for frame in sample["frames"]
        if frame["kind"] == "native"
    }
