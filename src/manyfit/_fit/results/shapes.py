"""How points lie about fitted shapes: their distances, the error of form, and the support. In NumPy, block by block."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import to_numpy
from ..arguments.shapes import check_indices, check_neighbors, real_points, unmasked
from ..maths.shapes.catalogue import SHAPES, shape_named_by
from .in_numpy import parameters_by_point

_BLOCK = 2**16  # points
_TURN = 2 * math.pi
_SECTORS = 360
_SPACINGS, _WIDEST_GAP = 6, math.radians(75)  # a gap beyond so many usual spacings, or this angle, is a hole


class Support(NamedTuple):
    """For each fit: the share of its points that lie within the tolerance, and the share of the full turn that those
    occupy, which is None for a line or a plane."""

    inliers: Any
    coverage: Any


class _Block(NamedTuple):
    """Some whole fits. Rows of points belong to rows of parameters; `places` says where they came from."""

    fits: np.ndarray | slice
    parameters: np.ndarray  # (fits, 1, P)
    points: np.ndarray  # (fits, n, dimensions), NaN where there is none
    places: np.ndarray | None = None  # with groups, (fits, n), and negative where there is none


class Measured:
    """Fitted shapes beside their points, in any of the ways in which a fit takes them."""

    def __init__(
        self, names: tuple[str, ...], parameters: np.ndarray, index: Any, points: Any, groups: Any, neighbors: Any
    ) -> None:
        self._shape = shape_named_by(names)
        self._kind, points = SHAPES[self._shape], real_points(points)
        widths = (2,) if self._shape == "line" else (self._kind.dimensions, 3)
        is_listed = groups is not None or neighbors is not None
        if points.ndim < 2 or points.shape[-1] not in widths or (is_listed and points.ndim > 2):
            raise ValueError(f"points has shape {points.shape}; give them as in the fit.")
        self._points, self._parameters = points[..., : self._kind.dimensions], parameters
        self._type, self._fit_of, self._neighbors = np.result_type(parameters, points), None, None
        self._batch, self._rows = parameters.shape[:-1], points.shape[:-1]
        if groups is not None:
            if neighbors is not None:
                raise ValueError("neighbors and groups both say which points a fit has. Pass one of them.")
            self._fit_of = parameters_by_point(np.arange(len(index)), index, groups, len(points))
            return
        if neighbors is not None:
            self._neighbors = indices = to_numpy(unmasked(neighbors, len(points)), "neighbors")
            check_neighbors(indices.shape, indices.dtype)
            check_indices(indices, len(points))
            self._rows = indices.shape
        try:
            self._batch = np.broadcast_shapes(self._batch, self._rows[:-1])
        except ValueError:
            name, shape = ("points", points.shape) if neighbors is None else ("neighbors", self._rows)
            raise ValueError(f"{name} has shape {shape}, but the fits have the shape {self._batch}.") from None

    def _blocks(self) -> Iterator[_Block]:
        return self._of_rows() if self._fit_of is None else self._of_groups(self._fit_of)

    def _gathered(self, indices: np.ndarray, is_there: np.ndarray) -> np.ndarray:
        return np.where(is_there[..., None], self._points[np.where(is_there, indices, 0)], np.nan)

    def _of_rows(self) -> Iterator[_Block]:
        batch, count = self._batch or (1,), math.prod(self._batch)
        rows, own = (self._points, 2) if self._neighbors is None else (self._neighbors, 1)
        rows = np.broadcast_to(rows, batch + rows.shape[-own:])
        parameters = np.broadcast_to(self._parameters, batch + self._parameters.shape[-1:])
        for first in range(0, count, step := max(1, _BLOCK // max(self._rows[-1], 1))):
            fits = slice(first, min(first + step, count))
            places = np.unravel_index(np.arange(fits.start, fits.stop), batch)
            some = rows[places] if step > 1 else rows[tuple(int(each[0]) for each in places)][None]
            points = some if self._neighbors is None else self._gathered(some, some < len(self._points))
            yield _Block(fits, parameters[places][:, None], points)

    def _of_groups(self, fit_of: np.ndarray) -> Iterator[_Block]:
        """Groups of like lengths are padded to one."""
        order, lengths = np.argsort(fit_of, kind="stable"), np.bincount(fit_of, minlength=self._batch[0])
        starts, classes = np.cumsum(lengths) - lengths, np.frexp(lengths)[1]
        for each in np.unique(classes):
            alike = np.flatnonzero(classes == each)
            along = np.arange(lengths[alike].max())
            for fits in np.array_split(alike, min(len(alike), 1 + len(alike) * len(along) // _BLOCK)):
                is_there = along < lengths[fits, None]
                places = order[np.where(is_there, starts[fits, None] + along, 0)]
                points = self._gathered(places, is_there)
                yield _Block(fits, self._parameters[fits, None], points, np.where(is_there, places, -1))

    def _distances(self, block: _Block) -> np.ndarray:
        found, parameters = np.empty(block.points.shape[:-1], self._type), block.parameters.astype(float)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            for first in range(0, found.shape[1], _BLOCK):
                part = np.s_[:, first : first + _BLOCK]
                found[part] = self._kind.distances(parameters, block.points[part])
        return found

    def residuals(self) -> np.ndarray:
        """Positive outside a round shape, on the side of a plane's normal, and to the left of a line."""
        shape = self._batch + self._rows[-1:] if self._fit_of is None else self._rows
        found = np.empty(shape, self._type)
        for block in self._blocks():
            if block.places is None:
                found.reshape(math.prod(self._batch), shape[-1])[block.fits] = self._distances(block)
            else:
                found[block.places[block.places >= 0]] = self._distances(block)[block.places >= 0]
        return found

    def form_error(self) -> np.ndarray:
        found = np.empty(math.prod(self._batch), self._type)
        for block in self._blocks():
            distances = self._distances(block)
            high, low = (extreme.reduce(distances, 1, initial=np.nan) for extreme in (np.fmax, np.fmin))
            found[block.fits] = high - low
        return found.reshape(self._batch)

    def support(self, tolerance: Any) -> Support:
        limits = to_numpy(tolerance, "tolerance")
        if limits.dtype.kind == "c" or not np.all(limits >= 0):
            raise ValueError("tolerance must be a distance, in the points' units, and not negative.")
        try:
            limits = np.broadcast_to(limits, self._batch).reshape(-1)
        except ValueError:
            raise ValueError(
                f"tolerance has shape {limits.shape}. Give one number, or one for each fit: {self._batch}."
            ) from None
        angles_of = _round_great_circle if self._shape == "sphere" else None
        inliers, coverage = np.empty((2, math.prod(self._batch)), self._type)
        for block in self._blocks():
            is_near = np.abs(self._distances(block)) <= limits[block.fits, None]
            has_shape = np.where(np.isnan(block.parameters).any(axis=(1, 2)), np.nan, 1)
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                inliers[block.fits] = has_shape * is_near.sum(1) / (~np.isnan(block.points).any(axis=-1)).sum(1)
                if measure := angles_of or self._kind.angles:
                    near = np.where(is_near[..., None], block.points, np.nan)
                    coverage[block.fits] = has_shape * _coverage(measure(block.parameters.astype(float), near))
        is_round = angles_of or self._kind.angles
        return Support(inliers.reshape(self._batch), coverage.reshape(self._batch) if is_round else None)


def _round_great_circle(parameters: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Of a sphere: the one through the middle of the points along which they spread furthest."""
    offsets = points - parameters[..., :3]
    known = np.nan_to_num(offsets)
    middle = known.sum(axis=1, keepdims=True)
    middle = np.where(middle.any(axis=-1, keepdims=True), middle, known[:, :1] + np.finfo(float).tiny ** 0.25)
    middle /= np.linalg.norm(middle, axis=-1, keepdims=True)
    across = np.nan_to_num(known - np.vecdot(known, middle)[..., None] * middle)
    widest = np.linalg.eigh(across.mT @ across)[1][:, None, :, -1]
    return np.arctan2(np.vecdot(offsets, widest), np.vecdot(offsets, middle))


def _coverage(angles: np.ndarray) -> np.ndarray:
    """The gaps between neighbouring angles that are no holes. The usual spacing is that of the occupied sectors."""
    if not angles.shape[1]:
        return np.zeros(len(angles))
    angles = np.sort(angles, axis=1)  # with NaN last
    sectors = 1 + (np.diff(np.floor(angles * (_SECTORS / _TURN)), axis=1) > 0).sum(axis=1, keepdims=True)
    gaps = np.c_[np.diff(angles, axis=1), angles[:, 0] + _TURN - np.fmax.reduce(angles, 1)]
    return np.minimum(gaps.sum(axis=1, where=gaps <= np.minimum(_SPACINGS * _TURN / sectors, _WIDEST_GAP)) / _TURN, 1)
