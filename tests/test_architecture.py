import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import medmeld

STAGES = ["core", "system", "space", "io", "regions", "registration", "phantom", "display", "layers", "tissue"]
STAGES += [
    "parcellation",
    "measuring",
    "comparing",
    "multiscale",
    "fusion",
    "quality",
    "training",
    "report",
    "study",
    "cohort",
    "cli",
    "__main__",
]


@pytest.fixture(scope="module")
def imports():
    """For each module, those that it imports anywhere: at its top, in a function, or only for type checkers."""
    root = Path(medmeld.__file__).parent
    files = {".".join(path.relative_to(root.parent).with_suffix("").parts): path for path in root.rglob("*.py")}
    files = {name.removesuffix(".__init__"): path for name, path in files.items()}

    def named_in(path):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))

    return {name: (files.keys() & named_in(path)) - {"medmeld"} for name, path in files.items()}


def test_no_stage_imports_a_later_one(imports):
    def stage(module):
        return STAGES.index(module.split(".")[1])

    assert not {(module, used) for module in imports for used in imports[module] if stage(used) > stage(module)}


def test_no_files_import_each_other_in_a_circle(imports):
    order = list(TopologicalSorter(imports).static_order())  # A circle raises an error that lists its files.
    assert order.index("medmeld.core.geometry") < order.index("medmeld.core.image")
