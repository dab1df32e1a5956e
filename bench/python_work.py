"""The Python program that the benchmarks profile: the interpreter, C modules and libraries."""

import hashlib
import json
import re
import zlib

for round_number in range(150):
    records = [
        {"id": i, "name": f"item {i * round_number}", "tags": ["a"] * 5} for i in range(2000)
    ]
    text = json.dumps(sorted(records, key=lambda record: str(record["name"])))
    words = re.findall(r"[a-z]+ \d+", text)
    hashlib.sha256(zlib.compress(text.encode())).hexdigest()
    json.loads(text)
