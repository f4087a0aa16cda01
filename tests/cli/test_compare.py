import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_is_whole_and_its_text_is_text(run_command, refusal, rows, write_rows, tmp_path):
    name, smiles = "<script>alert(1)</script> {{ 7 * 7 }} $^$", "<iframe src=x>"
    file = write_rows([row | {name: row["logp"]} for row in [*rows, rows[0] | {"smiles": smiles}]])
    command = ("compare", file, "--target", name, "--split-column", "split", "--seeds", 2, "--epochs", 1)
    code, printed, _ = run_command(*command, "--arm", "raw", "--out", tmp_path)
    assert code == 0
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert name in page.text
    assert smiles in page.text
    assert not {tag for tag, _ in page.tags} & {"script", "iframe", "link"}
    assert [a["src"][:27] for _, a in page.tags if "src" in a] == ["data:image/png;base64,iVBOR"] * 4

    saved = json.loads((tmp_path / "comparison.json").read_text())
    assert len({tuple(scores) for scores in saved["test"].values()}) == 6
    for gain, sentence in zip(saved["gains"], re.findall(r".*Against.*", printed), strict=True):
        errors, control = (saved["test"][gain[arm]] for arm in ("with_it", "without_it"))
        assert gain["mean"] == pytest.approx(np.mean(control) - np.mean(errors))
        assert sentence.startswith(gain["idea"].capitalize())
        assert gain["verdict"] in sentence
        assert sentence in page.text
    assert "--overwrite" in refusal(*command, "--out", tmp_path)


def test_too_small_a_test_split_is_refused(refusal, molecules_csv, tmp_path):
    assert "test split has 6" in refusal("compare", molecules_csv, "--target", "logp", "--out", tmp_path)
