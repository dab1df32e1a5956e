"""What a profile lacks is stated in the summary, the text and the page."""

import unittest

from pages import PageTest
from recording_builder import Trace, joined, recording_of
from support import full_only, once, scratch, unspool, write
from test_walk import process, whole

MS = 10**6
UNSAMPLED = "40% of the 2.00 s of CPU time went unsampled: <b>short\\x1b threads"
THROTTLED = (
    "the kernel throttled sampling 3 times, so some samples were never taken; "
    "a lower -F avoids that"
)
LOST = "7 of 127 samples were lost"
REFUSED = "not sampled: process 9 is another user's"
ALL = [UNSAMPLED, THROTTLED, LOST, REFUSED]
OTHER_NOTES = [f"file {number} is odd" for number in range(150)]


def chunk(count, cpu_ms=0, sampled_ms=0, cause="", lost=0, throttled=0, notes=(), tid=7):
    facts = "app", lost, "", 0, cpu_ms * MS, sampled_ms * MS, cause, throttled
    return recording_of(Trace(periods=(10 * MS,) * count, tid=tid), facts=facts, notes=notes)


def lossy():
    return joined(
        chunk(117, 100, 1170, "an earlier cause", lost=3, throttled=1, notes=OTHER_NOTES),
        chunk(2, 1800, 20, "<b>short\x1b threads", notes=[REFUSED]),
        chunk(1, 100, 10, lost=4, throttled=2, tid=8),
    )


def stated(text, prefix="Note: "):
    return [line.removeprefix(prefix) for line in text.split("\n") if line.startswith(prefix)]


class Text(unittest.TestCase):
    def test_the_report_starts_with_the_sums_of_all_chunks(self):
        path = scratch() / "out.txt"
        unspool("report", lossy(), "-o", path)
        self.assertEqual(path.read_text().split("\n")[:5], [f"Note: {each}" for each in ALL] + [""])

    def test_the_summary_has_them_first_and_counts_the_other_notes(self):
        said = unspool("report", lossy()).stderr
        self.assertEqual(
            stated(said, "  note: "), [UNSAMPLED, THROTTLED, REFUSED, *OTHER_NOTES[:9]]
        )
        self.assertIn("and 141 more notes", said)

    def test_they_outlast_filters_and_conversion(self):
        part = scratch() / "part.usp"
        unspool("report", lossy(), "--tid", "8", "-o", part)
        self.assertEqual(stated(unspool("report", part, "--from", "0").stdout), ALL)

    def test_a_shortfall_that_may_be_chance_is_not_stated(self):
        for count, cpu_ms, is_stated in (
            (960, 10000, False),
            (940, 10000, True),
            (10, 290, False),
            (10, 310, True),
            (10, 50, False),
            (10, 0, False),
        ):
            with self.subTest(count=count, cpu_ms=cpu_ms):
                done = unspool("report", chunk(count, cpu_ms, 10 * count))
                found = "unsampled" in done.stdout, "unsampled" in done.stderr
                self.assertEqual(found, (is_stated, is_stated))

    def test_many_refusals_are_counted(self):
        notes = [f"the child process {pid} is not sampled: no" for pid in range(25)]
        self.assertEqual(
            stated(unspool("report", chunk(1, notes=notes)).stdout),
            [*notes[:10], "and 15 more notes of what was not sampled"],
        )

    def test_diff_names_the_side(self):
        text = unspool("diff", chunk(5, lost=1), lossy()).stdout
        self.assertEqual(stated(text, "Before: "), ["1 of 6 samples was lost"])
        self.assertEqual(stated(text, "After: "), ALL)

    def test_a_perf_data(self):
        path = write("perf.data", whole(whole(process()).lost(8)).file())
        self.assertEqual(stated(unspool("report", path).stdout), ["8 of 10 samples were lost"])


@full_only
@once
class Page(PageTest):
    def test_losses_stand_apart_and_every_note_is_listed(self):
        shown = self.open_output("report", lossy())
        self.assertEqual(shown.losses.split("\n"), ALL)
        self.assertEqual(stated(shown.summary, "  note: "), OTHER_NOTES)

    def test_a_comparison(self):
        shown = self.open_output("diff", lossy(), chunk(5))
        self.assertEqual(stated(shown.losses, "Before: "), ALL)

    def test_a_whole_profile_has_no_warning(self):
        self.assertIsNone(self.open_output("report", chunk(5, 50, 50)).losses)
