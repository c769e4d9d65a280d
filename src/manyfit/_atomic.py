"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from pathlib import Path


def replace_file(path: Path, data: bytes) -> None:
    """A crash leaves the old file as it was. A link is followed, and a file that is replaced keeps its permissions."""
    if path.exists() and not path.is_file():  # a pipe or a device
        path.write_bytes(data)
        return
    target = path.resolve()
    partial = target.with_name(f".manyfit-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        if partial.exists():
            partial.chmod(0o600)  # Windows removes no read-only file
            partial.unlink()
