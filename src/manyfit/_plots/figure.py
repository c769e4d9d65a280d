"""Making and saving a figure without a screen."""

import io
from pathlib import Path
from typing import Any

from .._atomic import replace_file
from .._text import printable


def new_figure(**options: Any) -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ImportError(
            'plots need Matplotlib. Install manyfit with its "plot" extra: pip install ".[plot]".'
        ) from None
    return Figure(layout="constrained", **options)


def label(text: object) -> str:
    """A user's text, which Matplotlib must not read as mathematics."""
    return printable(str(text)).replace("$", r"\$")


def image_format(path: Path) -> str:
    """Call it before the work, so that a missing extra or an unknown suffix costs nothing."""
    known = new_figure().canvas.get_supported_filetypes()
    suffix = path.suffix.lower().lstrip(".") or "png"
    if suffix not in known:
        raise ValueError(f"cannot draw a .{suffix} file. End the name in .png, .svg or .pdf.")
    return suffix


def save_figure(figure: Any, path: Path) -> None:
    image = io.BytesIO()
    figure.savefig(image, format=image_format(path), dpi=130)
    replace_file(path, image.getvalue())
