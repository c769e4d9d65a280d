"""Where points lie beside a fitted shape, in NumPy. Parameters and points each run along their last axis."""

import numpy as np


def across(direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two unit vectors at right angles to it and to each other."""
    first = np.cross(direction, np.eye(3)[np.argmin(np.abs(direction), axis=-1)])
    first /= np.linalg.norm(first, axis=-1, keepdims=True)
    return first, np.cross(direction, first)


def _about_axis(parameters: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance from the axis, and the height along it."""
    offsets, direction = points - parameters[..., :3], parameters[..., 3:6]
    height = np.vecdot(offsets, direction)
    return np.linalg.norm(offsets - height[..., None] * direction, axis=-1), height


def from_line(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    (x0, y0, dx, dy), (x, y) = np.moveaxis(parameters, -1, 0), np.moveaxis(points, -1, 0)
    return (y - y0) * dx - (x - x0) * dy


def from_line_in_space(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    return _about_axis(parameters, points)[0]


def from_plane(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.vecdot(points - parameters[..., :3], parameters[..., 3:])


def from_sphere(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points - parameters[..., :-1], axis=-1) - parameters[..., -1]


def from_circle_in_space(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    radial, height = _about_axis(parameters, points)
    return np.copysign(np.hypot(height, radial - parameters[..., 6]), radial - parameters[..., 6])


def from_cylinder(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    return _about_axis(parameters, points)[0] - parameters[..., 6]


def from_cone(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    (radial, height), radius, angle = _about_axis(parameters, points), parameters[..., 6], parameters[..., 7]
    value = (radial - radius) * np.cos(angle) - height * np.sin(angle)
    with np.errstate(all="ignore"):
        return np.where(radial < value * np.cos(angle), np.hypot(radial, height + radius / np.tan(angle)), value)


def _along_ellipse(parameters: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (x0, y0, _, _, theta), (x, y) = np.moveaxis(parameters, -1, 0), np.moveaxis(points, -1, 0)
    return (x - x0) * np.cos(theta) + (y - y0) * np.sin(theta), (y - y0) * np.cos(theta) - (x - x0) * np.sin(theta)


def from_ellipse(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Bisects for the foot within the point's own quadrant, on the tangent of half its eccentric anomaly."""
    (x, y), a, b = map(np.abs, _along_ellipse(parameters, points)), parameters[..., 2], parameters[..., 3]
    t, ax, by, focal = np.full_like(x, 0.5), 2 * a * x, b * y, 2 * (a - b) * (a + b)
    for k in range(2, np.finfo(x.dtype).nmant + 1):
        square = t * t
        t -= np.copysign(0.5**k, (ax * t - by * (1 - square)) * (1 + square) - focal * t * (1 - square))
    cosine, sine = (1 - t * t) / (1 + t * t), 2 * t / (1 + t * t)
    return (b * cosine * (x - a * cosine) + a * sine * (y - b * sine)) / np.hypot(b * cosine, a * sine)


def round_centre(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The angle, as seen from the centre."""
    return np.arctan2(points[..., 1] - parameters[..., 1], points[..., 0] - parameters[..., 0])


def round_ellipse(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The eccentric anomaly."""
    x, y = _along_ellipse(parameters, points)
    return np.arctan2(y * parameters[..., 2], x * parameters[..., 3])


def round_axis(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    offsets, (first, second) = points - parameters[..., :3], across(parameters[..., 3:6])
    return np.arctan2(np.vecdot(offsets, second), np.vecdot(offsets, first))
