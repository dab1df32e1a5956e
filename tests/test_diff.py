"""unspool diff, on profiles whose amounts and shares are known by construction."""

import re
import unittest

from pages import PageTest
from recording_builder import Trace, recording_of
from support import full_only, json_lines, scratch, unspool, write
from test_outputs import NAME, recording, uneven_profile

MS = 10**6

# Of 100 and of 1000 samples: every count but one rises, and `steady` keeps its share.
BEFORE = "main;parse 40\nmain;eval;eval 10\nmain;steady 30\nmain;old 20\n"
AFTER = "main;parse 100\nmain;eval;eval 350\nmain;steady 300\nmain;eval;fresh 250\n"


def folded(text):
    return write("in.folded", text.encode(errors="surrogateescape"))


def sections_of(*arguments, **options):
    """The rows under each heading, with single spaces."""
    parts = unspool("diff", *arguments, **options).stdout.strip("\n").split("\n\n")
    return {
        heading: [" ".join(row.split()) for row in rows[1:]]
        for heading, *rows in (part.split("\n") for part in parts)
    }


def lists_of(*arguments, **options):
    lists = sections_of("--shares", *arguments, **options)
    return {heading: rows for heading, rows in lists.items() if "Filtered by" not in heading}


def objects_of(*arguments, **options):
    """The summary, and the functions."""
    summary, *functions = json_lines(unspool("diff", *arguments, "-f", "jsonl", **options).stdout)
    return summary, functions


def run_of(event="cpu-clock", period=MS, **counts):
    """Each function runs once, under main, for so many samples."""
    traces, now = [], 0
    for name, count in counts.items():
        times = range(now + period, now + (count + 1) * period, period)
        traces.append(Trace(f"main;{name}", (period,) * count, event, times=tuple(times)))
        now = times[-1]
    return recording_of(*traces)


UNCHANGED = {"No function's share changed.": []}


class Amounts(unittest.TestCase):
    def test_a_faster_function_makes_no_other_grow(self):
        sections = sections_of(run_of(parse=600, eval=400), run_of(parse=200, eval=400))
        total, *headings = sections
        self.assertRegex(total, r"^Total CPU time: 1.00 s before, 600 ms after: -400 ms \(-40.0%\)")
        self.assertEqual(headings, ["Shrank in self amount", "Shrank in total amount"])
        (row,) = sections["Shrank in self amount"]
        self.assertRegex(row, r"^-400 ms -66.7% \S+ ms 600 ms 200 ms parse$")

    def test_lists_what_is_new_and_gone(self):
        before, after = run_of(old=300, same=500, rare=1), run_of(fresh=200, same=500, seldom=2)
        sections = sections_of(before, after)
        rows = [*sections["New, by total amount"], "|", *sections["Gone, by total amount"]]
        self.assertRegex(" ".join(rows), r"^\+200 ms new \S+ ms 0 ns 200 ms fresh \| -300 ms gone ")
        self.assertEqual(len(rows), 3)

    def test_a_few_samples_are_no_change(self):
        sections = sections_of(folded("main;f 10\nmain;g 10\n"), folded("main;f 14\nmain;g 10\n"))
        self.assertIn("No function changed by more than its noise.", sections)
        (row,) = sections["Within the noise, by self amount"]
        self.assertRegex(row, r"^\+4 \+40.0% \d+ 10 14 f$")

    def test_jsonl(self):
        before, after = run_of(parse=500, old=100, same=400), run_of(parse=800, fresh=90, same=400)
        summary, functions = objects_of(before, after, "--fail-above", "10", status=3)
        self.assertEqual(
            [summary[key] for key in ("type", "event", "unit", "samples", "gate")],
            ["summary", "cpu-clock", "nanoseconds", {"before": 1000, "after": 1290}, "failed"],
        )
        self.assertEqual((summary["total"]["change"], summary["total"]["percent"]), (290 * MS, 29))
        self.assertEqual(
            [
                (f["function"], f["status"], f["self"]["change"] // MS, f["self"]["percent"])
                for f in functions
            ],
            [
                ("parse", "grew", 300, 60),
                ("old", "gone", -100, -100),
                ("fresh", "new", 90, None),
                ("main", "grew", 0, None),
                ("same", "same", 0, 0),
            ],
        )
        self.assertEqual([f["function"] for f in functions if f["self"]["regression"]], ["parse"])

    def test_says_if_one_side_was_filtered(self):
        whole, part = run_of(f=100, g=100), scratch() / "part.usp"
        unspool("report", whole, "--function", "f", "-o", part)
        self.assertIn("Filtered by: nothing before; --function f after", sections_of(whole, part))

    def test_frequencies_may_differ(self):
        summary, _ = objects_of(run_of(period=10 * MS, f=100), run_of(f=1000))
        self.assertEqual((summary["total"]["before"], summary["total"]["change"]), (1000 * MS, 0))

    def test_folded_counts_take_the_unit_of_a_recording(self):
        for event, count, said in [
            ("cpu-clock", 150, "for samples"),
            ("cpu-clock", 150 * MS, "periods"),
            ("off-cpu", 150_000, "for microseconds"),
        ]:
            pair = run_of(event, f=100), folded(f"app;main;f {count}\n")
            for order, change in (1, 50 * MS), (-1, -50 * MS):
                summary, _ = objects_of(*pair[::order])
                self.assertEqual(summary["total"]["change"], change)
                self.assertIn(said, summary["notes"][0])

    def test_cycles_and_time_have_only_shares_in_common(self):
        pair = run_of(f=100, g=100), run_of("cycles", 3 * MS, f=100, g=100)
        self.assertIn("so their shares are compared", unspool("diff", *pair).stdout)
        self.assertEqual(objects_of(*pair)[0]["unit"], "percent")
        self.assertIn("add --shares", unspool("diff", *pair, "--fail-above", 5, status=2).stderr)
        unspool("diff", *pair, "--fail-above", 5, "--shares")

    def test_names_and_huge_values_stay_valid(self):
        after = recording_of(Trace("a\x1b\n\udcff", (2**64 - 1,) * 3))
        for before in folded(f"main {2**62}\n"), run_of(f=1):
            done = unspool("diff", before, after, "--fail-above", 0, status=None)
            self.assertIn(done.returncode, (0, 3))
            self.assertNotRegex(done.stdout, "\x1b|nan|inf\\b")
            names = [each["function"] for each in objects_of(before, after)[1]]
            self.assertIn(r"a\x1b\x0a\xff", names)


class Matching(unittest.TestCase):
    def amounts(self, before, after):
        """Each side is a path, or its stacks with their numbers of samples."""
        sides = [
            recording_of(*(Trace(stack, (1,) * count) for stack, count in side.items()))
            if isinstance(side, dict)
            else side
            for side in (before, after)
        ]
        amounts = [(f["self"]["before"], f["self"]["after"]) for f in objects_of(*sides)[1]]
        return sorted(pair for pair in amounts if any(pair))

    def test_builds_in_different_directories(self):
        def build(root, *counts):
            files = "net/util.c", "disk/util.c", "main.c"
            return {
                f"init@1@{root}/{file}@{root}/app{len(root)}": count
                for file, count in zip(files, counts, strict=True)
            }

        amounts = self.amounts(build("/old", 1, 2, 3), build("/ci/build/7", 10, 20, 30))
        self.assertEqual(amounts, [(1, 10), (2, 20), (3, 30)])

    def test_a_function_is_matched_with_the_clones_of_another_build(self):
        before = {"a@1": 1, "b.llvm.123@1": 2, "c(int)@1": 3, "d.lto_priv.0@1@x.c": 4}
        after = {"a.isra.0@1": 9, "a@1;a.part.0@2": 1, "b.llvm.987@1": 20}
        after |= {"c(int) [clone .constprop.0]@1": 30, "d.lto_priv.1@1@x.c": 40}
        after |= {"d.lto_priv.0@1@y.c": 50}
        self.assertEqual(self.amounts(before, after), [(0, 50), (1, 10), (2, 20), (3, 30), (4, 40)])

    def test_names_with_dots_of_their_own_are_no_clones(self):
        stacks = {"main.cold": 1, "main.part.func1": 2, "main": 3, "main.part.0@1@m.go": 4}
        self.assertEqual(self.amounts(stacks, stacks), [(1, 1), (2, 2), (3, 3), (4, 4)])

    def test_versions_of_libraries(self):
        before = {"init@@@/lib/libssl.so.1.1": 1, "init@@@/lib/libz-1.2.so": 2}
        after = {"init@@@/usr/lib/libssl.so.3": 10, "init@@@/lib/libz-1.3.1.so": 20}
        self.assertEqual(self.amounts(before, after), [(1, 10), (2, 20)])

    def test_namesakes_that_only_one_side_has(self):
        for before, after in [
            ("main@1@m.c;init@1@a.c", "main@1@m.c;init@1@b.c"),
            ("run@1@/s/a/util.c;init@1@/s/a/util.c", "run@1@/s/a/util.c;init@1@/s/b/util.c"),
            ("run@@@liba.so;init@@@liba.so", "run@@@liba.so;init@@@libb.so"),
        ]:
            self.assertEqual(self.amounts({before: 1}, {after: 2}), [(0, 2), (1, 0)])

    def test_a_renamed_file(self):
        before, after = ({f"main@1@{file};f@5@{file}": 3} for file in ("old.c", "new.c"))
        self.assertEqual(self.amounts(before, after), [(3, 3)])

    def test_a_side_without_files(self):
        full = {"init@1@a.c@app": 1, "init@1@b.c@app": 2}
        for bare in folded("init 7\n"), {"init@@@app": 7}:
            self.assertEqual(self.amounts(full, bare), [(3, 7)])
            self.assertEqual(self.amounts(bare, full), [(7, 3)])

    def test_namesakes_are_shown_with_their_files(self):
        before = recording_of(Trace("init@1@a.c", (1,) * 500), Trace("init@1@b.c", (1,) * 500))
        after = recording_of(Trace("init@1@a.c", (1,) * 500), Trace("init@1@b.c", (1,) * 900))
        (row,) = sections_of(before, after)["Grew in self amount"]
        self.assertRegex(row, r"500 900 init \(b\.c\)$")


class Shares(unittest.TestCase):
    def refusal(self, *arguments):
        done = unspool("diff", *arguments, status=2)
        self.assertEqual(done.stdout, "")
        return done.stderr

    def test_lists_shares_that_grew_and_shrank(self):
        shrank = ["-30.00 40.00% 10.00% parse", "-20.00 20.00% 0.00% gone old"]
        fresh = "+25.00 0.00% 25.00% new fresh"
        self.assertEqual(
            lists_of(folded(BEFORE), folded(AFTER)),
            {
                "Grew in self share": ["+25.00 10.00% 35.00% eval", fresh],
                "Shrank in self share": shrank,
                "Grew in total share": ["+50.00 10.00% 60.00% eval", fresh],
                "Shrank in total share": shrank,
            },
        )

    def test_a_longer_run_is_no_change(self):
        longer = BEFORE.replace("\n", "00\n")
        self.assertEqual(lists_of(folded(BEFORE), "-", input=longer), UNCHANGED)

    def test_addresses_lines_and_threads_do_not_matter(self):
        before = recording_of(Trace("main@1;f@2"), Trace("main@1;g@3", end="bad-rule"))
        after = recording_of(Trace("main@7;g@9", comm="new"), Trace("main@8;f@5", pid=9, tid=9))
        self.assertEqual(lists_of(before, after), UNCHANGED)

    def test_the_three_kinds_of_input_agree(self):
        data = uneven_profile()
        stacks = folded(unspool("report", data, "-f", "folded", "--periods").stdout)
        for other in recording(data), stacks:
            self.assertEqual(lists_of(data, other), UNCHANGED)
            self.assertEqual(lists_of(other, data), UNCHANGED)

    def test_shares_go_by_period(self):
        lists = lists_of(uneven_profile(27), uneven_profile(3))
        self.assertEqual(lists["Grew in self share"], [f"+40.00 10.00% 50.00% {NAME['leaf']}"])

    def test_filters_apply_to_both(self):
        lists = lists_of(folded(BEFORE), folded(AFTER), "--function", "eval")
        self.assertEqual(lists["Shrank in self share"], ["-41.67 100.00% 58.33% eval"])

    def test_long_lists_are_cut(self):
        many = folded("".join(f"f{i} {i}\n" for i in range(1, 21)))
        rows = lists_of(folded("main 1\n"), many)["Grew in self share"]
        self.assertEqual((rows[0], rows[-1]), ("+9.52 0.00% 9.52% new f20", "and 5 more"))

    def test_names_stay_text(self):
        after = recording_of(Trace("a\x1b[31m\n\udcff</script>"))
        rows = lists_of(folded("main 1\n"), after)["Grew in self share"]
        self.assertEqual(rows, [r"+100.00 0.00% 100.00% new a\x1b[31m\x0a\xff</script>"])

    def test_events_must_be_comparable(self):
        clock, faults = Trace(), Trace(event="page-faults")
        said = self.refusal(recording_of(clock), recording_of(faults))
        self.assertRegex(said, "'cpu-clock' and .* 'page-faults', which cannot be compared")
        both = recording_of(clock, faults)
        self.assertIn("choose one with --event", self.refusal(recording_of(clock), both))
        self.assertEqual(lists_of(both, recording_of(faults), "--event", "page-faults"), UNCHANGED)
        for event in "cycles:u", "cpu-time":
            other = recording_of(Trace(event=event))
            self.assertEqual(lists_of(recording_of(clock), other), UNCHANGED)

    def test_a_profile_without_samples_is_refused(self):
        empty = write("empty.usp", b"UNSPOOL\0\1\0\0\0USPC\0\0\0\0")
        for pair in (empty, folded(AFTER)), (folded(BEFORE), empty):
            self.assertIn("empty.usp has no samples", self.refusal(*pair))

    def test_a_cut_profile_gives_a_partial_result(self):
        whole = recording_of(Trace("f"))
        cut = write("cut.usp", whole.read_bytes()[:-8])
        for pair in (cut, folded("g 1\n")), (folded("g 1\n"), cut):
            self.assertEqual(len(lists_of(*pair, status=1)), 4)

    def test_wrong_usage_keeps_the_files(self):
        before, after, old = folded(BEFORE), folded(AFTER), write("out.html", b"old")
        for arguments, message in [
            ((before,), "two profiles"),
            (("-", "-"), "standard input"),
            ((before, after, "-f", "folded"), "text, jsonl, html or svg"),
            ((before, after, "-o", scratch() / "out.pprof"), "text, jsonl, html or svg"),
            ((before, after, "-o", scratch() / "out.png"), "no .png"),
            *(
                ((before, after, option, value), f"{option} takes a percentage")
                for option in ("--fail-above", "--noise", "--min-share")
                for value in ("", "-5", "nan", "5,5")
            ),
            ((before, after, "-o", after), re.escape(after.name)),
            ((before, scratch() / "missing", "-o", old), "missing"),
        ]:
            with self.subTest(message):
                self.assertRegex(self.refusal(*arguments), message)
        self.assertEqual((after.read_text(), old.read_text()), (AFTER, "old"))


@full_only
class Page(PageTest):
    def test_colours_and_tooltips_show_change(self):
        shown = self.open_output("diff", folded(BEFORE), folded(AFTER), "--shares")
        self.assertRegex(shown.summary, r"(?s)^before: .*\b100 samples.*\nafter: .*\b1000 samples")
        self.press("b", "b")
        tooltip = self.do("hover", 0.5, 2).tooltip
        self.assertEqual(
            [tooltip[fact] for fact in ("Name", "Before", "After", "Change")],
            ["eval", "10 (10.00%)", "600 (60.00%)", "+50.00 points"],
        )
        grew, shrank, same = (self.colour_at(x, 2) for x in (0.4, 0.69, 0.95))
        self.assertGreater(grew[0] - grew[2], 50)
        self.assertGreater(shrank[2] - shrank[0], 50)
        self.assertLess(abs(same[0] - same[2]), 15)

    def test_amounts_are_the_default(self):
        pair = run_of(parse=600, same=400), run_of(period=2 * MS, parse=100, same=200)
        self.open_output("diff", *pair)
        shrank, same = (self.colour_at(x, 2) for x in (0.2, 0.9))
        self.assertGreater(shrank[2] - shrank[0], 50)
        self.assertLess(abs(same[0] - same[2]), 15)

    def test_a_gate_that_passes_is_no_warning(self):
        same = run_of(parse=600, eval=400)
        shown = self.open_output("diff", same, same, "--fail-above", "20")
        self.assertRegex(shown.summary, "^Gate passed")

    def test_what_has_gone_can_be_found(self):
        shown = self.open_output("diff", folded(BEFORE), folded(AFTER), "--shares")
        self.assertIn("old", shown.drawn)
        self.assertNotIn("old", self.press("b", "b").drawn)
        self.assertIn(["−20.00", "−20.00", "20.00%", "0.00%", "old"], shown.table)
        self.assertEqual(self.do("search", "old").matches, "Matched 20.00% before, 0.00% after")
        shown = self.do("use", "#rows tr")
        self.assertEqual(shown.zoom, "100 samples before, 1,000 samples after")
        shown = self.press("b")
        self.assertEqual(shown.drawn, ["all", "main", "eval", "old", "parse", "steady", "eval"])
        self.assertIn("old", self.press("3").drawn)
        self.assertIn("fresh", self.press("b").drawn)

    def test_programs_of_different_names_share_their_boxes(self):
        before = recording_of(Trace("main;f", comm="old"), Trace("g", end="bad-rule", comm="old"))
        shown = self.open_output("diff", before, recording_of(Trace("main;f", comm="new")))
        self.assertEqual(shown.drawn, ["all", "[incomplete: bad-rule]", "main", "g", "f"])
        self.assertEqual(self.press("b", "b").drawn, ["all", "main", "f"])
