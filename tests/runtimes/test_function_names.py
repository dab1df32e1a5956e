"""Functions have their classes, and the same names in every run."""

import re
import unittest

import jdks
from parked import ready, stacks, wait_until
from scripts import PYTHON, RUBY, python, record, ruby
from support import PROGRAMS, enough, full_only, functions, need, need_ebpf, once, run, statistical

RUBY_PROGRAM = PROGRAMS / "scripts/classes.rb"
PYTHON_PROGRAM = PROGRAMS / "scripts/classes.py"
# The calls of classes.rb, outermost first.
RUBY_CHAIN = [
    "<main>",
    "Shop::Cart.create",
    "Shop::Cart.build",
    "Shop::Audited#total",
    "Shop::Cart#total",
    "Enumerable#each_slice",
    "Array#each",
    "block in Shop::Cart#total",
    "Kernel#catch",
    "block (2 levels) in Shop::Cart#total",
    "Shop::Base#inherited_sum",
    "Shop::Priced#price",
    "Shop::Tax.rate",
    "Größe#call",
    "Render#call",
    "First#shared",
    "Second#shared",
    "block in Escaped#block",
    "block in <class:Defined>",
    "nameless",
    "inner",
    "own",
    "Object#_show_html_erb",
]


def callers(runtime, command, engine, leaf):
    """The different chains of script frames that lead to `leaf`."""
    need(runtime.path)
    if engine == "ebpf":
        need_ebpf()
    samples, _ = record([runtime.path, *command], "--engine", engine)
    chains = [
        [frame.get("function") for frame in sample["frames"][::-1] if frame["kind"] == runtime.kind]
        for sample in samples
        if sample["end"] == "root"
    ]
    return {tuple(chain[: chain.index(leaf)]) for chain in chains if leaf in chain}


class Ruby(unittest.TestCase):
    def check(self, runtime, engine):
        found = callers(runtime, ["--disable-gems", RUBY_PROGRAM, 0.1], engine, "Object#spin")
        self.assertEqual(found, {tuple(RUBY_CHAIN)})

    @full_only
    def test_every_sort_of_method(self):
        for engine in "ebpf", "ptrace":
            with self.subTest(engine):
                self.check(RUBY, engine)

    @once
    @full_only
    def test_every_release(self):
        for version in (3, 2), (3, 3), (3, 4), (4, 0):
            with self.subTest(version):
                self.check(ruby(*version), "ebpf")

    @once
    @full_only
    def test_the_chain_is_what_ruby_itself_says(self):
        need(ruby(3, 4).path)
        labels = run(ruby(3, 4).path, RUBY_PROGRAM).stdout.splitlines()
        self.assertEqual([re.sub(r"___\d+_\d+$", "", label) for label in labels], RUBY_CHAIN)

    @full_only
    @statistical
    def test_classes_that_come_and_go_lend_no_method_their_name(self):
        """The methods have one label, file and line. Even classes are called by `even`."""
        need_ebpf()
        script = """def spin(i = 0) = (i += 1 while i < 20_000)
            def even(each) = each.new.call
            def odd(each) = each.new.call
            600.times do |n|
              made = Object.const_set("Made#{n}", Class.new { def call = spin })
              n.even? ? even(made) : odd(made)
              Object.send(:remove_const, "Made#{n}")
              n % 100 == 99 ? GC.compact : GC.start(full_mark: false) if n % 10 == 9
            end
            sleep 0.2"""
        for engine in "ebpf", "ptrace":
            samples, _ = record([RUBY.path, "--disable-gems", "-e", script], "--engine", engine)
            stacks_ = [";".join(map(str, functions(sample)[::-1])) for sample in samples]
            found = re.findall(r"Object#(even|odd);Made(\d+)#call", "\n".join(stacks_))
            self.assertEqual([n for side, n in found if side != ("even", "odd")[int(n) % 2]], [])
            enough(found, 5)


@full_only
class Python(unittest.TestCase):
    def test_old_releases_have_the_qualified_names_of_a_new_one(self):
        truth = run(PYTHON.path, PYTHON_PROGRAM).stdout.split()[::-1]
        self.assertIn("Cart.Line.call", truth)
        for minor, engine in (9, "ebpf"), (10, "ptrace"), (10, "ebpf"):
            with self.subTest(minor=minor, engine=engine):
                found = callers(python(minor), [PYTHON_PROGRAM, 0.1], engine, "spin")
                self.assertEqual(found, {tuple(truth)})


@full_only
class Java(unittest.TestCase):
    def check(self, release):
        runs = []
        for arguments in [], ["shifted"]:
            with ready(*jdks.java(release, "Generated", *arguments)) as process:
                wait_until(lambda process=process: "Thread.sleep" in str(self.main_of(process)))
                runs.append(self.main_of(process))
        self.assertEqual(runs[0], runs[1])
        self.assertLessEqual({"Generated$$Lambda.run", "Generated$$Lambda.invoke"}, set(runs[0]))
        for part in r"\.\$Proxy\.run", r"LambdaForm\$MH\.":
            self.assertRegex(" ".join(runs[0]), part)

    def main_of(self, process):
        (thread,) = (t for t in stacks("-p", process.pid) if "Generated.main" in functions(t, True))
        frames = [frame for frame in thread["frames"] if frame["kind"] == "java"]
        return [frame["function"] for frame in frames if frame["mode"] != "stub"]

    def test_generated_classes(self):
        self.check(jdks.ALWAYS)

    @once
    def test_generated_classes_in_other_releases(self):
        for release in 8, 11, 21, 25:
            with self.subTest(release):
                self.check(release)
