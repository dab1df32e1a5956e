"""unspool diff, on profiles whose shares are known by construction."""

import re
import unittest

from pages import PageTest
from recording_builder import Trace, recording_of
from support import full_only, scratch, unspool, write
from test_outputs import NAME, recording, uneven_profile

# Of 100 and of 1000 samples: every count but one rises, and `steady` keeps its share.
BEFORE = "main;parse 40\nmain;eval;eval 10\nmain;steady 30\nmain;old 20\n"
AFTER = "main;parse 100\nmain;eval;eval 350\nmain;steady 300\nmain;eval;fresh 250\n"


def folded(text):
    return write("in.folded", text.encode(errors="surrogateescape"))


def lists_of(*arguments, **options):
    """The rows under each heading, with single spaces."""
    parts = unspool("diff", *arguments, **options).stdout.strip("\n").split("\n\n")
    return {
        heading: [" ".join(row.split()) for row in rows[1:]]
        for heading, *rows in (part.split("\n") for part in parts)
    }


UNCHANGED = {"No function's share changed.": []}


class Text(unittest.TestCase):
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
            ((before, after, "-f", "folded"), "text or html"),
            ((before, after, "-o", scratch() / "out.jsonl"), "text or html"),
            ((before, after, "-o", scratch() / "out.svg"), "no .svg"),
            ((before, after, "-o", after), re.escape(after.name)),
            ((before, scratch() / "missing", "-o", old), "missing"),
        ]:
            with self.subTest(message):
                self.assertRegex(self.refusal(*arguments), message)
        self.assertEqual((after.read_text(), old.read_text()), (AFTER, "old"))


@full_only
class Page(PageTest):
    def test_colours_and_tooltips_show_change(self):
        shown = self.open_output("diff", folded(BEFORE), folded(AFTER))
        self.assertEqual(shown.summary, "before: 100 samples, 0 lost\nafter: 1000 samples, 0 lost")
        tooltip = self.do("hover", 0.5, 2).tooltip
        self.assertEqual(
            [tooltip[fact] for fact in ("Name", "Before", "After", "Change")],
            ["eval", "10 (10.00%)", "600 (60.00%)", "+50.00 points"],
        )
        grew, shrank, same = (self.colour_at(x, 2) for x in (0.4, 0.69, 0.95))
        self.assertGreater(grew[0] - grew[2], 50)
        self.assertGreater(shrank[2] - shrank[0], 50)
        self.assertLess(abs(same[0] - same[2]), 15)

    def test_what_has_gone_can_be_found(self):
        shown = self.open_output("diff", folded(BEFORE), folded(AFTER))
        self.assertNotIn("old", shown.drawn)
        self.assertIn(["−20.00", "−20.00", "20.00%", "0.00%", "old"], shown.table)
        self.assertEqual(self.do("search", "old").matches, "Matched 20.00% before, 0.00% after")
        shown = self.do("use", "#rows tr")
        self.assertEqual(shown.zoom, "100 samples")
        self.assertEqual(shown.drawn, ["all", "main", "eval", "old", "parse", "steady", "eval"])
        self.assertIn("old", self.press("3").drawn)
        self.assertIn("fresh", self.press("b").drawn)

    def test_programs_of_different_names_share_their_boxes(self):
        before = recording_of(Trace("main;f", comm="old"), Trace("g", end="bad-rule", comm="old"))
        shown = self.open_output("diff", before, recording_of(Trace("main;f", comm="new")))
        self.assertEqual(shown.drawn, ["all", "main", "f"])
        self.assertEqual(self.press("b").drawn, ["all", "[incomplete: bad-rule]", "main", "g", "f"])
