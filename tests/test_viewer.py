"""The HTML flame graph in a real browser, on trees that are known by construction.

A place in the graph is a fraction of its width and a depth, where the root has depth 0.
"""

import contextlib
import json
import shutil
import subprocess
import unittest
from types import SimpleNamespace
from urllib.parse import quote

from support import BUILD, ROOT, full_only, need, run, scratch, unspool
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


def write_page(stacks, title="app", summary=""):
    page = scratch() / "flame.html"
    tool = BUILD / "tests" / "tools" / "flame_page"
    page.write_bytes(run(tool, title, summary, input=stacks.encode(), text=False).stdout)
    return page


@full_only
class ViewerTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        need("node", "chromium")
        if not (ROOT / "node_modules" / "playwright-core").is_dir():
            raise unittest.SkipTest("playwright-core is not installed: run npm ci")
        command = ["node", ROOT / "tests" / "browser" / "drive.js", shutil.which("chromium")]
        cls.driver = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )

    @classmethod
    def tearDownClass(cls):
        with contextlib.suppress(BrokenPipeError):
            cls.driver.communicate(timeout=60)

    def do(self, *action):
        """Does an action of drive.js, which must cause no error and no request."""
        print(json.dumps(action), file=self.driver.stdin, flush=True)
        reply = self.driver.stdout.readline()
        self.assertTrue(reply, "drive.js ended")
        shown = SimpleNamespace(**json.loads(reply))
        self.assertEqual(shown.problems, [])
        return shown

    def open(self, stacks=STACKS, title="app", summary="", **options):
        return self.do("open", str(write_page(stacks, title, summary)), options)

    def name_at(self, fraction, depth):
        tooltip = self.do("hover", fraction, depth).tooltip
        return tooltip and tooltip["Name"]

    def colour_at(self, fraction, depth):
        return tuple(self.do("colour", fraction, depth).colour)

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
        page = scratch() / "flame.html"
        unspool("report", uneven_profile(), "-o", page)
        self.assertEqual(self.do("open", str(page), {}).zoom, "4 samples")
        self.assertEqual(self.do("hover", 0.09, 4).tooltip["Samples"], "3 (10.00%)")
        self.assertIsNone(self.name_at(0.11, 4))
        self.assertEqual(self.do("hover", 0.5, 3).tooltip["Self"], "1 (90.00%)")
        self.assertEqual(self.do("search", NAME["leaf"]).matches, "Matched 10.00% (3 samples)")

    def test_off_cpu_shows_times(self):
        page = scratch() / "flame.html"
        unspool("report", waits(), "-o", page)
        self.assertEqual(self.do("open", str(page), {}).zoom, "2.00 s blocked")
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
