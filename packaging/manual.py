"""Fills in a manual page: unspool(1) from --help, and those of the libraries from their headers.

usage: manual.py TEMPLATE VERSION (PROGRAM | HEADER...)
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from help_text import Entry, Verb, read_verbs

# What a header holds for the compiler alone.
PREPROCESSOR_LINES = re.compile(
    r"(?ms)^#ifdef __cplusplus$.*?^#endif$|^#(?:ifndef|define) UNSPOOL_\w+_H$"
    r"|^#include [^\n]*|^#endif$"
)
# A comment that starts its line and the declarations under it, either of which may be absent.
HEADER_PART = re.compile(r"(?ms)(?=\S)(?:/\*(.*?)\*/\n)?(.*?)(?:\n(?=\n\S|/\*)|\Z)")


def escaped(text: str) -> str:
    for plain, roff in ("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("~", r"\(ti"), ('"', r"\(dq"):
        text = text.replace(plain, roff)
    return re.sub(r"(?m)^\.", r"\\&.", text)


def styled(usage: str) -> str:
    """What is typed as it stands in bold, and what stands for something else in italics."""

    def style(word: re.Match[str]) -> str:
        return rf"\f{'I' if word[0][0].isupper() else 'B'}{word[0]}\fR"

    return re.sub(r"(?:\\-|\w)+", style, escaped(usage))


def describe_verb(verb: Verb) -> Iterator[str]:
    yield f".SS {verb.name}"
    yield "\n.br\n".join(map(styled, verb.usages))
    yield f".PP\n{escaped(verb.purpose[0].upper() + verb.purpose[1:])}."
    for part in verb.body:
        if isinstance(part, Entry):
            yield f".TP\n{styled(part.flags)}\n{escaped(part.text)}"
        else:
            yield f".PP\n{escaped(part)}"


def program_fields(program: str) -> dict[str, str]:
    verbs = read_verbs(program)
    return {
        "SYNOPSIS": "\n.br\n".join(styled(usage) for verb in verbs for usage in verb.usages),
        "VERBS": "\n".join(line for verb in verbs for line in describe_verb(verb)),
    }


def paragraphs(comment: str) -> Iterator[str]:
    text = re.sub(r"(?m)^ *\*? *", "", comment).strip()
    for paragraph in filter(None, text.split("\n\n")):
        yield ".PP\n" + re.sub(r"`([^`]*)`", r"\\fI\1\\fR", escaped(paragraph))


def listing(code: str) -> str:
    lines = []
    for line in code.splitlines():
        # What is aligned under a call's first parameter moves left with it.
        if re.match(r" {16,}\w", line):
            line = line[len("USP_PUBLIC ") :]
        lines.append(line.removeprefix("USP_PUBLIC "))
    text = re.sub(r"\busp_\w+(?=\()", r"\\fB\g<0>\\fR", escaped("\n".join(lines)))
    return f".PP\n.EX\n{text}\n.EE"


def describe_header(header: Path) -> Iterator[str]:
    yield f".SS <unspool/{header.name}>"
    text = re.sub(r"\n{3,}", "\n\n", PREPROCESSOR_LINES.sub("", header.read_text())).strip()
    for comment, code in HEADER_PART.findall(text.replace("*/\n\n", "*/\n\n\n")):
        if not code.strip():
            yield from paragraphs(comment)
            continue
        yield listing(code.strip())
        if comment:
            yield from (".RS 4", *paragraphs(comment), ".RE")


def library_fields(headers: list[str]) -> dict[str, str]:
    return {"HEADERS": "\n".join(line for path in headers for line in describe_header(Path(path)))}


def main() -> None:
    template, version, *sources = sys.argv[1:]
    is_library = template.endswith(".3.in")
    fields = library_fields(sources) if is_library else program_fields(sources[0])
    fields["VERSION"] = version
    page = re.sub(r"@([A-Z]+)@", lambda name: fields[name[1]], Path(template).read_text())
    sys.stdout.write(re.sub(r"(?m)^(\.(?:SS|RS) .*\n)\.PP\n", r"\1", page))


if __name__ == "__main__":
    main()
