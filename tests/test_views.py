"""The text views, their filters and the summary, on recordings whose contents are known."""

import json
import random
import re
import unittest
from collections import Counter

from annotations import Frame, recording, script_frame
from recording_builder import IN_KERNEL, IN_USER_SPACE, Trace, recording_of
from support import full_only, report, scratch, unspool, write

MS = 10**6
VIEWS = "top", "tree", "callers", "callees", "lines", "waits", "threads"


def ms(stack, count, **fields):
    """`count` samples of a millisecond each."""
    return Trace(stack, (MS,) * count, **fields)


def lines_of(*arguments, **options):
    """The report, with single spaces between its columns. A tree keeps its indentation."""
    text = unspool("report", *arguments, **options).stdout
    return [re.sub(r"(?<=[\w%)-]) +", " ", line.lstrip()) for line in text.splitlines()]


def outline(*arguments):
    """The samples and the text of each row of a tree."""
    text = unspool("report", *arguments).stdout
    return [(int(n), rest) for n, rest in re.findall(r"(?m)^.*% +(\d+) +[\d.]+ [mu]?s  (.*)", text)]


def folded(*arguments):
    stacks = Counter()
    for line in unspool("report", *arguments, "-f", "folded").stdout.splitlines():
        stack, count = line.rsplit(" ", 1)
        stacks[stack] += int(count)
    return stacks


def service():
    return recording_of(
        ms("main@1;parse@10;read@20", 50),
        ms("main@1;parse@11", 10),
        ms("main@2;eval@30;read@20", 20),
        ms("main@2;eval@31;eval@31;eval@32", 15),
        ms("flush@40;read_all@50", 5, tid=8, comm="log"),
    )


class Views(unittest.TestCase):
    def test_top_shows_time_and_says_what_it_leaves_out(self):
        by_self = [
            "Top functions by self share",
            "self total samples time module function",
            "70.0% 70.0% 70 70.0 ms read",
            "15.0% 35.0% 15 15.0 ms eval",
            "(2 more functions; see --limit and --threshold)",
        ]
        self.assertEqual(lines_of(service(), "--limit", 2)[:5], by_self)
        self.assertEqual(lines_of(service(), "--view", "top", "--threshold", "15%")[:5], by_self)

    def test_either_bound_lifts_the_other_ones_default(self):
        path = recording_of(*(ms(f"f{i}", 1) for i in range(200)))
        for options, count in [
            ((), 25),
            (("--limit", "all"), 200),
            (("--threshold", 0.5), 200),
            (("--threshold", 0.51), 0),
            (("--threshold", 0.5, "--limit", 30), 30),
        ]:
            self.assertEqual(len(outline(path, *options)), 2 * count, options)
        self.assertEqual(len(outline(path, "--view", "tree")), 0)
        self.assertEqual(len(outline(path, "--view", "tree", "--limit", 40)), 40)

    def test_tree(self):
        rows = [
            (95, "main"),
            (60, "|- parse"),
            (50, "|  `- read"),
            (35, "`- eval [recursive]"),
            (20, "   `- read"),
            (5, "flush"),
            (5, "`- read_all"),
        ]
        self.assertEqual(outline(service(), "--view", "tree"), rows)
        self.assertEqual(outline(service(), "--view", "tree", "--threshold", 30), rows[:4])
        self.assertEqual(outline(service(), "--view", "tree", "--limit", 4), rows[:4])
        self.assertIn(
            "35.0% 15.0% 35 35.0 ms `- eval [recursive]", lines_of(service(), "--view=tree")
        )
        self.assertIn("left out", lines_of(service(), "--view=tree", "--limit=6")[-1])
        self.assertNotIn("left out", lines_of(service(), "--view=tree", "--limit=7")[-1])

    def test_a_deep_tree_is_indented_only_where_it_branches(self):
        trunk = ";".join(f"f{i}" for i in range(1000))
        rows = outline(recording_of(ms(f"{trunk};a;b", 2), ms(f"{trunk};c", 1)), "--view", "tree")
        self.assertEqual(rows[-4:], [(3, "f999"), (2, "|- a"), (2, "|  b"), (1, "`- c")])

    def test_callers_of_a_whole_name_leave_out_longer_names(self):
        self.assertEqual(
            lines_of(service(), "--view", "callers", "--function", "read")[2:],
            [
                "Callers of read",
                "total samples time function",
                "100.0% 70 70.0 ms read",
                "71.4% 50 50.0 ms |- parse",
                "71.4% 50 50.0 ms |  `- main",
                "28.6% 20 20.0 ms `- eval",
                "28.6% 20 20.0 ms `- main",
                "",
                "Other functions that match",
                "samples time function",
                "5 5.00 ms read_all",
            ],
        )

    def test_a_namesake_is_chosen_by_the_title_that_it_is_shown_with(self):
        places = "src/net.c@app", "src/xnet.c@app", "io.c@liba.so", "io.c@libb.so"
        titles = [f"init ({p})" for p in ("net.c", "xnet.c", "io.c in liba.so", "io.c in libb.so")]
        path = recording_of(*(ms(f"from{i};init@1@{p}", 1 + i) for i, p in enumerate(places)))
        shown = unspool("report", path).stdout
        for i, title in enumerate(titles):
            self.assertIn(title, shown)
            found = outline(path, "--view", "callers", "--function", title)
            self.assertEqual([count for count, _ in found], [1 + i] * 2)
            self.assertIn(f"from{i}", found[1][1])
            self.assertEqual(folded(path, "--function", title).total(), 1 + i)

    def test_a_whole_name_needs_no_parameters(self):
        path = recording_of(ms("run_all()", 3), ms("run(int)", 2), ms("run(char)", 1))
        said = lines_of(path, "--view", "callees", "--function", "run")
        headings = [line for line in said if line.startswith("Callees")]
        self.assertEqual(headings, ["Callees of run(int)", "Callees of run(char)"])

    def test_a_whole_name_takes_the_clones_of_its_function(self):
        path = recording_of(ms("run_all", 3), ms("run.constprop.0", 2), ms("run", 1))
        said = lines_of(path, "--view", "callers", "--function", "run")
        headings = [line for line in said if line.startswith("Callers")]
        self.assertEqual(headings, ["Callers of run.constprop.0", "Callers of run"])

    def test_the_last_part_of_a_name_comes_before_any_other_piece(self):
        names = "Auth#call", "Log::call(int)", "block in Auth#call", "recall", "Log::calls"
        path = recording_of(*(ms(f"start_call_main;{name}", 1) for name in names))
        said = lines_of(path, "--view", "callers", "--function", "call")
        headings = {line for line in said if line.startswith("Callers")}
        self.assertEqual(headings, {"Callers of Auth#call", "Callers of Log::call(int)"})

    def test_each_function_that_matches_has_its_own_tree(self):
        for option in ("--function", "rea"), ("--matching", "^read"):
            said = lines_of(service(), "--view", "callers", *option)
            headings = [line for line in said if line.startswith(("Callers", "Other"))]
            self.assertEqual(headings, ["Callers of read", "Callers of read_all"])

    def test_callees(self):
        self.assertEqual(
            outline(service(), "--view", "callees", "--function", "eval"),
            [(35, "eval [recursive]"), (20, "`- read")],
        )

    def test_a_deep_caller_does_not_crowd_out_the_next(self):
        deep = ";".join(f"f{i}" for i in range(100))
        path = recording_of(ms(f"{deep};malloc", 9), ms("other;malloc", 1))
        self.assertIn((1, "`- other"), outline(path, "--view", "callers", "--function", "malloc"))

    def test_direct_callers_and_callees_agree_with_a_count_of_random_recursive_stacks(self):
        chance = random.Random(18)
        for _ in range(8):
            stacks = [chance.choices("abcd", k=chance.randint(1, 9)) for _ in range(60)]
            path = recording_of(*(ms(";".join(stack), 1) for stack in stacks))
            callers, callees = Counter(), Counter()
            for stack in (stack for stack in stacks if "a" in stack):
                outer, _, inner = "".join(stack).rpartition("a")
                callers.update(outer.rstrip("a")[-1:])
                callees.update(inner[:1])
            for view, expected in ("callers", callers), ("callees", callees):
                root, *rows = outline(path, "--view", view, "--function", "a", "--limit", "all")
                self.assertEqual(root[0], sum("a" in stack for stack in stacks))
                direct = {text.split()[1]: n for n, text in rows if text[1] == "-"}
                self.assertEqual(direct, expected)

    def test_lines(self):
        said = lines_of(service(), "--view", "lines", "--limit", "all")
        self.assertEqual(
            said[2:6],
            [
                "70.0% 70.0% 70 70.0 ms app.c:20 read",
                "15.0% 15.0% 15 15.0 ms app.c:32 eval",
                "10.0% 10.0% 10 10.0 ms app.c:11 parse",
                "5.0% 5.0% 5 5.00 ms app.c:50 read_all",
            ],
        )
        self.assertIn("0.0% 60.0% 60 60.0 ms app.c:1 main", said)
        self.assertIn("0.0% 15.0% 15 15.0 ms app.c:31 eval", said)
        bare = lines_of(service(), "--view", "lines", "--no-inline")
        self.assertIn("15.0% 35.0% 15 15.0 ms (no line) eval", bare)

    def test_threads(self):
        self.assertEqual(
            lines_of(service(), "--view", "threads")[1:],
            [
                "share samples time pid tid thread",
                "95.0% 95 95.0 ms 7 7 app",
                "5.0% 5 5.00 ms 7 8 log",
            ],
        )

    def test_threads_by_the_wall_clock_have_a_column_for_each_kind_of_wait(self):
        def wall(count, kind, **fields):
            labels = (("wait", kind),) if kind else ()
            return ms("main", count, event="wall-time", labels=labels, **fields)

        path = recording_of(
            wall(90, "lock", tid=8, comm="b"),
            wall(10, None, tid=8, comm="b"),
            wall(50, None),
            wall(30, "pipe"),
            wall(20, "cpu"),
        )
        self.assertEqual(
            lines_of(path, "--view", "threads")[1:],
            [
                "share samples time running cpu-queue lock pipe pid tid thread",
                "50.0% 100 100 ms 50.0 ms 20.0 ms - 30.0 ms 7 7 app",
                "50.0% 100 100 ms 10.0 ms - 90.0 ms - 7 8 b",
            ],
        )
        self.assertIn(
            "60.0 ms of CPU time, 140 ms of waiting; hottest: main (100.0% of running)\n",
            unspool("report", path).stderr,
        )

    def test_no_view_adds_up_different_events(self):
        first, second = ms("main;a", 3), ms("main;b", 4, event="off-cpu", tid=8)
        for view in VIEWS:
            options = "--view", view, "--function", "main"
            a, b, both = (
                lines_of(recording_of(*traces), *options)[2:]
                for traces in ([first], [second], [first, second])
            )
            headings = "Event cpu-clock: 3 samples, 3.00 ms", "Event off-cpu: 4.00 ms blocked"
            self.assertEqual(both, [headings[0], "", *a, "", headings[1], "", *b])

    def test_names_stay_text(self):
        name = "x\x1b[2J\n\udcff\u202e"
        path = recording_of(ms(f"{name}@3;{name}y", 1, comm=name, event="off-cpu"), ms(name, 1))
        for view in VIEWS:
            done = unspool("report", path, "--view", view, "--function", name)
            self.assertIn(r"x\x1b[2J\x0a\xff\xe2\x80\xae", done.stdout)
            self.assertNotRegex(done.stdout + done.stderr, "[\x1b\udcff\u202e]")

    def test_wrong_usage_names_its_cause(self):
        path = service()
        for options, cause in [
            (["--view", "flat"], "use top, tree, callers, callees, lines, "),
            (["--view", "callers"], "needs a function"),
            (["--view", "callers", "--function", "absent"], "no sample passes"),
            (["--view", "tree", "-f", "html"], "only with text"),
            (["--limit", "-1"], "number of rows"),
            (["--threshold", "nan"], "percentage"),
            (["--threshold", "0,5"], "percentage"),
            (["--label", "=x"], "KEY=VALUE"),
            (["--exclude-matching", "("], "--exclude-matching '('"),
            (["--hide-kernel=yes"], "unknown option --hide-kernel=yes"),
            (["-", "-"], "standard input"),
        ]:
            self.assertIn(cause, unspool("report", path, *options, status=2).stderr)

    def test_the_help_lists_every_view(self):
        said = unspool("report", "--view", "?", status=2).stderr
        self.assertIn(re.search("use (.*)", said)[1], unspool("report", "--help").stdout)

    def test_a_bare_report_reads_the_usual_recording(self):
        folder = scratch()
        self.assertIn("no unspool.usp here", unspool("report", cwd=folder, status=2).stderr)
        service().rename(folder / "unspool.usp")
        self.assertEqual(lines_of(cwd=folder), lines_of(service()))
        self.assertIn("input", unspool("report", "-o", "unspool.usp", cwd=folder, status=2).stderr)


class Filters(unittest.TestCase):
    def test_what_each_keeps(self):
        path = recording_of(
            ms("main;a", 1, labels=(("wait", "lock"), ("job", "x=1"))),
            ms("main;b", 2, labels=(("wait", "pipe"), ("job", "")), tid=8, comm="io-1"),
            ms("main;ab", 4, labels=(("waiter", "lock"),), tid=9, pid=9, comm="io-2"),
        )
        for options, count in {
            "--label wait=lock": 1,
            "--label wait": 3,
            "--label job=": 2,
            "--label job=x=1": 1,
            "--label wait=lock --label wait=pipe": 3,
            "--label wait=lock --label wait=pipe --label job=": 2,
            "--exclude-label wait=lock": 6,
            "--exclude-label wait=lock --exclude-label waiter": 2,
            "--exclude-function a": 0,
            "--exclude-function b": 1,
            "--exclude-matching ^.$": 4,
            "--function b --exclude-function ab": 2,
            "--comm io-*": 6,
            "--exclude-comm io-* --exclude-tid 7": 0,
            "--exclude-comm io-1": 5,
            "--exclude-tid 7,9": 2,
            "--exclude-pid 7": 4,
        }.items():
            status = 0 if count else 2
            self.assertEqual(len(report(path, *options.split(), status=status)), count, options)

    def test_a_report_and_a_recording_say_how_they_were_filtered(self):
        stored = scratch() / "part.usp"
        unspool("report", service(), "--exclude-comm", "l*", "--merge-pools", "-o", stored)
        self.assertEqual(
            lines_of(stored, "--hide-kernel", "--pid=7")[0],
            "Filtered by: --exclude-comm 'l*'; then --hide-kernel --pid 7",
        )

    def test_hiding_the_kernel_reaches_the_wakers(self):
        def thread(user, kernel):
            frames = [{"kind": "kernel", "function": name} for name in kernel.split()]
            frames += [{"kind": "native", "function": name} for name in user.split()]
            return {"pid": 7, "tid": 7, "comm": "app", "end": "root", "frames": frames}

        waiter = thread("read main", "schedule sys_read") | {"waker": thread("write main", "wake")}
        samples = waiter, waiter, thread("", "kthread")
        path = write("a.jsonl", "".join(json.dumps(each) + "\n" for each in samples).encode())
        self.assertEqual(folded(path, "--hide-kernel"), {"app;main;read": 2, "app": 1})
        for options, names in ((), "wake write main"), (["--hide-kernel"], "write main"):
            frames = report(path, *options)[0]["waker"]["frames"]
            self.assertEqual([frame["function"] for frame in frames], names.split())

    def test_pools(self):
        pools = {
            "pool-1-thread-*": ["pool-1-thread-7", "pool-1-thread-8"],
            "pool-2-thread-*": ["pool-2-thread-1", "pool-2-thread-2"],
            "GC Thread#*": ["GC Thread#0", "GC Thread#3"],
            "worker-*": ["worker-1", "worker-12", "worker-2"],
            "Thread-* (run)": ["Thread-1 (run)", "Thread-2 (run)"],
            "bg*": ["bg0", "bg1"],
        }
        alone = ["app", "timer-1", "C1 CompilerThre", "C2 CompilerThre", "http-80-e", "http-443-e"]
        names = [name for members in pools.values() for name in members] + alone
        path = recording_of(
            *(ms("f", 1, comm=name, tid=10 + i) for i, name in enumerate(names)),
            *(ms("f", 1, comm=f"python{i}", pid=i, tid=i) for i in (2, 3)),
        )
        expected = {f"{name};f": 1 for name in [*alone, "python2", "python3"]}
        expected |= {f"{name};f": len(members) for name, members in pools.items()}
        self.assertEqual(folded(path, "--merge-pools"), expected)
        said = lines_of(path, "--merge-pools", "--view", "threads")
        self.assertEqual(said[2], "14.3% 3 3.00 ms 7 - worker-* (3 threads)")
        self.assertEqual(folded(path, "--merge-threads"), {"[all threads];f": 21})
        self.assertEqual(len({sample["tid"] for sample in report(path, "--merge-threads")}), 21)


class Summary(unittest.TestCase):
    def said(self, *traces, options=(), facts=()):
        return unspool("report", recording_of(*traces, facts=facts), *options).stderr

    def test_it_has_nothing_of_the_unwinder_when_all_is_well(self):
        hot = Trace("main;hot", (250 * MS,) * 3, times=(MS, 2 * MS, 3 * MS), unwound_in=IN_KERNEL)
        cold = Trace("main", (250 * MS,), times=(2001 * MS,), unwound_in=IN_USER_SPACE)
        self.assertEqual(
            self.said(hot, cold),
            "unspool: 2.00 s, 1.00 s of CPU time; hottest: hot (75.0%)\n  4 samples, 0 lost\n",
        )

    def test_one_incomplete_stack_is_mentioned(self):
        said = self.said(ms("main", 9999), ms("lost", 1, end="no-unwind-info"))
        self.assertIn("10000 samples, 0 lost; 99.9% of stacks complete (9999 of 10000)\n", said)

    def test_cpu_time_has_the_unsampled_part_unless_it_is_filtered(self):
        facts = "app", 0, "", 0, 500 * MS, 100 * MS
        traces = ms("a", 60), ms("b", 40)
        self.assertIn(" 500 ms of CPU time;", self.said(*traces, facts=facts))
        said = self.said(*traces, facts=facts, options=["--function", "b"])
        self.assertIn(" 40.0 ms of CPU time; hottest: b (100.0%)", said)

    def test_it_is_about_one_event(self):
        said = self.said(
            ms("a", 9, event="page-faults"), ms("b", 2), ms("c", 1, event="task-clock")
        )
        self.assertIn(" 2.00 ms of CPU time; hottest: b (100.0%), by cpu-clock\n", said)

    def test_an_interpreters_time_counts_for_the_scripts_function(self):
        def native(name, module):
            return Frame(((name, "", 0),), module=(module, ""))

        loop = native("vm_exec_core", "/lib/libruby-3.1.so.3.1")
        hot, cold = (script_frame("ruby", name, "a.rb", 1) for name in ("hot", "cold"))
        stacks = ([hot, loop], 4), ([cold, loop], 3), ([cold, native("inflate", "/lib/libz.so")], 3)
        self.assertIn("hottest: hot (40.0%)", unspool("report", recording(*stacks)).stderr)

    def test_a_long_name_is_cut_between_characters(self):
        self.assertIn(f"hottest: {'漢' * 27}... (100.0%)", self.said(ms("漢" * 100, 1)))

    @full_only
    def test_the_hottest_of_many_functions_is_found(self):
        text = "".join(f"f{i} {3 if i == 9000 else 1}\n" for i in range(10000))
        self.assertIn("hottest: f9000 ", unspool("report", write("a.folded", text.encode())).stderr)
