"""Pages in a real browser.

A place in the graph is a fraction of its width and a depth, where the root has depth 0.
"""

import contextlib
import json
import shutil
import subprocess
import unittest
from types import SimpleNamespace

from support import ROOT, need, scratch, unspool


class PageTest(unittest.TestCase):
    browser = "chromium"  # or "firefox-esr"

    @classmethod
    def setUpClass(cls):
        need("node", cls.browser)
        if not (ROOT / "node_modules" / "puppeteer-core").is_dir():
            raise unittest.SkipTest("puppeteer-core is not installed: run npm ci")
        command = ["node", ROOT / "tests" / "browser" / "drive.js", shutil.which(cls.browser)]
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

    def open_output(self, *arguments, **options):
        """Opens the page that a command of Unspool writes."""
        page = scratch() / "flame.html"
        unspool(*arguments, "-o", page)
        return self.do("open", str(page), options)

    def press(self, *keys):
        return [self.do("press", key) for key in keys][-1]

    def name_at(self, fraction, depth):
        tooltip = self.do("hover", fraction, depth).tooltip
        return tooltip and tooltip["Name"]

    def colour_at(self, fraction, depth):
        return tuple(self.do("colour", fraction, depth).colour)
