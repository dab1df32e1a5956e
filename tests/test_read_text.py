"""Reading `perf script` text and jsonl. The truth is perf's own report, or construction."""

import functools
import gzip
import json
import re
import unittest
from collections import Counter

from foreign_inputs import JSONL, PERF_SCRIPT, SAMPLES
from recording_builder import Trace, recording_of
from support import (
    ROOT,
    build,
    full_only,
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
from test_targets import WAIT, running


def read(text, *options, **run_options):
    return report("-", *options, input=text, **run_options)


def names(sample):
    return [frame.get("function") for frame in sample["frames"]]


@functools.cache
def perf_data(*options):
    need("perf")
    need_perf_events()
    path = scratch() / "perf.data"
    program = build("named_threads.cc", "-O1", "-g", "-fno-omit-frame-pointer", compiler="g++")
    run("perf", "record", "-N", "-o", path, *options, program)
    return path


def script(path, *options):
    return run("perf", "script", "-i", path, *options).stdout


def perfs_counts(path, *keys):
    """The numbers of samples and the periods in perf's report, by event and the sort keys."""
    options = "--stdio", "--no-children", "-g", "none", "--no-inline", "-t", "\t"
    text = run("perf", "report", "-i", path, *options, "-F", ",".join(["sample", "period", *keys]))
    counts, periods = Counter(), Counter()
    for line in text.stdout.splitlines():
        if match := re.match(r"# Samples: .* of event '(.*)'", line):
            event = match[1]
        elif line.strip() and not line.startswith("#"):
            count, period, *rest = (re.sub(r"^\[.\] ", "", x.strip()) for x in line.split("\t"))
            key = event, *(None if each.startswith("0x") else each for each in rest)
            counts[key] += int(count)
            periods[key] += int(period)
    return counts, periods


CLOCK = "-e", "cpu-clock:u", "-F", "499"


@full_only
class FromPerf(unittest.TestCase):
    def test_default_fields_agree_with_perfs_report(self):
        for chains in (), ("-g",):
            path = perf_data(*CLOCK, "-e", "page-faults/period=5/u", *chains)
            counts, periods = Counter(), Counter()
            for sample in read(
                script(path, "--header", "--show-task-events", "--show-mmap-events")
            ):
                key = sample["event"], sample["comm"], names(sample)[0]
                counts[key] += 1
                periods[key] += sample["period"]
            self.assertEqual((counts, periods), perfs_counts(path, "comm", "sym"))
            self.assertIn("my pool 12", {comm for _, comm, _ in counts})

    def test_other_fields(self):
        for chains in (), ("-g",):
            path = perf_data(*CLOCK, "--sample-cpu", *chains)
            truth = report(path, "--no-inline")
            wanted = Counter({key[1]: n for key, n in perfs_counts(path, "sym")[0].items()})
            for fields in (
                "comm,pid,tid,cpu,time,period,event,ip,sym,symoff,dso",
                "comm,pid,tid,time,event,ip,sym,dso,misc",
                "comm,tid,time,ip,sym",
                "comm,time,ip,sym,dso",
                "comm,tid,period,event,ip,sym,dso",
                "comm,tid,ip,sym,dso",
                "comm,period,event,ip,sym",
                "comm,period,ip,sym",
                "comm,ip,sym",
                "tid,period,ip,sym",
                "cpu,ip,sym",
                "event,ip,sym",
                "ip,sym,dso",
                "ip,sym",
            ):
                with self.subTest(fields, chains=chains):
                    samples = read(script(path, "--ns", "-F", fields))
                    self.assertEqual(Counter(names(each)[0] for each in samples), wanted)
                    for key in "comm", "pid", "tid", "time_ns", "period", "event":
                        has_key = key.removesuffix("_ns") in fields.split(",")
                        self.assertEqual(
                            Counter(each.get(key) for each in samples),
                            Counter(each[key] if has_key else None for each in truth),
                        )

    def test_source_lines(self):
        source = (ROOT / "tests/programs/named_threads.cc").read_text().splitlines()
        for chains in (), ("-g",):
            text = script(perf_data(*CLOCK, "--sample-cpu", *chains), "-F", "+srcline")
            frames = [frame for sample in read(text) for frame in sample["frames"]]
            found = Counter(f["line"] for f in frames if f.get("file") == "named_threads.cc")
            wanted = Counter(map(int, re.findall(r"^  named_threads.cc:(\d+)", text, re.M)))
            self.assertEqual(found, wanted)
            self.assertRegex(source[found.most_common(1)[0][0] - 1], "for |total")

    def test_tracepoints(self):
        need_root("for tracepoints")
        for chains in (), ("-g",):
            path = perf_data(
                "-e", "raw_syscalls:sys_exit", "-e", "sched:sched_process_exit", *chains
            )
            for options in (), ("-F", "+ip,+sym,+dso"):
                samples = read(script(path, *options))
                found = Counter((each["event"], each["comm"]) for each in samples)
                self.assertEqual(found, perfs_counts(path, "comm")[0])
                kinds = {each["frames"][0]["kind"] if each["frames"] else None for each in samples}
                self.assertEqual(kinds, {"kernel" if chains or options else None})


class PerfScript(unittest.TestCase):
    def test_names_that_look_like_fields(self):
        first, second, third = read(PERF_SCRIPT)
        self.assertEqual(
            [
                (each["comm"], each["pid"], each["tid"], each["time_ns"])
                for each in (first, second, third)
            ],
            [
                ("C2 CompilerThre", 4100, 4107, 50_000_100_000),
                ("tmux: server", 4200, 4200, 50_000_200_000),
                ("pool 12", 4100, 4108, 50_000_300_000),
            ],
        )
        self.assertEqual((first["event"], first["period"]), ("cpu-clock:u", 250000))
        self.assertEqual(
            [(f.get("function"), f.get("module"), f.get("inlined")) for f in first["frames"]],
            [
                ("asm_exc_page_fault", "[kernel]", False),
                ("inner", "/opt/my app/a (deleted)", True),
                ("std::function<void (int)>::operator()", "/opt/my app/a (deleted)", False),
                ("Ljava/lang/String;::hashCode", "/tmp/perf-4100.map", False),
                (None, "/lib/libz.so.1", None),
                (None, None, None),
            ],
        )
        self.assertEqual(second["event"], "sched:sched_switch")
        self.assertEqual(names(second), ["__schedule", "(anonymous namespace)::wait"])
        self.assertEqual(third["frames"], [])

    def test_ids_of_every_width(self):
        for tid in 7, 19072, 4194303:
            for comm in "", f"{'pool 12':>16} ":
                for period in "", f"{5000:10} ":
                    (sample,) = read(f"{comm}{tid:5} {period} {0x558405F7A243:16x} add\n")
                    self.assertEqual(
                        (
                            sample.get("comm", ""),
                            sample["tid"],
                            sample.get("period"),
                            names(sample),
                        ),
                        (comm.strip(), tid, 5000 if period else None, ["add"]),
                    )

    @full_only
    def test_chains_and_source_lines_under_numbers_of_every_width(self):
        headings = [(f"{'1' * width:>5} ", "tid", int("1" * width)) for width in range(1, 8)]
        headings += [(f"{10**power:10} ", "period", 10**power) for power in range(10)]
        for heading, key, value in headings:
            for source, line in ("", None), ("  a.c:9\n", 9):
                chain = "".join(f"\t{0x1213:16x} {name}\n{source}" for name in ("add", "main"))
                with self.subTest(heading, source=source):
                    samples = read(f"{heading}\n{chain}\n" * 3)
                    self.assertEqual(
                        [(s.get(key), names(s), s["frames"][1].get("line")) for s in samples],
                        [(value, ["add", "main"], line)] * 3,
                    )

    def test_an_inlined_call_with_a_source_line(self):
        text = (
            "a 1 1.000000: 1 cycles:\n"
            "\t 10 inner+0x1\n  a.h:3 (inlined)\n\t 10 outer+0x1 (/a)\n  a.c:9\n"
            "\t 20 renamed+0x1\n  ??:0 (inlined)\n\t 30 main+0x1 (/a)\n  a[30]\n"
        )
        self.assertEqual(
            [(f["function"], f.get("line"), f["inlined"]) for f in read(text)[0]["frames"]],
            [
                ("inner", 3, True),
                ("outer", 9, False),
                ("renamed", None, False),
                ("main", None, False),
            ],
        )

    def test_as_editors_and_mail_leave_it(self):
        wanted = read(PERF_SCRIPT)
        for text in (
            "\ufeff" + PERF_SCRIPT.replace("\n", "\r\n"),
            PERF_SCRIPT.replace("\n", "\n\n"),
            PERF_SCRIPT.replace("\n\n", "\n").strip(),
            PERF_SCRIPT.expandtabs(),
            re.sub(" +", " ", PERF_SCRIPT.expandtabs()),
        ):
            self.assertEqual(read(text), wanted)
        self.assertEqual(report(write("a.gz", gzip.compress(PERF_SCRIPT.encode()))), wanted)

    def test_a_bad_line_costs_only_its_own_sample(self):
        text = PERF_SCRIPT.replace("50.000200:", "oops")
        done = unspool("report", "-", "-f", "jsonl", input=text, status=1)
        self.assertIn("line 14: neither a sample nor a frame", done.stderr)
        self.assertEqual(json_lines(done.stdout), read(PERF_SCRIPT)[::2])

    def test_lost_samples_are_counted(self):
        text = PERF_SCRIPT + "a 1 [000] 51.000000: PERF_RECORD_LOST lost 17\n"
        self.assertRegex(unspool("report", "-", input=text).stdout, r"17 of 20 samples were lost")

    def test_folded_stacks_are_not_mistaken_for_it(self):
        for text in "tmux: server;main 5\n", "pool 12 cycles: 5\n", "\tadd 5\n", '{"a";b 5\n':
            done = unspool("report", "-", "-f", "folded", input=text)
            self.assertEqual(done.stdout, text.lstrip())

    def test_diff(self):
        after = write("b", PERF_SCRIPT.replace("asm_exc_page_fault", "other").encode())
        done = unspool("diff", "-", after, "--event", "cpu-clock", input=PERF_SCRIPT)
        self.assertIn("other", done.stdout)


class Jsonl(unittest.TestCase):
    def test_all_that_it_shows_comes_back(self):
        self.assertEqual(read(JSONL), SAMPLES)
        saved = scratch() / "a.usp"
        unspool("report", "-", "-o", saved, input=JSONL)
        self.assertEqual(report(saved), SAMPLES)

    def test_each_released_recording_comes_back(self):
        paths = sorted((ROOT / "tests/recordings").glob("*.usp"))
        self.assertTrue(paths)
        for path in paths:
            samples = report(path)
            self.assertEqual(read("".join(json.dumps(each) + "\n" for each in samples)), samples)

    def test_a_wait_keeps_its_span(self):
        wait = Trace("main;nap", (10**9,), "off-cpu", times=(5 * 10**9,), durations=(10**9,))
        text = unspool("report", recording_of(wait), "-f", "jsonl").stdout
        self.assertEqual([each["period"] for each in read(text, "--to", "0.25")], [250_000_000])

    def test_wall_time_with_waits_of_any_length_is_not_counted_in_samples(self):
        def folded(*periods):
            samples = ({"event": "wall-time", "period": each, "frames": ["f"]} for each in periods)
            text = "\n".join(map(json.dumps, samples))
            return unspool("report", "-", "-f", "folded", input=text).stdout

        self.assertEqual(folded(10000, 10000), "f 2\n")
        self.assertEqual(folded(10000, 7003000), "f 7013\n")

    def test_what_jq_makes_of_it(self):
        need("jq")

        def after(*options):
            return read(run("jq", *options, input=JSONL).stdout)

        for options in ["."], ["-S", "--tab", "."], ["-s", "."], ["-cs", "."], ["-j", "."]:
            self.assertEqual(after(*options), SAMPLES)
        self.assertEqual(after("select(.waker) | .waker"), [SAMPLES[0]["waker"]])
        self.assertEqual(after("{tid, comm: null, frames}")[1], {"frames": []})
        self.assertEqual(after(".period /= 2")[1]["period"], 4)
        for edit, wanted in (
            ("map(.function)", names(SAMPLES[0])),
            ("map({function})", names(SAMPLES[0])),
            (".[1:2]", ["inner"]),
            ('map(select(.function != "outer"))', [None, "inner", "A.b", "A.c", "MAIN"]),
        ):
            self.assertEqual(names(after(f".frames |= {edit}")[0]), wanted)

    @full_only
    def test_the_stacks_of_a_process(self):
        with running(("sh", "-c", WAIT)) as (process,):
            text = unspool("stack", "-p", process.pid, "-f", "jsonl").stdout
        self.assertEqual(read(text), json_lines(text))
        self.assertIn("read", unspool("report", "-", input=text).stdout)

    def test_a_bad_line_costs_no_other(self):
        first, second = JSONL.splitlines()
        for bad, cause in (
            (first[:300], "not a whole JSON object"),
            (first[: first.index("}, {") + 2], "not a whole JSON object"),
            ("unspool: 2 samples", "not a whole JSON object"),
            ('{"period": -1, "frames": []}', '"period" is not a number'),
            ('{"comm": 5, "frames": []}', '"comm" is not a string'),
            ('{"frames": [{"address": "main"}]}', '"address" is not a hexadecimal'),
            ('{"frames": [3]}', '"frames" is not a list of objects'),
        ):
            text = f"{first}\n{bad}\n{second}\n{bad}"
            done = unspool("report", "-", "-f", "jsonl", input=text, status=1)
            self.assertRegex(done.stderr, f"line 2: {cause}.*2 bad lines")
            self.assertEqual(json_lines(done.stdout), SAMPLES)

    def test_other_json_is_refused(self):
        for text in '{"meta": {}, "threads": []}', '[{"ph": "X", "pid": 1, "tid": 2}]':
            done = unspool("report", "-", input=text, status=2)
            self.assertIn("no sample of Unspool's", done.stderr)
