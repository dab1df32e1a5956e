"""The first four phases of phases.c."""

import os
import sys
import threading
import time

SECONDS = int(sys.argv[1]) / 1000
mutex = threading.Lock()
orders, data = os.pipe(), os.pipe()


def on_cpu():
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        pass


def asleep():
    time.sleep(SECONDS)


def on_mutex():
    os.write(orders[1], b"x")
    mutex.acquire()


def on_pipe():
    os.write(orders[1], b"x")
    os.read(data[0], 1)


def release_mutex():
    mutex.release()


def fill_pipe():
    os.write(data[1], b"x")


def wait_in_turn():
    for phase in on_cpu, asleep, on_mutex, on_pipe:
        start = time.monotonic()
        phase()
        print(phase.__name__, time.monotonic() - start)


mutex.acquire()
threading.Thread(target=wait_in_turn).start()
for answer in release_mutex, fill_pipe:
    os.read(orders[0], 1)
    time.sleep(SECONDS)
    answer()
time.sleep(0.2)  # a script's names are read from its process
