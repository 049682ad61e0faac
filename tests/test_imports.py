"""Imports point one way, and quick commands load nothing heavy."""

import ast
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, experiment, sums

PACKAGE = ROOT / "alphadiana"
ABOVE_THE_PARTS = {"cli", "pipeline", "analysis", "config"}
FORBIDDEN = {
    "endpoint": {*ABOVE_THE_PARTS, "engine", "harness", "sandboxes", "scorers", "benchmarks"},
    "harness": {*ABOVE_THE_PARTS, "engine", "scorers", "benchmarks"},
    "sandboxes": {*ABOVE_THE_PARTS, "engine", "scorers", "benchmarks"},
    "benchmarks": {*ABOVE_THE_PARTS, "engine", "harness", "scorers"},
    "scorers": {*ABOVE_THE_PARTS, "engine"},
    "config": {"cli", "pipeline"},
    "engine": {"cli", "pipeline"},
    "analysis": {"cli", "pipeline"},
    "pipeline": {"cli"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_point_one_way(folder):
    paths = list((PACKAGE / folder).rglob("*.py"))
    wrong = [
        (str(path.relative_to(PACKAGE)), name)
        for path in paths
        for name in imports(path)
        if name.startswith("alphadiana.") and name.split(".")[1] in FORBIDDEN[folder]
    ]
    assert paths and not wrong


def test_only_the_pipeline_knows_snakemake():
    knowing = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if any(name.startswith("snakemake") for name in imports(path))
    }
    assert knowing == {"pipeline"}


def test_validate_loads_no_heavy_library(project, endpoint):
    file = project.write(experiment(endpoint, sums(1)))
    program = (
        f"import sys, alphadiana.cli as c; c.main(['validate', '{file}']); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=project.path, text=True)
    assert "is valid" in loaded
    assert not {"snakemake", "polars", "numpy", "sympy", "aiohttp", "httpx"} & set(loaded.split())


def test_no_pattern_repeats_a_group_possessively():
    """Python before 3.11.5, as in Debian 12, gets `(...)*+` wrong. `(?>(...)*)` says the same."""
    texts = (
        node.value
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    assert not [text for text in texts if re.search(r"\)[*+?]\+", text)]
