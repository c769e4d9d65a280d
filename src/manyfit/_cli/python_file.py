"""`--model my.py:function`: running the user's file, and reporting its faults by their lines."""

import contextlib
import inspect
import sys
import traceback
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any


@contextlib.contextmanager
def running(path: Path) -> Iterator[None]:
    """As under `python my.py`, its neighbours can be imported. What it prints stays out of the result."""
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        if isinstance(error, SyntaxError) and error.filename == str(path):
            raise ValueError(f"{path}, line {error.lineno}: {error.msg}.") from None
        if not lines:
            raise
        raise ValueError(f"{path}, line {lines[-1]}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(folder)


def load_function(path: Path, name: str) -> Callable[..., Any]:
    """The file is not run as `__main__`, so a script's own work can stay behind the usual guard."""
    module, source = types.ModuleType("_manyfit_model"), path.read_bytes()
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    with running(path):
        exec(compile(source, path, "exec"), vars(module))
    found = vars(module).get(name)
    if not callable(found):
        own = [
            key for key, each in vars(module).items() if inspect.isfunction(each) and each.__globals__ is vars(module)
        ]
        problem = f"{path} has no function {name!r}" if name else f"name a function of {path}"
        raise ValueError(f"--model: {problem}. " + (f"Write {path}:NAME, with one of {', '.join(own)}." * bool(own)))
    return found
