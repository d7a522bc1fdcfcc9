"""A public class name has one meaning in the whole source."""

import ast
from collections import defaultdict
from pathlib import Path

import tabtrust


def test_no_two_public_classes_share_a_name():
    root, homes = Path(tabtrust.__file__).parent, defaultdict(list)
    for path in sorted(root.rglob("*.py")):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                homes[node.name].append(path.relative_to(root).as_posix())
    assert "Dossier" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
