"""The HTML flame graph in a real browser, on trees that are known by construction."""

from urllib.parse import quote

from pages import PageTest
from recording_builder import Trace, recording_of
from support import BUILD, full_only, once, run, scratch, write
from test_outputs import NAME, uneven_profile
from test_sample_attributes import waits

# 100 samples, out of order. tests/tools/flame_page.c describes the format. Sorted by name:
#   depth 2   [incomplete] 0-10   main 10-100
#   depth 3   lost 0-10           eval 10-50      parse 50-80      write 80-100
#   depth 4                       eval 10-40      push_back 50-70  sys_write 80-95
#   depth 5                       operator() 10-20
STACKS = """\
app|||c;main;write;sys_write|[kernel]||k 15
app|||c;main;parse|/bin/app|parse.cc;std::vector<int>::push_back|/bin/app|vector|i 20
app|||c;main;eval;eval;Less::operator() 10
app|||c;main;write 5
app|||c;[incomplete: no unwind information];lost 10
app|||c;main;eval;eval 20
app|||c;main;parse|/bin/app|parse.cc 10
app|||c;main;eval 10
"""


def busy(stack, first, end, **rest):
    """A sample every 100 ms, between two seconds."""
    times = range((10 * first + 1) * 10**8, (10 * end + 1) * 10**8, 10**8)
    return Trace(stack, (1,) * len(times), times=tuple(times), **rest)


def ten_seconds():
    """160 samples, which are not in order of time."""
    return recording_of(
        busy("main;finish", 7, 10),
        busy("main;load", 0, 3),
        busy("main;work", 3, 7),
        busy("loop;work", 2, 6, tid=8, comm="<b>helper"),
        busy("main;other", 8, 10, pid=9, tid=9, comm="child"),
    )


def write_page(stacks, title="app", summary=""):
    page = scratch() / "flame.html"
    tool = BUILD / "tests" / "tools" / "flame_page"
    page.write_bytes(run(tool, title, summary, input=stacks.encode(), text=False).stdout)
    return page


@full_only
@once
class ViewerTest(PageTest):
    def open(self, stacks=STACKS, title="app", summary="", **options):
        return self.do("open", str(write_page(stacks, title, summary)), options)

    def test_header(self):
        shown = self.open(title="app --fast", summary="100 samples\n90% complete\n")
        self.assertEqual(shown.title, "app --fast")
        self.assertEqual(shown.summary, "100 samples\n90% complete")
        self.assertEqual(shown.zoom, "100 samples")
        self.assertIsNone(shown.empty)

    def test_siblings_are_sorted_and_as_wide_as_their_samples(self):
        self.open()
        names = [self.name_at(x, 3) for x in (0.09, 0.11, 0.49, 0.51, 0.79, 0.81)]
        self.assertEqual(names, ["lost", "eval", "eval", "parse", "parse", "write"])

    def test_widths_and_shares_go_by_period(self):
        self.assertEqual(self.open_output("report", uneven_profile()).zoom, "30 ns, 4 samples")
        tooltip = self.do("hover", 0.09, 4).tooltip
        self.assertEqual((tooltip["Time"], tooltip["Samples"]), ("3 ns (10.00%)", "3"))
        self.assertIsNone(self.name_at(0.11, 4))
        self.assertEqual(self.do("hover", 0.5, 3).tooltip["Self"], "27 ns (90.00%)")
        shown = self.do("search", NAME["leaf"])
        self.assertEqual(shown.matches, "Matched 10.00% (3 ns, 3 samples)")

    def test_off_cpu_shows_times(self):
        self.assertEqual(self.open_output("report", waits()).zoom, "2.00 s blocked")
        tooltip = self.do("hover", 0.24, 3).tooltip
        self.assertEqual((tooltip["Name"], tooltip["Blocked"]), ("read", "500 ms (25.00%)"))
        self.assertNotIn("Samples", tooltip)
        self.assertEqual(self.do("hover", 0.5, 2).tooltip["Self"], "1.60 µs (<0.01%)")
        self.assertEqual(self.do("search", "sleep").matches, "Matched 75.00% (1.50 s blocked)")
        self.assertEqual(self.do("click", 0.26, 3).zoom, "75.00% (1.50 s blocked) in sleep")

    def test_tooltip(self):
        self.open()
        self.assertEqual(
            self.do("hover", 0.6, 3).tooltip,
            {
                "Name": "parse",
                "Samples": "30 (30.00%)",
                "Self": "10 (10.00%)",
                "Kind": "native",
                "Module": "/bin/app",
                "File": "parse.cc",
            },
        )
        self.assertEqual(self.do("hover", 0.6, 4).tooltip["Kind"], "native, inlined")
        self.assertEqual(self.do("hover", 0.9, 4).tooltip["Kind"], "kernel")
        self.assertIsNone(self.do("hover", 0.75, 4).tooltip)

    def test_zoom_keeps_callers_and_resets(self):
        whole = self.open()
        for reset in (("use", "#reset"), ("press", "Escape"), ("click", 0.5, 0)):
            with self.subTest(reset):
                shown = self.do("click", 0.6, 3)
                self.assertEqual(shown.zoom, "30.00% (30 samples) in parse")
                self.assertEqual(
                    shown.drawn, ["all", "app", "main", "parse", "std::vector<int>::push_back"]
                )
                self.assertEqual(self.name_at(0.01, 2), "main")
                self.assertEqual(self.name_at(0.65, 4), "std::vector<int>::push_back")
                self.assertIsNone(self.name_at(0.68, 4))
                shown = self.do(*reset)
                self.assertEqual((shown.zoom, shown.drawn), (whole.zoom, whole.drawn))

    def test_search_counts_each_sample_once(self):
        self.open()
        for query, expected in {
            "eval": "Matched 40.00% (40 samples)",
            "WRITE": "Matched 20.00% (20 samples)",
            "operator()": "Matched 10.00% (10 samples)",
            "vector<int>": "Matched 20.00% (20 samples)",
            "[incomplete": "Matched 10.00% (10 samples)",
            "all": "No matches",
            "app": "No matches",
            "parse.cc": "Matched 30.00% (30 samples)",
            "/bin/": "Matched 30.00% (30 samples)",
            "file:vector": "Matched 20.00% (20 samples)",
            "file:eval": "No matches",
            "e.al": "No matches",
            "": "",
        }.items():
            with self.subTest(query):
                self.assertEqual(self.do("search", query).matches, expected)

    def test_search_by_regular_expression(self):
        self.open()
        self.assertEqual(self.do("search", "^(eval|sys_.*)$").matches, "No matches")
        self.assertEqual(self.do("use", ".search label").matches, "Matched 55.00% (55 samples)")
        self.assertEqual(self.do("search", "(").matches, "Invalid regular expression")

    def test_search_by_keyboard_highlights(self):
        self.open()
        self.do("click", 0.5, 2)
        places = [(0.3, 3), (0.7, 3), (0.99, 3)]
        before = [self.colour_at(*place) for place in places]
        self.do("press", "/")
        self.assertEqual(self.do("type", "parse").query, "parse")
        self.assertNotEqual(self.colour_at(*places[1]), before[1])
        self.assertEqual([self.colour_at(*place)[3] == 255 for place in places], [0, 1, 0])

        shown = self.do("press", "Escape")
        self.assertEqual((shown.query, shown.matches), ("", ""))
        self.assertEqual(shown.zoom, "90.00% (90 samples) in main")
        self.assertEqual([self.colour_at(*place) for place in places], before)

    def test_colours_follow_kind_and_scheme(self):
        self.open("f;f|||i;f|||k;f|||c;[incomplete: f] 1\n")
        light = {self.colour_at(0.9, depth) for depth in range(1, 6)}
        self.do("scheme", "dark")
        dark = {self.colour_at(0.9, depth) for depth in range(1, 6)}
        self.assertEqual(len(light | dark), 10)

    def test_hostile_names_stay_text(self):
        elements = self.open().elements
        markup = "</script><script>throw 1</script><img src=x><!-- <script>"
        for name, expected in {
            markup.encode(): markup,
            b"\"'\\ &amp; @PROFILE@ %s": "\"'\\ &amp; @PROFILE@ %s",
            b"a\nb\x1b[31m": r"a\x0ab\x1b[31m",
            b"\xff\xc3</script>": r"\xff\xc3</script>",
            "naïve 名前\u202e".encode(): r"naïve 名前\u202e",
        }.items():
            with self.subTest(name):
                field = quote(name)
                self.open(
                    f"{field}|{field}|{field} 1\n", title=name.decode(errors="surrogateescape")
                )
                shown = self.do("hover", 0.5, 1)
                texts = [shown.tooltip[fact] for fact in ("Name", "Module", "File")]
                self.assertEqual([*texts, shown.title, shown.drawn[1]], [expected] * 5)
                self.assertEqual(shown.elements, elements)
        shown = self.open(summary=f"{markup}\n\udcff\n")
        self.assertEqual(shown.summary, f"{markup}\n\\xff")

    def test_long_names_keep_the_function(self):
        long = "Long" * 60
        forms = {
            f"ns::Map<int>::find({long}) const": "ns::Map<int>::find(…) const",
            f"ns::Map<Pair<{long}>, int>::operator<<(int)": "ns::Map<…>::operator<<(…)",
            f"{long}::Less::operator()(int) const": "Less::operator()",
        }
        shown = self.open(
            ";".join([*forms, f"(anonymous namespace)::{long}::run()", long]) + " 1\n"
        )
        self.assertEqual(shown.drawn[1:-2], list(forms.values()))
        self.assertRegex(shown.drawn[-2], r"^LongLong\w+…::run$")
        self.assertRegex(shown.drawn[-1], r"^LongLong\w+…$")

    def test_long_java_names_lose_their_package_first(self):
        self.open(f"org.{'long.' * 60}util.HashMap.get|||j 1\n")
        shown = self.press("f")
        for name in shown.drawn[1], shown.table[0][3]:
            self.assertRegex(name, r"^(long\.)+util\.HashMap\.get$")

    def test_canvas_follows_window_and_pixel_ratio(self):
        width, height = self.open().canvas
        self.assertEqual(self.do("resize", 1200, 800).canvas, [width + 200, height + 100])
        self.assertEqual(self.do("resize", 1000, 700).canvas, [width, height])
        self.assertEqual(self.open(deviceScaleFactor=2).canvas[0], 2 * width)
        self.assertEqual(self.name_at(0.6, 3), "parse")

    def test_deep_stacks_open_at_their_first_branch(self):
        trunk = ";".join(f"f{depth}" for depth in range(1, 4000))
        shown = self.open(f"{trunk};left 1\n{trunk};right 3\n")
        self.assertLess(shown.canvas[1], 700)
        self.assertEqual(shown.drawn[-3:], ["f3999", "left", "right"])
        self.assertEqual(self.do("click", 0.1, 4000).zoom, "25.00% (1 sample) in left")
        self.assertEqual(self.do("scroll", 2000).drawn[0], "f2000")
        self.assertEqual(self.name_at(0.5, 2003), "f2003")

    def test_a_million_calls(self):
        tail = ";".join(f"t{depth}" for depth in range(9))
        stacks = (f"a{i // 1000:02};b{i % 1000:03};{tail} 1\n" for i in range(100_000))
        self.assertEqual(self.open("".join(stacks)).zoom, "100,000 samples")
        self.assertIsNone(self.name_at(0.505, 2))
        self.assertEqual(self.do("search", "b12").matches, "Matched 1.00% (1,000 samples)")
        self.do("resize", 1200, 700)
        self.assertEqual(self.do("click", 0.505, 1).zoom, "1.00% (1,000 samples) in a50")
        self.assertEqual(self.name_at(0.5, 11), "t8")

    def test_empty_profile_says_so(self):
        shown = self.open("")
        self.assertEqual(shown.empty, "This profile has no samples.")
        self.assertEqual(shown.drawn, [])

    def test_steps_through_matches_widest_first(self):
        self.open()
        self.do("search", "write")
        self.assertEqual(self.press("Enter").position, "1 of 1")
        self.do("search", "s")  # push_back is within parse, so it is no stop
        for action, position, zoom in [
            (("press", "Enter"), "1 of 4", "30.00% (30 samples) in parse"),
            (("use", "#next"), "2 of 4", "15.00% (15 samples) in sys_write"),
            (("press", "n"), "3 of 4", "10.00% (10 samples) in lost"),
            (("press", "n"), "4 of 4", "10.00% (10 samples) in Less::operator()"),
            (("press", "n"), "1 of 4", "30.00% (30 samples) in parse"),
            (("press", "N"), "4 of 4", "10.00% (10 samples) in Less::operator()"),
            (("use", "#previous"), "3 of 4", "10.00% (10 samples) in lost"),
        ]:
            shown = self.do(*action)
            self.assertEqual((shown.position, shown.zoom), (position, zoom))

    def test_flame_view_has_the_root_at_the_bottom_and_keeps_the_zoom(self):
        self.open()
        self.do("click", 0.6, 3)
        self.assertEqual(self.press("2").zoom, "30.00% (30 samples) in parse")
        self.assertEqual([self.name_at(0.5, row) for row in (-1, -4, 0)], ["all", "parse", None])
        self.assertEqual([self.colour_at(0.9, row)[3] > 0 for row in (-4, -5, 0)], [1, 0, 0])

    def test_flame_view_scrolls_from_the_bottom(self):
        trunk = ";".join(f"f{depth}" for depth in range(1, 200))
        self.open(f"{trunk};left 1\n{trunk};right 3\n")
        drawn = self.press("2").drawn
        self.assertEqual(drawn[-3:], ["f199", "left", "right"])
        self.assertEqual(self.do("resize", 1000, 600).drawn[0], drawn[0])
        self.assertEqual(self.do("scroll", 1000).drawn[:2], ["all", "f1"])

    def test_reversed_view_starts_at_the_hottest_function(self):
        self.open()
        self.press("3")
        tooltip = self.do("hover", 0.29, 1).tooltip
        self.assertEqual((tooltip["Name"], tooltip["Samples"]), ("eval", "30 (30.00%)"))
        self.assertEqual(self.name_at(0.31, 1), "std::vector<int>::push_back")
        self.assertEqual([self.name_at(x, 2) for x in (0.19, 0.21)], ["eval", "main"])
        self.do("search", "lost")
        reason = "[incomplete: no unwind information]"
        self.assertEqual(self.press("Enter").drawn, ["all", "lost", reason, "app"])

    def test_reversed_view_keeps_events_apart(self):
        stacks = Trace("main@1;f@2", (1,) * 3), Trace("main@1;f@3", event="faults")
        self.open_output("report", recording_of(*stacks))
        self.press("3")
        names = [self.name_at(0.9, depth) for depth in range(1, 5)]
        self.assertEqual(names, ["faults", "f", "main", "app"])
        self.assertEqual([self.do("hover", x, 2).tooltip["Line"] for x in (0.7, 0.8)], ["2", "3"])

    def test_reversed_view_says_when_it_cuts_stacks(self):
        trunk = ";".join(f"f{depth}" for depth in range(3999))
        self.open("".join(f"{trunk};g{i} 1\n" for i in range(2001)))
        self.assertEqual(self.press("3").zoom, "2,001 samples; only the innermost 500 frames")
        self.do("search", "g2000")
        self.assertEqual(self.press("Enter").zoom, "0.05% (1 sample) in g2000")
        self.assertIn("f0", self.do("scroll", 4000).drawn)

    def test_tooltip_has_the_hottest_lines(self):
        stacks = Trace("main@5;f@20"), Trace("main@9;f@20", (1, 1)), Trace("main@9", tid=8)
        self.open_output("report", recording_of(*stacks))
        tooltip = self.do("hover", 0.5, 2).tooltip
        self.assertEqual((tooltip["File"], tooltip["Lines"]), ("app.c", "9 (75.00%), 5 (25.00%)"))
        tooltip = self.do("hover", 0.1, 3).tooltip
        self.assertEqual((tooltip["Samples"], tooltip["Line"]), ("3 (75.00%)", "20"))
        self.press("3")
        self.assertEqual(self.do("hover", 0.1, 2).tooltip["Lines"], "9 (66.67%), 5 (33.33%)")

    def test_timeline_selects_a_range(self):
        self.open_output("report", ten_seconds())
        self.do("search", "work")
        shown = self.do("drag", 0.7, 0.298)
        self.assertRegex(shown.range, r"^2\.9\d* s – 6\.9\d* s$")
        self.assertEqual(
            (shown.zoom, shown.matches), ("70 samples", "Matched 100.00% (70 samples)")
        )
        self.assertNotIn("load", shown.drawn)
        shown = self.do("use", "#range")
        self.assertEqual((shown.zoom, shown.range), ("160 samples", None))

    def test_timeline_weighs_each_sample_by_its_own_period(self):
        wait = Trace("main;read", (10**6, 3 * 10**6), "off-cpu", times=(1, 10**9))
        self.open_output("report", recording_of(wait))
        self.assertEqual(self.do("drag", 0.5, 1.01).zoom, "3.00 ms blocked")
        self.assertEqual(self.do("drag", 0.2, 0.8).unselected, "No samples are in this selection.")
        self.assertEqual(self.do("drag", 0.5, 0.5).zoom, "4.00 ms blocked")

    def test_timeline_by_keyboard(self):
        self.open_output("report", ten_seconds())
        self.assertEqual(self.press("t", "ArrowRight").range, "0 s – 0.5 s")
        shown = self.press("Shift+ArrowRight", "ArrowRight")
        self.assertEqual((shown.range, shown.zoom), ("0.5 s – 1.5 s", "10 samples"))
        self.assertEqual(self.press("Escape").zoom, "160 samples")

    def test_filters_by_process_and_thread(self):
        shown = self.open_output("report", ten_seconds())
        self.assertTrue(shown.has_timeline)
        self.assertEqual(shown.processes[1:], ["app (7) · 87.50%", "child (9) · 12.50%"])
        shown = self.do("choose", "#process", "7")
        self.assertEqual(shown.zoom, "140 samples")
        self.assertEqual(shown.threads[1:], ["app (7) · 62.50%", "<b>helper (8) · 25.00%"])
        shown = self.do("choose", "#thread", "8")
        self.assertEqual(shown.drawn, ["all", "<b>helper", "loop", "work"])
        self.assertEqual(self.do("drag", 0.298, 0.7).zoom, "30 samples")
        self.do("use", "#range")
        self.do("click", 0.5, 3)
        self.assertEqual(self.do("choose", "#process", "9").zoom, "20 samples")

    def test_page_has_only_what_the_filters_of_report_left(self):
        shown = self.open_output("report", ten_seconds(), "--tid", "8,9", "--from", "4")
        self.assertEqual(shown.threads[1:], ["<b>helper (8) · 50.00%", "child (9) · 50.00%"])
        self.assertEqual(self.do("drag", 0.5, 1.01).drawn, ["all", "child", "main", "other"])

    def test_folded_stacks_have_no_timeline_and_no_menus(self):
        shown = self.open_output("report", write("in.folded", b"main;f 3\n"))
        self.assertEqual(shown.drawn, ["all", "main", "f"])
        self.assertEqual((shown.has_timeline, shown.processes, shown.threads), (False, None, None))

    def test_table_sorts_and_counts_recursion_once(self):
        self.open()
        table = self.press("f").table
        self.assertEqual(table[0], ["30.00%", "30", "40.00%", "eval", ""])
        self.assertIn(["10.00%", "10", "30.00%", "parse", "app"], table)
        self.assertEqual(len(table), 8)
        self.assertEqual(self.press("3").table, table)
        for column, first in (2, "90.00%"), (2, "10.00%"), (3, "Less::operator()"), (3, "write"):
            rows = self.do("use", f"th:nth-child({column + 1}) button").table
            self.assertEqual(rows[0][column], first)
        self.assertEqual(
            [row[3] for row in self.do("search", "write").table], ["write", "sys_write"]
        )

    def test_table_joins_inlined_calls_and_marks_a_function(self):
        self.open("main;f|||i 1\nmain;g;f 2\nmain;ff 1\n")
        self.assertEqual(self.press("f").table[0], ["75.00%", "3", "75.00%", "f", ""])
        self.assertEqual(self.press("Enter").matches, "Matched 75.00% (3 samples)")
        self.assertEqual(self.press("ArrowDown", "Enter").matches, "Matched 25.00% (1 sample)")
        self.assertEqual(self.press("Escape").matches, "")

    def test_graph_by_keyboard(self):
        self.open()
        down = ["ArrowDown"] * 3
        self.assertEqual(self.press(*down).tooltip["Name"], "eval")
        self.assertEqual(self.press("ArrowRight").tooltip["Name"], "parse")
        self.assertEqual(self.press("Enter").zoom, "30.00% (30 samples) in parse")
        self.assertEqual(self.press("Backspace").zoom, "90.00% (90 samples) in main")
        self.assertEqual(self.press("2", "ArrowDown").tooltip["Name"], "app")
        self.assertTrue(self.press("?").has_help)
        shown = self.press("Escape")
        self.assertEqual((shown.has_help, shown.zoom), (False, "90.00% (90 samples) in main"))


class InFirefox(ViewerTest):
    browser = "firefox-esr"
    # Firefox lets no driver change the colour scheme of an open page.
    test_colours_follow_kind_and_scheme = None
