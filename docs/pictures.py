"""Run the README's example, the demo and the examples, and put small copies of what they draw into docs/images."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
LARGEST = (760, 440)  # in pixels

readme = re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"))[1]
demo = ["-m", "manyfit", "circle", ROOT / "examples/data/coins.csv", "--by", "coin", "--plot", "coins.png"]
examples = [[path] for path in sorted(ROOT.glob("examples/*.py")) if path.stem != "extract_coins"]

with tempfile.TemporaryDirectory() as folder:
    for arguments in (["-c", readme], demo, *examples):
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True)
    for path in Path(folder).glob("*.png"):
        picture = Image.open(path).convert("RGB")
        picture.thumbnail(LARGEST, Image.Resampling.LANCZOS)
        picture.save(ROOT / "docs/images" / f"{path.stem}.webp", quality=85, method=6)
