"""The manual's examples run, each page from top to bottom in a folder that holds a demo."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from medmeld.cli.app import main

DOCS = Path(__file__).resolve().parents[1] / "docs"
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [page for page in sorted(DOCS.glob("*.md")) if EXAMPLE.search(page.read_text())]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual") / "demo"
    assert main(["demo", "-o", str(folder)]) == 0
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, demo, tmp_path, monkeypatch):
    shutil.copytree(demo, tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(code, names)
        else:
            finished = subprocess.run(["sh", "-ec", code], capture_output=True, text=True, check=False)
            assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize(
    "module",
    ["fusion.fuse", "quality.evaluate", "quality.auditing.audit", "study.compare", "study.measure", "study.study"],
)
def test_docstring_examples_give_what_they_show(module):
    failed, attempted = doctest.testmod(import_module(f"medmeld.{module}"))
    assert attempted > failed == 0
