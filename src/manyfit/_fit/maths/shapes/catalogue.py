"""All that the host knows of each shape, in one row. A result tells its shape by its parameters' names."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from . import distances as d
from .anchored import Anchored
from .base import ShapeProblem
from .circle import CurvatureForm
from .circle_3d import CircleInSpace
from .ellipse import Ellipse, EllipseByAxes
from .flats import Line, LineInSpace, Plane
from .revolution import Cone, Cylinder
from .sphere import Sphere

Measure = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of parameters and points, each along its last axis


class Form(NamedTuple):
    """What a call's choice of a problem depends on."""

    iterates: bool
    is_robust: bool
    held: frozenset[str]  # the names that are fixed or bounded
    fixed: frozenset[str]


class Kind(NamedTuple):
    names: tuple[str, ...]
    dimensions: int
    problem: Callable[[Form], ShapeProblem]
    distances: Measure
    angles: Measure | None = None  # round a centre or an axis
    methods: tuple[str, ...] = ()  # beside "geometric"
    careful: type[ShapeProblem] | None = None  # a form for hard fits, which takes no bounds or fixed values

    @property
    def is_anchored(self) -> bool:
        return isinstance(self.problem(Form(True, False, frozenset(), frozenset())), Anchored)


def _ellipse(form: Form) -> Ellipse:
    if form.held <= {"x0", "y0"}:
        return Ellipse(2, form.iterates, form.is_robust)
    return EllipseByAxes(2, form.iterates, form.is_robust, "theta" in form.held, bool(form.fixed & {"a", "b"}))


ZONES = ("minimum_zone", "inscribed", "circumscribed")
_POINT, _DIRECTION, _NORMAL = ("x0", "y0", "z0"), ("dx", "dy", "dz"), ("nx", "ny", "nz")

SHAPES = {
    "line": Kind(("x0", "y0", "dx", "dy"), 2, lambda form: Line(2, *form[:2]), d.from_line, None, ZONES[:1]),
    "line_3d": Kind((*_POINT, *_DIRECTION), 3, lambda form: LineInSpace(3, *form[:2]), d.from_line_in_space),
    "plane": Kind((*_POINT, *_NORMAL), 3, lambda form: Plane(3, *form[:2]), d.from_plane, None, ZONES[:1]),
    "circle": Kind(
        ("x0", "y0", "r"), 2, lambda form: Sphere(2, form.iterates), d.from_sphere, d.round_centre,
        ("algebraic", *ZONES), CurvatureForm,
    ),
    "ellipse": Kind(("x0", "y0", "a", "b", "theta"), 2, _ellipse, d.from_ellipse, d.round_ellipse, ("algebraic",)),
    "sphere": Kind((*_POINT, "r"), 3, lambda form: Sphere(3, form.iterates), d.from_sphere, None, ("algebraic",)),
    "circle_3d": Kind(
        (*_POINT, *_NORMAL, "r"), 3, lambda form: CircleInSpace(3, *form[:2]), d.from_circle_in_space, d.round_axis,
        ("algebraic",),
    ),
    "cylinder": Kind(
        (*_POINT, *_DIRECTION, "r"), 3, lambda form: Cylinder(3, *form[:2], "r" in form.held), d.from_cylinder,
        d.round_axis,
    ),
    "cone": Kind(
        (*_POINT, *_DIRECTION, "r", "angle"), 3,
        lambda form: Cone(3, *form[:2], "r" in form.held, "angle" in form.held), d.from_cone, d.round_axis,
    ),
}  # fmt: skip


def shape_named_by(names: tuple[str, ...]) -> str:
    for shape, kind in SHAPES.items():
        if kind.names == names:
            return shape
    raise ValueError(f"no shape has the parameters {', '.join(names)}")
