"""unspool verify: that it finds wrong CFI, says what is right, and obeys its options."""

import signal
import subprocess
import unittest

from support import UNSPOOL, build, json_lines, run, scratch, unspool, write


def handwritten(subject):
    return build("handwritten.S", "-g", f"-DSUBJECT={subject}")


def verify(*arguments, status=0):
    return json_lines(unspool("verify", "-f", "jsonl", *arguments, status=status).stdout)


def check(subject, status):
    return verify("--start", "main", "--", handwritten(subject), status=status)


def of_type(findings, kind):
    return [line for line in findings if line["type"] == kind]


def address_of(program, symbol):
    words = run("nm", program).stdout.split()
    return int(words[words.index(symbol) - 2], 16)


class WrongCfi(unittest.TestCase):
    def test_right_cfi_has_no_fault(self):
        findings = check("correct", status=0)
        self.assertEqual(of_type(findings, "fault"), [])
        (subject,) = [line for line in findings if line.get("function") == "correct"]
        self.assertEqual(subject["instructions"], 4)
        self.assertEqual((subject["live"]["exact"], subject["sample"]["exact"]), (4, 4))

    def test_a_forgotten_push_is_reported_though_the_walk_gets_past_it(self):
        findings = check("forgets_push", status=1)
        first, *others = of_type(findings, "fault")
        expected = address_of(handwritten("forgets_push"), "after_push")
        self.assertEqual((first["outcome"], int(first["address"], 16)), ("mended", expected))
        self.assertEqual((first["used"]["cfa"], first["right"]["cfa"]), ("rsp+8", "rsp+16"))
        self.assertRegex(first["source"], r"handwritten\.S:\d+$")
        self.assertEqual({fault["function"] for fault in others}, {"forgets_push"})
        self.assertEqual(findings[0]["sample"]["exact"], findings[0]["instructions"])

    def test_a_false_root(self):
        findings = check("claims_root", status=1)
        for view in "live", "sample":  # its four instructions, and the leaf's one
            self.assertEqual((findings[0][view]["wrong"], findings[0][view]["false_root"]), (5, 5))
        for fault in of_type(findings, "fault"):
            self.assertEqual((fault["used"]["ra"], fault["right"]["ra"]), ("undefined", "cfa-8"))

    def test_an_invented_caller(self):
        self.assertEqual(check("invents_caller", status=1)[0]["sample"]["invented"], 3)

    def test_a_lost_register_is_blamed_on_the_function_that_lost_it(self):
        faults = of_type(check("forgets_frame_pointer", status=1), "fault")
        self.assertEqual(
            {(fault["function"], fault["used"]["fp"], fault["right"]["fp"]) for fault in faults},
            {("forgets_frame_pointer", "same", "cfa-16")},
        )

    def test_a_cfa_below_sp_is_found_without_live_memory(self):
        total = check("keeps_cfa_below_sp", status=0)[0]
        self.assertEqual(total["sample"]["exact"], total["instructions"])

    def test_the_text_gives_shares_and_both_rules(self):
        program = handwritten("invents_caller")
        text = unspool("verify", "--start", "main", "--", program, status=1).stdout
        self.assertRegex(text, r" 5 +60\.00% +0\.00% +40\.00% .* invents_caller in handwritten\n")
        self.assertRegex(text, r"used +cfa rsp\+8,.*\n +right +cfa rsp\+16,")


class Options(unittest.TestCase):
    def test_the_step_limit_ends_the_command(self):
        done = unspool("verify", "-f", "jsonl", "--steps", 500, "--", "sleep", 1000, timeout=60)
        self.assertEqual(json_lines(done.stdout)[0]["steps"], 500)
        self.assertIn("stopped sleep at step 500", done.stderr)

    def test_the_start_function_is_the_first_to_be_checked(self):
        findings = verify("--start", "leaf", "--steps", 2, "--", handwritten("correct"))
        names = {line["function"] for line in of_type(findings, "function")}
        self.assertEqual(names, {"leaf", "correct"})

    def test_the_start_function_may_be_in_a_library(self):
        findings = verify("--start", "__libc_start_main", "--steps", 1, "--", "true")
        self.assertEqual([m["module"][-9:] for m in of_type(findings, "module")], ["libc.so.6"])

    def test_the_commands_output_and_status_do_not_spoil_the_findings(self):
        command = "sh", "-c", "echo hello; exit 3"
        done = unspool("verify", "-f", "jsonl", "--start", "write", "--", *command)
        self.assertEqual(json_lines(done.stdout)[0]["type"], "total")
        self.assertIn("hello\n", done.stderr)
        self.assertIn("ended with status 3", done.stderr)

    def test_an_interrupt_reports_what_was_checked(self):
        command = [UNSPOOL, "verify", "--start", "write", "--", "sh", "-c", "echo; read line"]
        pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
        with subprocess.Popen(command, text=True, **pipes) as process:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(timeout=60), 0)
            self.assertIn("distinct instructions", process.stdout.read())

    def test_what_cannot_be_checked_is_refused_and_leaves_the_output_alone(self):
        output = write("findings.txt", b"kept")
        for arguments, cause in (
            ([], "needs a command"),
            (["--steps", "-1", "--", "true"], "whole number"),
            (["--steps", "1e6", "--", "true"], "whole number"),
            (["-f", "html", "--", "true"], "unknown format"),
            (["--", scratch() / "absent"], "No such file"),
            (["--start", "nowhere", "--", "true"], "has a function 'nowhere'"),
            (["--start", "claims_root", "--", handwritten("correct")], "ended before it reached"),
        ):
            with self.subTest(arguments):
                self.assertIn(cause, unspool("verify", "-o", output, *arguments, status=2).stderr)
                self.assertEqual(output.read_bytes(), b"kept")
