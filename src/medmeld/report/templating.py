"""Filling in the templates of self-contained pages, and joining their modules into one script."""

import hashlib
import re
from base64 import b64encode
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from medmeld import __version__
from medmeld.report import DISCLAIMER

# The modules use only these forms.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:const|class|function|async function) ([\w$]+))", re.MULTILINE)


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
    environment.globals.update(version=__version__, disclaimer=DISCLAIMER, asset=_asset, script=_bundle)
    environment.filters["policy_hash"] = _policy_hash
    return environment


def _asset(name: str) -> Markup:
    return Markup(files("medmeld.report").joinpath("templates", name).read_text(encoding="utf-8"))


def _policy_hash(script: str) -> str:
    return b64encode(hashlib.sha256(script.encode()).digest()).decode()


@cache
def _bundle(entry: str) -> str:
    """A module and all that it imports, each in a scope of its own. One hash in the page's policy allows it."""
    folder, sources, wanted = files("medmeld.report").joinpath("script"), dict[str, str](), [entry]
    imports = {}
    for name in wanted:
        sources[name] = folder.joinpath(name).read_text(encoding="utf-8")
        imports[name] = [module for _, module in _IMPORT.findall(sources[name])]
        wanted += [each for each in imports[name] if each not in wanted]
    order = TopologicalSorter(imports).static_order()
    return "const modules = {};\n" + "".join(_scoped(name, sources[name]) for name in order)


def _scoped(name: str, source: str) -> str:
    exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', source))
    return f'{{\n{body}modules["{name}"] = {{ {exports} }};\n}}\n'
