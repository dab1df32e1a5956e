"""
A runtime and two types of value that only tests/extension/ knows. That build records them, and the
ordinary one, which has never heard of them, must show them in every output.
"""

import functools
import json
import unittest
from pathlib import Path

from consumers import otlp_profiles, pprof, protoc_decode
from pages import PageTest
from parked import ready, wait_until
from receiver import Receiver
from recording_builder import recording_bytes, string_table, table
from support import BUILD, build, full_only, json_lines, once, report, run, scratch, unspool, write

EXTENDED = BUILD / "tests/extension/unspool"
BYTES, CALLS = 1_234_567, 13
STORY = [("a_time", 15), ("upon", 14), ("once", 3)]
FOLDED = "main;toy_evaluate;once;toy_evaluate;upon;toy_evaluate;a_time;finish"
LABELS = {"device": "null", '<b>"é': "\033[2J"}


def on_toy(verb, *options):
    with ready(build("toy.c", "-O1")) as toy:
        wait_until(lambda: Path(f"/proc/{toy.pid}/syscall").read_text().startswith("0 "))
        return run(EXTENDED, verb, *options, "-p", toy.pid).stdout


@functools.cache
def recording():
    path = scratch() / "toy.usp"
    on_toy("record", "--engine", "io", "-d", 0.1, "-o", path)
    return path


def output(form, *options):
    path = scratch() / "output"
    unspool("report", recording(), "-f", form, "-o", path, *options)
    return path


def story_of(sample):
    return [(each["function"], each["line"]) for each in sample["frames"] if each["kind"] == "toy"]


class Outputs(unittest.TestCase):
    def test_jsonl(self):
        samples = report(recording())
        values = {sample["event"]: sample["period"] for sample in samples}
        self.assertEqual(values, {"written": BYTES, "writes": CALLS})
        for sample in samples:
            self.assertEqual((story_of(sample), sample["labels"]), (STORY, LABELS))
            self.assertGreaterEqual(sample["duration_ns"], 10**8)

    def test_text(self):
        text = output("text").read_text()
        self.assertIn("Event written: 1.23 MB written\n", text)
        self.assertIn("Event writes: 13 made\n", text)
        self.assertRegex(text, r"100\.0% +1\.23 MB +story\.toy +upon\n")

    def test_folded(self):
        for event, amount in ("written", BYTES), ("writes", CALLS):
            text = output("folded", "--event", event).read_text()
            self.assertRegex(text, rf"^toy;.*;{FOLDED};\S+ {amount}\n$")

    def test_pprof(self):
        raw = pprof(output("pprof"), "-raw")
        self.assertIn("samples/count write_space/bytes write_calls/count", raw)
        self.assertRegex(raw, rf" {BYTES} +{CALLS}: ")
        self.assertIn("device:[null]", raw)
        self.assertIn("upon story.toy:14", raw)
        self.assertNotIn("\033", raw)

    def test_otlp(self):
        body = output("otlp").read_bytes()
        profiles = {profile["measure"]: profile for profile in otlp_profiles(body)}
        expected = {("write_space", "bytes"): BYTES, ("write_calls", "count"): CALLS}
        self.assertEqual({key: each["stacks"].total() for key, each in profiles.items()}, expected)
        for profile in profiles.values():
            self.assertIn(FOLDED, *profile["stacks"])
            self.assertIn(("device", "null"), profile["attributes"])
        self.assertIn('string_value: "toyvm"', protoc_decode(body))

    def test_firefox(self):
        profile = json.loads(output("firefox", "--event", "written").read_text())
        (thread,) = profile["threads"]
        self.assertEqual(thread["samples"]["weightType"], "bytes")
        self.assertEqual(sum(thread["samples"]["weight"]), BYTES)  # a span is cut into slices
        frames, names = thread["frameTable"], thread["funcTable"]["name"]
        categories = {
            thread["stringArray"][names[function]]: profile["meta"]["categories"][category]
            for function, category in zip(frames["func"], frames["category"], strict=True)
        }
        self.assertEqual(categories["main"]["name"], "Native")
        self.assertEqual(
            (categories["upon"]["name"], categories["upon"]["color"]), ("Toy <Script>", "purple")
        )

    def test_a_recording_that_is_written_again(self):
        self.assertEqual(report(output("usp")), report(recording()))
        for form in "text", "firefox":
            again = unspool("report", output("usp"), "-f", form).stdout
            self.assertEqual(again, output(form).read_text())

    def test_the_filters_of_frames(self):
        hidden = output("folded", "--event", "writes", "--hide-interpreter").read_text()
        self.assertRegex(hidden, r";once;upon;a_time;\S+ 13\n$")
        self.assertEqual(story_of(report(recording(), "--no-symbols")[0]), [])

    def test_stack(self):
        self.assertEqual(story_of(*json_lines(on_toy("stack", "-f", "jsonl"))), STORY)
        self.assertIn("upon at story.toy:14", on_toy("stack"))

    def test_the_agent(self):
        with Receiver().listen() as otlp:
            on_toy("agent", "--engine", "io", "-d", 0.1, "--otlp", otlp.url, "--spool", scratch())
        got = {profile["measure"]: profile["stacks"].total() for profile in otlp.profiles}
        self.assertEqual(got, {("write_space", "bytes"): BYTES, ("write_calls", "count"): CALLS})


@full_only
@once
class Page(PageTest):
    def test_html(self):
        shown = self.open_output("report", recording(), "--event", "written")
        self.assertEqual(shown.zoom, "1.23 MB written")
        tooltips = [self.do("hover", 0.5, depth).tooltip for depth in range(1, 13)]
        (depth,) = (depth for depth, tooltip in enumerate(tooltips, 1) if tooltip["Name"] == "upon")
        tooltip = tooltips[depth - 1]
        self.assertEqual(
            (tooltip["Kind"], tooltip["Written"]), ("Toy <Script>", "1.23 MB (100.00%)")
        )
        red, green, blue = self.colour_at(0.99, depth)[:3]
        self.assertTrue(blue > red > green)


class Kinds(unittest.TestCase):
    """Recordings that are made from docs/recording-format.md."""

    def kinds_shown(self, numbers, described=()):
        """Of one stack that has a frame of each number, innermost first."""
        strings = ["", "f", *(f"k{number}" for number in described)]
        tables = [
            string_table(strings),
            table(2, [(0,)]),
            table(3, [(1,)] * len(numbers)),
            table(11, [(each, 2 + i) for i, each in enumerate(described)]) if described else b"",
            table(4, [(0, number, 0x1000, 0, 0, 1) for number in numbers]),
            table(5, [(index,) for index in range(len(numbers))]),
            table(6, [(1, index) for index in reversed(range(len(numbers)))]),
            table(7, [(1, 1, 0, 0, len(numbers))]),
            table(8, [(1, 0, 1)]),
        ]
        (sample,) = report(write("kinds.usp", recording_bytes(b"".join(tables))))
        return [frame["kind"] for frame in sample["frames"]]

    def test_a_number_with_no_description_is_not_damage(self):
        self.assertEqual(self.kinds_shown([4, 9, 2**40]), ["python", "unknown", "unknown"])

    def test_kinds_past_the_limit_keep_their_frames(self):
        numbers = range(100, 170)
        expected = [f"k{number}" for number in numbers[:57]] + ["unknown"] * 13
        self.assertEqual(self.kinds_shown(numbers, numbers), expected)

    def test_a_text_past_its_limit_is_refused(self):
        for text, row in (
            ("x" * 256, table(13, [(1, 1, 1)])),
            ("x" * 256, table(11, [(7, 1)])),
            ("\1" * 64, table(11, [(7, 1)])),
        ):
            path = write("long.usp", recording_bytes(string_table(["", text]) + row))
            self.assertIn("corrupt", unspool("report", path, status=2).stderr)
            write_again = recording_bytes(string_table(["", text[1:]]) + row)
            unspool("report", write("short.usp", write_again), "-o", path)
            unspool("report", path)
