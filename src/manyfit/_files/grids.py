"""Laying one image over another, such as a mask over its data, by where their files say that the voxels are."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import ArrayFile, TiffGeometry
from .sources import library


def on_grid(other: ArrayFile, origin: ArrayFile, lacks: Sequence[int]) -> np.ndarray:
    """The values of `other` in the order of `origin`, less the axes that it `lacks`. ValueError if it is elsewhere."""
    if other.kind == origin.kind == "NIfTI":
        shape = [1 if axis in lacks else n for axis, n in enumerate((*origin.values.shape, 1, 1)[:3])]
        return _reoriented(other.values, other.geometry, origin.geometry, shape)
    if other.kind == origin.kind == "TIFF":
        ours, theirs = _corners(origin), _corners(other)
        if ours is not None and theirs is not None:
            pixel = np.linalg.norm(ours[1] - ours[0]) / origin.values.shape[origin.space[1]]
            if np.abs(ours - theirs).max() > 0.51 * pixel:
                raise ValueError("covers another part of the map than the data")
    return other.values


def _corners(image: ArrayFile) -> np.ndarray | None:
    """Three corners of a GeoTIFF, in its map's coordinates."""
    geometry: TiffGeometry = image.geometry
    tags = {tag[0]: np.ravel(tag[3]) for tag in geometry.geotiff}
    rows, columns = (image.values.shape[axis] for axis in image.space)
    corners = np.array([(0, 0), (columns, 0), (0, rows)])
    if 34264 in tags:
        transform = tags[34264].reshape(4, 4)
        return corners @ transform[:2, :2].T + transform[:2, 3]
    if 33550 in tags and 33922 in tags:
        return (corners - tags[33922][:2]) * tags[33550][:2] * (1, -1) + tags[33922][3:5]
    return None


def _reoriented(values: np.ndarray, header: Any, target: Any, shape: list[int]) -> np.ndarray:
    nibabel = library("nibabel", "NIfTI")
    if not all(each["sform_code"] or each["qform_code"] for each in (header, target)):
        return values
    volume = values.reshape(values.shape + (1,) * (3 - values.ndim))
    affines = header.get_best_affine(), target.get_best_affine()
    to_target = np.linalg.pinv(affines[1]) @ affines[0]
    turn = nibabel.io_orientation(to_target)
    if np.isnan(turn).any():
        return values
    turned = nibabel.apply_orientation(volume, turn)
    if list(turned.shape[:3]) != shape and list(volume.shape[:3]) != shape:
        return values  # for the caller to report, or to broadcast
    to_target = to_target @ nibabel.orientations.inv_ornt_aff(turn, volume.shape)
    corners = np.array(list(itertools.product(*((0, n - 1) for n in shape))))
    moves = nibabel.affines.apply_affine(to_target, corners) - corners
    if list(turned.shape[:3]) == shape and np.abs(moves).max() < 0.5:
        return turned if values.ndim > 2 or turned.shape[2] > 1 else turned[:, :, 0]
    if any(np.array_equal(each, np.eye(4)) for each in affines):  # what scripts write when they have no affine
        return values
    raise ValueError("has an affine that puts its voxels elsewhere than the data's")
