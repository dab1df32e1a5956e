"""Calls Ruby, which is the innermost runtime."""

import ctypes


def python_inner():
    ctypes.CDLL("./nest.so").nest_ruby()


def python_outer():
    python_inner()
