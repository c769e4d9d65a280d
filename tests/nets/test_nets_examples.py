"""The examples run, report a good result and draw their pictures."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "needs", "pattern", "low", "high"),
    [
        ("sunspot_forecast", "statsmodels", r"holds (\d+) of", 17, 22),
        ("learning_rate_sweep", "matplotlib", r"with loss (\S+)\.", 0, 0.01),
        ("evolution_strategy", "cma", r"has (\S+)% of", 98, 100),
    ],
)
def test_an_example(name, needs, pattern, low, high, tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib").use("agg")
    pytest.importorskip(needs)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MANYFIT_DEVICE", "cpu")
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert low <= float(re.search(pattern, capsys.readouterr().out)[1]) <= high
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
