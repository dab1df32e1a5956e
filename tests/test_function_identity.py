"""A function is its name and its file: namesakes stay apart, and one function stays whole."""

import re
import unittest

import annotations
from recording_builder import recording_bytes, string_table, table
from support import PROGRAMS, full_only, functions, report, run, scratch, unspool, write


def recording(*places, module="/bin/app"):
    """One sample at each place, which is (the function's start, its calls, innermost first).

    A call is "name file:line", or a bare name.
    """
    strings, lines, locations = {"": 0, module: 1}, [], []
    for index, (start, *calls) in enumerate(places):
        for call in calls:
            name, file, line = re.fullmatch(r"(\S+)(?: (.*):(\d+))?", call).groups("")
            name, file = (strings.setdefault(text, len(strings)) for text in (name, file))
            lines.append((name, file, int(line or 0)))
        locations.append((0, 0, start + index + 1, index + 1, 0, len(calls)))
    each = range(len(places))
    tables = [
        string_table(strings),
        table(2, [(1,)]),
        table(3, lines),
        table(4, locations),
        table(5, [(i,) for i in each]),
        table(6, [(i + 1, i) for i in each]),
        table(7, [(7, 7, 0, 0, i + 1) for i in each]),
        table(8, [(1, i) for i in each]),
    ]
    return write("made.usp", recording_bytes(b"".join(tables)))


def self_samples(*paths):
    text = unspool("report", *paths, "--limit", "all").stdout.split("\n\n")[-2]
    rows = re.findall(r"(?m)% +(\d+)(?: +[\d.]+ [mu]?s)?  \S+ +(.*)", text)
    return {title: int(count) for count, title in rows}


A, B, C = 0x1000, 0x2000, 0x3000


class Made(unittest.TestCase):
    def check(self, expected, *places):
        for order in places, places[::-1]:
            self.assertEqual(self_samples(recording(*order)), expected)

    def test_a_ruby_method_in_c_is_one_function_whoever_calls_it(self):
        def called_from(file):
            each = annotations.script_frame("ruby", "Array#each", file, 1)._replace(execution=3)
            return [annotations.script_frame("ruby", "work", file, 1), each]

        path = annotations.recording((called_from("a.rb"), 2), (called_from("b.rb"), 3))
        self.assertRegex(unspool("report", path).stdout, r"100.0% +100.0% +5 .* Array#each\n")

    def test_namesakes_get_as_much_of_their_paths_as_tells_them_apart(self):
        self.check(
            {"f (a.c)": 2, "f (x/b.c)": 1, "f (y/b.c)": 1, "g": 1},
            (A, "f /s/a.c:1"),
            (A, "f /s/a.c:2"),
            (B, "f /s/x/b.c:1"),
            (C, "f /s/y/b.c:1"),
            (2 * C, "g /s/a.c:9"),
        )

    def test_lines_in_other_files_or_in_none_split_nothing(self):
        self.check({"f": 4}, (A, "f parse.c:1"), (A, "f parse.y:2"), (A, "f a.h:1"), (A, "f"))

    def test_a_cold_part_in_the_other_file_of_its_function(self):
        self.check({"f": 4}, (A, "f a.c:1"), (A, "f a.c:2"), (A, "f a.y:1"), (B, "f a.y:7"))

    def test_namesakes_that_share_a_file_stay_apart(self):
        both = [(start, f"f {name}:1") for start in (A, B) for name in ("x.inc", "x.inc", "y.h")]
        own = [(A, "f a.c:1"), (A, "f a.c:2"), (B, "f b.c:1"), (B, "f b.c:2")]
        self.check({"f (a.c)": 5, "f (b.c)": 5}, *both, *own)

    def test_other_code_with_no_lines_is_not_given_a_namesakes_file(self):
        self.check({"f (a.c)": 1, "f (app)": 1}, (A, "f a.c:1"), (B, "f"))

    def test_a_header_is_one_file_by_any_path(self):
        self.check(
            {"f": 3},
            (A, "f /s/a/../inc/h.h:1", "g /s/a/a.c:1"),
            (B, "f /s/inc/./h.h:1", "h /s/b/b.c:1"),
            (C, "f /s/inc/h.h:1"),
        )

    def test_inlined_namesakes(self):
        self.check(
            {"f (a.c)": 1, "f (b.c)": 1},
            (A, "f a.c:1", "g a.c:9", "main m.c:1"),
            (A, "f b.c:1", "h b.c:9", "main m.c:2"),
        )
        self.check(
            {"f (a.c)": 1, "f (b.c)": 1},
            (A, "f a.c:1", "each e.h:1", "g a.c:9"),
            (B, "f b.c:1", "each e.h:1", "h b.c:9"),
        )

    def test_an_inlined_copy_that_was_sampled_only_at_its_callers_line(self):
        self.check({"f": 2}, (A, "f h.h:1", "g a.c:1"), (B, "f a.c:8", "h a.c:9"))

    def test_a_file_without_lines_joins_another_files_function(self):
        with_lines, without = recording((A, "f a.c:1")), recording((B, "f"))
        self.assertEqual(self_samples(with_lines, without), {"f": 2})

    def test_each_namesake_has_its_own_callers_and_lines(self):
        path = recording((A, "f x/a.c:1", "g x/a.c:9"), (B, "f y/a.c:1", "h y/a.c:9"))
        callers = unspool("report", path, "--view", "callers", "--function", "f").stdout
        self.assertEqual(
            re.findall(r"(?s)Callers of (.*?)\n.*?`- (\w)", callers),
            [("f (x/a.c)", "g"), ("f (y/a.c)", "h")],
        )
        lines = unspool("report", path, "--view", "lines").stdout
        self.assertEqual(set(re.findall(r"(\S+) +f\n", lines)), {"x/a.c:1", "y/a.c:1"})


class Compiled(unittest.TestCase):
    @full_only
    def test_two_static_functions_of_one_name(self):
        folder, source = scratch(), PROGRAMS / "namesakes.c"
        for name in "one", "two":
            flags = f'-DPART="{name}.c"', f"-DENTRY={name}"
            run("gcc", "-O2", "-g", "-c", *flags, source, "-o", f"{name}.o", cwd=folder)
        run("gcc", source, "one.o", "two.o", "-o", "app", cwd=folder)
        unspool("record", "--", "./app", cwd=folder)
        samples = report(folder / "unspool.usp")
        inside = [s for s in samples if s["frames"] and s["frames"][0].get("function") == "work"]
        callers = [functions(sample)[1] for sample in inside]
        found = self_samples(folder / "unspool.usp")
        self.assertEqual(
            {title: count for title, count in found.items() if title.startswith("work")},
            {f"work ({name}.c)": callers.count(name) for name in ("one", "two")},
        )
