"""Write the reference of all public names as HTML, with pdoc: python docs/reference.py FOLDER"""

import sys
from pathlib import Path

import pdoc

import manyfit

MODULES = ["manyfit", "manyfit.models", "manyfit.scipy", "manyfit.sklearn", "manyfit.xarray"]

# pdoc would list both of these as bare variables: names that are imported on first use, and callable objects.
for name in manyfit.__all__:
    getattr(manyfit, name)
for name in manyfit.models.__all__:
    if isinstance(model := getattr(manyfit.models, name), manyfit.models.Model):
        setattr(manyfit.models, name, model._function)


def is_shown(member):
    """Plain attributes are described with their class, and a constructor of private arguments is not for users."""
    if member.name == "__init__":
        return not any(name.startswith("_") for name in member.signature.parameters)
    return member.kind != "variable" or bool(member.docstring)


for module in map(pdoc.doc.Module.from_name, MODULES):
    for each in module.members.values():
        if each.kind == "class":
            each.members = {name: member for name, member in each.members.items() if is_shown(member)}

pdoc.render.configure(docformat="google numpy", show_source=False, footer_text=f"manyfit {manyfit.__version__}")
pdoc.pdoc(*(name for name in MODULES if name != "manyfit.models"), output_directory=Path(sys.argv[1]))  # it is exported
