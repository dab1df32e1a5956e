"""libunspool as it is installed, and on real samples."""

import functools
import json
import os
import re
import shutil
import unittest
from pathlib import Path

import chains
from support import BUILD, PROGRAMS, ROOT, build, need, need_perf_events, run, scratch

STRICT = "-Wall", "-Wextra", "-Werror"


@functools.cache
def installed():
    """The prefix of a fresh installation."""
    need("meson", "pkg-config")
    folder = scratch()
    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", folder)
    return folder / "usr/local"


def library_folder():
    return next(installed().rglob("libunspool.so")).parent


def pkg_config(*options, package="unspool"):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(library_folder() / "pkgconfig")}
    prefix = f"--define-variable=prefix={installed()}"
    return run("pkg-config", prefix, *options, package, env=environment).stdout.split()


def link(source, language, *flags, package="unspool"):
    """Builds a program as its author would, with the sanitizers that the library has."""
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    sanitizers = next(option["value"] for option in options if option["name"] == "b_sanitize")
    compiler = {"c": "gcc", "c++": "g++"}[language]
    if sanitizers != "none":
        compiler = {"c": "clang", "c++": "clang++"}[language]
        flags += (f"-fsanitize={sanitizers}",)
    need(compiler)
    program = scratch() / "program"
    flags += *STRICT, f"-Wl,-rpath,{library_folder()}"
    found = pkg_config("--cflags", "--libs", package=package)
    run(compiler, *flags, "-x", language, source, "-o", program, *found)
    return program


@functools.cache
def example():
    return link(ROOT / "examples/stacks.c", "c")


def headers():
    return sorted((installed() / "include/unspool").glob("*.h"))


class Installed(unittest.TestCase):
    def test_each_header_stands_alone_in_c_and_cxx(self):
        need("gcc", "g++")
        options = *STRICT, "-pedantic", "-fsyntax-only", *pkg_config("--cflags")
        run("gcc", "-std=c99", *options, "-x", "c", *headers())
        run("g++", "-std=c++98", *options, "-x", "c++", *headers())

    def test_exactly_the_declared_calls_are_exported(self):
        need("nm")
        text = "".join(header.read_text() for header in headers())
        declared = re.findall(r"^USP_PUBLIC [^(]*?(\w+)\(", text, re.MULTILINE)
        libraries = library_folder().glob("libunspool*.so")
        exported = re.findall(r"(?m)^\w+ \w (.*)", run("nm", "-D", *libraries).stdout)
        self.assertIn("usp_unwind_perf", declared)
        self.assertCountEqual([name for name in exported if "_asan" not in name], declared)

    def test_no_public_name_means_something_else_inside(self):
        def names(paths):
            text = "".join(path.read_text() for path in paths)
            return set(re.findall(r"\b(?:usp|USP)_\w+", re.sub(r"(?s)/\*.*?\*/", "", text)))

        inside = [path for path in ROOT.glob("src/**/*.[ch]") if path.parent.name != "api"]
        # A module's handle points to the walker's own struct.
        self.assertEqual(names(headers()) & names(inside), {"usp_module", "usp_version"})

    def test_numbers_and_layouts_are_those_of_the_first_version(self):
        for language in "c", "c++":
            run(link(PROGRAMS / "first_version.cc", language))

    def test_the_example_prints_the_chain(self):
        need("addr2line")
        need_perf_events()
        program = chains.program()
        lines = run(example(), program, "plain").stdout.splitlines()
        own_frame = re.compile(rf"{re.escape(str(program))}\+(\w+)")
        addresses = sorted(set(own_frame.findall("\n".join(lines))))
        names = run("addr2line", "-f", "-e", program, *addresses).stdout.splitlines()[::2]
        name_of = dict(zip(addresses, names, strict=True))
        stacks = {
            (*(name_of[address] for address in own_frame.findall(line)), line[line.index("[") :])
            for line in lines
            if own_frame.match(line) and name_of[own_frame.match(line)[1]] == "spin"
        }
        self.assertEqual(stacks, {("spin", "inlined", "large", "work", "main", "_start", "[root]")})

    def test_the_example_names_a_file_that_is_gone(self):
        need_perf_events()
        copy = Path(shutil.copy(chains.program(), scratch()))
        with copy.open() as held:
            copy.unlink()
            command = example(), f"/proc/self/fd/{held.fileno()}", "plain"
            output = run(*command, pass_fds=[held.fileno()]).stdout
        self.assertIn(f"[{copy} (deleted): No such file or directory]\n", output)


class RealSamples(unittest.TestCase):
    def check(self, machine, compiler):
        need_perf_events()
        child = build("marked_chain.c", "-O2", compiler=compiler)
        summary = run(BUILD / "tests/tools/check_samples", child).stdout
        self.assertTrue(summary.startswith(f"{machine} under x86-64: "), summary)

    def test_x86_64(self):
        self.check("x86-64", "gcc")

    def test_i386(self):
        self.check("i386", "i686-linux-gnu-gcc")
