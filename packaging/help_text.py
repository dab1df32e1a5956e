"""Reads the program's --help, the one source of its manual page and its completions."""

import re
import subprocess
from dataclasses import dataclass, field

# "-o", "--output FILE", "--pid ID,...", "--mode cpu|wall". Commas join several on one line.
FLAG = r"--?[a-zA-Z][a-z0-9-]*(?: (?:[A-Z][A-Z=]*(?:,\.\.\.)?|[a-z-]+(?:\|[a-z-]+)+)(?![^\s,]))?"
OPTION_LINE = re.compile(rf"  ({FLAG}(?:, {FLAG})*)(?: +(.*))?")
# A description that starts "text, folded, or html" lists its option's values.
LISTED_VALUES = re.compile(r"([a-z0-9]+(?:, [a-z0-9]+)*),? or ([a-z0-9]+)")


@dataclass
class Option:
    names: list[str]  # ["-o", "--output"]
    argument: str  # "FILE", or "" if it takes none
    text: str

    @property
    def values(self) -> list[str]:
        """All that the argument may be, if the help lists that."""
        if "|" in self.argument:
            return self.argument.split("|")
        listed = LISTED_VALUES.match(self.text) if self.argument == "NAME" else None
        return [*listed[1].split(", "), listed[2]] if listed else []


@dataclass
class Entry:
    """A line of options, with the lines that continue it."""

    flags: str  # "-o, --output FILE", or "--from S, --to S"
    text: str

    @property
    def options(self) -> list[Option]:
        options, names = [], []
        for flag in self.flags.split(", "):
            name, _, argument = flag.partition(" ")
            names.append(name)
            if name.startswith("--") or argument:
                options.append(Option(names, argument, self.text))
                names = []
        return [*options, Option(names, "", self.text)] if names else options


@dataclass
class Verb:
    name: str
    purpose: str
    usages: list[str] = field(default_factory=list)
    body: list[str | Entry] = field(default_factory=list)  # a string is a paragraph

    @property
    def options(self) -> list[Option]:
        entries = [part for part in self.body if isinstance(part, Entry)]
        own = [option for entry in entries for option in entry.options]
        return [*own, Option(["--help"], "", "list the options")]

    @property
    def takes_command(self) -> bool:
        return any("-- COMMAND" in usage for usage in self.usages)

    @property
    def takes_files(self) -> bool:
        return any(re.match(r"unspool \w+ (\[FILE|[A-Z])", usage) for usage in self.usages)


def read_paragraph(paragraph: str) -> list[str | Entry]:
    parts: list[str | Entry] = []
    for line in paragraph.splitlines():
        last = parts[-1] if parts else None
        if option := OPTION_LINE.fullmatch(line):
            parts.append(Entry(option[1], option[2] or ""))
        elif isinstance(last, Entry) and line.startswith("   "):
            last.text = f"{last.text} {line.strip()}".strip()
        elif isinstance(last, str):
            parts[-1] = f"{last} {line.strip()}"
        else:
            parts.append(line.strip())
    return parts


def read_verbs(program: str) -> list[Verb]:
    def paragraphs(*words: str) -> list[str]:
        return subprocess.check_output([program, *words, "--help"], text=True).split("\n\n")

    verbs = [Verb(*line) for line in re.findall(r"(?m)^  (\w+) +(.*)", paragraphs()[1])]
    for verb in verbs:
        usage, *rest = paragraphs(verb.name)
        forms = re.split(r"\n +(?=unspool )", usage.removeprefix("usage: "))
        verb.usages = [" ".join(form.split()) for form in forms]
        verb.body = [part for paragraph in rest for part in read_paragraph(paragraph)]
    return verbs
