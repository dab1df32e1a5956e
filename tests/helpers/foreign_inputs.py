"""Small inputs in other tools' formats, and in jsonl, whose contents are known by construction."""

import json

from wire import message


def pprof_of(types, samples, *more, locations=None, strings=()):
    """
    `types` are (name, unit), and `samples` are (folded stack, values, labels). `locations` replaces
    those of the stacks' names, in order. `strings` come first in the table, from index 1.
    """
    texts, names = {"": 0}, {}

    def text(string):
        return texts.setdefault(string, len(texts))

    def label(key, value):
        return 3, message(
            (1, text(key)), (3, value) if isinstance(value, int) else (2, text(value))
        )

    for string in strings:
        text(string)
    fields = [(1, message((1, text(name)), (2, text(unit)))) for name, unit in types]
    for stack, values, *labels in samples:
        ids = [names.setdefault(name, len(names) + 1) for name in reversed(stack.split(";"))]
        fields.append((2, message((1, ids), (2, values), *(label(*each) for each in labels))))
    for name, key in names.items():
        fields.append((5, message((1, key), (2, text(name)))))
    made = [message((1, key), (4, message((1, key)))) for key in names.values()]
    fields += [(4, location) for location in locations or made]
    return message(*fields, *more, *((6, string.encode()) for string in texts))


CPU = ("samples", "count"), ("cpu", "nanoseconds")
PPROF = pprof_of(
    CPU, [("main;work", [3, 30000], ("tenant", "red"), ("size", 16)), ("main", [1, 10000])]
)

PERF_SCRIPT = """\
# ========
# captured on    : Mon Jan  1 00:00:00 2024
# hostname : box
# ========
#
C2 CompilerThre  4100/4107  [001] 50.000100:     250000 cpu-clock:u: \n\
\tffffffff81000e46 asm_exc_page_fault+0x26 ([kernel.kallsyms])
\t            1243 inner+0x11 (inlined)
\t            1243 std::function<void (int)>::operator()+0x11 (/opt/my app/a (deleted))
\t    7f0000001000 Ljava/lang/String;::hashCode+0x40 (/tmp/perf-4100.map)
\t            2000 [unknown] (/lib/libz.so.1)
\t               0 [unknown] ([unknown])

tmux: server  4200/4200  [000] 50.000200: sched:sched_switch: prev_comm=tmux: server ==> next_pid=0
\tffffffff823e9b3e __schedule+0xbae ([kernel.kallsyms])
\t            11be (anonymous namespace)::wait+0x45 (/bin/tmux)

pool 12  4100/4108  [001] 50.000300:     750000 cpu-clock:u: \n\

"""

NATIVE = {"address": "0x5000", "kind": "native", "via": "cfi", "module": "/bin/app"}
JAVA = {"address": "0x7000", "kind": "java", "via": "runtime"}
SAMPLES = [
    {
        "time_ns": 2_000_000_000,
        "pid": 7,
        "tid": 9,
        "comm": 'wörk "er"\n',
        "cgroup_id": 33,
        "cgroup": "/docker/" + "ab" * 32,
        "container_id": "ab" * 32,
        "event": "off-cpu",
        "period": 500_000_000,
        "labels": {"wait": "lock", "tenant": "{red]"},
        "unwound_in": "kernel",
        "end": "root",
        "frames": [
            {"address": "0x3", "kind": "kernel", "via": "kernel", "module": "[kernel]"},
            {**NATIVE, "function": "inner", "file": "a.h", "line": 3, "inlined": True},
            {**NATIVE, "function": "outer", "file": "a.c", "line": 12, "inlined": False},
            {**JAVA, "function": "A.b", "inlined": True, "mode": "inlined", "tier": 4},
            {**JAVA, "function": "A.c", "inlined": False, "mode": "compiled", "tier": 4},
            {"kind": "cobol", "function": "MAIN", "file": "m.cob", "inlined": False},
        ],
        "waker": {
            "pid": 7,
            "tid": 8,
            "comm": "holder",
            "end": "stack-copy-short",
            "frames": [{**NATIVE, "function": "unlock", "inlined": False}],
        },
    },
    {"time_ns": 3_000_000_000, "event": "cycles", "period": 9, "duration_ns": 4, "frames": []},
]
JSONL = "".join(json.dumps(sample) + "\n" for sample in SAMPLES)
