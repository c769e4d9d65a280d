"""The manual's Python runs as printed, and so do the examples."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def python_of(page):
    """The page with all but its Python blocks blanked, so that a traceback gives the page's own line numbers."""
    parts = re.split(r"(?ms)(?<=^```python\n)(.*?)(?=^```$)", page.read_text(encoding="utf-8"))
    return "".join(part if place % 2 else "\n" * part.count("\n") for place, part in enumerate(parts))


def run(script, folder):
    """In a process of its own, as a reader would."""
    settings = {"MANYFIT_DEVICE": "cpu", "MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    ended = subprocess.run(
        [sys.executable, script], cwd=folder, env=os.environ | settings, capture_output=True, encoding="utf-8"
    )
    assert ended.returncode == 0, ended.stderr
    return ended


@pytest.mark.parametrize("page", [page for page in PAGES if python_of(page).strip()], ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = tmp_path / f"{page.name}.py"
    script.write_text(python_of(page), encoding="utf-8")
    run(script, tmp_path)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs_and_shows_something(script, tmp_path):
    copy = shutil.copytree(ROOT / "examples", tmp_path / "examples")  # one of them writes beside itself
    assert run(copy / script.name, tmp_path).stdout or list(tmp_path.glob("*.png"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
