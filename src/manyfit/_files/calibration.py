"""From the numbers that an array file stores to those that it means. Values that need no change stay mapped."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any
from xml.etree import ElementTree

import numpy as np

_IMAGEJ_CURVES: dict[int, Callable[..., np.ndarray]] = {  # by the numbers of its CurveFitter
    **dict.fromkeys(range(4), lambda x, *coefficients: np.polyval(coefficients[::-1], x)),
    4: lambda x, a, b: a * np.exp(b * x),
    5: lambda x, a, b: a * x**b,
    6: lambda x, a, b: a * np.log(b * np.where(x == 0, 0.5, x)),
    7: lambda x, a, b, c, d: d + (a - d) / (1 + (x / c) ** b),
    11: lambda x, a, b, c: a * np.exp(-b * x) + c,
}
_NETCDF_FILLS = {  # of what was never written; bytes have no value to spare
    "i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295,
    "i8": -9223372036854775806, "u8": 18446744073709551614, "f4": 9.969209968386869e36, "f8": 9.969209968386869e36,
}  # fmt: skip


def imagej(values: np.ndarray, metadata: Mapping[str, Any]) -> np.ndarray:
    """ImageJ calibrates 8 and 16 bits with a curve. It stores signed 16 bits as unsigned ones, less 32768."""
    if not {"cf", "c0"} & set(metadata) or values.dtype.kind not in "iu" or values.dtype.itemsize > 2:
        return values
    curve = metadata.get("cf", 0)
    if curve not in _IMAGEJ_CURVES:
        raise ValueError(
            f"it has a calibration curve of ImageJ's that is not known here (cf={curve}). Save it as 32-bit"
        )
    keys = itertools.takewhile(metadata.__contains__, (f"c{k}" for k in itertools.count()))
    coefficients = [float(metadata[key]) for key in keys]
    coefficients += [1.0] * (len(coefficients) == 1)
    stored = values + (32768.0 if values.dtype.str[1:] == "i2" else 0.0)
    with np.errstate(all="ignore"):
        return _IMAGEJ_CURVES[curve](stored, *coefficients) if coefficients else values


def gdal(values: np.ndarray, no_data: str | None, xml: str | None, band_axis: int) -> np.ndarray:
    """The value for no data, and each band's scale and offset."""
    if no_data is not None:
        vacant, largest = float(no_data.replace(",", ".")), float(np.finfo(np.float32).max)
        if abs(abs(vacant) / largest - 1) < 1e-4:  # float32's limit, which is often written with too few digits
            is_vacant = np.abs(values / np.float64(vacant) - 1) < 1e-4
        else:
            with np.errstate(over="ignore"):
                is_vacant = values == vacant
        values = np.where(is_vacant, np.nan, values)
    items = [item for item in ElementTree.fromstring(xml or "<none/>") if item.get("role") in ("scale", "offset")]
    shape = [n if axis == band_axis else 1 for axis, n in enumerate(values.shape)]
    terms = {"scale": np.ones(shape), "offset": np.zeros(shape)}
    for item in items:
        terms[item.attrib["role"]].flat[int(item.get("sample", 0))] = float(item.text or "")
    is_scaled = (terms["scale"] != 1).any() or terms["offset"].any()
    return values * terms["scale"] + terms["offset"] if is_scaled else values


def netcdf(values: np.ndarray, attributes: Mapping[str, Any], has_default_fill: bool) -> np.ndarray:
    """NetCDF's conventions for missing and for scaled values."""
    if values.dtype.kind not in "iufc":
        return values
    stored = values.dtype
    if stored.kind == "i" and np.ravel(attributes.get("_Unsigned", "")).astype(str)[0].lower() == "true":
        values = values.view(stored.str.replace("i", "u"))

    def like_values(name: str) -> np.ndarray:
        """An attribute that the stored type cannot hold is in other units, or is a mistake."""
        given = np.ravel(attributes.get(name, []))
        if given.dtype.kind not in "iuf":
            return np.empty(0)
        with np.errstate(all="ignore"):
            cast = given.astype(values.dtype)
            is_held = (cast == given) | (given.astype(stored) == given) | (stored.kind == "f" and "valid" not in name)
        return cast[is_held]

    marks = [*like_values("_FillValue"), *like_values("missing_value")]
    if has_default_fill and "_FillValue" not in attributes and stored.str[1:] in _NETCDF_FILLS:
        marks.append(np.array(_NETCDF_FILLS[stored.str[1:]], stored).view(values.dtype))
    limits = like_values("valid_range")
    lows, highs = limits[:, None] if len(limits) == 2 else (like_values("valid_min"), like_values("valid_max"))
    gaps = itertools.chain(
        (values == mark for mark in marks if mark == mark),
        (values < low for low in lows),
        (values > high for high in highs),
    )
    if np.any(is_missing := functools.reduce(np.logical_or, gaps, np.False_)):
        values = np.where(is_missing, np.nan, values)
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale = np.asarray(attributes.get("scale_factor", 1), float).item()
        values = values * scale + np.asarray(attributes.get("add_offset", 0), float).item()
    return values
