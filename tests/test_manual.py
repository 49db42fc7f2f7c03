"""The manual's examples run, its walks print what they show, and its reference is complete."""

import doctest
import inspect
import re
import shutil
from contextlib import chdir
from functools import cache

import pytest

import medmeld
from benchmarks.examples import BLOCK, DOCS, run_page

WALKS = sorted(DOCS.glob("walks/*.md"))
PAGES = [page for page in sorted(DOCS.glob("*.md")) if BLOCK.search(page.read_text(encoding="utf-8"))]
NUMBER = re.compile(r"(-?\d+\.\d+)")

# Python hides these from a user, and only pytest turns them on.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """Follow a walk once, from an empty folder. Gives that folder and the steps."""

    @cache
    def follow(name):
        with chdir(folder := tmp_path_factory.mktemp(name)):
            return folder, run_page(DOCS / f"walks/{name}.md")

    return follow


def words_and_numbers(output):
    """A table's column of times, which is its last, differs from run to run."""
    rows, width = [], None
    for line in output.splitlines():
        width = line.index("CPU seconds") if "CPU seconds" in line else width if "  " in line else None
        rows.append(" ".join(line[:width].split()))
    parts = NUMBER.split("\n".join(rows))
    return parts[::2], parts[1::2]


@pytest.mark.parametrize("page", WALKS, ids=lambda page: page.stem)
def test_a_walk_prints_what_it_shows(page, walk):
    _, steps = walk(page.stem)
    assert steps
    for step in steps:
        (words, numbers), (shown_words, shown_numbers) = map(words_and_numbers, (step.got, step.shown))
        remedy = f"{step.command} now prints this. Renew the page with python -m benchmarks.picture.\n{step.got}"
        assert words == shown_words, remedy
        # Another processor rounds differently, which may move a voxel across an outline.
        for number, shown in zip(numbers, shown_numbers, strict=True):
            last_digit = 10.0 ** -len(shown.partition(".")[2])
            assert float(number) == pytest.approx(float(shown), rel=0.02, abs=2.5 * last_digit), remedy


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run(page, walk, tmp_path, monkeypatch):
    shutil.copytree(walk("tumour")[0] / "demo", tmp_path / "demo")
    monkeypatch.chdir(tmp_path)
    for step in run_page(page):
        assert step.got == step.shown


def test_the_reference_lists_every_public_name():
    page = (DOCS / "reference.md").read_text(encoding="utf-8")
    assert set(medmeld.__all__) <= set(re.findall(r"^::: medmeld\S*\.(\w+)$", page, re.MULTILINE))


@pytest.mark.parametrize("name", ["fuse", "evaluate", "audit", "compare", "measure", "Study"])
def test_docstring_examples_give_what_they_show(name):
    failed, attempted = doctest.testmod(inspect.getmodule(getattr(medmeld, name)))
    assert attempted > failed == 0
