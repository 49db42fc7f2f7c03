import ast
from pathlib import Path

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


def test_no_stage_imports_a_later_one():
    root, backwards = Path(medmeld.__file__).parent, set()
    for path in root.rglob("*.py"):
        here = path.relative_to(root).with_suffix("").parts[0]
        later = STAGES[STAGES.index(here) + 1 :] if here in STAGES else STAGES
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("medmeld"):
                imported = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                backwards |= {(here, name) for name in imported if name in later}
    assert not backwards
