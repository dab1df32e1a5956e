"""The tests' helpers that the benchmarks share. They have no type annotations."""

import importlib
import sys
from typing import Any

from measure import ROOT

sys.path.append(str(ROOT / "tests/helpers"))
debug_files: Any = importlib.import_module("debug_files")
jdks: Any = importlib.import_module("jdks")
llvm_names: Any = importlib.import_module("llvm_names")
recording_builder: Any = importlib.import_module("recording_builder")
