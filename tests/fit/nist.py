"""NIST's nonlinear regression files. The model is read from each file, so any of NIST's problems can be dropped in."""

import re
from typing import NamedTuple

import numpy as np


class Certified(NamedTuple):
    formula: str
    x: dict
    y: np.ndarray
    names: list
    starts: np.ndarray
    params: np.ndarray
    stderr: np.ndarray


def read_strd(path):
    text = path.read_text()
    side, formula = re.search(r"(log\[y\]|y) +=((?:.|\n)*?)\+ +e *\n", text[text.index("Model:") :]).groups()
    rows = re.findall(r"(b\d+) += +(\S+) +(\S+) +(\S+) +(\S+)", text)
    table = np.array([row[1:] for row in rows], float).T
    header, *lines = text.rpartition("Data:")[2].splitlines()
    y, *x = np.loadtxt(lines, ndmin=2).T
    return Certified(
        formula.replace("[", "(").replace("]", ")"),
        dict(zip(header.split()[1:], x, strict=True)),
        y if side == "y" else np.log(y),
        [row[0] for row in rows],
        table[:2],
        table[2],
        table[3],
    )
