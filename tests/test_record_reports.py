"""`record` with the options of `report`."""

import re
import shutil
import unittest

from support import full_only, functions, json_lines, report, run, scratch, unspool

WALL = "record", "--engine", "ptrace", "--mode", "wall"


def record(folder, *options, **run_options):
    """Records a shell, and a child of the name `napper` that sleeps."""
    napper = shutil.copy("/bin/sleep", scratch() / "napper")
    command = "sh", "-c", f"echo started; {napper} 0.4; :"
    return unspool(*WALL, *options, "--", *command, cwd=folder, **run_options)


def strings_in(recording):
    """All that lies between two zero bytes in its chunks."""
    rest, found = recording.read_bytes()[12:], set()
    while size := int.from_bytes(rest[4:8], "little"):
        contents = run("zstd", "-d", input=rest[8 : 8 + size], text=False).stdout
        found |= {part.decode(errors="replace") for part in contents.split(b"\0")}
        rest = rest[8 + size :]
    return found


@full_only
class Reports(unittest.TestCase):
    def test_a_format_and_a_filter(self):
        folder = scratch()
        record(folder, "-o", "out.json", "-f", "jsonl", "--comm", "napper")
        samples = json_lines((folder / "out.json").read_text())
        self.assertEqual({sample["comm"] for sample in samples}, {"napper"})
        self.assertEqual([path.name for path in folder.iterdir()], ["out.json"])

    def test_the_time_recorded_is_given_if_the_samples_span_less(self):
        """The shell counts for a moment. Then it sleeps, and gets no signal until sampling ends."""
        script = "trap '' TERM; while [ $((i += 1)) -lt 20000 ]; do :; done; exec sleep 2.5"
        said = unspool("record", "-d", "2", "--", "sh", "-c", script, cwd=scratch()).stderr
        self.assertRegex(said, r"recorded for \d\.\d\d s; the duration above")

    def test_a_view_on_standard_output_is_apart_from_the_commands(self):
        folder = scratch()
        done = record(folder, "-o", "-", "--view", "threads", "--exclude-comm", "sh")
        self.assertIn("napper", done.stdout)
        self.assertNotIn("started", done.stdout)
        self.assertIn("started", done.stderr)
        self.assertEqual(list(folder.iterdir()), [])

    def test_a_filtered_recording_with_a_range_and_no_names(self):
        folder = scratch()
        record(folder, "--exclude-comm", "napper", "--to", "0.2", "--no-symbols")
        samples = report(folder / "unspool.usp")
        self.assertEqual({sample["comm"] for sample in samples} - {"unspool"}, {"sh"})
        self.assertLessEqual(samples[-1]["time_ns"] - samples[0]["time_ns"], 2 * 10**8)
        # The file has no names. Those in the report come from the libraries on this machine.
        names = {name for sample in samples for name in functions(sample) if name}
        self.assertIn("__libc_start_main", names)
        stored = strings_in(folder / "unspool.usp")
        self.assertIn("sh", stored)
        self.assertFalse(names & stored)

    def test_if_a_filter_leaves_nothing_the_whole_recording_is_kept(self):
        for output in "old.html", "old.usp", "-":
            folder = scratch()
            (folder / output).write_text("older")
            done = record(folder, "-o", output, "--function", "no such function", status=2)
            self.assertIn("no sample passes the filters", done.stderr)
            kept = folder / re.search(r"the samples are in (\S+),", done.stderr)[1]
            self.assertLessEqual({"sh", "napper"}, {sample["comm"] for sample in report(kept)})
            self.assertEqual((folder / output).read_text(), "older")
            self.assertEqual(done.stdout, "" if output == "-" else "started\n")


class Refusals(unittest.TestCase):
    def test_a_wrong_option_is_refused_before_the_command_starts(self):
        for options, cause in (
            ("-o a -f gif", "unknown format"),
            ("-o a --view sideways", "unknown view"),
            ("-o a --view callers", "needs a function"),
            ("-o a --view waits", "needs --mode wall"),
            ("-o a.html --view tree", "only with text"),
            ("-o a.txt --periods", "only with -f folded"),
            ("-o a.txt --matching (", "--matching"),
            ("-o a.txt --from 2 --to 1", "earlier"),
            ("--view tree", "needs -o FILE"),
            ("-f html", "needs -o FILE"),
        ):
            folder = scratch()
            done = unspool("record", *options.split(), "--", "touch", "ran", cwd=folder, status=2)
            self.assertIn(cause, done.stderr)
            self.assertEqual(list(folder.iterdir()), [])
