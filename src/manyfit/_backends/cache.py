"""Compiled kernels on disk. A damaged, full or read-only cache costs time and nothing else."""

import contextlib
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

_DIGEST_BYTES = hashlib.sha256().digest_size
MOST_BYTES = 2**28  # some ten thousand kernels
_OURS = re.compile(r"[0-9a-f]{64}\.(kernel|\w+\.partial)")
_ABANDONED_SECONDS = 3600  # then the writer of a partial file is dead


def folder() -> Path:
    if moved := os.environ.get("MANYFIT_CACHE"):
        return Path(os.path.expanduser(moved))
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
            if key.startswith("0"):  # one write in sixteen, since a full folder takes as long to list as a compile
                _prune(path.parent)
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
    with contextlib.suppress(OSError):
        os.utime(path)  # marks it as used
    return code if checksum == _checksum(path, code) else None


def _write(path: Path, code: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    handle, partial = tempfile.mkstemp(dir=path.parent, prefix=f"{path.stem}.", suffix=".partial")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(_checksum(path, code) + code)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)


def _prune(folder: Path) -> None:
    """Keep the kernels that were used last. The folder may be the user's own, so other files are left alone."""
    found = []
    for path in folder.iterdir():
        if _OURS.fullmatch(path.name):
            with contextlib.suppress(OSError):  # another process may be pruning too
                found.append((path.stat(), path))
    kept = 0
    for status, path in sorted(found, key=lambda each: -each[0].st_mtime):
        kept += status.st_size
        if kept > MOST_BYTES or (path.suffix == ".partial" and time.time() - status.st_mtime > _ABANDONED_SECONDS):
            with contextlib.suppress(OSError):
                path.unlink()
