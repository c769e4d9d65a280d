"""The `manyfit` command."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence

import typer

from .._backends import DeviceError, devices
from . import fits, nets, rbm, reduce, shapes
from .common import say, write_result
from .options import FormatOption, OutputOption


def list_devices(output: OutputOption = None, format: FormatOption = None) -> None:
    """List the devices that --device can name."""
    write_result([{"name": device.name, "description": device.description} for device in devices()], output, format)


def _add_group(name: str, help: str, *commands: Callable[..., None]) -> None:
    group = typer.Typer(help=help, no_args_is_help=True)
    for command in commands:
        group.command()(command)
    app.add_typer(group, name=name)


app = typer.Typer(
    help="Many small problems at the speed of the hardware.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in fits.circle, shapes.shape, fits.fit, reduce.reduce:
    app.command()(_command)
app.command("devices")(list_devices)
_add_group("nets", "Train an ensemble of small networks on a table, and predict with it.", nets.train, nets.predict)
_add_group("rbm", "Train, sample and score restricted Boltzmann machines.", rbm.train, rbm.sample, rbm.score)


def main(argv: Sequence[str] | None = None) -> None:
    """Exits with 0 when done, 1 if no problem could be solved, and 2 for a bad call or file."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.simplefilter("ignore", DeprecationWarning)  # some libraries' are UserWarnings too
            warnings.showwarning = lambda message, *_, **__: say(str(message))
            app(args=argv, prog_name="manyfit", windows_expand_args=False)  # a*x is no file pattern
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        say(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        sys.exit(2)
    except (ValueError, TypeError, DeviceError, MemoryError, ImportError) as error:
        say(str(error) or "out of memory.")
        sys.exit(2)
