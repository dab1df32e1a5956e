"""The libraries when memory runs out: tests/tools/starve.h fails each allocation in turn."""

import os
import shutil
import unittest
from pathlib import Path

import fuzz_seeds
import macho
import test_go_names
from fuzz_seeds import COMPILERS, NO_CFI, small
from support import BUILD, GO, LIBRARIES, build, full_only, need, run, scratch

STARVE = BUILD / "tests/tools/starve_library"
# The library copies a smaller file whole, and reads a larger one in pieces.
READ_IN_PIECES = 256 << 10


def placed(file, size=READ_IN_PIECES):
    """A sysroot in which a path or an image is /lib.so, padded to at least `size`."""
    path = scratch() / "lib.so"
    path.write_bytes(file if isinstance(file, bytes) else file.read_bytes())
    os.truncate(path, max(size, path.stat().st_size))
    return path.parent


def without_sections(elf):
    return elf[:40] + bytes(8) + elf[48:60] + bytes(4) + elf[64:]


class Starved(unittest.TestCase):
    def survives(self, scenario, root, *methods):
        done = run(STARVE, scenario, root, "/lib.so")
        count, *found = done.stdout.split()
        self.assertGreater(int(count), 30)
        self.assertLessEqual(set(methods), set(found))

    def test_no_call_can_end_the_process(self):
        need("nm")
        libraries = sorted(BUILD.glob("libunspool*.so")) + sorted(BUILD.glob("libunspool*.a"))
        self.assertGreaterEqual(len(libraries), 2)
        fatal = {"exit", "_exit", "_Exit", "quick_exit", "abort", "__assert_fail", "err", "errx"}
        fatal |= {"raise", "kill", "signal", "sigaction"}
        for library in libraries:
            with self.subTest(library.name):
                listed = run("nm", "--undefined-only", "--just-symbols", library).stdout.split()
                imported = {name.partition("@")[0] for name in listed}
                self.assertIn("free", imported)
                self.assertFalse(imported & fatal)

    def test_the_cache_and_address_spaces(self):
        for size in 0, READ_IN_PIECES:
            with self.subTest(size):
                self.survives("cache", placed(small("macho/code.c"), size), "cfi")

    def test_a_path_with_links_where_the_kernel_will_not_follow_it(self):
        root = placed(small("macho/code.c"))
        (root / "a/b").mkdir(parents=True)
        (root / "lib.so").rename(root / "a/real.so")
        (root / "lib.so").symlink_to("a/b/../real.so")
        without_openat2 = build("forbid_perf.c", "-DFORBIDDEN=SYS_openat2")
        run(without_openat2, STARVE, "few", root, "/lib.so")

    def test_the_start_of_self_unwinding(self):
        self.assertGreater(int(run(STARVE, "self").stdout), 2)

    @full_only
    def test_eh_frame_and_exidx(self):
        for compiler, method in zip(COMPILERS, ["cfi", "cfi", "cfi", "exidx"], strict=True):
            with self.subTest(compiler):
                file = small("macho/code.c", "-funwind-tables", compiler=compiler)
                self.survives("rows", placed(file), method)

    @full_only
    def test_expressions_with_and_without_an_index(self):
        scanned, indexed, *_ = fuzz_seeds.cfi(None)
        for image in scanned, indexed, without_sections(scanned):
            self.survives("rows", placed(image), "cfi")

    @full_only
    def test_machine_code(self):
        for compiler in COMPILERS:
            with self.subTest(compiler):
                file = small("macho/code.c", *NO_CFI, compiler=compiler)
                self.survives("rows", placed(file), "code-analysis")

    @full_only
    def test_sframe(self):
        for image in list(fuzz_seeds.sframe(None))[-2:]:
            self.survives("rows", placed(image), "sframe")

    @full_only
    def test_compact_unwind(self):
        for arch in macho.ARCHITECTURES:
            with self.subTest(arch):
                self.survives("few", placed(macho.library(arch)), "compact-unwind")

    @full_only
    def test_go(self):
        program = test_go_names.go_build(GO, "plain", "-s -w")
        self.survives("few", placed(program), "pclntab")

    @full_only
    def test_a_large_file_whose_pieces_are_read_late(self):
        self.survives("few", placed(LIBRARIES / "libc.so.6"), "cfi")

    @full_only
    def test_debug_frame_in_a_separate_compressed_file(self):
        need("objcopy")
        flags = "-O2", "-g", "-shared", "-fPIC", "-nostdlib", *NO_CFI
        for compression, build_id in ("zlib", "none"), ("zstd", "0x12345678"):
            with self.subTest(compression):
                whole = build("macho/code.c", *flags, f"-Wl,--build-id={build_id}")
                root = scratch()
                debug = root / "lib.debug"
                squeeze = f"--compress-debug-sections={compression}"
                run("objcopy", "--only-keep-debug", squeeze, whole, debug)
                self.assertRegex(run("readelf", "-SW", debug).stdout, r"\.debug_frame .* C ")
                os.truncate(debug, READ_IN_PIECES)
                run("objcopy", "-S", f"--add-gnu-debuglink={debug}", whole, root / "lib.so")
                if build_id != "none":
                    folder = root / "usr/lib/debug/.build-id/12"
                    folder.mkdir(parents=True)
                    shutil.move(debug, folder / "345678.debug")
                self.survives("rows", root, "cfi")


@full_only
class Pieces(unittest.TestCase):
    """Bytes that were not fetched read as zeros, and are an error to AddressSanitizer."""

    def same_as_a_copy(self, file, *methods):
        done = run(STARVE, "pieces", placed(file), "/lib.so")
        self.assertLessEqual(set(methods), set(done.stdout.split()))

    def test_the_c_library_of_each_architecture(self):
        for compiler in COMPILERS:
            with self.subTest(compiler):
                need(compiler)
                libc = Path(run(compiler, "-print-file-name=libc.so.6").stdout.strip())
                self.same_as_a_copy(libc, "exidx" if "arm" in compiler else "cfi", "code-analysis")

    def test_go_with_and_without_section_headers(self):
        program = test_go_names.go_build(GO, "plain", "-s -w").read_bytes()
        for image in program, without_sections(program):
            self.same_as_a_copy(image, "pclntab")

    def test_a_library_without_section_headers(self):
        self.same_as_a_copy(without_sections((LIBRARIES / "libm.so.6").read_bytes()), "cfi")

    def test_mach_o(self):
        for arch in macho.ARCHITECTURES:
            self.same_as_a_copy(macho.library(arch), "compact-unwind")
