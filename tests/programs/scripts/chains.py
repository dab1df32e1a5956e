"""usage: chains.py BOUNCE (SECONDS | park) SCENARIO...; helpers/scripts.py explains the marks."""

import ctypes
import gc
import json
import os
import sys
import threading
import time
import traceback

bounce = ctypes.PyDLL(sys.argv[1]).bounce_python
bounce.argtypes, bounce.restype = [ctypes.py_object], ctypes.py_object
PARKS = sys.argv[2] == "park"
KEPT = []


def tell():
    walked = traceback.walk_stack(sys._getframe(1))
    frames = [[frame.f_code.co_name, frame.f_code.co_filename, line] for frame, line in walked]
    os.write(1, json.dumps([threading.get_native_id(), frames]).encode() + b"\n")
    return 1


def park():
    os.read(0, tell())


def leaf(rounds=50000):  # @leaf
    if PARKS:  # @leaf
        park()
    total = 0  # @leaf
    for i in range(rounds):  # @leaf
        total += i  # @leaf
    return total  # @leaf


def größe_函数𠮷():
    return leaf()  # @größe_函数𠮷


class Shape:
    def __init__(self):
        self.area = größe_函数𠮷()  # @middle Shape.__init__


def plain():
    return Shape()  # @plain


def deep(depth=500):
    if not depth:
        return leaf()  # @bottom deep
    return deep(depth - 1)  # @deep


def alternating(depth=50):
    if not depth:
        return leaf()  # @last alternating
    return bounce(lambda: alternating(depth - 1))  # @alternating alternating.<locals>.<lambda>


def numbers():
    while True:
        yield leaf()  # @numbers


def doubled():
    for number in numbers():  # @doubled
        yield 2 * number


SOURCE = doubled()  # It lasts, since making or closing it would run frames that no chain has.


def resuming():
    for _ in range(10):
        next(SOURCE)  # @resuming


def litter():  # @litter
    kept = [None] * 20000  # @litter
    for i in range(len(kept)):  # @litter
        cycle = kept[i] = [i]  # @litter
        cycle.append(cycle)  # @litter
    gc.collect()  # @litter


def collecting():
    litter()  # @collecting


def even(function):
    function()


def odd(function):
    function()


def churning():
    for number in range(200):
        scope = {"leaf": leaf}
        text = "\n" * (number % 7) + f"def made_{number}(): leaf(2000)"
        exec(compile(text, f"made_{number}", "exec"), scope)
        (odd if number % 2 else even)(scope[f"made_{number}"])
        if number % 3:
            scope.clear()
        else:
            KEPT.append(scope)


def repeat(scenario):
    start = time.monotonic_ns()
    while time.monotonic_ns() < start + (60 if PARKS else float(sys.argv[2])) * 1e9:
        globals()[scenario]()  # @repeat
    return start


def worker(scenario):
    start = repeat(scenario)  # @worker
    span = ["threads", threading.get_native_id(), start, time.monotonic_ns()]
    os.write(1, json.dumps(span).encode() + b"\n")


def threads(scenarios):
    workers = [threading.Thread(target=worker, args=[name]) for name in scenarios]
    for thread in workers:
        thread.start()
    for thread in workers:
        thread.join()


def main():
    if PARKS:
        threading.Thread(target=threads, args=[sys.argv[4:]]).start()
    for scenario in sys.argv[3:]:
        if scenario == "threads":
            threads(["plain"] * 3)
            continue
        start = repeat(scenario)  # @main
        print(json.dumps([scenario, os.getpid(), start, time.monotonic_ns()]), flush=True)


main()  # @top <module>
