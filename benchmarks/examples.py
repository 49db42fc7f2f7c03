"""Runs the examples of a page of the manual, from top to bottom, in the current folder.

An `sh` or `python` block only has to run. In a `console` block, each command starts with `$ ` and is followed by its
output. A `python` block that opens with `# Save this as NAME.` is written to that file. Other blocks are not run.
"""

import io
import re
import runpy
import shlex
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

from medmeld.cli.app import main

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLOCK = re.compile(r"^```(sh|python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_FILE = re.compile(r"# Save this as (\S+)\.\n")
# A terminal shows progress as bars that vanish, and only a first run compiles.
_PASSING = re.compile(r"^(.*\.\.\.|Compiling the code .*)\n", re.MULTILINE)


class Step(NamedTuple):
    """A command of a `console` block, with the output that the page shows and where on the page that stands."""

    command: str
    shown: str
    got: str
    span: slice


def run_page(page):
    """Returns the steps of its `console` blocks."""
    text, steps, names = page.read_text(encoding="utf-8"), [], {}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "console":
            for step in _COMMAND.finditer(text, *block.span(2)):
                steps.append(Step(step[1], step[2], _output_of(step[1]), slice(*step.span(2))))
        elif language == "sh":
            for command in code.replace("\\\n", " ").splitlines():
                _output_of(command)
        elif file := _FILE.match(code):
            Path(file[1]).write_text(code, encoding="utf-8")
        else:
            exec(code, names)
    return steps


def _output_of(command):
    """medmeld and Python run in this process, which saves importing them for every command."""
    program, *arguments = shlex.split(command.replace("\\\n", " "), comments=True)
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        if program == "medmeld":
            status = main(arguments)
        elif program == "python":
            runpy.run_path(*arguments)
            status = 0
        else:
            status, text = subprocess.getstatusoutput(command)
            print(*text.splitlines(), sep="\n", end="\n" * bool(text))
    assert status == 0, f"{command} failed:\n{output.getvalue()}"
    return "".join(f"{line.rstrip()}\n" for line in _PASSING.sub("", output.getvalue()).splitlines())
