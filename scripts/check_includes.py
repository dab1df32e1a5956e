"""Checks that a folder of src/ includes only itself and the folders above it, with no cycle."""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

LIBRARY = ["base", "rule", "arch", "object", "cfi", "table", "walk", "self", "api"]
PROFILER = ["symbol", "profile", "os", "runtime", "process", "input", "engine", "record"]
LAYERS = [*LIBRARY, *PROFILER, "export", "agent", "verify"]
# The rules are also compiled where there is no C library.
FREESTANDING = {"base/common.h", "stdbool.h", "stddef.h", "stdint.h"}
INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.MULTILINE)


def fault(layer: str, header: str, is_ours: bool) -> str | None:
    folder = header.split("/")[0]
    if is_ours and folder not in LAYERS[: LAYERS.index(layer) + 1]:
        return f"{layer}/ may include only the folders above it"
    if layer == "rule" and folder != "rule" and header not in FREESTANDING:
        return "rule/ is freestanding"
    if layer in LIBRARY and layer != "self" and folder in ("linux", "asm"):
        return "parsing and walking need no Linux headers"
    return None


def faults(source: Path) -> Iterator[str]:
    # A file and its header count as one.
    units: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for path in sorted(source.rglob("*.[ch]")):
        layer = path.relative_to(source).parts[0]
        if layer not in LAYERS:
            yield f"{path}: {layer}/ is not one of the layers"
            continue
        for quote, header in INCLUDE.findall(path.read_text()):
            if why := fault(layer, header, quote == '"'):
                yield f"{path}: includes {header}, but {why}"
            unit, other = (str(each.with_suffix("")) for each in (path, source / header))
            if quote == '"' and unit != other:
                units.add(unit, other)
    try:
        units.prepare()
    except graphlib.CycleError as error:
        yield "these files include each other: " + " <- ".join(error.args[1])


if __name__ == "__main__":
    found = list(faults(Path(sys.argv[1] if len(sys.argv) > 1 else "src")))
    sys.exit("\n".join(found) if found else 0)
