"""Joining a page's ES modules into one script, which a single hash in the page's policy can then allow."""

import re
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files

# The only forms that the modules use.
_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./(\w+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:const|class|function|async function) ([\w$]+))", re.MULTILINE)


@cache
def bundle(entry: str) -> str:
    """A module and all that it imports, each in a scope of its own."""
    folder, sources, wanted = files("medmeld.report").joinpath("script"), dict[str, str](), [entry]
    for name in wanted:
        sources[name] = folder.joinpath(name).read_text(encoding="utf-8")
        wanted += [each for each in _imports(sources[name]) if each not in wanted]
    order = TopologicalSorter({name: _imports(source) for name, source in sources.items()}).static_order()
    return "const modules = {};\n" + "".join(_scoped(name, sources[name]) for name in order)


def _imports(source: str) -> list[str]:
    return [name for _, name in _IMPORT.findall(source)]


def _scoped(name: str, source: str) -> str:
    exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', source))
    return f'{{\n{body}modules["{name}"] = {{ {exports} }};\n}}\n'
