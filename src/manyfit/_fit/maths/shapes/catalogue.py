"""All that the host knows of each shape, in one row. A result tells its shape by its parameters' names."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .base import ShapeProblem
from .circle import CurvatureForm
from .circle_3d import CircleInSpace
from .sphere import Sphere


class Kind(NamedTuple):
    names: tuple[str, ...]
    dimensions: int
    problem: Callable[[bool, bool], ShapeProblem]  # from whether it iterates, and whether its loss is robust
    distances: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of parameters and points, each along its last axis
    careful: type[ShapeProblem] | None = None  # a form for hard fits, which takes no bounds or fixed values


def _from_sphere(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points - parameters[..., :-1], axis=-1) - parameters[..., -1]


def _from_circle_in_space(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    offsets, normal = points - parameters[..., :3], parameters[..., 3:6]
    height = np.vecdot(offsets, normal)
    radial = np.linalg.norm(offsets - height[..., None] * normal, axis=-1) - parameters[..., -1]
    return np.copysign(np.hypot(height, radial), radial)


SHAPES = {
    "circle": Kind(("x0", "y0", "r"), 2, lambda iterates, _: Sphere(2, iterates), _from_sphere, CurvatureForm),
    "sphere": Kind(("x0", "y0", "z0", "r"), 3, lambda iterates, _: Sphere(3, iterates), _from_sphere),
    "circle_3d": Kind(("x0", "y0", "z0", "nx", "ny", "nz", "r"), 3, partial(CircleInSpace, 3), _from_circle_in_space),
}
