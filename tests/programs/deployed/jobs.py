"""Two jobs, as a WSGI application and for scripts. helpers/jobs.py has their chains."""

import ctypes
import os
import sys
import time
import zlib

DATA = bytes(range(256)) * 4096
bounce = ctypes.PyDLL(os.environ["BOUNCE"]).bounce_python
bounce.argtypes, bounce.restype = [ctypes.py_object], ctypes.py_object


def pause():
    """Lets other greenlets use the stack, in mid-call."""
    if "gevent" in sys.modules:
        sys.modules["gevent"].sleep(0.0001)


def crc_inner():
    pause()
    return zlib.crc32(DATA)


def crc_outer():
    return bounce(crc_inner)


def adler_inner():
    pause()
    return zlib.adler32(DATA)


def adler_outer():
    return bounce(adler_inner)


def work(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        crc_outer()
        adler_outer()


def application(environment, start_response):
    for _ in range(5):
        (crc_outer if environment["PATH_INFO"] == "/crc" else adler_outer)()
    start_response("200 OK", [("Content-Length", "2")])
    return [b"ok"]
