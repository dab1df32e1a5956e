"""A process's walks of itself, against backtrace(3), a shadow stack, and calls that it has made."""

import functools
import os
import re
import shutil
import signal
import unittest

from support import BUILD, PROGRAMS, ROOT, build, full_only, need, once, run, scratch
from test_library import link

CASES = "shapes", "limits", "signals", "threads", "crashes", "smashed", "coroutines", "stack-use"
ARM64 = ROOT / "build-arm64"
ARM64_FLAGS = "-mbranch-protection=standard", "-Wl,--allow-shlib-undefined"


def program(source, *flags, library=BUILD, compiler="gcc"):
    ours = f"-I{ROOT}/include", f"-L{library}", f"-Wl,-rpath,{library}", "-lunspool", "-Wl,-z,now"
    return build(source, "-O2", "-D_GNU_SOURCE", *flags, *ours, compiler=compiler)


def plugins(*flags, compiler="gcc"):
    return [
        build("plugin.c", "-O2", "-shared", "-fPIC", f"-DPADDING={size}", *flags, compiler=compiler)
        for size in (40, 88)
    ]


def numbers(text):
    return [int(word) for word in text.split()]


@functools.cache
def with_thread_sanitizer():
    need("meson", "ninja", "setarch")
    folder = scratch()
    run("meson", "setup", folder, ROOT, "-Db_sanitize=thread", "-Doptimization=1", "-Ddebug=false")
    run("meson", "compile", "-C", folder, "unspool:shared_library")
    return folder


class Noise(unittest.TestCase):
    def test_random_registers_and_stacks(self):
        noise = link(PROGRAMS / "self/noise.c", "c", "-O2", "-D_GNU_SOURCE", "-w")
        ends = dict(map(str.split, run(noise, 100000).stdout.splitlines()))
        self.assertNotIn("unknown", ends)
        self.assertLessEqual({"unreadable-memory", "bad-return-address", "bad-rule"}, set(ends))


@once
class Frames(unittest.TestCase):
    def check(self, *command, **environment):
        done = run(*command, status=None, env={**os.environ, **environment})
        self.assertEqual((done.returncode, done.stdout), (0, ""), done.stderr)

    def test_each_case(self):
        builds = [("gcc",), ("gcc", "-O0", "-no-pie"), ("clang", "-fuse-ld=lld")]
        for compiler, *flags in builds:
            for case in CASES:
                with self.subTest(case=case, compiler=compiler, flags=flags):
                    self.check(program("self/frames.c", *flags, compiler=compiler), case)

    def test_each_case_without_init(self):
        for case in CASES:
            with self.subTest(case):
                self.check(program("self/frames.c"), case, NO_INIT="1")

    def test_libraries_that_take_each_others_place(self):
        for build_id in "sha1", "none", "0x1234":
            with self.subTest(build_id):
                pair = plugins(f"-Wl,--build-id={build_id}")
                self.check(program("self/frames.c"), "libraries", *pair)

    def test_libraries_of_one_build_id_and_two_layouts(self):
        flag = f"-Wl,--build-id=0x{'12' * 20}"
        pair = plugins(flag)[0], plugins(flag, "-Wl,-z,now")[1]
        self.check(program("self/frames.c"), "libraries", *pair)

    def test_a_library_that_is_cut_short(self):
        self.check(program("self/frames.c"), "cut-short", shutil.copy(plugins()[0], scratch()))

    def test_inside_malloc_and_dlopen_in_a_library_from_dlopen(self):
        allocator = build(
            "self/allocator.c", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/include", "-rdynamic"
        )
        walks, whole = numbers(run(allocator, BUILD / "libunspool.so", plugins()[0]).stdout)
        self.assertGreater(walks, 5)
        self.assertEqual(whole, walks)

    @full_only
    def test_at_every_instruction(self):
        stepped = "-Wl,--wrap=main", PROGRAMS / "corpus/frames.c", PROGRAMS / "corpus/images.c"
        said = run(program("self/steps.c", *stepped, "-lm"), "all").stderr
        exact, short, other = numbers(said)
        self.assertGreater(exact, 100000)
        self.assertEqual(short, 0)
        # The CFI of longjmp's last nine instructions gives the stack that it goes to.
        self.assertLessEqual(other, 9)

    def test_the_crash_reporter(self):
        need("addr2line")
        reporter = link(ROOT / "examples/crash_reporter.c", "c", "-shared", "-fPIC")
        crashing = build("overflow.c", "-O2")
        for arguments, names, end in (
            ([], ["descend"] * 4 + ["main", "_start"], "root"),
            (["for ever"], ["descend"] * 64, "depth-limit"),
        ):
            command = "env", f"LD_PRELOAD={reporter}", crashing, *arguments
            said = run(*command, status=-signal.SIGSEGV, cwd=scratch()).stderr
            offsets = re.findall(rf"{crashing}\(\+(\w+)\)", said)
            self.assertEqual(run("addr2line", "-fe", crashing, *offsets).stdout.split()[::2], names)
            self.assertIn(f"End of stack: {end}\n", said)


@once
class Stress(unittest.TestCase):
    def check(self, wanted, *command):
        walks, whole, wrong = numbers(run(*command, wanted, *plugins()).stdout)
        self.assertGreaterEqual(walks, wanted)
        self.assertGreaterEqual(whole, 0.995 * walks)
        self.assertEqual(wrong, 0)

    @full_only
    def test_a_million_walks_from_signals(self):
        self.check(1000000, program("self/stress.cc", compiler="g++"))

    @full_only
    def test_under_thread_sanitizer(self):
        library = with_thread_sanitizer()
        stress = program("self/stress.cc", "-fsanitize=thread", library=library, compiler="g++")
        self.check(1000000, "setarch", "-R", stress)


@once
@full_only
class Aarch64(unittest.TestCase):
    def test_each_case_noise_and_stress(self):
        if not (ARM64 / "libunspool.so").exists():
            self.skipTest("needs scripts/build-arm64")
        folder = scratch()
        shutil.copy(ARM64 / "libunspool.so.0", folder)
        gcc, gxx = "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++"
        slowly = "-static-libstdc++", "-DPERIOD_NS=2000000"
        shutil.copy(
            program("self/stress.cc", *ARM64_FLAGS, *slowly, library=ARM64, compiler=gxx), folder
        )
        for source in "self/frames.c", "self/noise.c":
            shutil.copy(program(source, *ARM64_FLAGS, library=ARM64, compiler=gcc), folder)
        for name, path in zip("ab", plugins(compiler=gcc), strict=True):
            shutil.copy(path, folder / name)
        script = f"""set -e; cp * /tmp; cd /tmp; export LD_LIBRARY_PATH=/tmp
            for case in {" ".join(CASES)} libraries; do ./frames $case ./a ./b; done
            ./noise 5000
            ./stress 4000 ./a ./b >/mnt/stress.log"""
        done = run(
            "env", "ARCH=arm64", "TIMEOUT=200", ROOT / "scripts/guest", folder, script, status=None
        )
        self.assertEqual(done.returncode, 0, done.stdout)
        walks, whole, wrong = numbers((folder / "stress.log").read_text())
        self.assertGreaterEqual(whole, 0.99 * walks)
        self.assertEqual(wrong, 0)
