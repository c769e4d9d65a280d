"""Every public name has a docstring that explains its arguments, and is in the reference that `make docs` writes."""

import enum
import functools
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import manyfit as mf

MODULES = ["manyfit", "manyfit.models", "manyfit.scipy", "manyfit.sklearn", "manyfit.xarray"]


def public(module):
    """Each exported name with its object, and each method and property of a class with its own."""
    for name in importlib.import_module(module).__all__:
        value = getattr(sys.modules[module], name)
        if not inspect.ismodule(value):
            yield name, value
        for base in value.__mro__ if inspect.isclass(value) else ():
            if base.__module__.startswith("manyfit"):
                for member, found in vars(base).items():
                    if not member.startswith("_") and hasattr(found, "__get__"):
                        yield f"{name}.{member}", getattr(value, member)


def explained(value):
    """The names in backticks or at the head of an entry, here or where "those of `other`" leads."""
    text = inspect.cleandoc(value.__doc__)
    if isinstance(value, mf.models.Model):  # its docstring is a formula
        return set(re.findall(r"\w+", text, re.ASCII))
    marked = re.findall(r"`[^`]+`", text) + re.findall(r"(?m)^ *(\w+(?:, \w+)*)(?: ?:|$)", text)
    names = set(re.findall(r"\w+", " ".join(marked)))
    for other in re.findall(r"those\s+of\s+`(?:manyfit\.)?([\w.]+)`", text):
        names |= explained(functools.reduce(getattr, other.split("."), mf))
    return names


def to_explain(value):
    """Its arguments and, for a class, its declared attributes."""
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception | enum.Enum)):
        return set()
    names = {*inspect.signature(value).parameters, *(inspect.get_annotations(value) if inspect.isclass(value) else ())}
    return {name for name in names if name != "self" and not name.startswith("_")}


@pytest.mark.parametrize("module", MODULES)
def test_docstrings_explain_every_argument(module):
    gaps = {name: to_explain(value) - explained(value) if value.__doc__ else "all" for name, value in public(module)}
    assert {name: gap for name, gap in gaps.items() if gap} == {}


@pytest.mark.slow
def test_the_reference_shows_every_name_with_its_docstring(tmp_path):
    subprocess.run([sys.executable, Path(__file__).parents[1] / "docs/reference.py", tmp_path], check=True)
    for module in MODULES:
        page = (tmp_path / f"{module.replace('.', '/')}.html").read_text(encoding="utf-8")
        entries = {each.partition('"')[0]: each for each in re.split(r'<(?:section|div) id="', page)}
        assert [name for name, _ in public(module) if 'class="docstring"' not in entries.get(name, "")] == []
