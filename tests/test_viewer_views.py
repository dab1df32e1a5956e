"""The page's address, its views of one function, waits, source and contrast, in two browsers."""

import itertools
import random
import re
import unittest
from collections import Counter

from pages import PageTest
from recording_builder import Trace, recording_of
from support import full_only, once, scratch, unspool, write
from test_viewer import STACKS, ten_seconds, write_page

MS = 10**6
# As WCAG 2.2 asks in criterion 1.4.3, for text that is not large.
LEAST_CONTRAST = 4.5

# tests/tools/flame_page.c describes the format.
SCRIPT = """\
py|||c;_start|/bin/python3;run||a.py|p;_PyEval|/bin/python3;work||a.py|p;read|/lib/libc.so.6;\
sys_read|[kernel]||k 30
py|||c;_start|/bin/python3;run||a.py|p;_PyEval|/bin/python3;work||a.py|p;PyList_New|/bin/python3 50
py|||c;_start|/bin/python3;Py_Initialize|/bin/python3 20
"""


def span(stack, start_ms, end_ms, kind=None, event="off-cpu", **rest):
    length = (end_ms - start_ms) * MS
    labels = (("wait", kind),) if kind else ()
    times = ((1000 + end_ms) * MS,)
    return Trace(stack, (length,), event, times=times, durations=(length,), labels=labels, **rest)


def wall(*arguments, **rest):
    return span(*arguments, event="wall-time", **rest)


def server():
    """Thread 7 runs for 1 s and waits for 3 s. Two threads of a pool are idle for all 4 s."""

    def waker(stack, comm):
        return Trace(stack, (), "wall-time", tid=20 + len(comm), comm=comm)

    unlock = waker("loop@3;commit@40;pthread_mutex_unlock", "writer")
    flush = waker("loop@4;flush@50;pthread_mutex_unlock", "log")
    pool = "start_thread;take_job@60;pthread_cond_wait"
    return recording_of(
        wall("main@1;compute@10", 0, 1000),
        wall("main@2;update@20;pthread_mutex_lock;futex_wait", 1000, 2500, "lock", waker=unlock),
        wall("main@2;update@20;pthread_mutex_lock;futex_wait", 2500, 3000, "lock", waker=flush),
        wall("main@3;fetch@30;read", 3000, 3600, "pipe"),
        wall("main@4;nanosleep", 3600, 4000, "sleep"),
        wall(pool, 0, 4000, "lock", tid=8, comm="pool"),
        wall(pool, 0, 4000, "lock", tid=9, comm="pool"),
    )


def two_runs():
    before = write("before.folded", b"main;steady 40\nmain;old;inner 30\nmain;parse 30\n")
    after = write("after.folded", b"main;steady 40\nmain;fresh 5\nmain;parse 5\n")
    return before, after


def numbered_source(count=200):
    lines = (f"line_{number}(); // </script><b>&amp;\n" for number in range(1, count + 1))
    return write("app.c", "".join(lines).encode())


def page_beside(source, recording, *options):
    """The recordings name the file app.c, which is found from the working directory."""
    page = scratch() / "source.html"
    unspool("report", recording, "-o", page, *options, cwd=source.parent)
    return page


def luminance(colour):
    parts = [value / 255 for value in colour]
    red, green, blue = (v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in parts)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def blend(layers):
    """The colour that layers make, of which the first is on top and one is opaque."""
    (*top, alpha), *rest = layers
    below = top if alpha == 255 else blend(rest)
    return [(a * alpha + b * (255 - alpha)) / 255 for a, b in zip(top, below, strict=True)]


def contrast(colour, layers):
    darker, lighter = sorted(luminance(blend(each)) for each in ([colour, *layers], layers))
    return (lighter + 0.05) / (darker + 0.05)


@full_only
@once
class Views(PageTest):
    def open(self, stacks=STACKS, **options):
        return self.do("open", str(write_page(stacks)), options)

    def assert_same_view(self, shown, expected):
        for part in "zoom matches range query drawn table switched_on chosen".split():
            self.assertEqual(getattr(shown, part), getattr(expected, part), part)

    def test_address_keeps_the_view_for_a_reload_a_link_and_the_history(self):
        steps = [self.open_output("report", ten_seconds())]
        for action in [
            ("choose", "#process", "7"),
            ("drag", 0.2, 0.9),
            ("press", "3"),
            ("click", 0.1, 1),
            ("search", "m&in|loop #%+"),
            ("press", "Escape"),
            ("press", "f"),
            ("use", "th.column-total button"),
            ("search", "main"),
        ]:
            steps.append(self.do(*action))
        self.assertRegex(steps[-1].zoom, "in work$")
        for step in reversed(steps[:-1]):
            self.assert_same_view(self.do("history", -1), step)
        self.assertNotIn("#", steps[0].address)
        self.assert_same_view(self.do("history", len(steps) - 1), steps[-1])
        self.assert_same_view(self.do("reload"), steps[-1])
        fragment = steps[5].address.partition("#")[2]
        self.assert_same_view(
            self.open_output("report", ten_seconds(), fragment=fragment), steps[5]
        )

    def test_typing_is_one_step_of_the_history(self):
        self.open()
        self.do("click", 0.6, 3)
        self.press("/")
        self.assertEqual(self.do("type", "push").query, "push")
        shown = self.do("history", -1)
        self.assertEqual((shown.query, shown.zoom), ("", "30.00% (30 samples) in parse"))

    def test_address_fits_another_recording_as_far_as_it_can(self):
        self.open("main;b;c 1\nmain;d 1\n")
        fragment = self.do("click", 0.2, 3).address.partition("#")[2]
        shown = self.open("main;a 1\nmain;b;c 3\n", fragment=fragment)
        self.assertEqual(shown.zoom, "75.00% (3 samples) in c")
        shown = self.open("main;a 1\nmain;b 3\n", fragment=fragment)
        self.assertEqual(shown.zoom, "75.00% (3 samples) in b")

    def test_nonsense_in_the_address_is_passed_over(self):
        whole = self.open_output("report", ten_seconds())
        for fragment in [
            "view=wakers&panel=waits&only=lock&wait=x&rows=gone&side=%00",
            "view=callers&function=app&zoom=..%ff.-1&pid=NaN&tid=1",
            "from=9&to=2&sort=<b>&view=constructor",
            "from=x&to=1e999&%",
        ]:
            shown = self.do("address", fragment)
            self.assertEqual((shown.zoom, shown.drawn), (whole.zoom, whole.drawn), fragment)
        self.assertEqual(self.do("address", "from=7&to=99").zoom, "50 samples")

    def test_says_its_mode_unit_and_filters(self):
        recording = recording_of(
            Trace("main;f", (10 * MS,) * 30, "wall-time"),
            Trace("g", (10 * MS,), "wall-time", tid=8),
        )
        shown = self.open_output("report", recording)
        self.assertEqual((shown.mode, shown.filters), ("Wall time: running and waiting", None))
        self.assertEqual(shown.zoom, "310 ms, 31 samples")
        shown = self.open_output("report", recording, "--tid", "7")
        self.assertEqual(shown.filters, "Filtered: --tid 7")
        self.assertEqual(self.press("f").table[0][:4], ["100.00%", "300 ms", "100.00%", "f"])

    def test_callers_and_callees_of_a_function(self):
        self.open("a;f;x 10\nb;f|||i;y 20\nb;f;g;f;x 30\nb;x 40\n")
        self.do("click", 0.05, 2)
        shown = self.press("4")
        self.assertEqual(shown.zoom, "Callers of f: 60.00% (60 samples)")
        self.assertEqual(shown.drawn, ["all", "f", "g", "b", "a", "f", "b"])
        self.assertEqual(self.do("hover", 0.6, 2).tooltip["Samples"], "20 (20.00%)")
        shown = self.press("5")
        self.assertEqual(shown.zoom, "Callees of f: 60.00% (60 samples)")
        self.assertEqual(shown.drawn, ["all", "f", "g", "x", "y", "f", "x"])
        self.do("click", 0.6, 2)
        self.assertEqual(self.press("4").zoom, "Callers of x: 80.00% (80 samples)")
        self.assertEqual(self.do("reload").zoom, "Callers of x: 80.00% (80 samples)")
        self.assertEqual(self.press("Escape").zoom, "100 samples")

    def test_reversed_calls_that_are_too_thin_to_make_are_still_found(self):
        dice = random.Random(18)
        stacks = Counter({("main", "hot"): 10**6})
        for _ in range(300):
            stacks[("main", *dice.choices("abcd", k=dice.randint(1, 5)))] += dice.randint(1, 9)
        stops = Counter()
        for stack, count in stacks.items():
            if "d" in stack:
                stops[stack[::-1][: stack[::-1].index("d") + 1]] += count
        self.open("".join(f"{';'.join(stack)} {count}\n" for stack, count in stacks.items()))
        self.press("3")
        self.assertIn(f"({stops.total():,} samples)", self.do("search", "d").matches)
        for number, (_, count) in enumerate(stops.most_common(4), 1):
            shown = self.press("Enter")
            self.assertEqual(shown.position, f"{number} of {len(stops)}")
            self.assertIn(f"({count:,} samples) in d", shown.zoom)
            self.assertIn("main", shown.drawn)

    def test_switches_hide_the_interpreter_and_the_kernel(self):
        self.assertNotIn("hide-interpreter", self.open().switches)
        self.open(SCRIPT)
        self.do("click", 0.5, 5)
        shown = self.press("i")
        self.assertEqual(shown.drawn, ["all", "py", "run", "work", "read", "sys_read"])
        self.assertEqual(self.do("hover", 0.9, 3).tooltip["Self"], "50 (50.00%)")
        self.assertEqual(self.press("k", "f").table[1][:4], ["30.00%", "30", "30.00%", "read"])
        self.assertIn("Py_Initialize", self.press("Escape").drawn)
        self.do("click", 0.5, 3)
        shown = self.press("i")
        self.assertEqual(shown.zoom, "80.00% (80 samples) in work")
        self.assertEqual(
            self.do("reload").drawn[2:], ["_start", "run", "_PyEval", "work", "PyList_New", "read"]
        )

    def test_table_breaks_ties_by_total_and_keeps_its_names_when_narrow(self):
        self.open("a||one.c;b 1\nc;d;a||two.c 3\nc;e 1\n")
        names = [row[3] for row in self.press("f").table]
        self.assertEqual(names, ["a [two.c]", "b", "e", "c", "d", "a [one.c]"])
        for width in 800, 600, 360:
            shown = self.do("resize", width, 700)
            self.assertGreater(shown.name_width, 180, width)
            self.assertFalse(shown.overflows, width)

    def test_table_shortens_names_anew_when_the_window_narrows(self):
        name = "shop::orders::Ledger::update"
        self.open(f"{name} 1\n", width=1400, fragment="panel=functions")
        self.assertEqual(self.do("resize", 1300, 700).table[0][3], name)
        self.do("resize", 320, 700)
        self.assertEqual(self.do("hover", 0.5, 0).table[0][-1], "orders::Ledger::update")

    def test_table_adds_up_no_events(self):
        stacks = Trace("main;f", (1,) * 3), Trace("main;g", event="faults")
        self.open_output("report", recording_of(*stacks))
        self.assertEqual(
            [row[2:4] for row in self.press("f").table], [["100.00%", "f"], ["100.00%", "main"]]
        )
        self.assertEqual(self.do("click", 0.9, 1).table[0][:4], ["100.00%", "1", "100.00%", "g"])

    def test_diff_compares_amounts_or_shares_and_says_which(self):
        shown = self.open_output("diff", *two_runs())
        self.assertEqual(shown.compares, "Compares amounts")
        self.assertEqual(shown.zoom, "100 samples before, 50 samples after")
        self.assertIn(["0", "0", "40", "40", "steady"], shown.table)
        self.assertEqual(self.do("hover", 0.5, 2).tooltip["Change"], "−25 (−83.3%)")
        red, _, blue, _ = self.colour_at(0.99, 2)
        self.assertLess(abs(red - blue), 15)
        shown = self.open_output("diff", *two_runs(), "--shares")
        self.assertEqual(shown.compares, "Compares shares of each total")
        self.assertIn(["+40.00", "+40.00", "40.00%", "80.00%", "steady"], shown.table)
        red, _, blue, _ = self.colour_at(0.99, 2)
        self.assertGreater(red - blue, 50)

    def test_diff_of_times_does_not_go_by_the_number_of_samples(self):
        before = recording_of(Trace("main;f", (MS,) * 100))
        shown = self.open_output("diff", before, recording_of(Trace("main;f", (10 * MS,) * 15)))
        self.assertEqual(shown.table[0], ["+50.0 ms", "+50.0 ms", "100 ms", "150 ms", "f"])

    def test_diff_shows_what_has_gone_at_once(self):
        shown = self.open_output("diff", *two_runs())
        self.assertLessEqual({"old", "inner", "parse"}, set(shown.drawn))
        self.assertEqual(shown.table[0], ["−30", "−30", "30", "0", "inner"])
        self.assertEqual(self.do("hover", 0.2, 2).tooltip["Change"], "−30 (gone)")
        for rows, names in {"gone": ["inner", "old"], "new": ["fresh"]}.items():
            table = self.do("use", f"label:has(#list-{rows})").table
            self.assertEqual([row[-1] for row in table], names)

    def test_a_wait_is_spread_over_its_span(self):
        waits = span("main;long", 0, 4000), span("main;short", 1000, 2000, tid=8)
        self.open_output("report", recording_of(*waits))
        one, two, *rest = self.do("bars", [0.1, 0.4, 0.01, 0.24, 0.51, 0.75, 0.99]).bars
        self.assertAlmostEqual(two, 2 * one, delta=1)
        self.assertEqual(rest, [one] * 5)
        for fragment, expected in {
            "from=0.2&to=0.7": "500 ms",
            "from=0.5&to=1.25": "1.00 s",
            "from=1.9": "2.20 s",
        }.items():
            self.assertEqual(self.do("address", fragment).zoom, f"{expected} blocked")

    def test_threads_that_are_sampled_together_leave_no_gaps_in_the_timeline(self):
        times = tuple(range(10 * MS, 2001 * MS, 10 * MS))
        threads = (
            Trace("main", (10 * MS,) * 200, "wall-time", tid=i, times=times) for i in range(20)
        )
        self.open_output("report", recording_of(*threads))
        bars = self.do("bars", [i / 100 for i in range(100)]).bars
        self.assertGreater(min(bars), 0.7 * max(bars))

    def test_ranges_hold_their_parts_of_any_spans(self):
        dice = random.Random(18)
        spans = [(0, 1), (999, 1000), *(sorted(dice.sample(range(1001), 2)) for _ in range(20))]
        self.open_output("report", recording_of(*(span("main", *each) for each in spans)))
        for _ in range(5):
            first, end = sorted(dice.sample(range(1001), 2))
            expected = sum(max(0, min(stop, end) - max(start, first)) for start, stop in spans)
            number, unit, _ = self.do(
                "address", f"from={first / 1000}&to={end / 1000}"
            ).zoom.split()
            shown = float(number) * {"ms": 1, "s": 1000}[unit]
            self.assertAlmostEqual(shown, expected, delta=expected / 199)

    def test_waits_are_ranked_by_the_applications_frame_with_idle_ones_apart(self):
        shown = self.open_output("report", server())
        self.assertEqual(
            shown.waits,
            [
                ["2.00 s", "50.00%", "lock", "update\napp.c:20 · app"],
                ["", "", "75.00% woken by writer in commit (app.c:40)"],
                ["600 ms", "15.00%", "pipe", "fetch\napp.c:30 · app"],
                ["400 ms", "10.00%", "sleep", "main\napp.c:4 · app"],
                ["Idle: threads that wait for work"],
                ["8.00 s", "100.00%", "lock", "take_job\napp.c:60 · pool × 2"],
            ],
        )
        self.assertEqual(len(shown.threads), 1 + 3)
        self.assertEqual(
            self.do("address", "from=2.75&to=3.5").waits[0][:3], ["500 ms", "66.67%", "pipe"]
        )

    def test_a_wait_leads_to_its_stacks_and_those_of_its_wakers(self):
        self.open_output("report", server())
        shown = self.do("use", "#wait-rows tr")
        self.assertEqual((shown.wait, shown.drawn[3]), ("lock in update", "update"))
        self.assertEqual(shown.waits[2][2], "25.00% woken by log in flush (app.c:50)")
        self.assertEqual(
            self.do("hover", 0.5, 3).tooltip["Woken by"],
            "writer in commit (app.c:40), 75.00%\nlog in flush (app.c:50), 25.00%",
        )
        self.do("use", "#wait-rows tr:nth-child(2)")
        shown = self.do("reload")
        self.assertEqual(
            shown.drawn[:7], ["all", "log", "writer", "loop", "loop", "flush", "commit"]
        )
        self.assertEqual(self.do("hover", 0.9, 3).tooltip["Time"], "1.50 s (75.00%)")

    def test_running_against_each_kind_of_waiting(self):
        shown = self.open_output("report", server())
        self.assertEqual(
            shown.states[1:],
            [
                "All but idle · 33.33%",
                "Waiting, not idle · 25.00%",
                "Running · 8.33%",
                "Lock · 16.67%",
                "Pipe · 5.00%",
                "Sleep · 3.33%",
                "Idle · 66.67%",
            ],
        )
        self.assertEqual(
            self.do("choose", "#only", "running").drawn, ["all", "app", "main", "compute"]
        )
        self.assertEqual([bar > 0 for bar in self.do("bars", [0.1, 0.3, 0.9]).bars], [1, 0, 0])
        self.do("choose", "#only", "busy")
        tooltip = self.do("hover", 0.5, 2).tooltip
        self.assertEqual(
            (tooltip["Running"], tooltip["Lock"]), ("25.00% of it, 1.00 s", "50.00% of it, 2.00 s")
        )
        # The strip is at the foot of the box.
        strip = [self.colour_at(x, 1.35) for x in (0.02, 0.23, 0.27, 0.73, 0.8, 0.95)]
        self.assertEqual([strip.index(colour) for colour in strip], [0, 0, 2, 2, 4, 5])

    def test_source_has_the_samples_of_each_line(self):
        source = numbered_source()
        stacks = (
            Trace("main@5;f@100", (1,) * 6),
            Trace("main@5;f@120;f@120;g", (1,) * 3),
            Trace("main@6"),
        )
        recording = recording_of(*stacks)
        shown = self.do("open", str(page_beside(source, recording)), {})
        self.assertEqual(shown.holds_source, "Holds excerpts of source code")
        shown = self.press("s")
        self.assertEqual(shown.source_name, "f")
        self.assertEqual([int(row[2]) for row in shown.source], [*range(97, 104), *range(117, 124)])
        self.assertEqual(
            shown.source[3], ["60.00%", "60.00%", "100", "line_100(); // </script><b>&amp;"]
        )
        self.assertEqual(shown.source[10][:3], ["", "30.00%", "120"])
        self.assertEqual(self.do("click", 0.5, 2).source[3][:3], ["", "90.00%", "5"])

        shown = self.do(
            "open", str(page_beside(source, recording, "--no-source")), {"fragment": "panel=source"}
        )
        self.assertEqual(shown.source, [["60.00%", "60.00%", "100", ""], ["", "30.00%", "120", ""]])
        self.assertEqual(
            (shown.holds_source, shown.source_remark),
            (None, "This page was written without source."),
        )

    def test_a_changed_file_is_said_to_have_changed(self):
        source = numbered_source(50)
        page = page_beside(source, recording_of(Trace("main@5;f@100")))
        shown = self.do("open", str(page), {"fragment": "panel=source"})
        self.assertRegex(shown.source_remark, "^app.c has changed")

    def test_all_text_has_enough_contrast(self):
        source = numbered_source(50)
        waits = page_beside(source, server(), "--exclude-tid", "9")
        diff = scratch() / "diff.html"
        unspool("diff", *two_runs(), "-o", diff)
        # A box's shade depends on its name, so each kind has many.
        flags = ["", "i", "k", "j", "ji", "s", "si", "p", "r", "u"]
        rows = (";".join(f"{kind}{i}|||{kind}" for kind in flags) for i in range(16))
        kinds = write_page("".join(f"[incomplete: x];{row} 1\n" for row in rows))
        tours = {
            kinds: [
                ("search", "j1"),
                ("click", 0.5, 4),
                ("press", "f"),
                ("use", "#rows tr"),
                ("press", "?"),
            ],
            waits: [
                ("use", "#wait-rows tr"),
                ("hover", 0.5, 2),
                ("press", "s"),
                ("address", "regex=1&search=("),
            ],
            diff: [("use", "#rows tr"), ("use", "#rows tr:nth-child(3)")],
        }
        for scheme, (page, actions) in itertools.product(("light", "dark"), tours.items()):
            for action in [("open", str(page), {"scheme": scheme}), *actions]:
                self.do(*action)
                texts = self.do("texts").texts
                self.assertLessEqual({"Unspool", "all"}, {text for text, *_ in texts})
                is_dark = luminance(blend(texts[0][2])) < 0.5
                self.assertEqual(is_dark, scheme == "dark")
                ratios = {(text, round(contrast(*colours), 2)) for text, *colours in texts}
                with self.subTest(scheme=scheme, page=page.name, action=action):
                    self.assertEqual({each for each in ratios if each[1] < LEAST_CONTRAST}, set())


class InFirefox(Views):
    browser = "firefox-esr"


class Excerpts(unittest.TestCase):
    def lines_in(self, source, recording, *options):
        text = page_beside(source, recording, *options).read_text()
        return [int(number) for number in re.findall(r"line_(\d+)\(", text)]

    def test_only_lines_near_selected_samples_are_in_the_page(self):
        source = numbered_source()
        recording = recording_of(Trace("main@2;f@100"), Trace("g@199", tid=8))
        self.assertEqual(
            self.lines_in(source, recording), [*range(1, 6), *range(97, 104), *range(196, 201)]
        )
        self.assertEqual(self.lines_in(source, recording, "--tid", "8"), [*range(196, 201)])
        self.assertEqual(self.lines_in(source, recording, "--no-source"), [])

    def test_the_hottest_lines_come_first_within_a_limit(self):
        source = numbered_source(5000)
        traces = [Trace(f"f@{line}", (1 + (line == 4996),)) for line in range(1, 5000, 5)]
        lines = self.lines_in(source, recording_of(*traces))
        self.assertIn(4996, lines)
        self.assertLess(len(lines) * len("line_1000(); // </script><b>&amp;"), 64 * 1024)

    def test_a_link_to_what_is_not_source_stays_out(self):
        source = scratch() / "app.c"
        source.symlink_to(write("id_rsa", b"line_1(secret)\n"))
        self.assertEqual(self.lines_in(source, recording_of(Trace("main@1"))), [])
