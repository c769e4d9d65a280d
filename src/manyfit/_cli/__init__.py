"""The `manyfit` command."""

import os
import sys
import warnings
from collections.abc import Sequence

import typer

from .._backends import DeviceError
from . import devices, fits, nets, rbm, reduce
from .common import say

app = typer.Typer(
    help="Many small problems at the speed of the hardware.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(lambda: None)
for _module in (fits, reduce, nets, rbm, devices):
    _module.register(app)


def main(argv: Sequence[str] | None = None) -> None:
    """Exits with 0 when done, 1 if no problem could be solved, and 2 for a bad call or file."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("ignore", DeprecationWarning)  # some libraries' are UserWarnings too
            warnings.showwarning = lambda message, *_, **__: say(str(message))
            app(args=argv, prog_name="manyfit")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        say(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        sys.exit(2)
    except (ValueError, TypeError, DeviceError, MemoryError, ImportError) as error:
        say(str(error) or "out of memory.")
        sys.exit(2)
