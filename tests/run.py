"""Runs the unit and end-to-end tests against one or more builds, and counts them."""

import argparse
import collections
import json
import os
import re
import signal
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TESTS = Path(__file__).resolve().parent
SANITIZER_OPTIONS = {
    # A status that no test expects.
    "ASAN_OPTIONS": "exitcode=99:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "halt_on_error=1:exitcode=99:print_stacktrace=1",
}


def each_case(suite):
    for item in suite:
        if isinstance(item, unittest.TestSuite):
            yield from each_case(item)
        else:
            yield item


def is_marked(case, mark):
    method = getattr(case, case.id().rsplit(".", 1)[1], None)
    return getattr(case, mark, False) or getattr(method, mark, False)


class Result(unittest.TestResult):
    passed = 0

    def addSuccess(self, test):
        self.passed += 1


def run_module_here(name):
    full = os.environ["UNSPOOL_FULL"] == "1"
    cases = each_case(unittest.defaultTestLoader.loadTestsFromName(name))
    if os.environ["UNSPOOL_FIRST_BUILD"] != "1":
        cases = (case for case in cases if not is_marked(case, "once"))
    result = Result()
    unittest.TestSuite(case for case in cases if full or not is_marked(case, "full_only")).run(
        result
    )
    failed = [f"{test}\n{trace}" for test, trace in result.failures + result.errors]
    skipped = [f"{test}: {reason}" for test, reason in result.skipped]
    print(json.dumps([result.passed, failed, skipped]))


def run_module(name, environment):
    done = subprocess.run(
        [sys.executable, __file__, "--module", name],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        return 0, [f"{name} did not finish\n{done.stderr}"], []
    return json.loads(done.stdout.splitlines()[-1])


def run_unit(program, environment):
    done = subprocess.run(
        [program],
        env={**environment, "CMOCKA_MESSAGE_OUTPUT": "TAP"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    passed = len(re.findall(r"^ok \d+", done.stdout, re.MULTILINE))
    failed = [f"{program}\n{done.stdout}{done.stderr}"] if done.returncode or not passed else []
    return passed, failed, []


def run_file(build, path, full, is_first):
    environment = {
        **os.environ,
        **SANITIZER_OPTIONS,
        "UNSPOOL_BUILD": str(build.resolve()),
        "UNSPOOL_FULL": str(int(full)),
        "UNSPOOL_FIRST_BUILD": str(int(is_first)),
        "DEBUGINFOD_URLS": "",
    }
    started = time.monotonic()
    if path.suffix == ".c":
        outcome = run_unit(build / "tests" / path.stem, environment)
    else:
        outcome = run_module(path.stem, environment)
    return f"{build} {path.stem}", time.monotonic() - started, *outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, action="append")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--module", help=argparse.SUPPRESS)
    parser.add_argument("patterns", nargs="*", help="run only files whose names hold one")
    arguments = parser.parse_args()
    # A shell starts a background job with SIGINT ignored, which the tests would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if arguments.module:
        return run_module_here(arguments.module)

    paths = sorted(TESTS.glob("unit/test_*.c")) + sorted(TESTS.glob("test_*.py"))
    jobs = [
        (build, path, arguments.full, index == 0)
        for index, build in enumerate(arguments.build or [Path("build")])
        for path in paths
        if any(pattern in path.stem for pattern in arguments.patterns or [""])
    ]
    totals = collections.Counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, seconds, passed, failed, skipped in pool.map(lambda job: run_file(*job), jobs):
            if os.environ.get("CI"):
                failed, skipped = failed + [f"skipped in CI: {why}" for why in skipped], []
            print(f"{name}: {passed} ok in {seconds:.0f} s", flush=True)
            for line in [f"SKIP {why}" for why in skipped] + [f"FAIL {why}" for why in failed]:
                print(line, flush=True)
            totals.update(passed=passed, failed=len(failed), skipped=len(skipped))
    skips = f", {totals['skipped']} skipped" if totals["skipped"] else ""
    print(f"{totals['passed']} passed, {totals['failed']} failed{skips}")
    return 1 if totals["failed"] or not totals["passed"] else 0


if __name__ == "__main__":
    sys.exit(main())
