"""
The truth about tests/programs/deployed/jobs.*. Each job spends its time in a function of zlib's, so
a sample's native frames tell which chain it must have, whether or not it has any script frames.
"""

import functools
import os
import shutil
from collections import Counter

from scripts import bounce, named
from support import PROGRAMS, enough, functions, scratch, share_within

JOBS = "crc", "adler"


@functools.cache
def folder():
    """A copy that any user may read."""
    copy = shutil.copytree(PROGRAMS / "deployed", scratch() / "deployed")
    shutil.copy(bounce(), copy)
    return copy


def place():
    """The options of subprocess.run that let a script find the jobs."""
    settings = {"PYTHONPATH": ".", "PYTHONDONTWRITEBYTECODE": "1", "RUBYLIB": "."}
    return {
        "cwd": folder(),
        "env": {**os.environ, **settings, "BOUNCE": str(folder() / "bounce.so")},
    }


def chain(kind, job):
    calls = [f"block in Object#{job}_outer"] if kind == "ruby" else []
    return [named(kind, f"{job}_outer"), f"bounce_{kind}", *calls, named(kind, f"{job}_inner")]


def job_of(sample):
    names = [
        frame.get("function", "")
        for frame in sample["frames"]
        if "libz.so" in frame.get("module", "")
    ]
    return next((job for job in JOBS if any(name.startswith(f"{job}32") for name in names)), None)


def verdict(kind, sample):
    known = {name for job in JOBS for name in chain(kind, job)}
    found = [name for name in functions(sample)[::-1] if name in known]
    is_named = all("function" in frame for frame in sample["frames"] if frame["kind"] == kind)
    if sample["end"] != "root" or not is_named:
        return sample["end"] if is_named else "partly unknown"
    return "right" if found == chain(kind, job_of(sample)) else f"wrong: {found}"


def assert_jobs(case, kind, samples, least=50):
    """At least 99% of the jobs' samples have their chain, and none has another. Returns those."""
    in_jobs = [sample for sample in samples if job_of(sample)]
    counts = Counter(verdict(kind, sample) for sample in in_jobs)
    case.assertEqual([each for each in counts if each.startswith("wrong")], [])
    enough(in_jobs, least, "samples in the jobs")
    share_within(counts["right"] / max(len(in_jobs), 1), low=0.99, what=f"of {counts}, the share")
    return in_jobs
