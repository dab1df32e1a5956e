"""Runs ever new code until it is ended: function N_D calls N_(D-1), on line D + 1 of file N."""

import itertools
import time

PADDING = "x" * 200  # Long names make a leak of them plain to see.

for number in itertools.count():
    lines = [f"def {PADDING}{number}_0(): spin(time.process_time() + 0.004)"]
    lines += [f"def {PADDING}{number}_{n}(): {PADDING}{number}_{n - 1}()" for n in range(1, 40)]
    lines += ["def spin(end):", "    while time.process_time() < end: pass"]
    scope = {"time": time}
    exec(compile("\n".join(lines), f"generated {number}", "exec"), scope)
    scope[f"{PADDING}{number}_39"]()
