"""A fitted shape as a wire frame that reaches as far as its points."""

import numpy as np

from ..maths.shapes.distances import across

_TURN = np.linspace(0, 2 * np.pi, 145)[:, None]


def outline(shape: str, parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The vertices of its lines, with a row of NaN after each line."""
    gap = np.full((1, points.shape[1]), np.nan)
    return np.vstack([part for line in _lines(shape, parameters, points) for part in (line, gap)])


def _ring(centre: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return centre + np.cos(_TURN) * first + np.sin(_TURN) * second


def _lines(shape: str, parameters: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
    centre, rest = np.split(parameters, [points.shape[1]])

    def ends(direction: np.ndarray) -> np.ndarray:
        along = (points - centre) @ direction
        return np.array([[along.min()], [along.max()]])

    if shape == "ellipse":
        a, b, theta = rest
        return [
            _ring(centre, a * np.array([np.cos(theta), np.sin(theta)]), b * np.array([-np.sin(theta), np.cos(theta)]))
        ]
    if shape == "sphere":
        return [_ring(centre, *rest[0] * np.delete(np.eye(3), k, 0)) for k in range(3)]
    if shape in ("line", "line_3d"):
        return [centre + ends(rest) * rest]
    direction, (first, second) = rest[:3], across(rest[:3])
    if shape == "plane":
        return [centre + ends(first)[[0, 1, 1, 0, 0]] * first + ends(second)[[0, 0, 1, 1, 0]] * second]
    if shape == "circle_3d":
        return [_ring(centre, rest[3] * first, rest[3] * second)]
    radii = np.maximum(rest[3] + ends(direction) * (np.tan(rest[4]) if shape == "cone" else 0), 0)
    axis = centre + ends(direction) * direction
    rings = [_ring(end, radius * first, radius * second) for end, radius in zip(axis, radii, strict=True)]
    return [axis, *rings, *np.stack(rings, axis=1)[:-1:18]]
