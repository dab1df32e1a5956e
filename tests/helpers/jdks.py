"""The JDKs under test, their builds of tests/programs/java, and what to ask of a Java stack."""

import functools
import os
import shutil
import unittest
import zipfile
from pathlib import Path

from support import PROGRAMS, ROOT, build, full_only, functions, once, report, run, scratch, unspool

HOMES = {
    8: ROOT / "build-tools/jdk-8",
    11: ROOT / "build-tools/jdk-11/lib/jvm",
    17: Path("/usr/lib/jvm/java-17-openjdk-amd64"),
    21: ROOT / "build-tools/jdk-21/lib/jvm",
    22: ROOT / "build-tools/jdk-22/lib/jvm",
    23: ROOT / "build-tools/jdk-23/lib/jvm",
    24: ROOT / "build-tools/jdk-24/lib/jvm",
    25: ROOT / "build-tools/jdk-25/lib/jvm",
}
ALWAYS = 17
# These lie between two long-term releases, so they get only the tests of what can differ there.
SHORT_TERM = 22, 23, 24
FIRST_WITH_VIRTUAL_THREADS = 21
RULES = [
    "-XX:CompileCommand=quiet",
    "-XX:CompileCommand=dontinline,*::far*",
    "-XX:CompileCommand=exclude,*::interpreted",
]
UTF_8 = ["-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]


def tool(release, name):
    path = HOMES[release] / "bin" / name
    if not path.exists():
        raise unittest.SkipTest(f"needs JDK {release}, which scripts/test installs")
    return path


@functools.cache
def classes(release):
    folder = scratch()
    sources = [
        path
        for path in (PROGRAMS / "java").glob("*.java")
        if path.stem != "Virtual" or release >= FIRST_WITH_VIRTUAL_THREADS
    ]
    quickly = "-J-XX:TieredStopAtLevel=1"
    run(tool(release, "javac"), quickly, "-encoding", "UTF-8", "-d", folder, *sources)
    return folder


def natives(compiler="gcc"):
    include = HOMES[ALWAYS] / "include"
    flags = "-O2", "-shared", "-fPIC", f"-I{include}", f"-I{include}/linux"
    return build("java/natives.c", *flags, compiler=compiler)


def java(release, *arguments):
    return [tool(release, "java"), *RULES, *UTF_8, "-cp", classes(release), *map(str, arguments)]


def altered_jdk(release, alter):
    """The launcher of a copy of the JDK, whose libjvm.so has been through `alter`."""

    def copy_or_link(source, destination):
        """The launcher finds the JDK by where these three really are."""
        if source.endswith(("/java", "/libjli.so", "/libjvm.so")):
            shutil.copy(source, destination)
        else:
            os.symlink(source, destination)

    home = scratch() / "jdk"
    original = tool(release, "java").parent.parent
    shutil.copytree(original, home, copy_function=copy_or_link, ignore_dangling_symlinks=True)
    library = home / "lib/server/libjvm.so"
    library.write_bytes(alter(library.read_bytes()))
    return home / "bin/java"


def javac_on_java_util(release, folder):
    """The command that compiles the JDK's own java.util."""
    javac = tool(release, "javac")
    top = "java/util/" if release == 8 else "java.base/java/util/"
    with zipfile.ZipFile(HOMES[release] / ("src.zip" if release == 8 else "lib/src.zip")) as source:
        names = [n for n in source.namelist() if n.startswith(top) and n.endswith(".java")]
        source.extractall(folder, names)
    patch = [] if release == 8 else ["--patch-module", f"java.base={folder}/java.base"]
    quietly = "-nowarn", "-XDignore.symbol.file"
    return [javac, *patch, *quietly, "-d", folder, *(folder / name for name in names)]


def record(command, *options):
    """The samples that have a user stack, and how the recorder ended."""
    path = scratch() / "java.usp"
    done = unspool("record", "-o", path, *options, "--", *command)
    return [sample for sample in report(path) if sample["end"] != "no-user-stack"], done


def of_thread(samples, name):
    """Also from before it had that name."""
    tids = {sample["tid"] for sample in samples if sample.get("comm") == name}
    return [sample for sample in samples if sample["tid"] in tids]


def own_frames(sample, program):
    """Those of the program's classes, but for the ones that the JVM makes for lambdas."""
    return [
        frame
        for frame in sample["frames"]
        if frame["kind"] == "java"
        and frame.get("function", "").startswith(program)
        and "$$Lambda" not in frame["function"]
    ]


def starts_a_thread(sample):
    """Whether it ends in clone and start_thread, which have no names without libc's debug file."""
    modules = [Path(frame.get("module", "")).name for frame in sample["frames"][-2:]]
    return modules == ["libc.so.6"] * 2 or len(functions(sample)) < 2


def calls(frames):
    return [f"{frame['function']}:{frame.get('line', 0)}" for frame in frames]


def traces_in(printed):
    """The JVM's own traces, as the programs print them, by name."""
    traces = {}
    for name, *trace in map(str.split, printed.splitlines()):
        traces.setdefault(name, []).append(trace)
    return traces


def long_term_only(test):
    """Marks a test, or a class of them, that the SHORT_TERM releases do without."""
    test.is_long_term_only = True
    return test


def for_each_jdk(namespace, oldest=8):
    """Makes a class of tests for each release from a class that has them."""

    def is_left_out(test, release):
        return release in SHORT_TERM and getattr(test, "is_long_term_only", False)

    def make_classes(tests):
        for release in (release for release in HOMES if release >= oldest):
            if is_left_out(tests, release):
                continue
            name = f"{tests.__name__}{release}"
            hidden = {key: None for key, test in vars(tests).items() if is_left_out(test, release)}
            made = type(name, (tests, unittest.TestCase), {"release": release, **hidden})
            made.__module__ = tests.__module__
            namespace[name] = made if release == ALWAYS else once(full_only(made))
        return tests

    return make_classes
