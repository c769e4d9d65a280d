"""The one file format: safetensors, with what the file holds and the format's version in its metadata.

The metadata are `format` ("manyfit"), `version`, `kind`, `settings` (a JSON object) and `crc32`, a checksum of the
settings and the arrays. Reading runs no code. Every version ever written stays readable.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from ._atomic import replace_file

FORMAT = "manyfit"
VERSION = 1

PathLike = str | os.PathLike[str]


class Stored(NamedTuple):
    """What a file holds. `settings` is anything that JSON can hold; `kind` tells `manyfit.load` who reads it."""

    kind: str
    settings: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]
    version: int = VERSION


class WrongFunction(Exception):
    """The file is sound, but the `function=` given to `manyfit.load` does not suit it. The message follows its name."""


def save(path: PathLike, stored: Stored) -> None:
    """Whatever happens, `path` holds either what it held before or the whole new file."""
    target = Path(_checked(path))
    # safetensors writes an array's memory as it lies, whatever its strides and byte order.
    arrays = {name: np.asarray(a, a.dtype.newbyteorder("<"), order="C") for name, a in stored.arrays.items()}
    settings = json.dumps(dict(stored.settings), sort_keys=True)
    metadata = {"format": FORMAT, "version": str(stored.version), "kind": stored.kind, "settings": settings}
    content = safetensors.numpy.save(arrays, metadata | {"crc32": _checksum(settings, arrays)})
    if target.is_dir():
        raise ValueError(f"path is {os.fspath(path)!r}, which is a folder; name a file.")
    replace_file(target, content)


def read(path: PathLike) -> Stored:
    """Raises ValueError for a file that is damaged, another program's, or from a later manyfit."""
    name = _checked(path)
    with open(name, "rb") as raw:  # also raises the usual errors for a missing file or a folder
        start = raw.read(9)
    if start[8:] != b"{":
        raise ValueError(f"{name!r} was not saved by manyfit: it is {'not a safetensors file' if start else 'empty'}.")
    try:
        with safetensors.safe_open(name, "numpy") as file:
            metadata = file.metadata() or {}
            version = _version(name, metadata)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (it is no mapping)
    except (safetensors.SafetensorError, TypeError) as error:
        raise _damaged(name, f"it is cut short or its header is broken ({error})") from None
    with checking(name):
        if metadata["crc32"] != _checksum(metadata["settings"], arrays):
            raise ValueError("its checksum is wrong")
        return Stored(metadata["kind"], dict(json.loads(metadata["settings"])), arrays, version)


@contextlib.contextmanager
def checking(path: PathLike) -> Iterator[None]:
    """Report what goes wrong while a file's content is interpreted as damage to that file."""
    try:
        yield
    except KeyError as error:
        raise _damaged(os.fspath(path), f"it lacks {error}") from None
    except (TypeError, ValueError, IndexError) as error:
        raise _damaged(os.fspath(path), str(error).rstrip(".")) from None


def _version(name: str, metadata: Mapping[str, str]) -> int:
    if metadata.get("format") != FORMAT:
        raise ValueError(f"{name!r} is a safetensors file, but was not saved by manyfit.")
    with checking(name):
        version = int(metadata["version"])
    if version > VERSION:
        raise ValueError(f"{name!r} has format version {version}, and this manyfit reads up to {VERSION}. Upgrade it.")
    return version


def _checked(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file's name or a Path, not {type(path).__name__}.")
    return os.fspath(path)


def _checksum(settings: str, arrays: Mapping[str, np.ndarray]) -> str:
    total = zlib.crc32(settings.encode())
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"


def _damaged(name: str, reason: str) -> ValueError:
    return ValueError(f"{name!r} is damaged: {reason}. Copy or save it again.")
