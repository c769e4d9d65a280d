"""Compiled kernels on disk. A damaged, full or read-only cache costs time and nothing else."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size


def folder() -> Path:
    if moved := os.environ.get("MANYFIT_CACHE"):
        return Path(moved).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("manyfit", appauthor=False)


def cached(source: str, compiler: str, build: Callable[[], bytes]) -> bytes:
    """The machine code for `source`; `compiler` names the compiler's version, its options and its target."""
    key = hashlib.sha256(f"{compiler}\n{source}".encode()).hexdigest()
    path = folder() / f"{key}.kernel"
    code = _read(path)
    if code is None:
        code = build()
        with contextlib.suppress(OSError):
            _write(path, code)
    return code


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            # This is code that we are about to run, so nobody else may have been able to write it.
            if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
                return None
            checksum, code = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    return code if checksum == _checksum(path, code) else None


def _write(path: Path, code: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, partial = tempfile.mkstemp(dir=path.parent, suffix=".partial")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(_checksum(path, code) + code)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
