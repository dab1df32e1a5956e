"""How often the stack is right: at every instruction of the corpus, and in a recording of Go."""

import os
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import corpus
from measure import ROOT, UNSPOOL, output_of, show, user_samples


def _scores(programs: list[corpus.Program], folder: Path) -> list[Counter[str]]:
    def score(program: corpus.Program) -> Counter[str]:
        own_folder = Path(tempfile.mkdtemp(dir=folder))
        return corpus.score(program, corpus.verify(UNSPOOL, program, own_folder))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(score, programs))


def _share(score: Counter[str], count: str) -> float:
    return 100 * score[count] / score["instructions"]


def _show_exact(name: str, score: Counter[str], target: float | None = None) -> None:
    share = _share(score, "exact")
    beside = f"of {score['instructions']}: {score['short']} short, {score['wrong']} wrong"
    goal = f">= {target}%" if target else ""
    show(name, f"{share:.3f}%", goal, share >= (target or 0), beside)


def _show_group(
    title: str, programs: list[corpus.Program], target: float, folder: Path
) -> Counter[str]:
    print(title)
    total: Counter[str] = Counter()
    for program, score in zip(programs, _scores(programs, folder), strict=True):
        _show_exact(program.name, score)
        total += score
    _show_exact("all", total, target)
    return total


def exactness(folder: Path) -> None:
    title = "Exact stacks from sample-only input, of distinct instructions: with CFI"
    total = _show_group(title, corpus.WITH_CFI, 99.9, folder)
    false_roots = 100 * _share(total, "false_root")
    beside = f"{total['false_root']} instructions"
    show("wrong yet root, in 10,000", f"{false_roots:.2f}", "<= 1", false_roots <= 1, beside)

    print("The same, with neither CFI nor frame pointers")
    programs = corpus.WITHOUT_CFI + corpus.STATIC_MUSL
    for program, score in zip(programs, _scores(programs, folder), strict=True):
        _show_exact(program.name, score, 95)
        invented = _share(score, "invented")
        show("  with an invented frame", f"{invented:.3f}%", "<= 0.5%", invented <= 0.5)


def exactness_elsewhere(folder: Path) -> None:
    output_of(ROOT / "scripts/build-arm64")
    output_of("env", "ARCH=arm64", ROOT / "scripts/guest")
    _show_group("Exact stacks from sample-only input: i386", corpus.ON_I386, 99.9, folder)
    _show_group("aarch64", corpus.ON_AARCH64, 99.9, folder)
    _show_group("aarch64 with signed return addresses", corpus.ON_SIGNING_AARCH64, 99.9, folder)
    _show_group("arm with .debug_frame", corpus.ON_ARM, 99, folder)
    _show_group("arm with EXIDX alone", corpus.WITH_EXIDX, 99, folder)
    print("Alternate signal stacks, longjmp and swapcontext")
    programs = corpus.SWITCHING_STACKS
    for program, score in zip(programs, _scores(programs, folder), strict=True):
        _show_exact(program.name, score)
    _show_group("With neither CFI nor frame pointers", corpus.FOREIGN_WITHOUT_CFI, 95, folder)


def go_completeness(folder: Path) -> None:
    print("Complete stacks in a recording of Go with cgo")
    program = folder / "cgo"
    output_of("/usr/bin/go", "build", "-ldflags=-s -w", "-o", program, corpus.SOURCES / "cgo.go")
    for engine in "ebpf", "ptrace":
        samples = user_samples([program, "10s"], folder, "--engine", engine)
        ends = Counter(sample["end"] for sample in samples)
        share = 100 * ends["root"] / ends.total()
        beside = ", ".join(f"{count} {end}" for end, count in ends.most_common())
        show(f"stripped, {engine}", f"{share:.2f}%", ">= 99%", share >= 99, beside)
