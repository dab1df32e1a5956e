#!/usr/bin/env python3
"""Folds the viewer into one page, as the two C strings that go before and after a profile.

Usage: bundle.py PAGE.html OUTPUT.c DEPFILE

Meson needs Python anyway, so the build needs no JavaScript tools. In return, modules may use only
`import { a, b } from "./file.js"` and `export` before a function, class or const.
"""

import base64
import hashlib
import re
import sys
from pathlib import Path

IMPORT = re.compile(r'^import (\{[\w\s,]*\}) from "\./([\w.]+)";$', re.MULTILINE)
EXPORT = re.compile(r"^export ((?:function|class|const) (\w+))", re.MULTILINE)
BYTES_PER_LINE = 24


def link(folder: Path, name: str, modules: dict[str, str]) -> None:
    """Adds a module to `modules` after those that it imports, each in a scope of its own."""
    if name in modules:
        return
    source = (folder / name).read_text(encoding="utf-8")
    for _, imported in IMPORT.findall(source):
        link(folder, imported, modules)
    exports = ", ".join(export for _, export in EXPORT.findall(source))
    body = EXPORT.sub(r"\1", IMPORT.sub(r'const \1 = modules["\2"];', source))
    if stray := re.search(r"^(import|export)\b.*|</script|<!--", body, re.MULTILINE):
        sys.exit(f"{folder / name}: cannot bundle: {stray[0]}")
    modules[name] = f'modules["{name}"] = (() => {{\n{body}return {{ {exports} }};\n}})();\n'


def policy_hash(text: str) -> str:
    """How a Content-Security-Policy allows exactly this inline text."""
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def c_string(name: str, text: str) -> str:
    data = text.encode()
    lines = (data[i : i + BYTES_PER_LINE] for i in range(0, len(data), BYTES_PER_LINE))
    literals = "\n".join('"' + "".join(f"\\{byte:03o}" for byte in line) + '"' for line in lines)
    return f"const char {name}[] =\n{literals};\n"


def make_path(path: Path) -> str:
    return re.sub(r"([ #])", r"\\\1", str(path)).replace("$", "$$")


def main(template: Path, output: Path, depfile: Path) -> None:
    folder = template.parent
    modules: dict[str, str] = {}
    link(folder, "main.js", modules)
    script = "\nconst modules = {};\n" + "".join(modules.values())
    style = "\n" + (folder / "page.css").read_text(encoding="utf-8")
    parts = {
        "@SCRIPT_HASH@": policy_hash(script),
        "@STYLE_HASH@": policy_hash(style),
        '<link rel="stylesheet" href="page.css" />': f"<style>{style}</style>",
        '<script type="module" src="main.js">': f'<script type="module">{script}',
    }
    page = template.read_text(encoding="utf-8")
    for marker, part in parts.items():
        if marker not in page:
            sys.exit(f"{template}: lacks {marker}")
        page = page.replace(marker, part)

    head, tail = page.split('"@PROFILE@"')
    output.write_text(c_string("usp_viewer_head", head) + c_string("usp_viewer_tail", tail))
    sources = " ".join(make_path(folder / name) for name in ["page.css", *modules])
    depfile.write_text(f"{make_path(output)}: {sources}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
