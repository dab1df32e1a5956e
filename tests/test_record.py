"""`unspool record` on programs whose call chains are known."""

import contextlib
import os
import pty
import re
import shutil
import signal
import socket
import subprocess
import time
from collections import Counter
from pathlib import Path

import chains
from chains import LONG, ChainTest, in_spin, started
from parked import wait_until
from support import (
    NOBODY,
    PROGRAMS,
    UNSPOOL,
    build,
    full_only,
    functions,
    json_lines,
    need,
    need_ebpf,
    need_perf_events,
    need_root,
    once,
    report,
    run,
    scratch,
    share_within,
    statistical,
    unspool,
    write,
)
from test_late_names import stuck_dwarf


def record(*arguments, **options):
    path = scratch() / "out.usp"
    unspool("record", "-o", path, *arguments, **options)
    return report(path)


def wait_for_samples(path):
    for _ in range(300):
        done = unspool("report", path, status=None)
        if done.returncode == 1 and "spin" in done.stdout:  # names may follow their samples
            return
        time.sleep(0.1)
    raise AssertionError(f"{path} got no samples")


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


class RecordTest(ChainTest):
    engine = "perf"

    def setUp(self):
        need_ebpf() if self.engine == "ebpf" else need_perf_events()

    def record(self, *arguments):
        return record("--engine", self.engine, *arguments)


class Stacks(RecordTest):
    def test_threads_children_signals_and_plugins(self):
        modes = "plain", "threads", "children", "signal", chains.plugin(8), chains.plugin(800)
        samples = self.record("--", chains.program(), *modes)
        self.assert_chains(samples, *chains.EVERY_KIND)
        self.assertEqual(
            {sample["comm"] for sample in in_spin(samples)}, {"chain", "first", "second"}
        )
        times = [sample["time_ns"] for sample in samples]
        self.assertEqual(times, sorted(times))

    def test_programs_as_they_are_built(self):
        for compiler, flags in [
            ("gcc", ["-O0"]),
            ("gcc", ["-Os", "-no-pie"]),
            ("gcc", ["-O2", "-static"]),
            ("gcc", ["-O2", "-g", "-gz", "-fno-asynchronous-unwind-tables"]),
            ("clang", ["-O2", "-fuse-ld=lld"]),
        ]:
            with self.subTest(flags):
                program = build("chain.c", *flags, compiler=compiler)
                self.assert_chains(self.record("--", program, "plain"), chains.PLAIN)

    def test_inlined_calls_have_files_and_lines(self):
        source = (PROGRAMS / "chain.c").read_text().split("\n")
        line = 1 + next(
            i for i, text in enumerate(source) if "the line of the inlined call" in text
        )
        sample = in_spin(self.record("--", chains.program(), "plain"))[0]
        _, inlined, caller, *_ = (f for f in sample["frames"] if f["kind"] == "native")
        self.assertEqual(
            (inlined["function"], inlined["line"], inlined["inlined"]), ("inlined", line, True)
        )
        self.assertEqual(inlined["file"], str(PROGRAMS / "chain.c"))
        self.assertEqual(
            (caller["function"], caller["address"], caller["inlined"]),
            ("realigned", inlined["address"], False),
        )

    def test_the_vdso(self):
        samples = [
            s for s in self.record("--", chains.program(), "vdso") if "in_vdso" in functions(s)
        ]
        self.assertIn("[vdso]", {frame.get("module") for s in samples for frame in s["frames"]})
        self.assertEqual(
            {(*functions(s)[-5:], s["end"]) for s in samples}, {("in_vdso", *chains.START, "root")}
        )

    def test_the_kernel(self):
        need_root("to sample the kernel")
        samples = self.record("--", chains.program(), "kernel")
        inside = [s for s in samples if "do_syscall_64" in [f.get("function") for f in s["frames"]]]
        self.assertIn(
            ("getppid", "in_kernel", *chains.START), {tuple(functions(s)) for s in inside}
        )

    def test_names_outlast_the_program(self):
        program = shutil.copy(chains.program(), scratch())
        self.assert_chains(
            self.record("--", program, "plain", "unlink", "recurse"), chains.PLAIN, chains.RECURSIVE
        )

    def test_a_program_in_another_mount_namespace(self):
        need_root("to make a mount namespace")
        need("unshare")
        folder = scratch()
        shutil.copy(build("chain.c", "-O1"), folder)
        script = (
            f"mount -t tmpfs none {folder}; cp {chains.program()} {folder}; {folder}/chain plain"
        )
        self.assert_chains(self.record("--", "unshare", "-m", "sh", "-ec", script), chains.PLAIN)

    def test_a_running_process_whose_file_is_deleted(self):
        program = shutil.copy(chains.program(), scratch())
        with started(program, "unlink", "threads") as target:
            target.stdout.readline()
            samples = self.record("-d", "0.5", "-p", target.pid)
            self.assertIsNone(target.poll())
        self.assert_chains(samples, chains.THREAD)
        self.assertEqual(len({sample["tid"] for sample in in_spin(samples)}), 2)


class Coverage(RecordTest):
    def summary(self, *arguments):
        path = scratch() / "out.usp"
        said = unspool("record", "--engine", self.engine, "-o", path, *arguments).stderr
        self.assertIn(unspool("report", path).stderr, said)
        return said

    @statistical
    def test_a_thread_that_spawns_threads_gets_its_share(self):
        program = build("spawner.c", "-D_GNU_SOURCE")
        for command in [program, "parent"], ["sh", "-c", f"{program} parent; true"]:
            samples = self.record("--", *command)
            stacks = [functions(sample) for sample in samples]
            spawning, alone = (sum(name in s for s in stacks) for name in ("spawning", "alone"))
            ends = Counter(sample["end"] for sample in samples)
            share_within(spawning / alone, 0.7, 1.3, f"{spawning} / {alone}, among {ends},")

    @statistical
    def test_time_in_threads_too_short_to_sample_is_reported(self):
        script = f"{build('spawner.c', '-D_GNU_SOURCE')} children; {chains.program()} plain"
        said = self.summary("-F", "199", "--", "sh", "-c", script)
        percent, seconds = re.search(r"(\d+)% of the ([\d.]+) s of CPU time went", said).groups()
        # By their own clocks, the threads use 0.4 s and the chain 0.15 s.
        share_within(float(seconds) * int(percent) / 100, low=0.35, what="the unsampled time")
        share_within(float(seconds) * (100 - int(percent)) / 100, low=0.1, what="the sampled time")

    def test_no_samples_are_explained(self):
        with started("sh", "-c", "echo ready; read line", stdin=subprocess.PIPE) as target:
            target.stdout.readline()
            said = self.summary("-F", "10", "-d", "0.2", "-p", target.pid)
        self.assertRegex(said, r"no samples: the target used \d\.\d ms .* 100.0 ms; .*waiting")

    def test_a_running_process_has_its_descendants_sampled(self):
        script = f"({chains.program()} threads; true); true"
        with started("sh", "-c", script) as target:
            target.stdout.readline()
            self.assert_chains(self.record("-d", "0.5", "-p", target.pid), chains.THREAD)

    def test_the_recorder_is_not_one_of_them(self):
        path = scratch() / "out.usp"
        recorder = f"{UNSPOOL} record --engine {self.engine} -d 1 -o {path}"
        script = f"{chains.program()} plain & {recorder} -p $$; kill $!"
        run("sh", "-c", script, env=LONG)
        self.assertEqual({sample["comm"] for sample in report(path)}, {"chain"})


class PerfEngine(RecordTest):
    def test_a_stack_beyond_the_copy_says_so(self):
        samples = in_spin(self.record("--", chains.program(), "overflow"))
        self.assertEqual(
            {(functions(s)[-1], s["end"]) for s in samples}, {("recurse", "stack-copy-short")}
        )

    def test_an_ordinary_user(self):
        folder = scratch()
        folder.chmod(0o777)
        as_nobody = (
            {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        )
        command = shutil.copy(UNSPOOL, folder), "record", "--", chains.program(), "plain"
        done = run(*command, cwd=folder, status=None, **as_nobody)
        if int(run("cat", "/proc/sys/kernel/perf_event_paranoid").stdout) > 2:
            self.assertIn("sysctl kernel.perf_event_paranoid=2", done.stderr)
        else:
            self.assert_chains(report(folder / "unspool.usp"), chains.PLAIN)

    def test_a_child_of_another_user_is_named(self):
        need_root("to start processes of two users")
        need("setpriv")
        as_nobody = "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"
        script = f'sleep 60 & exec {" ".join(as_nobody)} sh -c "echo $!; read line"'
        with started("sh", "-c", script, stdin=subprocess.PIPE) as target:
            child = int(target.stdout.readline())
            command = "record", "-o", "/dev/null", "-d", "0.1", "-p", target.pid
            said = run(*as_nobody, shutil.copy(UNSPOOL, scratch()), *command, status=None).stderr
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
            self.assertIn("sysctl kernel.perf_event_paranoid=2", said)
        else:
            self.assertRegex(said, f"child process {child} is not sampled: .*another user's")


@once
class EbpfStacks(Stacks):
    engine = "ebpf"


@once
class EbpfCoverage(Coverage):
    engine = "ebpf"

    @statistical
    def test_time_in_threads_too_short_to_sample_is_reported(self):
        """Here it is reported as samples. By their own clocks, the threads use 0.4 s."""
        samples = self.record("-F", "199", "--", build("spawner.c", "-D_GNU_SOURCE"), "children")
        in_threads = [sample["period"] for sample in samples if sample["tid"] != sample["pid"]]
        share_within(sum(in_threads) / 1e9, low=0.25, what="the time in threads")


class Endings(RecordTest):
    def test_the_status_and_streams_are_the_commands(self):
        path = scratch() / "out.usp"
        done = unspool(
            "record", "-o", path, "--", "sh", "-c", "cat; exit 7", input="hello", status=7
        )
        self.assertEqual(done.stdout, "hello")
        self.assertRegex(done.stderr, r"\d+ samples?, 0 lost")
        unspool("record", "-o", path, "--", "sh", "-c", "kill -9 $$", status=128 + 9)
        unspool("report", path)

    def test_a_duration_ends_the_command_and_its_children(self):
        script = f"{chains.program()} plain; echo never"
        self.assert_chains(
            record("-d", "0.4", "--", "sh", "-c", script, env=LONG, timeout=30), chains.PLAIN
        )

    def run_for_a_moment(self, script, launch='exec "$@"'):
        """Records a script with -d. Returns its folder, and the ids that it wrote to `pids`."""
        folder = scratch()
        command = UNSPOOL, "record", "-d", "1", "--", "sh", "-c", script
        with started("sh", "-c", launch, "sh", *command, cwd=folder) as recorder:
            self.assertEqual(recorder.wait(30), 0)
            pids = [int(pid) for pid in (folder / "pids").read_text().split()]
            return folder, [is_running(pid) for pid in pids]

    def test_a_duration_ends_daemons_and_lets_them_clean_up(self):
        daemon = "trap 'sleep 1.5 && echo done > clean; exit' TERM; sleep 60 & wait"
        script = f'(setsid sh -c "{daemon}" & echo $! > pids); sleep 60'
        folder, running = self.run_for_a_moment(script)
        self.assertEqual((running, (folder / "clean").read_text()), ([False], "done\n"))

    @full_only
    def test_a_duration_kills_a_child_only_after_asking(self):
        child = "trap 'echo asked >> log' TERM; for i in \\$(seq 600); do sleep 0.1; done"
        folder, running = self.run_for_a_moment(f'sh -c "{child}" & echo $! > pids; wait')
        self.assertEqual((running, (folder / "log").read_text()), ([False], "asked\n"))

    def test_a_duration_spares_children_that_are_not_the_commands(self):
        launch = 'sleep 60 & echo $! > pids; exec "$@"'
        _, running = self.run_for_a_moment("sleep 60 & echo $! >> pids; wait", launch)
        self.assertEqual(running, [True, False])

    def test_orphans_do_not_linger_as_zombies(self):
        script = "pid=$(sleep 0.1 >&- & echo $!); while kill -0 $pid; do sleep 0.1; done; exit 7"
        unspool("record", "-o", "/dev/null", "--", "sh", "-c", script, status=7, timeout=30)

    def test_a_second_signal_asks_the_command_to_end(self):
        script = "trap '' INT; trap 'exit 7' TERM; echo ready; sleep 60 & wait"
        with started(UNSPOOL, "record", "-o", "/dev/null", "--", "sh", "-c", script) as recorder:
            recorder.stdout.readline()
            recorder.send_signal(signal.SIGINT)
            next(line for line in recorder.stderr if "waiting for sh" in line)
            recorder.send_signal(signal.SIGINT)
            self.assertEqual(recorder.wait(30), 7)

    def test_a_recording_has_standard_output_to_itself(self):
        for name in "-", "/dev/stdout":
            script = f"echo hello; {chains.program()} plain"
            done = unspool("record", "-o", name, "--", "sh", "-c", script, text=False)
            self.assertIn(b"hello\n", done.stderr)
            self.assert_chains(report(write("out.usp", done.stdout)), chains.PLAIN)

    def test_ctrl_c_on_a_terminal(self):
        path = scratch() / "out.usp"
        keyboard, terminal = pty.openpty()
        command = "setsid", "-cw", UNSPOOL, "record", "-o", path, "--", chains.program(), "plain"
        with subprocess.Popen(command, stdin=terminal, stderr=terminal, env=LONG) as recorder:
            wait_for_samples(path)
            os.write(keyboard, b"\x03")
            self.assertEqual(recorder.wait(30), 128 + signal.SIGINT)
        self.assert_chains(report(path), chains.PLAIN)

    def test_a_signal_to_the_recorder_alone(self):
        path = scratch() / "out.usp"
        with started(UNSPOOL, "record", "-o", path, "--", chains.program(), "plain") as recorder:
            wait_for_samples(path)
            recorder.terminate()
            self.assertEqual(recorder.wait(30), 128 + signal.SIGTERM)
        self.assert_chains(report(path), chains.PLAIN)

    @contextlib.contextmanager
    def interrupted_while_naming(self, path):
        """Yields the recorder's connection to a debuginfod server that does not answer."""
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.settimeout(30)
            environment = {
                "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}",
                "DEBUGINFOD_CACHE_PATH": str(scratch()),
            }
            command = UNSPOOL, "record", "-o", path, "--", build("chain.c", "-O2"), "plain"
            with started(*command, env=environment) as recorder, server.accept()[0] as connection:
                server.close()
                for _ in range(3):
                    recorder.send_signal(signal.SIGINT)
                    time.sleep(0.2)
                yield connection
                self.assertIn(recorder.wait(30), (0, 128 + signal.SIGINT))

    def test_a_signal_saves_samples_whose_naming_hangs(self):
        for name in "out.usp", "out.jsonl":
            path = scratch() / name
            gate, environment = stuck_dwarf()
            program = shutil.copy(chains.program(), scratch())
            command = UNSPOOL, "record", "-o", path, "--", program, "plain"
            with started(*command, env=environment) as recorder:
                wait_until(lambda gate=gate: gate.stat().st_size)
                os.unlink(program)  # or report would supply the names
                for _ in range(300):
                    recorder.send_signal(signal.SIGINT)
                    time.sleep(0.1 if recorder.poll() is None else 0)
                self.assertIn(recorder.poll(), (0, 128 + signal.SIGINT))
            samples = report(path) if name == "out.usp" else json_lines(path.read_text())
            shapes = {(len(functions(sample)), sample["end"]) for sample in samples}
            self.assertIn((len(chains.PLAIN), "root"), shapes)
            self.assertNotIn("spin", {name for sample in samples for name in functions(sample)})

    def test_a_signal_does_not_cost_names_that_come_soon(self):
        path = scratch() / "out.usp"
        with self.interrupted_while_naming(path) as connection:
            connection.sendall(b"HTTP/1.0 404 Not Found\r\n\r\n")
            connection.shutdown(socket.SHUT_WR)
        self.assert_chains(report(path), chains.PLAIN)

    def test_samples_that_do_not_fit_are_counted(self):
        script = f"kill -STOP $PPID; {chains.program()} plain plain; kill -CONT $PPID"
        done = unspool(
            "record", "--engine", "perf", "-F", "9999", "-o", "/dev/null", "--", "sh", "-c", script
        )
        self.assertGreater(int(re.search(r"(\d+) lost", done.stderr)[1]), 0)

    def test_the_ending_of_the_name_chooses_a_report(self):
        folder = scratch()
        for name in "a.html", "a.folded", "a.jsonl", "a.txt":
            unspool("record", "-o", folder / name, "--", chains.program(), "plain")
        self.assertIn('"realigned"', (folder / "a.html").read_text())
        self.assertIn(";main;work;large;realigned;inlined;spin ", (folder / "a.folded").read_text())
        self.assert_chains(json_lines((folder / "a.jsonl").read_text()), chains.PLAIN)
        self.assertRegex((folder / "a.txt").read_text(), r"function\n.* chain +spin\n")
        self.assertEqual(len(list(folder.iterdir())), 4)


class Refusals(RecordTest):
    def test_a_command_that_cannot_run_leaves_the_old_output(self):
        path = scratch() / "out.usp"
        path.write_text("old")
        done = unspool("record", "-o", path, "--", "/no/such/program", status=2)
        self.assertIn("/no/such/program: No such file", done.stderr)
        self.assertEqual([file.read_text() for file in path.parent.iterdir()], ["old"])

    def test_the_command_is_not_overwritten(self):
        program = shutil.copy(chains.program(), scratch())
        self.assertIn("the input", unspool("record", "-o", program, "--", program, status=2).stderr)
        run(program)

    def test_a_recording_does_not_go_to_a_terminal(self):
        keyboard, terminal = pty.openpty()
        with open(keyboard), open(terminal) as screen:
            with started(UNSPOOL, "record", "-o", "-", "--", "true", stdout=screen) as recorder:
                self.assertEqual(recorder.wait(30), 2)
                self.assertIn("terminal", recorder.stderr.read())

    def test_a_refused_perf_event_open_names_the_setting_its_value_and_the_remedy(self):
        need_root("to show the recorder another setting")
        setting = scratch() / "setting"
        command = (
            f"{build('forbid_perf.c')} {UNSPOOL} record --engine perf -o /dev/null -- echo ran"
        )
        # Only this command's own view of the file changes.
        script = f"mount --bind {setting} /proc/sys/kernel/perf_event_paranoid && {command}"
        for value, remedy in (3, "sysctl kernel.perf_event_paranoid=2"), (2, "--cap-add PERFMON"):
            setting.write_text(f"{value}\n")
            done = run("unshare", "-m", "sh", "-c", script, status=2)
            self.assertEqual(done.stdout, "")
            self.assertIn(f"kernel.perf_event_paranoid is {value}", done.stderr)
            self.assertIn(remedy, done.stderr)

    def test_wrong_usage(self):
        for arguments, cause in [
            ([], "one target"),
            (["-p", "1", "--", "true"], "one target"),
            (["-p", "2147483647"], "no process"),
            (["-F", "fast", "--", "true"], "-F takes"),
            (["-F", "2000000000", "--", "true"], "perf_event_max_sample_rate"),
            (["-d", "1,5", "--", "true"], "-d takes"),
            (["--engine", "magic", "--", "true"], "engine"),
            (["--frobnicate"], "unknown option"),
            (["-o", "/no/such/folder/x", "--", "true"], "cannot write"),
            (["-o", "flame.png", "--", "true"], ".html"),
            (["-o", "/dev/full", "--", "true"], "No space left"),
        ]:
            with self.subTest(arguments):
                self.assertIn(cause, unspool("record", *arguments, status=2, cwd=scratch()).stderr)
