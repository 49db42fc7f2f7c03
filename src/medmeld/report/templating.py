"""Filling in the templates of self-contained pages."""

import hashlib
from base64 import b64encode
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from medmeld import __version__
from medmeld.report.bundling import bundle
from medmeld.report.disclaimer import DISCLAIMER


def write_page(path: Path, template: str, **values: Any) -> None:
    """Write a page in which every value is text, and which the browser keeps off the network."""
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(_environment().get_template(template).generate(**values))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("medmeld.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(version=__version__, disclaimer=DISCLAIMER, asset=_asset, script=bundle)
    environment.filters["policy_hash"] = _policy_hash
    return environment


def _asset(name: str) -> Markup:
    return Markup(files("medmeld.report").joinpath("templates", name).read_text(encoding="utf-8"))


def _policy_hash(script: str) -> str:
    return b64encode(hashlib.sha256(script.encode()).digest()).decode()
