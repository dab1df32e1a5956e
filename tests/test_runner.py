"""The rules of conftest.py, each tried on a small file of tests that is made to break it."""

import os
import shutil
import sys
import textwrap
import unittest

from support import ROOT, once, run, scratch

HEAD = """
import time, unittest
from support import enough, share_within, statistical

class Made(unittest.TestCase):
    tries = 0

    def setUp(self):
        Made.tries += 1
        self.is_first = Made.tries == 1
"""


def outcomes(body, *options, mark="@statistical", ci=""):
    """Runs a test with that body. Returns the first word of each outcome, and all their text."""
    folder = scratch()
    for name in "pytest.ini", "tests/conftest.py", "tests/helpers/support.py":
        shutil.copy(ROOT / name, folder)
    test = f"{mark}\ndef test(self):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
    (folder / "test_made.py").write_text(HEAD + textwrap.indent(test, "    "))
    command = sys.executable, "-m", "pytest", "--outcomes=outcomes", *options, "test_made.py"
    done = run(*command, cwd=folder, env={**os.environ, "CI": ci}, status=None, timeout=60)
    text = (folder / "outcomes").read_text()
    words = [line.split()[0] for line in text.splitlines()]
    assert done.returncode == ("FAILED" in words), done.stdout
    return words, text


@once
class Repeats(unittest.TestCase):
    def test_too_few_samples_are_repeated_and_the_first_try_is_printed(self):
        words, text = outcomes("enough(3 if self.is_first else 10, 10)", "-n", "1")
        self.assertEqual(words, ["REPEATED", "PASSED"])
        self.assertIn("too few samples: 3, not 10", text)

    def test_there_is_only_one_repeat(self):
        words, _ = outcomes("share_within(0.5 if Made.tries < 3 else 1, low=0.9)")
        self.assertEqual(words, ["REPEATED", "FAILED"])

    def test_an_unmarked_test_is_not_repeated(self):
        self.assertEqual(outcomes("enough(0 if self.is_first else 1)", mark="")[0], ["FAILED"])

    def test_a_wrong_frame_is_not_repeated_even_after_bad_luck(self):
        body = """
            enough(0 if self.is_first else 1)
            self.assertFalse(self.is_first, "a wrong frame")
        """
        words, text = outcomes(body)
        self.assertEqual(words, ["FAILED"])
        self.assertIn("a wrong frame", text)

    def test_a_wrong_frame_in_a_subtest_is_not_repeated(self):
        body = """
            with self.subTest():
                self.assertFalse(self.is_first, "a wrong frame")
            enough(0 if self.is_first else 1)
        """
        self.assertEqual(outcomes(body)[0], ["FAILED"])

    def test_a_failed_clean_up_is_not_repeated(self):
        body = """
            self.addCleanup(self.assertFalse, self.is_first)
            enough(0 if self.is_first else 1)
        """
        self.assertEqual(outcomes(body)[0], ["FAILED"])


@once
class Skips(unittest.TestCase):
    SKIP = "with self.subTest(): self.skipTest('no tool')\n"

    def test_a_skip_fails_only_in_ci(self):
        for body in "self.skipTest('no tool')", self.SKIP:
            self.assertEqual(outcomes(body, mark="")[0], ["SKIPPED"])
            self.assertEqual(outcomes(body, mark="", ci="true")[0], ["FAILED"])

    def test_a_skipped_subtest_hides_no_failure(self):
        words, text = outcomes(self.SKIP + "with self.subTest('second'): self.fail()", mark="")
        self.assertEqual(words, ["FAILED"])
        self.assertIn("[second]", text)


@once
class Hangs(unittest.TestCase):
    def test_a_test_that_hangs_fails_even_if_it_goes_on_to_hang_again(self):
        body = """
            for _ in range(2):
                with self.subTest():
                    time.sleep(100)
        """
        words, text = outcomes(body, "-n", "1", "--timeout", "0.3")
        self.assertEqual(words, ["FAILED"])
        self.assertIn("Timeout", text)
