"""Code that is not where its file's name says: moved to huge pages, embedded, or deleted."""

import functools
import shutil
import struct
import sys
import unittest
import zipfile

from chains import START, plugin
from sources import (
    ATTACHING,
    ENGINES,
    SOURCES,
    attached,
    callers_of_work,
    core_of,
    core_stacks,
    from_each,
    live_stacks,
    need_engine,
    perf_data,
    record,
    recorded,
    running,
    with_variables,
)
from support import (
    ORDINARY,
    UNSPOOL,
    build,
    enough,
    full_only,
    functions,
    json_lines,
    need,
    need_root,
    open_scratch,
    report,
    run,
    scratch,
    shared_unspool,
    statistical,
    unspool,
    user_frames,
    write,
)

PAGE = 4096
# One of each way in which mappings are learnt.
ONE_OF_EACH = "stack -p", "perf record -p", "core", "perf", "perf.data"
PRINT_PEAK_MB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""
IN_PLUGIN = ["in_plugin", "with_plugin", *START]


def program(*flags):
    """Each function has a page of its own, so that a part of the text can be moved."""
    return build("chain.c", "-O2", "-falign-functions=4096", *flags)


def misplaced():
    return build("misplaced.c", "-O2")


def moved(way, *command, library=None, **variables):
    preloaded = f"{build('move_text.c', '-O2', '-shared', '-fPIC')} {library or ''}"
    variables = {f"MOVE_{name.upper()}": value for name, value in variables.items()}
    whose = {"MOVE_WHOSE": library} if library else {}
    return with_variables({"LD_PRELOAD": preloaded, "MOVE": way, **whose, **variables}, command)


class MisplacedTest(unittest.TestCase):
    def assert_callers(self, samples, *chains):
        """Most samples are under work(), and those have the chains and no other."""
        found = callers_of_work(samples)
        self.assertEqual(set(found) - {(tuple(chain), "root") for chain in chains}, set())
        self.assertGreaterEqual(len(found), len(samples) / 2)
        enough(set(found), len(chains), "chains")

    def check(self, check, command, sources=SOURCES):
        """Calls `check` with the command's samples from each source."""
        for source, samples in from_each(sources, command):
            with self.subTest(source):
                check(samples)

    def assert_chain(self, command, chain, sources=SOURCES):
        self.check(lambda samples: self.assert_callers(samples, chain), command, sources)


@full_only
class MovedText(MisplacedTest):
    @statistical
    def test_anonymous_memory_in_each_source(self):
        self.assert_chain(moved("anon", program(), "plain"), START)

    @statistical
    def test_a_memfd_that_holds_the_elf_header_too(self):
        self.assert_chain(moved("memfd", program("-fuse-ld=gold"), "plain"), START, ONE_OF_EACH)

    @statistical
    def test_a_part_of_the_text_in_a_deleted_file(self):
        command = moved("file", program("-no-pie"), "plain", what="part")
        self.assert_chain(command, START, ONE_OF_EACH)

    @statistical
    def test_a_small_library_whose_segments_all_start_on_one_page(self):
        library = build("plugin.c", "-O2", "-shared", "-fPIC", "-fuse-ld=lld")
        command = moved("anon", program(), library, library=library)
        self.assert_chain(command, IN_PLUGIN, ["stack -p", "core", "perf"])

    @statistical
    def test_a_perf_data_of_frame_pointers(self):
        command = moved("anon", program("-fno-omit-frame-pointer"), "plain")
        samples = report(perf_data("--call-graph", "fp", "--", *command))
        enough([chain for chain, _ in callers_of_work(samples) if chain[0] == "main"], 20)

    @statistical
    def test_a_forked_child(self):
        chains = ["with_children", *START], ["recurse"] * 301 + START
        command = moved("memfd", program(), "children")
        sources = "perf", "ptrace", "perf.data"
        self.check(lambda samples: self.assert_callers(samples, *chains), command, sources)

    @statistical
    def test_the_kernel_unwinds_it(self):
        for way in "anon", "rwx", "mremap":
            with self.subTest(way):
                command = ["env", "SECONDS_TO_SPIN=0.5", *moved(way, program(), "kernel")]
                samples = [
                    each for each in recorded("ebpf", command) if "getppid" in functions(each)
                ]
                found = {(tuple(functions(sample)), sample["end"]) for sample in samples}
                self.assertEqual(found, {(("getppid", "in_kernel", *START), "root")})
                enough([sample for sample in samples if sample["unwound_in"] == "kernel"], 20)

    def test_a_program_that_has_no_mapping_of_its_file_left(self):
        with running(moved("mremap", program(), "plain", what="all")) as process:
            self.assertNotIn(str(program()), run("cat", f"/proc/{process.pid}/maps").stdout)
            self.assert_callers(live_stacks(process), START)

    @statistical
    def test_node_with_large_pages_keeps_its_native_frames(self):
        need("node")
        script = "function hot() { for (;;) JSON.parse('[1, 2, {\"a\": 3}]') } hot()"
        with running(["node", "--use-largepages=on", "-e", script]) as process:
            maps = run("cat", f"/proc/{process.pid}/maps").stdout
            samples = attached("ebpf", process) + attached("ptrace", process)
        # Without transparent huge pages Node moves nothing, and the rest holds all the same.
        own = [line.split() for line in maps.splitlines() if line.endswith("/node")]
        span = range(int(own[0][0].split("-")[0], 16), int(own[1][0].split("-")[1], 16))
        in_script = [sample for sample in samples if "hot" in functions(sample, inlined=True)]
        enough(in_script, 20)
        for sample in in_script:
            self.assertEqual((functions(sample)[-1], sample["end"]), ("_start", "root"))
            self.assertIn("node::Start(int, char**)", functions(sample))
            for frame in user_frames(sample):
                if int(frame["address"], 16) in span:
                    self.assertTrue(frame["module"].endswith("/node"), frame)


@full_only
class OtherCode(MisplacedTest):
    """The two builds of the plugin differ only in the size of their frame."""

    def assert_not_named(self, samples):
        found = callers_of_work(samples)
        enough(found)
        for chain, end in found:
            self.assertNotIn("in_plugin", chain)
            if end == "root":
                self.assertEqual(list(chain[-len(START) :]), START)

    @statistical
    def test_code_that_is_generated_where_a_library_was(self):
        command = [misplaced(), "reused", plugin(200), plugin(400)]
        self.check(self.assert_not_named, command, [*ENGINES, "perf.data"])

    def overlaid(self, way):
        return moved(way, program(), plugin(200), library=plugin(200), **{"from": plugin(400)})

    @statistical
    def test_code_that_is_mapped_over_a_library(self):
        self.check(self.assert_not_named, self.overlaid("anon"), ONE_OF_EACH)

    @statistical
    def test_code_that_mremap_puts_over_a_library_with_no_event(self):
        self.check(self.assert_not_named, self.overlaid("mremap"), ["ebpf", "perf"])


@functools.cache
def embeddable(name, *flags):
    """A build of the plugin, and the address of its function."""
    path = build("plugin.c", "-O2", "-shared", "-fPIC", f"-Din_plugin={name}", *flags)
    (line,) = (line for line in run("nm", path).stdout.splitlines() if line.endswith(name))
    return path.read_bytes(), int(line.split()[0], 16)


def libraries():
    return (
        embeddable("in_first", "-DPADDING=200", "-fuse-ld=lld"),
        embeddable("in_second", "-DPADDING=400", "-fuse-ld=gold"),
    )


def apk():
    """Returns a zip whose members start on pages, and the arguments that call each."""
    path, arguments = scratch() / "app.apk", []
    with zipfile.ZipFile(path, "w") as archive:
        for number, (contents, address) in enumerate(libraries()):
            member = zipfile.ZipInfo(f"lib/lib{number}.so")
            start = path.stat().st_size + 30 + len(member.filename) + 4
            member.extra = struct.pack("<HH", 0xD935, -start % PAGE) + bytes(-start % PAGE)
            archive.writestr(member, contents)
            archive.fp.flush()
            arguments += [path.read_bytes().rindex(contents), address]
    return path, arguments


@full_only
class Embedded(MisplacedTest):
    FIRST = "in_first", "with_embedded", *START
    SECOND = "in_second", "with_embedded", *START

    @statistical
    def test_the_libraries_of_an_apk(self):
        path, arguments = apk()
        command = [misplaced(), "embedded", path, *arguments]
        self.assert_chain(command, self.FIRST, ["ebpf -p", "stack -p", "perf record -p", "core"])
        self.check(
            lambda samples: self.assert_callers(samples, self.FIRST, self.SECOND),
            command,
            [*ENGINES, "perf.data"],
        )

    @statistical
    def test_a_library_that_is_appended_to_a_program(self):
        contents, address = libraries()[0]
        outer = misplaced().read_bytes()
        outer += bytes(-len(outer) % PAGE)
        bundle = write("bundle", outer + contents)
        bundle.chmod(0o755)
        command = [bundle, "embedded", bundle, len(outer), address]
        self.assert_chain(command, self.FIRST, ["perf", "perf.data", "core"])

    @statistical
    def test_annotate_finds_the_library_by_its_build_id(self):
        path, arguments = apk()
        profile = record("perf", "--", misplaced(), "embedded", path, *arguments)
        self.assertRegex(unspool("annotate", profile, "in_second").stdout, r"call +\*?%?rdi")

    @statistical
    def test_a_library_whose_mapping_is_split_is_held_once(self):
        code = write("code.s", b'.text; .skip 65536; .section .note.GNU-stack,""')
        contents, address = embeddable("in_first", "-fuse-ld=gold", code)
        peaks = []
        for padding_mb in 0, 24:
            section = f"--add-section=.padding={write('padding', bytes(1 + (padding_mb << 20)))}"
            library = write("library", contents)
            run("objcopy", section, library)
            bundle = write("bundle", bytes(PAGE) + library.read_bytes())
            command = misplaced(), "split", bundle, PAGE, address, 16 * PAGE
            need_engine("perf")
            profile = scratch() / "profile.usp"
            recorder = UNSPOOL, "record", "--engine", "perf", "-o", profile, "--", *command
            peaks.append(int(run(sys.executable, "-c", PRINT_PEAK_MB, *recorder).stdout))
            self.assert_callers(report(profile), ("in_first", "with_split", *START))
        self.assertLess(peaks[1] - peaks[0], 3 * padding_mb)

    def test_a_core_refuses_another_library_at_that_offset(self):
        path, arguments = apk()
        core = core_of([misplaced(), "embedded", path, *arguments])
        other, _ = embeddable("in_a_library_with_a_longer_name", "-fuse-ld=lld")
        with path.open("r+b") as file:
            file.seek(arguments[0])
            file.write(other)
        self.assertEqual(callers_of_work(core_stacks(core)), [((None,), "module-missing")])


@full_only
class Deleted(MisplacedTest):
    CHAIN = "in_plugin", "last_thread", "start_thread", "clone3"

    def command(self, *flags):
        library = build("plugin.c", "-O2", "-shared", "-fPIC", *flags)
        return [misplaced(), "deleted", shutil.copy(library, scratch())]

    @statistical
    def test_after_the_main_thread_and_the_loading_thread_have_ended(self):
        need_root("to open map_files")
        self.assert_chain(self.command(), self.CHAIN, [*ATTACHING, "stack -p"])
        for engine in ENGINES:
            self.assert_chain(self.command(), self.CHAIN, [engine])

    @statistical
    def test_a_library_whose_first_mapping_is_split_as_it_loads(self):
        need_root("to open map_files")
        self.assert_callers(recorded("perf", self.command("-fuse-ld=gold")), self.CHAIN)

    def test_an_ordinary_user_gets_it_from_the_memory_of_the_process(self):
        command = self.command()
        command[-1] = shutil.copy(command[-1], open_scratch())
        with running(command, **ORDINARY) as process:
            done = run(shared_unspool(), "stack", "-p", process.pid, "-f", "jsonl", **ORDINARY)
            self.assertIn(" (deleted)", done.stdout)
        self.assert_callers(json_lines(done.stdout), self.CHAIN)

    def test_a_library_that_the_process_has_also_mapped_to_read_it(self):
        for linker in "bfd", "gold", "lld":
            with self.subTest(linker):
                library = shutil.copy(self.command(f"-fuse-ld={linker}")[-1], open_scratch())
                with running([misplaced(), "reread", library], **ORDINARY) as process:
                    stack = shared_unspool(), "stack", "-p", process.pid, "-f", "jsonl"
                    done = run(*stack, **ORDINARY)
                self.assertIn(" (deleted)", done.stdout)
                self.assert_callers(json_lines(done.stdout), ("in_plugin", "with_reread", *START))
