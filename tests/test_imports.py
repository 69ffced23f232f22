"""Imports point one way."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

from tests.support import ROOT

LAYERS = [
    ("groundglass.imaging", "groundglass.models"),
    ("groundglass.reading",),
    ("groundglass.records", "groundglass.api"),
    ("groundglass.pacs",),
    ("groundglass.web", "groundglass.cohort"),
    ("groundglass.commands",),
    ("groundglass.cli",),
    ("training.data",),
    ("training.augment", "training.networks"),
    ("training.engine",),
    ("training.evaluation",),
    ("training.recipes",),
    ("training.cli",),
]
"""Each may import only itself, those above it, and the small modules that belong to none."""
LEVELS = {package: level for level, packages in enumerate(LAYERS) for package in packages}


@pytest.fixture(scope="module")
def imports():
    """Each module's imports from the project, those inside functions too."""
    paths = [path for top in ("groundglass", "training") for path in (ROOT / top).rglob("*.py")]
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path for path in paths}
    found = defaultdict(set)
    for module, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                found[module] |= {name if name in modules else node.module for name in names}
            elif isinstance(node, ast.Import):
                found[module] |= {alias.name for alias in node.names}
    # The top of the package names the Python API, and loads it only when it is first used.
    return {module: found[module] & (modules.keys() - {"groundglass"}) for module in modules}


def package_of(module):
    return ".".join(module.split(".")[:2])


def test_no_layer_imports_one_below_it_or_beside_it(imports):
    pairs = {(package_of(module), package_of(used)) for module in imports for used in imports[module]}
    ranked = [(user, used) for user, used in pairs if user != used and {user, used} <= LEVELS.keys()]
    assert [(user, used) for user, used in ranked if LEVELS[used] >= LEVELS[user]] == []
    assert [pair for pair in pairs if pair[0].startswith("groundglass") and pair[1].startswith("training")] == []


def test_no_modules_import_each_other(imports):
    assert set(TopologicalSorter(imports).static_order()) == imports.keys()


def test_the_chores_know_nothing_of_the_pacs(imports):
    assert "groundglass.pacs" not in set(map(package_of, imports["groundglass.chores"]))
