"""Whatever a program could use in a release is still there. `python tests/test_interface.py` lists today's interface.

Each line of released.txt is one fact: a name, an argument with its default, the place of one that may be passed by
position, or a flag. Additions make new lines, so they pass; what is required must stay as it was.
"""

import enum
import importlib
import inspect
import typing
from pathlib import Path

import typer

import manyfit
from manyfit import _cli


def arguments(name, function):
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return
    for place, each in enumerate(parameters):
        if each.name != "self" and not each.name.startswith("_"):
            default = "" if each.default is each.empty else f"={each.default!r}"
            yield f"{name}({each.replace(annotation=each.empty, default=each.empty)}{default})" + (
                f" at {place}" if each.kind <= each.POSITIONAL_OR_KEYWORD else ""
            )
    required = [each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    yield f"{name} needs {', '.join(each for each in required if each != 'self' and each[0] != '_') or 'nothing'}"


def members(name, value):
    yield name
    if isinstance(value, enum.EnumType):
        yield from (f"{name}.{each.name} = {each.value}" for each in value)
    elif inspect.isclass(value):
        yield from arguments(name, value)
        own = [base for base in value.__mro__ if base.__module__.startswith("manyfit")]
        for member in sorted({member for base in own for member in (*vars(base), *inspect.get_annotations(base))}):
            found = getattr(value, member, None)
            is_special = member.startswith("__") and inspect.isfunction(found) and member != "__init__"
            if is_special or not member.startswith("_"):
                yield f"{name}.{member}"
                yield from arguments(f"{name}.{member}", found) if inspect.isfunction(found) and not is_special else ()
    elif callable(value):
        yield from arguments(name, value)


def flags(name, command):
    yield name
    hints = typing.get_type_hints(command.callback) if command.callback else {}
    for each in command.params:
        default = getattr(each.default, "value", each.default)
        kinds = hints.get(each.name), *typing.get_args(hints.get(each.name))
        choices = [choice.value for kind in kinds if isinstance(kind, enum.EnumType) for choice in kind]
        for flag in (*each.opts, *each.secondary_opts):
            yield f"{name} {flag}" + ("" if default is None else f" = {default!r}")
            yield from (f"{name} {flag} {choice}" for choice in choices)
    yield f"{name} needs {', '.join(each.opts[0] for each in command.params if each.required) or 'nothing'}"
    for word, inner in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {word}", inner)


def interface():
    for module in (
        importlib.import_module(f"manyfit{each}") for each in ("", ".models", ".scipy", ".sklearn", ".xarray")
    ):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    yield from (f"a device's {name}" for name in dir(manyfit.devices()[0]) if not name.startswith("_"))
    yield from flags("$ manyfit", typer.main.get_command(_cli.app))


def test_the_released_interface_stands():
    released = Path(__file__).with_name("released.txt").read_text().splitlines()
    assert sorted({*released} - {*interface()}) == []


if __name__ == "__main__":
    print(*interface(), sep="\n")
