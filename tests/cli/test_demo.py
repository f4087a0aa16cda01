import re

import matplotlib.image


def test_both_models_beat_the_mean(run_command, tmp_path):
    code, out, _ = run_command("demo", "--epochs", 6, "--out", tmp_path)
    mean, without, with_ideas = map(float, re.findall(r"\d\.\d{3,}", out.split("Saved")[0]))
    assert code == 0
    assert max(without, with_ideas) < 0.95 * mean
    assert matplotlib.image.imread(tmp_path / "demo.png").std() > 0
