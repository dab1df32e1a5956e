"""`unspool stack --core` on cores of a program whose call chains are known."""

import bz2
import functools
import gzip
import lzma
import random
import re
import shutil
import signal
import struct
from pathlib import Path

from parked import (
    CRASHED,
    FAULT,
    PLUGIN,
    WAITING,
    ParkedTest,
    i386,
    own_chain,
    physical,
    plugin,
    program,
    ready,
    stacks,
)
from support import (
    allow_cores,
    build,
    functions,
    json_lines,
    need,
    need_local_cores,
    run,
    scratch,
    unspool,
    write,
)

PT_NOTE = 4


def crash(folder, *command):
    run(*command, cwd=folder, preexec_fn=allow_cores, status=-signal.SIGSEGV, timeout=60)
    (core,) = (path for path in folder.glob("*core*") if path.is_file())
    return core


@functools.cache
def kernel_core(executable=None, library=None, mode="fault"):
    need_local_cores()
    return crash(scratch(), executable or program(), library or plugin(), mode)


@functools.cache
def qemu_core(executable, library, emulator="qemu-x86_64", sysroot="/"):
    need(emulator)
    folder = scratch()
    (folder / "core").mkdir()  # in the way of the emulator's own, which is large
    # The host's cache of libraries would lead the loader to another libc than its own.
    options = "-L", sysroot, "-E", "LD_LIBRARY_PATH=/lib", "-s", "1M"
    return crash(folder, emulator, *options, executable, library, "fault")


def segments(core):
    """The type, offset, address and size in the file of each, for a 64-bit core."""
    (start,), (count,) = struct.unpack_from("Q", core, 32), struct.unpack_from("H", core, 56)
    return [struct.unpack_from("I4xQQ8xQ", core, start + 56 * i) for i in range(count)]


class Writers(ParkedTest):
    def test_the_kernel(self):
        threads = stacks("--core", kernel_core())
        self.assert_threads(threads, CRASHED)
        self.assert_inlined_call_has_its_line(threads)
        self.assertEqual((own_chain(threads[0]), threads[0]["event"]), (FAULT, "SIGSEGV"))
        main = next(thread for thread in threads if "main" in own_chain(thread))
        self.assertEqual({(t["pid"], t["comm"]) for t in threads}, {(main["tid"], "parked")})

    def test_gdb_finds_the_same_return_addresses(self):
        need("gdb")
        commands = "set backtrace past-main", "thread apply all frame apply all -q p/x $pc"
        options = [word for command in commands for word in ("-ex", command)]
        # With libc's debug file, it would add the frames that tail calls have replaced.
        options += "-iex", f"set debug-file-directory {scratch()}"
        said = run("gdb", "-nx", "-batch", *options, program(), kernel_core(), timeout=60).stdout
        theirs = {
            int(re.search(r"LWP (\d+)", text)[1]): set(re.findall(r"= (0x\w+)", text))
            for text in said.split("\nThread ")[1:]
        }
        threads = stacks("--core", kernel_core())
        self.assertEqual({t["tid"]: {f["address"] for f in t["frames"]} for t in threads}, theirs)

    def test_gcore(self):
        need("gcore")
        folder = scratch()
        with ready(program(), plugin(), "wait", env={"MALLOC_ARENA_MAX": "1"}) as target:
            run("gcore", "-o", folder / "core", target.pid, timeout=60)
        self.assert_threads(stacks("--core", folder / f"core.{target.pid}"), WAITING)

    def test_qemu(self):
        for flags in [], ["-no-pie"], ["-Wl,-z,noseparate-code"]:
            with self.subTest(flags):
                threads = stacks("--core", qemu_core(program(*flags), plugin()))
                self.assert_threads(threads, CRASHED)
                self.assertEqual(own_chain(threads[0]), FAULT)

    def test_the_vdso_is_the_cores_own(self):
        core = kernel_core(mode="vdso").read_bytes()
        first = stacks("--core", write("core", core))[0]
        self.assertEqual((first["frames"][0]["module"], first["end"]), ("[vdso]", "root"))
        self.assertEqual(own_chain(first), ("faulting",))
        pc = int(first["frames"][0]["address"], 16)
        start = next(offset for _, offset, at, size in segments(core) if at <= pc < at + size)
        spoilt = write("core", core[:start] + b"none" + core[start + 4 :])
        done = unspool("stack", "--core", spoilt, "-f", "jsonl", status=None)
        self.assertIn("[vdso]: the core", done.stderr)
        # Whether the stack gets past it depends on this kernel's vDSO keeping a frame pointer.
        is_cut = any(thread["end"] != "root" for thread in json_lines(done.stdout))
        self.assertEqual(done.returncode, int(is_cut))

    def test_zstd_from_a_file_and_from_a_pipe(self):
        need("zstd")
        packed = run("zstd", "-c", kernel_core(), text=False).stdout
        self.assert_threads(stacks("--core", write("core.zst", packed)), CRASHED)
        piped = unspool("stack", "--core", "-", input=packed, text=False).stdout
        self.assertEqual(piped.decode(), unspool("stack", "--core", kernel_core()).stdout)
        cut = unspool("stack", "--core", write("core.zst", packed[:-200]), status=1)
        self.assertIn("zstd data is cut short", cut.stderr)
        self.assertEqual(cut.stdout.count("Thread"), len(CRASHED))

    def test_text(self):
        text = unspool("stack", "--core", kernel_core()).stdout
        self.assertRegex(
            text,
            r"^Thread \d+ \(parked\): SIGSEGV\n  #0 +0x\w+ fault at .*parked.c:\d+ in parked\n",
        )
        self.assertRegex(text, r"#2 +\(inlined\) +inlined at .*\n  #3 +0x\w+ takes_many at ")
        bare = unspool("stack", "--core", kernel_core(), "--no-symbols").stdout
        self.assertRegex(bare, r"#0 +0x\w+ parked\+0x\w+\n")


class Architectures(ParkedTest):
    def assert_core_is_read(self, triple, emulator, *flags):
        files = (fixture(*flags, compiler=f"{triple}-gcc") for fixture in (program, plugin))
        core = qemu_core(*files, emulator, f"/usr/{triple}")
        threads = stacks("--core", core, "--sysroot", f"/usr/{triple}", status=None)
        self.assert_threads(threads, CRASHED)
        self.assert_inlined_call_has_its_line(threads)
        self.assertEqual(own_chain(threads[0]), FAULT)
        return core

    def test_i386(self):
        self.assert_core_is_read("i686-linux-gnu", "qemu-i386")

    def test_i386_under_this_kernel(self):
        threads = stacks("--core", kernel_core(i386(program), i386(plugin)))
        self.assert_threads(threads, CRASHED)
        self.assertIn("[vdso]", {thread["frames"][0]["module"] for thread in threads})

    def test_aarch64(self):
        for flags in [], ["-mbranch-protection=standard"], ["-fomit-frame-pointer"]:
            with self.subTest(flags):
                core = self.assert_core_is_read("aarch64-linux-gnu", "qemu-aarch64", *flags)
        said = unspool("stack", "--core", core, status=1).stderr
        self.assertRegex(said, "/lib/libc.so.6: No such.*--sysroot .* aarch64")
        said = unspool("stack", "--core", core, "--sysroot", scratch(), status=1).stderr
        self.assertRegex(said, "/lib/libc.so.6: No such file or directory\n")

    def test_arm(self):
        for mode in "-mthumb", "-marm":
            with self.subTest(mode):
                self.assert_core_is_read("arm-linux-gnueabihf", "qemu-arm", mode, "-funwind-tables")

    def test_a_call_through_a_wild_pointer(self):
        for triple in "x86_64-linux-gnu", "aarch64-linux-gnu", "arm-linux-gnueabihf":
            executable = build("short_main.c", "-O2", "-static", compiler=f"{triple}-gcc")
            folder = scratch()
            (folder / "core").mkdir()
            core = crash(folder, f"qemu-{triple.split('-')[0]}", "-s", "1M", executable, "wild")
            (thread,) = stacks("--core", core, "--exe", executable)
            self.assertEqual(functions(thread)[:3], [None, "call", "main"])

    def test_a_frame_that_grows_with_the_vector_length(self):
        flags = "-O2", "-static", "-march=armv8.2-a+sve", "-fomit-frame-pointer"
        executable = build("vectors.c", *flags, compiler="aarch64-linux-gnu-gcc")
        self.assertIn('"expr"', unspool("table", executable, "-f", "jsonl").stdout)
        for size in 16, 64, 256:
            folder = scratch()
            (folder / "core").mkdir()
            cpu = f"max,sve-default-vector-length={size}"
            core = crash(folder, "qemu-aarch64", "-cpu", cpu, "-s", "1M", executable)
            (thread,) = stacks("--core", core, "--exe", executable)
            self.assertEqual(functions(thread)[:3], ["fault", "scalable", "main"])


class Files(ParkedTest):
    def cores(self, *flags):
        """Cores with and without a list of mappings, whose program and library may be changed."""
        for make in kernel_core, qemu_core:
            folder = scratch()
            paths = [Path(shutil.copy(path, folder)) for path in (program(*flags), plugin(*flags))]
            yield make(*paths), *paths

    def assert_plugin_is_refused(self, core, cause):
        self.assertRegex(unspool("stack", "--core", core, status=1).stderr, cause)
        (stopped,) = (t for t in stacks("--core", core, status=1) if t["end"] != "root")
        last = stopped["frames"][-1]
        self.assertEqual(
            (stopped["end"], own_chain(stopped), Path(last["module"]).name, last.get("function")),
            ("module-missing", PLUGIN[:1], "plugin", None),
        )

    def test_a_library_that_is_missing_or_rebuilt(self):
        for core, _, library in self.cores():
            library.unlink()
            self.assert_plugin_is_refused(core, f"{library}: No such file or directory\n")
            shutil.copy(plugin("-DPADDING=800"), library)
            self.assert_plugin_is_refused(core, f"{library}: not the file that ran: its build id")

    def test_files_whose_build_id_the_core_lacks(self):
        flags = "-Wl,--build-id=none", "-Wl,-z,noseparate-code"
        for core, _, library in self.cores(*flags):
            self.assertIn(f"{library}: the core has no", unspool("stack", "--core", core).stderr)
            shutil.copy(plugin(*flags, "-DPADDING=800"), library)
            self.assert_plugin_is_refused(core, f"{library}: not the file that ran: it differs")

    def test_a_program_that_has_moved(self):
        for core, executable, _ in self.cores():
            executable.unlink()
            said = unspool("stack", "--core", core, status=1)
            self.assertRegex(said.stderr, f"{executable}: No such file.*--exe")
            self.assertRegex(said.stdout, r"parked\+0x\w+\n  \[incomplete: module-missing\]")
            self.assert_threads(stacks("--core", core, "--exe", program()), CRASHED)
            other = unspool("stack", "--core", core, "--exe", program("-O1"), status=1)
            self.assertIn(f"{program('-O1')}: not the file that ran", other.stderr)
            self.assertNotIn("faulting", other.stdout)

    def test_a_sysroot(self):
        for core, *own_files in self.cores():
            root = scratch()
            modules = {frame["module"] for t in stacks("--core", core) for frame in physical(t)}
            for path in map(Path, modules):
                (root / path.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
                shutil.copy(path, root / path.relative_to("/"))
            for path in own_files:
                path.unlink()
            self.assert_threads(stacks("--core", core, "--sysroot", root), CRASHED)

    def test_names_that_end_as_those_of_deleted_files_do(self):
        for make in kernel_core, qemu_core:
            folder = scratch()
            paths = [shutil.copy(p, folder / f"{p.name} (deleted)") for p in (program(), plugin())]
            shutil.copy(program("-O1"), folder / "parked")
            threads = stacks("--core", make(*paths))
            self.assert_threads(threads, CRASHED)
            self.assertEqual(threads[0]["frames"][0]["module"], str(paths[0]))

    def test_relative_paths(self):
        need("qemu-x86_64", "objcopy")
        home, elsewhere = scratch(), scratch()
        (home / "core").mkdir()  # in the way of the emulator's own
        (home / "bin").mkdir()
        shutil.copy(plugin(), home / "bin")
        run("objcopy", "--only-keep-debug", program(), home / "bin/names")
        run("objcopy", "-S", "--add-gnu-debuglink=names", program(), "parked", cwd=home / "bin")
        core = crash(home, "qemu-x86_64", "-s", "1M", "bin/parked", "./bin/plugin", "fault")
        moved = shutil.copy(core, elsewhere)
        for options in (
            [core],
            [core, "--sysroot", scratch()],
            [moved, "--sysroot", home],
            [moved, "--exe", home / "bin/parked"],
        ):
            with self.subTest(options):
                self.assert_threads(stacks("--core", *options, cwd="/"), CRASHED)
        shutil.copy(plugin("-DPADDING=800"), home / "bin")
        self.assert_plugin_is_refused(core, f"{home}/./bin/plugin: not the file that ran")


class BadInput(ParkedTest):
    def small_core(self):
        return qemu_core(program(), plugin()).read_bytes()

    def test_a_cut_core_gives_the_threads_that_it_can(self):
        core = kernel_core().read_bytes()
        whole = {t["tid"]: physical(t) for t in stacks("--core", kernel_core())}
        _, notes, _, size = segments(core)[0]
        cuts = [notes + size // 2, *(offset for _, offset, _, size in segments(core) if size > 2e5)]
        counts = []
        for cut in cuts:
            threads = stacks("--core", write("core", core[:cut]), "--no-symbols", status=1)
            counts.append((len(threads), [thread["end"] for thread in threads].count("root")))
            for thread in threads:
                found, true = (
                    [f["address"] for f in s] for s in (thread["frames"], whole[thread["tid"]])
                )
                self.assertEqual(found, true if thread["end"] == "root" else true[: len(found)])
        self.assertIn(counts[0][0], range(1, len(whole)))
        self.assertTrue(any(0 < complete < total == len(whole) for total, complete in counts))
        text = unspool("stack", "--core", write("core", core[: notes + size]), status=1).stdout
        self.assertIn("[incomplete: unreadable-memory]", text)
        self.assertNotIn("sample", text)
        said = unspool("stack", "--core", write("core", core[:-1]), status=1).stderr
        self.assertIn("cut short", said)

    def test_what_is_no_core_of_ours(self):
        core = self.small_core()[:100000]
        for contents, cause in [
            (b"", "empty"),
            (b"hello", "not an ELF core"),
            (program().read_bytes(), "not a core"),
            (gzip.compress(core), "with gzip; use: zcat FILE | unspool stack --core -"),
            (lzma.compress(core), "with xz; use: xzcat FILE"),
            (bz2.compress(core), "with bzip2; use: bzcat FILE"),
            (struct.pack("I", 0x184D2204) + core, "with lz4; use: lz4cat FILE"),
            (core[:200], "no thread's registers can be read: the core is cut short"),
            (core[:18] + struct.pack("H", 243) + core[20:], "unsupported architecture: RISC-V"),
            (b"\x28\xb5\x2f\xfd" + bytes(range(99)), "zstd data is damaged"),
        ]:
            with self.subTest(cause):
                done = unspool("stack", "--core", write("core", contents), status=2)
                self.assertIn(cause, done.stderr)

    def test_damage_to_headers_notes_and_the_loaders_data(self):
        chance = random.Random(4)
        for original in kernel_core(), qemu_core(program(), plugin()):
            core = Path(shutil.copy(original, scratch()))
            parts = segments(core.read_bytes())
            places = [(0, 64 + 56 * len(parts))] * 10
            places += [(start, size) for kind, start, _, size in parts if kind == PT_NOTE] * 20
            places += [(start, size) for _, start, _, size in parts if 0 < size <= 8192]
            with core.open("r+b", buffering=0) as file:
                for _ in range(40):
                    undo = []
                    for start, size in chance.choices(places, k=60):
                        file.seek(offset := start + chance.randrange(size))
                        undo.append((offset, file.read(1)))
                        file.seek(offset)
                        file.write(bytes([chance.choice([0, 255, chance.randrange(256)])]))
                    done = unspool("stack", "--core", core, "--no-symbols", status=None, timeout=30)
                    self.assertIn(done.returncode, (0, 1, 2), done.stderr)
                    for offset, byte in reversed(undo):
                        file.seek(offset)
                        file.write(byte)

    def test_wrong_usage(self):
        for arguments, cause in [
            ([], "one target"),
            (["-p", "2147483647", "--core", "core"], "one target"),
            (["-p", "2147483647"], "no process"),
            (["-p", "2147483647", "--exe", program()], "only with --core"),
            (["--core", "/no/such/core"], "No such file"),
            (["--core", "core", "--exe", "/no/such/program"], "--exe /no/such/program"),
            (["--core", "core", "--sysroot", "/no/such/folder"], "no such directory"),
            (["--core", "core", "-f", "html"], "text or jsonl"),
        ]:
            with self.subTest(arguments):
                self.assertIn(cause, unspool("stack", *arguments, status=2).stderr)
