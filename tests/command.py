"""Running the command in the test's own process and folder."""

import contextlib
import io

import pandas as pd
import pytest

from manyfit._cli import main


def run(*args):
    """The exit status, standard output and standard error. An exception that escapes would be a traceback."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err), pytest.raises(SystemExit) as stopped:
        main([str(arg) for arg in args])
    return stopped.value.code, out.getvalue(), err.getvalue()


def result(*args):
    code, out, err = run(*args)
    assert code == 0, err
    return pd.read_csv(io.StringIO(out), keep_default_na=False, na_values=["nan"], dtype={"id": str, "column": str})


def refusal(*args):
    code, out, err = run(*args)
    assert (code, out) == (2, ""), err
    return err
