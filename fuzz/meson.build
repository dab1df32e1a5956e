# The fuzzers' targets.
