"""Runs ever new functions for a tenth of its time, as a server with templates does."""

import itertools
import time

for number in itertools.count():
    names = [f"template_{number}_{'part_' * 20}{depth}" for depth in range(40)]
    lines = [f"def {names[0]}(end):\n    while time.process_time() < end: pass"]
    lines += [f"def {name}(end): {callee}(end)" for callee, name in itertools.pairwise(names)]
    lines.append(f"{names[-1]}(time.process_time() + 0.02)")
    exec(compile("\n".join(lines), f"template {number}", "exec"), {"time": time})
    time.sleep(0.2)
