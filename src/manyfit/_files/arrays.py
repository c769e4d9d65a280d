"""Array files in, mapped where the format allows it, with the geometry that maps made from them should keep."""

import contextlib
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from . import calibration
from .sources import ARRAY_KINDS, Source, library, locate, reading

_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)  # scale, tie points, transform, and the coordinate system
_IMAGEJ_GEOMETRY = ("unit", "yunit", "zunit", "spacing", "xorigin", "yorigin", "finterval", "tunit")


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
    axes: str = ""  # a TIFF's letter for each, such as T, Z, C, Y and X


def is_array(path: Path | str) -> bool:
    return locate(path).kind in ARRAY_KINDS


def read_array(path: Path | str) -> ArrayFile:
    """Raises ValueError for a file that is damaged or holds no plain numbers. Nothing is ever unpickled."""
    source = locate(path)
    with reading(source):
        readers = {"npy": _npy, "npz": _npz, "TIFF": _tiff, "NIfTI": _nifti, "HDF5": _hdf5, "NetCDF 3": _netcdf3}
        found = readers[source.kind](source)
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
        return record.levelno < logging.ERROR and "GDAL_NODATA" not in record.getMessage()  # which we parse ourselves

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
        forms = {(each.shape, each.dtype, each.axes) for each in found}
        if source.part is None and len(found) > 1 and len(forms) == 1 and found[0].axes == "YX":  # appended frames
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
            {key: imagej[key] for key in _IMAGEJ_GEOMETRY if key in imagej},
            [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in map(tags.get, _GEOTIFF_TAGS) if tag],
        )
        if file.is_ome:
            geometry = _with_ome_sizes(geometry, file.ome_metadata, found.index(series))
        values = calibration.imagej(values, imagej)
        values = calibration.gdal(values, tags.valueof(42113), tags.valueof(42112), axes.find("S"))
    others = [axes.index(letter) for letter in "TH" + axes if letter in axes and letter not in "YX"]  # H is a lifetime
    space = tuple(axis for axis, letter in enumerate(axes) if letter in "YX")
    return ArrayFile(values, source.kind, others[0] if others else -1, space, geometry, axes)


def _with_ome_sizes(geometry: TiffGeometry, xml: str, image: int) -> TiffGeometry:
    """OME keeps the pixel's size in its XML, and ImageJ in the TIFF's resolution."""
    images = ElementTree.fromstring(xml).findall(".//{*}Pixels")
    pixels = images[image].attrib if image < len(images) else {}
    x, y, z = (float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "XYZ")
    if not x > 0:
        return geometry
    units = [pixels.get(f"PhysicalSize{axis}Unit", "µm").replace("µ", "u").replace("μ", "u") for axis in "XYZ"]
    units = [re.sub(r"[^ -~]", lambda found: f"\\u{ord(found[0]):04X}", unit) for unit in units]  # as ImageJ does
    imagej: dict[str, Any] = {"unit": units[0]}
    if y > 0 and units[1] != units[0]:
        imagej["yunit"] = units[1]
    if z > 0:
        imagej |= {"spacing": z} | ({"zunit": units[2]} if units[2] != units[0] else {})
    return geometry._replace(resolution=(1 / x, 1 / (y or x)), unit=1, imagej=imagej)


def _nifti(source: Source) -> ArrayFile:
    image = library("nibabel", source.kind).load(source.path, mmap="r")
    values = np.asanyarray(image.dataobj)
    time = 3 if values.ndim > 4 and values.shape[3] > 1 else -1
    return ArrayFile(values, source.kind, time, tuple(range(min(3, values.ndim))), image.header)


def _hdf5(source: Source) -> ArrayFile:
    h5py = library("h5py", source.kind)
    with h5py.File(source.path, "r") as file:
        names: list[str] = []
        file.visititems(lambda name, item: names.append(name) if isinstance(item, h5py.Dataset) else None)
        is_linked = source.part is not None and isinstance(file.get(source.part), h5py.Dataset)
        data = file[source.part if is_linked else source.choose(names, "array")]
        offset = data.id.get_offset()
        # Not, for instance, 12 bits of 16.
        is_plain = data.dtype.kind in "iuf" and data.id.get_type() == h5py.h5t.py_create(data.dtype)
        if offset is not None and is_plain and not data.file.userblock_size:
            values: np.ndarray = np.memmap(data.file.filename, data.dtype, "r", offset, data.shape)
        else:
            values = np.asarray(data[()])
        is_netcdf = "_NCProperties" in file.attrs or source.path.suffix.lower() == ".nc"
        values = calibration.netcdf(values, data.attrs, is_netcdf)
        dimensions = [(each.label or (each[0].name if len(each) else "")).rpartition("/")[2] for each in data.dims]
        return ArrayFile(values, source.kind, _time_axis(dimensions))


def _netcdf3(source: Source) -> ArrayFile:
    with source.path.open("rb") as raw, library("scipy.io", source.kind).netcdf_file(raw, mmap=False) as file:
        data = file.variables[source.choose(list(file.variables), "array")]
        return ArrayFile(calibration.netcdf(data.data, vars(data), True), source.kind, _time_axis(data.dimensions))


def _time_axis(dimensions: Sequence[str]) -> int:
    """That of a series of images or maps whose dimensions have names, and otherwise the last."""
    names = [name.lower() for name in dimensions]
    is_image = set(names[-2:]) in ({"x", "y"}, {"lat", "lon"}, {"latitude", "longitude"})
    return next((axis for axis, name in enumerate(names) if is_image and name in ("t", "time")), -1)
