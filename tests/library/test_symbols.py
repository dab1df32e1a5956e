"""Names, lines and inlined calls, against binutils, LLVM's tools and the fixtures' own layout."""

import functools
import http.server
import itertools
import lzma
import os
import random
import re
import shutil
import threading
import unittest
from pathlib import Path
from typing import NamedTuple

from debug_files import build_id, objcopy, place_by_id
from llvm_names import OFFLINE, as_input, parse
from support import BUILD, LIBRARIES, PROGRAMS, build, need, run, scratch

SYMBOLIZE = BUILD / "tests" / "tools" / "symbolize"
LIBC = LIBRARIES / "libc.so.6"


class Frame(NamedTuple):
    function: str
    file: str
    line: int


def symbolize(path, addresses, *options, env=OFFLINE):
    """For each address, its frames from the innermost outwards."""
    done = run(SYMBOLIZE, *options, path, input=as_input(addresses), env=env, timeout=20)
    return [[Frame(*call) for call in calls] for calls in parse(done.stdout)]


def names(path, addresses, *options):
    """For each address, the name of the function that has the frame, or None."""
    found = symbolize(path, addresses, *options)
    return [frames[-1].function or None if frames else None for frames in found]


def functions(path, *options):
    """The addresses of each function, by its name as nm prints it."""
    need("nm")
    listing = run("nm", "--defined-only", "-S", *options, path).stdout
    found = re.findall(r"^(\w{16}) (\w{16}) [tTwW] (.*)$", listing, re.M)
    return {name: range(int(at, 16), int(at, 16) + int(size, 16)) for at, size, name in found}


def code_of(path):
    return sorted({address for code in functions(path).values() for address in code})


def llvm_frames(path, addresses, *options):
    need("llvm-symbolizer")
    command = ["llvm-symbolizer", "--no-demangle", *options, "-e", path]
    blocks = run(*command, input=as_input(addresses), env=OFFLINE).stdout.split("\n\n")[:-1]
    found = [re.findall(r"(.*)\n(.*):(\d+):\d+", block) for block in blocks]
    return [[Frame(name, file, int(line)) for name, file, line in frames] for frames in found]


def cxxfilt(mangled):
    need("c++filt")
    return run("c++filt", input="\n".join(mangled)).stdout.splitlines()


def program(*flags, compiler="gcc"):
    other = PROGRAMS / "names_other.c"
    return build("names_inline.c", other, "-O2", "-g", "-Wl,--build-id", *flags, compiler=compiler)


def without_section_headers(path):
    image = bytearray(path.read_bytes())
    image[0x28:0x30] = bytes(8)  # e_shoff
    image[0x3C:0x40] = bytes(4)  # e_shnum and e_shstrndx
    copy = scratch() / path.name
    copy.write_bytes(image)
    return copy


def with_mini_debug_info(path, compress=lzma.compress):
    packed = scratch() / "mini.xz"
    packed.write_bytes(compress(objcopy(objcopy(path, "--only-keep-debug"), "-g").read_bytes()))
    return objcopy(objcopy(path, "--strip-all"), "--add-section", f".gnu_debugdata={packed}")


class DwarfCase(unittest.TestCase):
    def assert_like_llvm(self, path, *options, reference=None):
        """Every byte of code has the inlined calls, files and lines that LLVM finds."""
        reference = reference or path
        addresses = code_of(reference)
        ours = symbolize(path, addresses, *options)
        theirs = llvm_frames(reference, addresses)
        for address, mine, truth in zip(addresses, ours, theirs, strict=True):
            message = f"at {address:#x}"
            inlined = [frame.function for frame in mine[:-1]]
            self.assertEqual(inlined, [demangle(frame.function) for frame in truth[:-1]], message)
            self.assertEqual(places(mine), places(truth), message)
        self.assertTrue(any(len(frames) > 1 for frames in ours))
        return ours


@functools.cache
def demangle(name):
    return cxxfilt([name])[0]


def places(frames):
    return [(os.path.normpath(frame.file), frame.line) for frame in frames if frame.line]


class SymbolTables(unittest.TestCase):
    def slots(self, *flags):
        library = build("names_layout.s", "-shared", "-nostdlib", *flags)
        first = functions(library)["first"].start
        return library, range(first, first + 14 * 16, 16)

    def test_sizes_nesting_and_aliases(self):
        library, slots = self.slots()
        expected = ["first", None, "outer", "nested", "outer", "unsized", "private", "take"]
        expected += ["head", "whole", "versioned", "_Znot_mangled", "last_label", None]
        self.assertEqual(names(library, slots), expected)
        self.assertEqual(names(library, [slot + 15 for slot in slots]), expected)

    def test_stripped_functions_get_no_name_from_a_neighbour(self):
        library, slots = self.slots()
        stripped = objcopy(library, "--strip-all")
        found = names(stripped, [slots[0], slots[5], slots[6], slots[10], slots[12]])
        self.assertEqual(found, ["first", "unsized", None, None, None])

    def test_init_covers_its_section_only(self):
        listing = run("nm", program()).stdout
        init = int(re.search(r"(\w+) [tT] _init$", listing, re.M)[1], 16)
        stripped = objcopy(program(), "--strip-all", "--keep-symbol=_init")
        local = functions(program())["local_function"].start
        self.assertEqual(names(stripped, [init + 4, local]), ["_init", None])

    def test_without_section_headers(self):
        for style in "gnu", "sysv":
            library, _ = self.slots(f"-Wl,--hash-style={style}")
            exported = functions(library, "-D")
            del exported["__libc_take"]
            addresses = [code[-1] for code in exported.values()]
            self.assertEqual(names(without_section_headers(library), addresses), list(exported))

    def test_libc_by_its_public_names(self):
        wanted = ["malloc", "free", "write", "read", "puts", "printf", "fopen", "raise", "qsort"]
        wanted += ["pthread_create", "sched_getaffinity", "open"]
        exported = {name.split("@@")[0]: code for name, code in functions(LIBC, "-D").items()}
        addresses = [exported[name].start for name in wanted]
        self.assertEqual(names(LIBC, addresses), wanted)
        self.assertEqual(names(objcopy(LIBC, "-R", ".note.gnu.build-id"), addresses), wanted)

    def test_vdso(self):
        found = set(names("[vdso]", range(0x4000)))
        self.assertIn("clock_gettime", found)
        self.assertNotIn("__vdso_clock_gettime", found)


class Plt(unittest.TestCase):
    def stubs(self, path):
        """objdump's name for each instruction that it takes to be in a stub."""
        need("objdump")
        sections = [f"-j{name}" for name in (".plt", ".plt.sec", ".plt.got")]
        listing = run("objdump", "-dC", *sections, path).stdout
        return {
            int(address, 16): name
            for name, body in re.findall(r"^\w+ <([^*\n]*@plt)>:\n((?: .*\n)+)", listing, re.M)
            for address in re.findall(r"^ +(\w+):", body, re.M)[:2]
        }

    def test_each_linker_and_layout(self):
        layouts = {
            "bfd": [],
            "bfd now": ["-Wl,-z,now"],
            "bfd ibt": ["-fcf-protection", "-Wl,-z,ibtplt"],
            "lld": ["-fuse-ld=lld"],
            "lld ibt": ["-fuse-ld=lld", "-fcf-protection", "-Wl,-z,force-ibt"],
            "static": ["-static"],
            "lld static": ["-static", "-fuse-ld=lld"],
        }
        need("objdump")
        for layout, flags in layouts.items():
            with self.subTest(layout):
                need("ld.lld" if "lld" in layout else "ld")
                path = build("names_plt.c", "-O1", "-fPIC", *flags)
                main = run("objdump", "--disassemble=main", path).stdout
                calls = [int(target, 16) for target in re.findall(r"call +(\w+) ", main)]
                self.assertEqual(names(path, [calls[-1], calls[-1] + 5]), ["chosen@plt"] * 2)
                if "static" not in layout:
                    self.assertEqual(names(path, calls[:3]), ["getenv@plt", "free@plt", "puts@plt"])

    def test_lazy_half_of_an_ibt_stub(self):
        path = build("names_plt.c", "-O1", "-fPIC", "-fcf-protection", "-Wl,-z,ibtplt")
        need("objdump")
        listing = run("objdump", "-d", "-j.plt", path).stdout
        pushes = [int(at, 16) for at in re.findall(r"(\w+):.*push +\$", listing)]
        self.assertCountEqual(names(path, pushes), ["getenv@plt", "puts@plt", "chosen@plt"])

    def test_libstdcxx(self):
        path = LIBRARIES / "libstdc++.so.6"
        stubs = self.stubs(path)
        # objdump abbreviates std::basic_string and the streams, and c++filt does not.
        stubs = {address: name for address, name in stubs.items() if "std::" not in name}
        self.assertIn("operator new(unsigned long)@plt", stubs.values())
        self.assertEqual(names(path, stubs), list(stubs.values()))


class Dwarf(DwarfCase):
    def test_compilers_and_versions(self):
        variants = [[f"-gdwarf-{version}"] for version in (2, 3, 4, 5)]
        variants += [["-gdwarf64"], ["-flto"], ["-ffunction-sections"]]
        for compiler, flags in itertools.product(["gcc", "clang"], variants):
            with self.subTest(compiler=compiler, flags=flags):
                if compiler == "clang" and flags == ["-flto"]:
                    need("ld.lld")
                    flags = [*flags, "-fuse-ld=lld"]
                found = self.assert_like_llvm(program(*flags, compiler=compiler))
                chains = {tuple(frame.function for frame in frames) for frames in found}
                self.assertIn(("innermost", "middle", "local_function"), chains)
                self.assertEqual(("other_unit", "main") in chains, "-flto" in flags)

    def test_unit_that_the_address_table_leaves_out(self):
        other = build("names_other.c", "-c", "-O2", "-g", compiler="clang")
        self.assert_like_llvm(build("names_inline.c", other, "-O2", "-g"))

    def test_cold_part(self):
        cold = functions(program())["local_function.cold"]
        frames = symbolize(program(), [cold[-1]])[0]
        self.assertEqual([frame.function for frame in frames], ["middle", "local_function.cold"])

    def test_compressed_sections(self):
        for kind in "zlib", "zlib-gnu", "zstd":
            with self.subTest(kind):
                packed = objcopy(program(), f"--compress-debug-sections={kind}")
                self.assert_like_llvm(packed, reference=program())

    def test_names_without_a_symbol_table(self):
        bare = objcopy(program(), "--strip-all", "--keep-section=.debug_*")
        self.assertEqual(names(bare, [functions(program())["main"].start]), ["main"])

    def test_without_lines(self):
        address = functions(program())["local_function"][8]
        self.assertEqual(symbolize(program(), [address], "-n"), [[("local_function", "", 0)]])

    def test_relative_paths_are_completed(self):
        need("gcc")
        sources = ["programs/names_inline.c", "programs/names_other.c"]
        for version in "-gdwarf-4", "-gdwarf-5":
            path = scratch() / "relative"
            run("gcc", "-O2", version, *sources, "-o", path, cwd=PROGRAMS.parent)
            frames = symbolize(path, [functions(path)["main"].start])[0]
            self.assertEqual(frames[-1].file, str(PROGRAMS / "names_inline.c"))

    def test_discarded_functions_describe_nothing(self):
        for linker, version in itertools.product(["bfd", "lld"], ["-gdwarf-4", "-gdwarf-5"]):
            with self.subTest(linker=linker, version=version):
                need(f"ld.{linker}")
                flags = ["-ffunction-sections", "-Wl,--gc-sections", f"-fuse-ld={linker}", version]
                plain, overlaid = program(*flags), program(*flags, "-DHUGE_UNUSED")
                truth = self.assert_like_llvm(plain)
                self.assertEqual(symbolize(overlaid, [0, 1, 64]), [[], [], []])
                for mine, true in zip(symbolize(overlaid, code_of(overlaid)), truth, strict=True):
                    self.assertEqual(mine, true)

    def test_libc(self):
        debug = place_by_id(Path("/"), build_id(LIBC))
        if not debug.exists():
            self.skipTest("libc6-dbg is not installed")
        known = functions(debug)
        self.assertEqual(names(LIBC, [known["__clone3"].start]), ["clone3"])
        choose = random.Random(1)
        addresses = [choose.choice(code) for code in choose.sample(list(known.values()), 500)]
        theirs = llvm_frames(debug, addresses, "--functions=short")
        for mine, truth in zip(symbolize(LIBC, addresses), theirs, strict=True):
            self.assertEqual([f.function for f in mine[:-1]], [f.function for f in truth[:-1]])
            self.assertEqual([f.line for f in mine], [f.line for f in truth])


class Languages(DwarfCase):
    def test_cxx_symbols_read_as_cxxfilt_prints_them(self):
        path = LIBRARIES / "libstdc++.so.6"
        exported = functions(path, "-D", "--without-symbol-versions")
        aliases = {}
        for name, code in zip(cxxfilt(exported), exported.values(), strict=True):
            aliases.setdefault(code.start, set()).add(name)
        for name, choices in zip(names(path, aliases, "-n"), aliases.values(), strict=True):
            self.assertIn(name, choices)

    def test_cxx_inlined_functions_are_qualified(self):
        self.assert_like_llvm(build("names_scopes.cc", "-O2", "-g", compiler="clang++"))
        for flags in [], ["-flto"]:
            path = build("names_scopes.cc", "-O2", "-g", *flags, compiler="g++")
            found = symbolize(path, code_of(path))
            inlined = {frame.function for frames in found for frame in frames[:-1]}
            expected = {"outer::Box<int>::put(int)", "outer::Box<long>::put(long)"}
            self.assertEqual(inlined, expected | {"outer::(anonymous namespace)::Hidden::touch"})

    def test_rust(self):
        methods = {
            (): "names_rust::shapes::Square::store",
            ("-Csymbol-mangling-version=v0",): "<names_rust::shapes::Square>::store",
        }
        for flags, method in methods.items():
            path = build("names_rust.rs", "-O", "-g", *flags, compiler="/usr/bin/rustc")
            code = next(code for name, code in functions(path).items() if "7measure" in name)
            chains = [[frame.function for frame in frames] for frames in symbolize(path, code)]
            self.assertIn([method, "names_rust::shapes::measure"], [each[-2:] for each in chains])

    def test_name_that_expands_without_bound_stays_mangled(self):
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        bomb = "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits)
        renamed = objcopy(program(), f"--redefine-sym=main={bomb}")
        self.assertEqual(names(renamed, [functions(program())["main"].start]), [bomb])


class DebugFiles(DwarfCase):
    def install(self, path, *options):
        """A root that has the program, stripped, as /bin/app."""
        root = scratch()
        objcopy(path, "--strip-all", *options, to=root / "bin/app")
        return root

    def local_name(self, root, path):
        return names("/bin/app", [functions(path)["local_function"].start], "-r", root)[0]

    def test_by_build_id(self):
        root = self.install(program())
        place = place_by_id(root, build_id(program()))
        objcopy(program("-gdwarf-4"), "--only-keep-debug", to=place)
        self.assertIsNone(self.local_name(root, program()))
        objcopy(program(), "--only-keep-debug", to=place)
        self.assert_like_llvm("/bin/app", "-r", root, reference=program())

    def test_by_link(self):
        places = ["bin/app.debug", "bin/.debug/app", "usr/lib/debug/bin/app"]
        for flags, place in itertools.product([[], ["-Wl,--build-id=none"]], places):
            with self.subTest(flags=flags, place=place):
                path = program(*flags)
                debug = objcopy(path, "--only-keep-debug", to=scratch() / Path(place).name)
                root = self.install(path, f"--add-gnu-debuglink={debug}")
                objcopy(program("-gdwarf-4"), "--only-keep-debug", to=root / place)
                self.assertIsNone(self.local_name(root, path))
                shutil.copy(debug, root / place)
                self.assertEqual(self.local_name(root, path), "local_function")

    def test_mini_debug_info(self):
        address = functions(program())["local_function"].start
        self.assertEqual(names(with_mini_debug_info(program()), [address]), ["local_function"])
        cut = with_mini_debug_info(program(), lambda image: lzma.compress(image)[:-40])
        self.assertEqual(names(cut, [address]), [None])

    def test_dwz(self):
        need("dwz")
        original = build("names_scopes.cc", "-O2", "-g", compiler="g++")
        addresses = code_of(original)
        for link in "/usr/lib/debug/.dwz/shared", "../shared":
            root = scratch()
            copies = [objcopy(original, to=root / "bin" / name) for name in ("app", "twin")]
            shared = root / "bin" / link if link.startswith(".") else root / link[1:]
            shared.parent.mkdir(parents=True, exist_ok=True)
            run("dwz", "-m", shared, "-M", link, *copies)
            objcopy(shared, "--compress-debug-sections", to=shared)
            truth = symbolize(original, addresses)
            self.assertEqual(symbolize("/bin/app", addresses, "-r", root), truth)

            objcopy(shared, to=place_by_id(root, build_id(shared)))
            shared.unlink()
            os.mkfifo(shared)
            self.assertEqual(symbolize("/bin/app", addresses, "-r", root), truth)
            shutil.rmtree(root / "usr/lib/debug/.build-id")
            self.assertEqual(names(copies[0], addresses), names(original, addresses))


class DebuginfodCase(unittest.TestCase):
    def setUp(self):
        if not (LIBRARIES / "libdebuginfod.so.1").exists():
            self.skipTest("libdebuginfod1 is not installed")
        self.served = scratch()
        self.requests = requests = []

        class Handler(http.server.SimpleHTTPRequestHandler):
            def log_message(self, *_):
                requests.append(self.path)

        handler = functools.partial(Handler, directory=self.served)
        server = http.server.HTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.url = f"http://127.0.0.1:{server.server_port}"

    def serve(self, path, in_place_of=None):
        place = self.served / "buildid" / build_id(in_place_of or program()) / "debuginfo"
        objcopy(path, "--only-keep-debug", to=place)

    def environment(self, urls):
        settings = {"DEBUGINFOD_URLS": urls, "DEBUGINFOD_CACHE_PATH": scratch(), "no_proxy": "*"}
        return OFFLINE | settings


class Debuginfod(DebuginfodCase):
    def look_up(self, path, urls):
        return symbolize(path, [functions(program())["main"].start], env=self.environment(urls))[0]

    def test_fetches_the_debug_file(self):
        self.serve(program())
        frames = self.look_up(objcopy(program(), "--strip-all"), self.url)
        self.assertEqual(frames[-1][:2], ("main", str(PROGRAMS / "names_inline.c")))

    def test_refuses_the_file_of_another_build(self):
        self.serve(program("-gdwarf-4"))
        self.assertEqual(self.look_up(objcopy(program(), "--strip-all"), self.url), [])
        self.assertTrue(self.requests)

    def test_asks_only_when_told_to_and_in_need(self):
        self.serve(program())
        self.assertEqual(self.look_up(objcopy(program(), "--strip-all"), ""), [])
        debug = objcopy(program(), "--only-keep-debug", to=scratch() / "app.debug")
        linked = objcopy(program(), "-S", f"--add-gnu-debuglink={debug}", to=debug.with_name("app"))
        for path in program(), linked:
            self.assertTrue(self.look_up(path, self.url))
        self.assertEqual(self.requests, [])


class Kernel(unittest.TestCase):
    TEXT = 0xFFFFFFFF81000000
    MODULES = 0xFFFFFFFFC0000000
    LISTING = """\
0000000000000000 A fixed_percpu_data
0000000000001000 A cpu_debug_store
ffffffff81000000 T _text
ffffffff81000000 t startup
ffffffff81000100 T __memcpy
ffffffff81000100 T memcpy
ffffffff81000200 W weak_hook
ffffffff81000300 T _etext
ffffffff81000400 D some_data
ffffffffc0002000 t second\t[ext4]
ffffffffc0001000 t first\t[ext4]
ffffffffc0002100 d table\t[ext4]
not a symbol
ffffffffc0100000 t bpf_prog_6deef7357e7b4530_filter\t[bpf]
"""

    def file(self, text):
        path = scratch() / "kallsyms"
        path.write_text(text)
        return path

    def problem(self, path, *options):
        done = run(SYMBOLIZE, "-k", *options, path, input=as_input([self.TEXT]))
        self.assertEqual(done.stdout, "\n")
        return done.stderr

    def test_core_modules_and_bpf_in_any_order(self):
        expected = {
            self.TEXT + 0x10: "startup",
            self.TEXT + 0x1FF: "memcpy",
            self.TEXT + 0x200: "weak_hook",
            self.TEXT + 0x300: None,
            self.TEXT + 0x410: None,
            self.TEXT - 1: None,
            self.MODULES + 0x1010: "first",
            self.MODULES + 0x2010: "second",
            self.MODULES + 0x2110: None,
            self.MODULES + 0x100010: "bpf_prog_6deef7357e7b4530_filter",
            self.MODULES + 0x900000: None,
        }
        path = self.file(self.LISTING)
        for addresses in list(expected), list(reversed(expected)):
            self.assertEqual(names(path, addresses, "-k"), [expected[at] for at in addresses])

    def test_kernel_that_has_moved(self):
        then = self.TEXT + 0x200000
        addresses = [then + 0x110, self.MODULES + 0x201010]
        found = names(self.file(self.LISTING), addresses, "-k", "-t", f"{then:x}")
        self.assertEqual(found, ["memcpy", None])

    def test_problems(self):
        hidden = re.sub(r"(?m)^\w{16}", "0" * 16, self.LISTING)
        for copies in 1, 100:
            self.assertIn("kernel.kptr_restrict", self.problem(self.file(hidden * copies)))
        self.assertIn("No such file", self.problem(scratch() / "missing"))
        self.assertIn("no kernel functions", self.problem(self.file("")))
        other = self.file(self.LISTING.replace(" _text", " other"))
        self.assertIn("has no _text", self.problem(other, "-t", "1000"))

    def test_running_kernel(self):
        path = Path("/proc/kallsyms")
        found = re.search(r"^(f\w+) T schedule$", path.read_text() if path.exists() else "", re.M)
        if not found:
            self.skipTest("the kernel's addresses are hidden")
        self.assertEqual(names(path, [int(found[1], 16) + 1], "-k"), ["schedule"])


class Damage(unittest.TestCase):
    def targets(self, path):
        """Where the sections that naming reads are in the file, and the section headers."""
        need("readelf")
        wanted = r"\.(?:debug|sym|str|dyn|rela|plt|gnu)\S*"
        listing = run("readelf", "-SW", path).stdout
        found = re.findall(rf"\] {wanted} +(?!NOBITS)\w+ +\w+ (\w+) (\w+)", listing)
        headers = int(re.search(r"offset (0x\w+)", listing)[1], 16)
        sections = [range(int(at, 16), int(at, 16) + int(size, 16)) for at, size in found]
        return [*filter(None, sections), range(headers, path.stat().st_size)]

    def test_corrupt_files_neither_crash_nor_hang(self):
        choose = random.Random(7)
        victim = scratch() / "victim"
        fixtures = [
            program(),
            program("-gdwarf-5", compiler="clang"),
            build("names_scopes.cc", "-O2", "-g", compiler="g++"),
            objcopy(program(), "--compress-debug-sections=zstd"),
            with_mini_debug_info(program()),
        ]
        for path in fixtures:
            targets = self.targets(path)
            for round_ in range(int(os.environ.get("UNSPOOL_DAMAGE_ROUNDS", 30))):
                image = bytearray(path.read_bytes())
                for _ in range(choose.randint(1, 12)):
                    byte = choose.choice([0, 0x7F, 0xFF, choose.randrange(256)])
                    image[choose.choice(choose.choice(targets))] = byte
                victim.write_bytes(image)
                with self.subTest(fixture=fixtures.index(path), round=round_):
                    symbolize(victim, range(0x1000, 0x1240, 3))
