"""Which file a name means, what kind it is, and the library that reads or writes it."""

import contextlib
import importlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_KINDS = {
    ".npy": "npy", ".npz": "npz", ".tif": "TIFF", ".tiff": "TIFF", ".nii": "NIfTI", ".nii.gz": "NIfTI",
    ".h5": "HDF5", ".hdf5": "HDF5", ".nc": "HDF5", ".las": "LAS", ".laz": "LAS",
    ".xlsx": "xlsx", ".xlsm": "xlsx", ".parquet": "Parquet", ".pq": "Parquet",
}  # fmt: skip
_MARKS = {
    np.lib.format.MAGIC_PREFIX: "npy", b"\x89HDF\r\n": "HDF5", b"PAR1\x15": "Parquet", b"LASF\0": "LAS",
    b"CDF\x01": "NetCDF 3", b"CDF\x02": "NetCDF 3",
}  # fmt: skip
ARRAY_KINDS = ("npy", "npz", "TIFF", "NIfTI", "HDF5", "NetCDF 3")


class Source(NamedTuple):
    """`book.xlsx:Sheet2` and `scan.h5:entry/data` name a part of a file."""

    path: Path
    part: str | None
    kind: str  # one of _KINDS' or _MARKS' values, or "text"

    def choose(self, parts: Sequence[str], what: str) -> str:
        """The part that was named, or else the only one."""
        if self.part is None and len(parts) == 1:
            return parts[0]
        if self.part is not None and self.part.lstrip("/") in parts:
            return self.part.lstrip("/")
        if not parts:
            raise ValueError(f"it holds no {what}")
        problem = f"has no {what} {self.part!r}" if self.part else f"holds {len(parts)} {what}s"
        raise ValueError(f"it {problem}. Name one of {listed(parts, 20)}, as in {self.path}:{parts[0]}")


def kind_by_name(path: Path) -> str:
    return next((kind for suffix, kind in _KINDS.items() if path.name.lower().endswith(suffix)), "text")


def locate(name: Path | str) -> Source:
    text, path, part = str(name), Path(name), None
    if not os.path.exists(text):
        for place in (place for place, letter in enumerate(text) if letter == ":"):
            if os.path.isfile(text[:place]):
                path, part = Path(text[:place]), text[place + 1 :].replace(os.sep, "/")
    kind = kind_by_name(path)
    if kind in ("text", "HDF5") and text != "-" and path.is_file():
        with path.open("rb") as file:
            head = file.read(8)
        kind = next((kind for mark, kind in _MARKS.items() if head.startswith(mark)), kind)
    if part is not None and kind not in ("npz", "HDF5", "NetCDF 3", "xlsx", "TIFF"):
        raise ValueError(f"{path} has no parts. Leave out :{part}.")
    return Source(path, part, kind)


def library(module: str, kind: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(
            f'{kind} files need {module.partition(".")[0]}. Install manyfit with its "files" extra: '
            'pip install ".[files]".'
        ) from None


@contextlib.contextmanager
def reading(source: Source) -> Iterator[None]:
    """Each library has its own exceptions for a damaged file. They all become one that names the file."""
    source.path.open("rb").close()
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).rstrip(".") or type(error).__name__
        raise ValueError(f"{source.path} cannot be read as {source.kind}: {cause}.") from None


def listed(items: Sequence[object], most: int = 30) -> str:
    """Text is quoted, so that blanks and commas in a name show."""
    return ", ".join(map(repr, items[:most])) + ", …" * (len(items) > most)
