"""Every `roadrisk` and `make` command in README.md and docs/*.md, as the words that reach the program."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass

from tests.wheel import ROOT

BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
PLACEHOLDER = re.compile(r"\[|\||\.\.\.|(?<![\w./])(?!DATA=|DATASET=|ARGS=|HARDWARE=)[A-Z]{2,}\b")


@dataclass
class Shown:
    page: str
    words: list[str]  # From the program's name on.
    whole: bool  # A synopsis, or a mention in a sentence, is not.

    def value(self, flag):
        pairs = zip(self.words, self.words[1:], strict=False)
        return next((value for word, value in pairs if word == flag), None)

    @property
    def flags(self):
        return {word for word in self.words if word.startswith("--")}


def _split(line):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|>")
    lexer.whitespace_split = True
    command = []
    for word in [*lexer, ";"]:
        if word.strip(";&|>"):
            command.append(word.removeprefix(".venv/bin/"))
            continue
        starts = [i for i, word in enumerate(command[:-1]) if word in ("roadrisk", "make")]
        if starts:
            yield command[starts[0] :]
        command = []


def _through_make(words):
    """What the real Makefile would run, with a program that prints its arguments in place of each tool."""
    command = ["make", "--silent", "--old-file=.venv/.installed", r"BIN=printf '%s\n' .", *words[1:]]
    made = subprocess.run(command, cwd=ROOT, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert made.returncode == 0, f"{shlex.join(words)}: {made.stderr}"
    return made.stdout.removeprefix("./").splitlines() or words


def commands_in(page, text):
    found = []
    for language, block in BLOCK.findall(text):
        lines = block.replace("\\\n", " ").splitlines() if language in ("sh", "bash", "shell", "console", "") else []
        found += [(words, True) for line in lines if re.search("roadrisk |make ", line) for words in _split(line)]
    for span in re.findall(r"`([^`]+)`", BLOCK.sub("", text)):
        if re.match(r"(\.venv/bin/|python -m )?(roadrisk|make)\s+[a-z]", span):
            whole = not PLACEHOLDER.search(span)
            found += [(words, whole) for words in _split(span if whole else re.sub(r"[][]|\\?\|", " ", span))]
    for words, whole in found:
        if words[0] == "make":
            words = _through_make(words if whole else words[:2])
        pairs = (word.split("=", 1) if word.startswith("--") else [word] for word in words)
        words = [part for pair in pairs for part in pair]
        yield Shown(page, words, whole and len(words) > 2 and not words[2].startswith("-"))


def all_commands():
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        yield from commands_in(path.name, path.read_text(encoding="utf-8"))
