"""Cgroups, where stacks were unwound, and time off the CPU, in recordings of known contents."""

import re
import unittest

from recording_builder import IN_KERNEL, IN_USER_SPACE, Trace, recording_of
from support import ROOT, report, unspool
from test_outputs import recording

ID = "0123456789abcdef" * 4
OUTER = "f" * 64
FIELDS = "cgroup_id", "cgroup", "container_id", "unwound_in"


def attributes(path):
    return [{key: sample[key] for key in FIELDS if key in sample} for sample in report(path)]


def waits(*others):
    """Two seconds, most of which have the fewest samples."""
    return recording_of(
        Trace("main;read", (10_000_000,) * 50, "off-cpu"),
        Trace("main;sleep", (1_500_000_000,), "off-cpu"),
        Trace("main", (400, 400), "off-cpu"),
        Trace("main", (400, 400), "off-cpu", tid=8),
        *others,
    )


class Attributes(unittest.TestCase):
    def test_they_tell_traces_apart_and_survive_rewriting(self):
        path = recording_of(
            Trace(),
            Trace(cgroup_id=2**40 + 1),
            Trace(cgroup='/a"\udcff'),
            Trace(unwound_in=IN_KERNEL),
            Trace(unwound_in=IN_USER_SPACE),
            Trace(unwound_in=2**32 + IN_KERNEL),
        )
        expected = [
            {},
            {"cgroup_id": 2**40 + 1},
            {"cgroup": r'/a"\xff'},
            {"unwound_in": "kernel"},
            {"unwound_in": "user"},
            {},
        ]
        self.assertEqual(attributes(path), expected)
        self.assertEqual(attributes(recording(path)), expected)
        self.assertEqual(unspool("report", path, "-f", "folded").stdout, "app;main 6\n")

    def test_a_recording_without_the_columns_has_none(self):
        path = ROOT / "tests/recordings/version-1.usp"
        self.assertEqual({len(each) for each in attributes(path)}, {0})
        self.assertNotIn("unwound", unspool("report", path).stderr)

    def test_container_ids(self):
        pod = "kubepods-burstable-pod068e8fa0_9213_11e7_a01f_507b9d4141fa.slice"
        cases = {
            f"/docker/{ID}": ID,
            f"/system.slice/docker-{ID}.scope": ID,
            f"/system.slice/docker-{ID}.scope/system.slice/nginx.service": ID,
            f"/kubepods/besteffort/pod068e8fa0-9213-11e7-a01f-507b9d4141fa/{ID}": ID,
            f"/kubepods/pod068e8fa0-9213-11e7-a01f-507b9d4141fa/crio-{ID}": ID,
            f"/kubepods.slice/{pod}/cri-containerd-{ID}.scope": ID,
            f"/kubepods.slice/{pod}/crio-{ID}.scope/container": ID,
            f"/system.slice/containerd.service/{pod}:cri-containerd:{ID}": ID,
            f"/machine.slice/libpod-{ID}.scope/container": ID,
            f"/libpod_parent/libpod-{ID}": ID,
            f"/system.slice/web.service/libpod-payload-{ID}": ID,
            f"/docker/{OUTER}/kubelet.slice/cri-containerd-{ID}.scope": ID,
            f"/docker/{OUTER}/machine.slice/libpod-conmon-{ID}.scope": OUTER,
            f"/kubepods.slice/{pod}/crio-conmon-{ID}.scope": None,
            f"/kubepods/pod1/crio-conmon-{ID}": None,
            f"/machine.slice/machine-libpod_pod_{ID}.slice": None,
            f"/system.slice/{ID}.service": None,
            f"/docker/{ID}0": None,
            f"/docker/{ID[1:]}": None,
            f"/docker/{ID[1:]}g": None,
            "/.scope//": None,
            "/": None,
        }
        samples = report(recording_of(*(Trace(cgroup=path) for path in cases)))
        self.assertEqual({each["cgroup"]: each.get("container_id") for each in samples}, cases)

    def test_the_summary_says_100_percent_only_of_all(self):
        for kernel, user, shares in [
            (4961, 39, ("99.2", "0.8")),
            (4999, 1, ("99.9", "0.1")),
            (1, 4999, ("0.1", "99.9")),
            (3, 0, ("100.0", "0.0")),
            (0, 3, ("0.0", "100.0")),
        ]:
            path = recording_of(
                Trace(periods=(1,) * kernel, unwound_in=IN_KERNEL),
                Trace(periods=(1,) * user, unwound_in=IN_USER_SPACE),
                Trace(periods=(1,) * 500, end="no-user-stack"),
                facts=("app", 1),  # one lost sample, without which the split is not shown
            )
            self.assertIn(
                f" {shares[0]}% unwound in the kernel ({kernel}), "
                f"{shares[1]}% in user space ({user})\n",
                unspool("report", path).stderr,
            )


class OffCpu(unittest.TestCase):
    def test_folded_sums_and_then_rounds_to_microseconds(self):
        self.assertEqual(
            unspool("report", waits(), "-f", "folded").stdout,
            "app;main 2\napp;main;read 500000\napp;main;sleep 1500000\n",
        )

    def test_periods_stay_nanoseconds(self):
        self.assertEqual(
            unspool("report", waits(), "-f", "folded", "--periods").stdout,
            "app;main 1600\napp;main;read 500000000\napp;main;sleep 1500000000\n",
        )

    def test_text_shows_times(self):
        text = unspool("report", waits()).stdout
        self.assertNotIn("samples", text)
        self.assertEqual(
            re.findall(r"% +([\d.]+ \w+) +(\w+)\n", text)[:4],
            [("1.50 s", "sleep"), ("500 ms", "read"), ("1.60 us", "main"), ("2.00 s", "main")],
        )

    def test_times_keep_three_digits(self):
        for ns, shown in {
            999: "999 ns",
            999_600: "1.00 ms",
            9_996: "10.0 us",
            10**13: "10000 s",
        }.items():
            path = recording_of(Trace(periods=(ns,), event="off-cpu"))
            self.assertIn(f" {shown} ", unspool("report", path).stdout)

    def test_no_note_of_uneven_periods(self):
        for name in "text", "folded", "html":
            done = unspool("report", waits(), "-f", name)
            self.assertNotIn("uneven", done.stdout + done.stderr)

    def test_other_events_beside_it_are_still_counted(self):
        path = waits(Trace("main;spin", (10**6,) * 3))
        folded = unspool("report", path, "-f", "folded").stdout
        self.assertIn("off-cpu;app;main;sleep 1500000\n", folded)
        self.assertIn("cpu-clock;app;main;spin 3\n", folded)
        self.assertEqual(
            re.findall("Event .*", unspool("report", path).stdout),
            ["Event off-cpu: 2.00 s blocked", "Event cpu-clock: 3 samples, 3.00 ms"],
        )
