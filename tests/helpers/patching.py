"""Makes copies of a runtime's file that claim to be another release or build."""

import re
import shutil

from support import run, scratch


def patched(path, symbol, value):
    """A copy of the file, in which a variable starts with other bytes."""
    copy = shutil.copy(path, scratch() / path.name)
    address = int(re.search(rf"(\w+) \w {symbol}\b", run("nm", "-D", path).stdout)[1], 16)
    loads = re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", run("readelf", "-lW", path).stdout)
    for offset, start, size in ([int(number, 16) for number in load] for load in loads):
        if start <= address < start + size:
            with open(copy, "r+b") as file:
                file.seek(address - start + offset)
                file.write(value)
    return copy
