"""Each example asserts its own point."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs_and_is_short(example, tmp_path, monkeypatch):
    source = example.read_text(encoding="utf-8")
    assert len(source.splitlines()) < 80
    for package in ("dgl", "transformers"):
        if re.search(rf"^(import|from) .*\b{package}\b", source, re.M):
            pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(example), run_name="__main__")
