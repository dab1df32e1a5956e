"""What the programs in tests/programs/waits wait for, and who wakes them, by construction."""

import collections

# By phase: the kind of wait, and a function of its waker. A timer is no waker.
FIRST = {
    "on_cpu": (None, None),
    "asleep": ("sleep", None),
    "on_mutex": ("lock", "release_mutex"),
    "on_pipe": ("pipe", "fill_pipe"),
}
NATIVE = FIRST | {
    "on_socket": ("network", "fill_socket"),
    "polls_pipe": ("pipe", "fill_pipe"),
    "polls_nothing": ("sleep", None),
    "polls_silent_socket": ("network", None),
    "on_child": ("child", "do_exit"),
}


def measured(printed):
    """The seconds that the program itself measured, by name."""
    return {name: float(seconds) for name, seconds in map(str.split, printed.splitlines())}


def passes_through(sample, name):
    """Whatever class or package the function is in."""
    names = (frame.get("function", "") for frame in sample["frames"])
    return any(each == name or each.endswith((f".{name}", f"#{name}")) for each in names)


def kind_of(sample):
    return sample.get("labels", {}).get("wait")


def seconds(samples):
    return sum(sample["period"] for sample in samples) / 1e9


def of_phase(samples, phase):
    """Only those of the first process, since a child has its parent's frames."""
    own = [sample for sample in samples if sample["pid"] == samples[0]["pid"]]
    return [sample for sample in own if passes_through(sample, phase)]


def by_kind(samples):
    found = collections.Counter()
    for sample in samples:
        found[kind_of(sample)] += sample["period"] / 1e9
    return found
