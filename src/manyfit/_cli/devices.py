"""`manyfit devices`."""

import typer

from .._backends import devices
from .common import FormatOption, OutputOption, write_result


def list_devices(output: OutputOption = None, format: FormatOption = None) -> None:
    """List the devices that --device can name."""
    import pandas as pd

    rows = [(device.name, device.description) for device in devices()]
    write_result(pd.DataFrame(rows, columns=["name", "description"]), output, format)


def register(app: typer.Typer) -> None:
    app.command("devices")(list_devices)
