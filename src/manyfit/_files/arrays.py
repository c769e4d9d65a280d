"""Array files in, mapped where the format allows it, with the geometry that maps made from them should keep."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .sources import ARRAY_KINDS, Source, library, locate, reading

_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)  # scale, tie points, transform, and the coordinate system


class TiffGeometry(NamedTuple):
    resolution: Any  # pixels per unit along x and y, or None
    unit: int | None
    imagej: dict[str, Any]
    geotiff: list[tuple[Any, ...]]


class ArrayFile(NamedTuple):
    values: np.ndarray
    kind: str
    series_axis: int = -1  # where a curve's points usually lie in this format
    space: tuple[int, ...] = ()  # the axes that `geometry` describes
    geometry: Any = None  # a TiffGeometry or a NIfTI header


def is_array(path: Path | str) -> bool:
    return locate(path).kind in ARRAY_KINDS


def read_array(path: Path | str) -> ArrayFile:
    """Raises ValueError for a file that is damaged or holds no plain numbers. Nothing is ever unpickled."""
    source = locate(path)
    with reading(source):
        found = {"npy": _npy, "npz": _npz, "TIFF": _tiff, "NIfTI": _nifti, "HDF5": _hdf5}[source.kind](source)
    if found.values.dtype.kind not in "biufc":
        raise ValueError(f"{path} holds {found.values.dtype}, not plain numbers. Save a numeric array.")
    return found


def _npy(source: Source) -> ArrayFile:
    try:
        return ArrayFile(np.lib.format.open_memmap(source.path, mode="r"), source.kind)
    except (ValueError, EOFError, OverflowError) as error:
        raise ValueError(f"it is not one whole array of numbers ({error}). Write it with numpy.save") from None


def _npz(source: Source) -> ArrayFile:
    with source.path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
        return ArrayFile(np.asarray(arrays[source.choose(arrays.files, "array")]), source.kind)


@contextlib.contextmanager
def _logged_errors_raised(name: str) -> Iterator[None]:
    """Of a stack that was cut short, tifffile returns the frames that are left, and only logs the damage."""
    errors = []

    def intercept(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            errors.append(record.getMessage())
        return record.levelno < logging.ERROR

    logging.getLogger(name).addFilter(intercept)
    try:
        yield
    finally:
        logging.getLogger(name).removeFilter(intercept)
    if errors:
        raise ValueError(f"it is damaged ({errors[0]})")


def _tiff(source: Source) -> ArrayFile:
    tifffile = library("tifffile", source.kind)
    with _logged_errors_raised("tifffile"), tifffile.TiffFile(source.path) as file:
        found = file.series
        is_frames = source.part is None and len(found) > 1 and {(s.shape, s.dtype, s.axes) for s in found} == {
            (found[0].shape, found[0].dtype, "YX")
        }  # fmt: skip
        if is_frames:  # appended one at a time
            series, values, axes = found[0], np.stack([each.asarray() for each in found]), "IYX"
        else:
            series = found[int(source.choose([str(k) for k in range(len(found))], "image"))]
            values, axes = series.asarray(out="memmap" if series.dataoffset is not None else None), series.axes
        tags, imagej = series.keyframe.tags, file.imagej_metadata or {}
        if imagej.get("images", 1) > values.size // series.keyframe.size:
            raise ValueError("it ends before its last image")
        geometry = TiffGeometry(
            (tags.valueof(282), tags.valueof(283)) if 282 in tags and 283 in tags else None,
            tags.valueof(296),
            {key: imagej[key] for key in ("unit", "spacing", "xorigin", "yorigin") if key in imagej},
            [
                (code, tags[code].dtype, tags[code].count, tags[code].value, True)
                for code in _GEOTIFF_TAGS
                if code in tags
            ],
        )
        if (vacant := tags.valueof(42113)) is not None:  # GDAL's value for no data
            values = np.where(values == float(vacant), np.nan, values)
    others = [axis for axis, letter in enumerate(axes) if letter not in "YX"]
    space = tuple(axis for axis, letter in enumerate(axes) if letter in "YX")
    return ArrayFile(values, source.kind, others[0] if others else -1, space, geometry)


def _nifti(source: Source) -> ArrayFile:
    image = library("nibabel", source.kind).load(source.path, mmap="r")
    values = np.asanyarray(image.dataobj)
    return ArrayFile(values, source.kind, -1, tuple(range(min(3, values.ndim))), image.header)


def _hdf5(source: Source) -> ArrayFile:
    h5py = library("h5py", source.kind)
    with h5py.File(source.path, "r") as file:
        names: list[str] = []
        file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
        is_linked = source.part is not None and isinstance(file.get(source.part), h5py.Dataset)
        data = file[source.part if is_linked else source.choose(names, "array")]
        offset = data.id.get_offset()
        if offset is not None and data.dtype.kind in "iuf" and not data.file.userblock_size:
            values: np.ndarray = np.memmap(data.file.filename, data.dtype, "r", offset, data.shape)
        else:
            values = np.asarray(data[()])
        return ArrayFile(_unpacked(values, data.attrs), source.kind)


def _unpacked(values: np.ndarray, attributes: Any) -> np.ndarray:
    """NetCDF's conventions for missing and for scaled values."""
    for name in ("_FillValue", "missing_value"):
        if name in attributes and not np.isnan(attributes[name]).all():
            values = np.where(np.isin(values, attributes[name]), np.nan, values)
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale, offset = (
            np.asarray(attributes.get(*each), float).item() for each in (("scale_factor", 1), ("add_offset", 0))
        )
        values = values * scale + offset
    return values
