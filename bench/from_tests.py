"""The tests' helpers that the benchmarks share. They have no type annotations."""

import importlib
import sys
from typing import Any

from measure import ROOT

sys.path.append(str(ROOT / "tests/helpers"))
jdks: Any = importlib.import_module("jdks")
recording_builder: Any = importlib.import_module("recording_builder")
