"""Teaches pytest the project's rules: C unit tests, subtests, repeats, skips and the totals."""

import gc
import os
import re
import signal
import unittest

import pytest
from _pytest.runner import runtestprotocol
from _pytest.unittest import TestCaseFunction
from support import BUILD, FULL, Unlucky, run

SANITIZER_STATUS = 99  # No test expects this status.
ENVIRONMENT = {
    "ASAN_OPTIONS": f"exitcode={SANITIZER_STATUS}:allocator_may_return_null=1",
    "UBSAN_OPTIONS": f"halt_on_error=1:exitcode={SANITIZER_STATUS}:print_stacktrace=1",
    "DEBUGINFOD_URLS": "",
}
SKIPS = pytest.skip.Exception, unittest.SkipTest


def pytest_addoption(parser):
    parser.addoption("--outcomes", metavar="FILE", help="append a line for each test to FILE")


def pytest_configure(config):
    os.environ.update(ENVIRONMENT)
    # A shell starts a background job with SIGINT ignored, which the tests would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    TestCaseFunction.addSubTest = add_subtest
    TestCaseFunction.failfast = False
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Outcomes(config.getoption("outcomes")))


def pytest_collect_file(file_path, parent):
    if file_path.match("unit/test_*.c"):
        return UnitFile.from_parent(parent, path=file_path)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if FULL or not item.get_closest_marker("full_only")]


class UnitFile(pytest.File):
    def collect(self):
        yield UnitProgram.from_parent(self, name=self.path.stem)


class UnitProgram(pytest.Item):
    """The cmocka program that Meson builds from a file of tests/unit."""

    def runtest(self):
        environment = {**os.environ, "CMOCKA_MESSAGE_OUTPUT": "TAP"}
        done = run(BUILD / "tests" / self.name, env=environment, status=None, timeout=300)
        count = len(re.findall(r"^ok \d+", done.stdout, re.MULTILINE))
        if done.returncode or not count:
            said = f"{self.name} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
            pytest.fail(said, pytrace=False)
        if skip := re.search(r"# SKIP.*", done.stdout):
            pytest.skip(skip[0])
        self.user_properties.append(("count", count))

    def reportinfo(self):
        return self.path, 0, self.name


@pytest.fixture(autouse=True, scope="module")
def collect_garbage_between_files():
    """Automatic collection would take longer than the parsing of a report's million frames."""
    gc.disable()
    yield
    gc.collect()


def pytest_runtest_setup():
    """Repeats pytest-timeout's alarm, because the next subtest or a clean-up may hang too."""
    if seconds_left := signal.getitimer(signal.ITIMER_REAL)[0]:
        signal.setitimer(signal.ITIMER_REAL, seconds_left, min(seconds_left, 30))


def add_subtest(item, case, subtest, error):
    """Counts a subtest's failure against its test, and lets the other subtests run."""
    if error:
        error[1].add_note(f"in {subtest}")
        item.addFailure(case, error)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    # A TestCase can have several errors, of which pytest reports the first. A real failure must
    # come before bad luck, and both before a skip.
    errors = getattr(item, "_excinfo", None) or []
    errors.sort(key=lambda error: (error.errisinstance(SKIPS), error.errisinstance(Unlucky)))
    others = errors[1:]
    del errors[1:]
    report = (yield).get_result()
    report.sections += [("also", str(error.getrepr(style="short"))) for error in others]
    if call.excinfo:
        report.is_unlucky = call.excinfo.errisinstance(Unlucky)
        report.gist = " ".join(call.excinfo.exconly().split())[:600]
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = report.gist = f"CI allows no skip: {call.excinfo.value}"


def pytest_runtest_protocol(item, nextitem):
    """Gives a statistical test a second try if bad luck was the only fault of the first."""
    if not item.get_closest_marker("statistical"):
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = runtestprotocol(item, log=False, nextitem=nextitem)
    failures = [report for report in reports if report.failed]
    if failures and all(report.is_unlucky for report in failures):
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        reports[0].first_try = failures[0].gist
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


class Outcomes:
    """Lists what did not simply pass, or leaves a line for each test for scripts/test to sum."""

    def __init__(self, path):
        self.path = path
        self.lines = []

    def pytest_runtest_logreport(self, report):
        name = f"{BUILD.name} {report.nodeid}"
        if hasattr(report, "first_try"):
            self.lines.append(f"REPEATED {name}: the first try said: {report.first_try}")
        if not report.passed:
            self.lines.append(f"{report.outcome.upper()} {name}: {getattr(report, 'gist', '')}")
        elif report.when == "call":
            self.lines += [f"PASSED {name}"] * dict(report.user_properties).get("count", 1)

    def pytest_terminal_summary(self, terminalreporter):
        if self.path:
            with open(self.path, "a", errors="backslashreplace") as file:
                file.writelines(f"{line}\n" for line in self.lines)
            return
        for line in self.lines:
            if not line.startswith("PASSED"):
                terminalreporter.line(line)
