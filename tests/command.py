"""Running the command in the test's own process and folder."""

import contextlib
import io
from pathlib import Path

import pandas as pd
import pytest

from manyfit._cli import main


def save(content, name="t.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def run(words, *args):
    """The exit status, standard output and standard error. An exception that escapes would be a traceback.

    `words` are split at blanks, and `args` are not. Standard output begins as ASCII, as in the poorest locale.
    """
    out, err = io.TextIOWrapper(io.BytesIO(), "ascii", newline="\n", write_through=True), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as stopped:
        main([*words.split(), *map(str, args)])
    return stopped.value.code, out.buffer.getvalue().decode(), err.getvalue()


def output(*args):
    code, out, err = run(*args)
    assert code == 0, err
    return out


def result(*args):
    return as_frame(output(*args))


def as_frame(out):
    return pd.read_csv(io.StringIO(out), keep_default_na=False, na_values=["nan"], dtype={"id": str, "column": str})


def refusal(*args):
    code, out, err = run(*args)
    assert (code, out) == (2, ""), err
    return err
