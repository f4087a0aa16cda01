"""Every `python` block of the manual runs, each page as one program. Fragments are marked `py`."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROGRAMS = {
    page.name: "\n".join(blocks)
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M))
}


@pytest.mark.parametrize("page", sorted({"README.md", *PROGRAMS}))
def test_the_pages_examples_run(page, request, tmp_path, monkeypatch):
    program = PROGRAMS[page]
    if re.search(r"OGBMolecules\(|WikiText2\(", program):
        monkeypatch.setenv("GRAPHSYM_DATA", str(request.getfixturevalue("data_folder")))
    for package in ("dgl", "transformers"):
        if re.search(rf"^(import|from) .*\b{package}\b", program, re.M):
            pytest.importorskip(package)
    monkeypatch.chdir(tmp_path)
    exec(compile(program, page, "exec"), {"__name__": "__main__"})
