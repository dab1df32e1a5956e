"""Calls the Go package here, built as a library."""

import ctypes
import sys


def call_go():
    ctypes.CDLL(sys.argv[1]).goRun(int(sys.argv[2]))


call_go()
