"""Runs the unit and end-to-end tests against one or more builds, and counts them."""

import argparse
import dataclasses
import gc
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
SANITIZER_STATUS = 99  # which no test expects
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": f"exitcode={SANITIZER_STATUS}:allocator_may_return_null=1",
    "UBSAN_OPTIONS": f"halt_on_error=1:exitcode={SANITIZER_STATUS}:print_stacktrace=1",
}
# These take too long to run twice. Of two builds, the first runs only their tests that are `once`.
LEFT_TO_SECOND_BUILD = {
    f"test_{name}"
    for name in """agent corpus ebpf faults foreign_tables fuzz go_names java_bad_conditions
        java_stacks perf_data perf_map ptrace_engine pyroscope scripts""".split()
}
# Load upsets a test now and then. More failures than this are not its doing.
MOST_SECOND_TRIES = 8
CRASH_STATUS = rf"({SANITIZER_STATUS}|-4|-6|-7|-11|132|134|135|139)\b"
CRASH = re.compile(rf"(ended with|AssertionError:) {CRASH_STATUS}|Sanitizer")


@dataclasses.dataclass
class Outcome:
    passed: int = 0
    failed: dict = dataclasses.field(default_factory=dict)  # reports, by the name that runs it
    skipped: list = dataclasses.field(default_factory=list)
    seconds: dict = dataclasses.field(default_factory=dict)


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
    def __init__(self):
        super().__init__()
        self.outcome = Outcome()
        self.since = time.monotonic()

    def addSuccess(self, test):
        self.outcome.passed += 1

    def stopTest(self, test):
        self.outcome.seconds[test.id()] = time.monotonic() - self.since
        self.since = time.monotonic()


def run_here(name):
    full = os.environ["UNSPOOL_FULL"] == "1"
    cases = each_case(unittest.defaultTestLoader.loadTestsFromName(name))
    if (part := os.environ["UNSPOOL_PART"]) != "all":
        cases = (case for case in cases if is_marked(case, "once") == (part == "once"))
    gc.disable()  # it would take longer than the parsing of a report's million frames
    result = Result()
    unittest.TestSuite(case for case in cases if full or not is_marked(case, "full_only")).run(
        result
    )
    outcome = result.outcome
    for test, trace in result.failures + result.errors:
        case = getattr(test, "test_case", test).id()
        case = re.sub(r"^\w+ \((.*)\)$", r"\1", case)  # the class, if its set-up failed
        outcome.failed[case] = outcome.failed.get(case, "") + f"{test}\n{trace}"
    outcome.skipped = [f"{test}: {reason}" for test, reason in result.skipped]
    print(json.dumps(dataclasses.asdict(outcome)))


def run_python(name, environment):
    done = subprocess.run(
        ["timeout", "--foreground", "1200", sys.executable, __file__, "--here", name],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        return Outcome(failed={name: f"{name} did not finish\n{done.stderr}"})
    return Outcome(**json.loads(done.stdout.splitlines()[-1]))


def run_unit(program, environment):
    done = subprocess.run(
        ["timeout", "300", program],
        env={**environment, "CMOCKA_MESSAGE_OUTPUT": "TAP"},
        capture_output=True,
        text=True,
    )
    outcome = Outcome(passed=len(re.findall(r"^ok \d+", done.stdout, re.MULTILINE)))
    if done.returncode or not outcome.passed:
        outcome.failed[program.name] = f"{program}\n{done.stdout}{done.stderr}"
    return outcome


@dataclasses.dataclass
class Job:
    build: Path
    name: str  # of a file, a class or a test
    is_full: bool
    part: str  # of its tests: "all", those that are "once", or the "rest"

    @property
    def is_unit(self):
        return (TESTS / "unit" / f"{self.name}.c").exists()

    def run(self):
        environment = {
            **os.environ,
            **SANITIZER_OPTIONS,
            "UNSPOOL_BUILD": str(self.build.resolve()),
            "UNSPOOL_FULL": str(int(self.is_full)),
            "UNSPOOL_PART": self.part,
            "DEBUGINFOD_URLS": "",
        }
        if self.is_unit:
            return run_unit(self.build / "tests" / self.name, environment)
        return run_python(self.name, environment)


class Tally:
    def __init__(self):
        self.passed = 0
        self.skipped = 0
        self.failures = []  # jobs, each with its report
        self.seconds = []

    def add(self, job, outcome):
        took = sum(outcome.seconds.values())
        print(f"{job.build} {job.name}: {outcome.passed} ok in {took:.0f} s")
        for why in outcome.skipped:
            print(f"SKIP {why}")
        for name, report in outcome.failed.items():
            print(f"FAIL {report}")
            self.failures.append((dataclasses.replace(job, name=name), report))
        sys.stdout.flush()
        self.passed += outcome.passed
        self.skipped += len(outcome.skipped)
        self.seconds += [(each, f"{job.build} {name}") for name, each in outcome.seconds.items()]

    def try_again_alone(self):
        """Samples depend on who else has the CPUs. A crash does not, and gets no second try."""
        if len(self.failures) > MOST_SECOND_TRIES:
            return
        failures, self.failures = self.failures, []
        for job, report in failures:
            if job.is_unit or "." not in job.name or CRASH.search(report):
                self.failures.append((job, report))
                continue
            outcome = job.run()
            self.add(job, outcome)
            if not outcome.failed:
                print(f"FLAKY {job.build} {job.name} passed alone; it had said: {gist(report)}")


def part_of(name, build_index, build_count):
    if build_index > 0:
        return "rest"
    return "once" if build_count > 1 and name in LEFT_TO_SECOND_BUILD else "all"


def gist(report):
    """The error on one line, with what follows it, such as the items that two sets differ in."""
    error = re.search(r"^\w*(?:Error|Expired)\b.*", report, re.MULTILINE | re.DOTALL)
    return " ".join((error[0] if error else report).split())[:600]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, action="append")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--slowest", type=int, default=0, metavar="N", help="list that many tests")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    parser.add_argument("patterns", nargs="*", help="run only files whose names hold one")
    arguments = parser.parse_args()
    # A shell starts a background job with SIGINT ignored, which the tests would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if arguments.here:
        return run_here(arguments.here)

    paths = sorted(TESTS.glob("unit/test_*.c")) + sorted(TESTS.glob("test_*.py"))
    for pattern in arguments.patterns:
        if not any(pattern in path.stem for path in paths):
            parser.error(f"no test's file has {pattern} in its name")
    builds = arguments.build or [Path("build")]
    jobs = [
        Job(build, path.stem, arguments.full, part_of(path.stem, index, len(builds)))
        for index, build in enumerate(builds)
        for path in paths
        if any(pattern in path.stem for pattern in arguments.patterns or [""])
    ]
    tally = Tally()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for job, outcome in zip(jobs, pool.map(Job.run, jobs), strict=True):
            tally.add(job, outcome)
    tally.try_again_alone()
    for seconds, name in sorted(tally.seconds, reverse=True)[: arguments.slowest]:
        print(f"{seconds:6.1f} s  {name}")
    for job, report in tally.failures:
        print(f"FAILED {job.build} {job.name}: {gist(report)}")
    failed, skipped = len(tally.failures), tally.skipped
    if os.environ.get("CI") and skipped:
        print(f"FAILED {skipped} tests that were skipped, which CI does not allow")
        failed, skipped = failed + skipped, 0
    print(f"{tally.passed} passed, {failed} failed" + (f", {skipped} skipped" if skipped else ""))
    return 1 if failed or not tally.passed else 0


if __name__ == "__main__":
    sys.exit(main())
