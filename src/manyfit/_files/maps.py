"""Maps out: several arrays of one shape, under their names, in one .npz, TIFF or NIfTI file."""

import gzip
import html
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from .._atomic import replace_file
from .arrays import ArrayFile, TiffGeometry
from .sources import kind_by_name, library

MAP_KINDS = ("npy", "npz", "TIFF", "NIfTI")
_AXES = {"TIFF": range(2, 5), "NIfTI": range(1, 4)}
_LIBRARIES = {"TIFF": "tifffile", "NIfTI": "nibabel"}


def check_maps(path: Path, shape: tuple[int, ...]) -> None:
    """Fail before the work is done, if maps of that shape cannot go there."""
    kind = kind_by_name(path)
    if kind in _AXES:
        library(_LIBRARIES[kind], kind)
        if len(shape) not in _AXES[kind] or 0 in shape:
            raise ValueError(
                f"{path}: a {kind} map has {_AXES[kind][0]} to {_AXES[kind][-1]} axes, but the result has shape "
                f"{shape}. Write .npz or a table."
            )


def write_maps(path: Path, maps: Mapping[str, np.ndarray], origin: ArrayFile | None, used: Sequence[int]) -> list[str]:
    """The maps were made from `origin` along its `used` axes. Returns notes for the user."""
    kind, notes, geometry = kind_by_name(path), [], None
    check_maps(path, next(iter(maps.values())).shape)
    gone = {axis % origin.values.ndim for axis in used} if origin and kind in _AXES else set()
    if origin is not None and origin.geometry is not None and kind in _AXES:
        if kind == origin.kind and not set(origin.space) & gone:
            geometry = origin.geometry
        else:
            notes.append(f"{path} has no geometry: that is kept only in the input's format, with all its spatial axes.")
    saved = io.BytesIO()
    if kind == "npy":
        record = [(name, values.dtype) for name, values in maps.items()]
        arrays = list(maps.values())
        np.save(saved, arrays[0] if len(maps) == 1 else np.rec.fromarrays(arrays, record))
    elif kind == "npz":
        with zipfile.ZipFile(saved, "w") as archive:  # numpy.savez keeps some names for its own arguments
            for name, values in maps.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)
    else:
        stack = np.stack(list(maps.values()))
        if kind == "TIFF":
            axes = "".join(letter for axis, letter in enumerate(origin.axes if origin else "") if axis not in gone)
            notes += _tiff(saved, stack, list(maps), geometry or TiffGeometry(None, None, {}, []), axes)
        else:
            data = _nifti(stack, list(maps), geometry)
            saved.write(gzip.compress(data, 1, mtime=0) if path.suffix.lower() == ".gz" else data)
        if len(maps) > 1:
            notes.append(f"{path} holds, in this order: {', '.join(maps)}.")
    replace_file(path, saved.getvalue())
    return notes


def _imagej_axes(kept: str, count: int) -> str:
    """A letter for the axis of the maps' names, and one for each of their `count` axes. The input's keep theirs."""
    letters = kept.replace("S", "C")
    if len(set(letters) & set("TZCYX")) < count or not set("YX") <= set(letters):
        letters = "TZYX"[-count:]
    return next(letter for letter in "CTZ" if letter not in letters) + letters


def _tiff(file: io.BytesIO, stack: np.ndarray, names: list[str], geometry: TiffGeometry, kept: str) -> list[str]:
    """Bands as GDAL reads them if the image has a place on Earth, and otherwise labelled images for ImageJ."""
    tifffile = library("tifffile", "TIFF")
    if stack.dtype.kind == "c":
        raise ValueError("the result is complex, which a TIFF map cannot be. Write .npz.")
    options = {"resolution": geometry.resolution, "resolutionunit": geometry.unit}
    if geometry.geotiff and stack.ndim == 3:
        items = [
            f'<Item name="DESCRIPTION" sample="{band}" role="description">{html.escape(name, quote=False)}</Item>'
            for band, name in enumerate(names)
        ]
        described = f"<GDALMetadata>{''.join(items)}</GDALMetadata>".encode("ascii", "xmlcharrefreplace")
        tifffile.imwrite(
            file, stack.astype(np.promote_types(stack.dtype, np.float32)), photometric="minisblack", metadata=None,
            planarconfig="separate" if len(names) > 1 else None,
            extratags=[*geometry.geotiff, (42112, "s", 0, described, True)], **options,
        )  # fmt: skip
        return []
    axes = _imagej_axes(kept, stack.ndim - 1)
    order = [axes.index(letter) for letter in "TZCYX" if letter in axes]
    stack = stack.transpose(order)
    with np.errstate(over="ignore", under="ignore"):
        short = stack.astype(np.float32)
    labels = [names[place] for place in np.indices(stack.shape[:-2])[order.index(0)].flat]
    metadata = {**geometry.imagej, "axes": "".join(axes[k] for k in order), "Labels": labels, "mode": "grayscale"}
    if "T" not in kept:
        metadata = {key: value for key, value in metadata.items() if key not in ("finterval", "tunit")}
    tifffile.imwrite(file, short, imagej=True, metadata=metadata, **options)
    is_kept = np.allclose(short, stack, rtol=1e-6, atol=0, equal_nan=True)
    return [] if is_kept else ["some values lie outside the range of a TIFF map's float32. A .npz file keeps them."]


def _nifti(stack: np.ndarray, names: list[str], like: object) -> bytes:
    """A volume for each map. Their names are a JSON list in a comment extension."""
    nibabel = library("nibabel", "NIfTI")
    volumes = np.moveaxis(stack.reshape(stack.shape + (1,) * (4 - stack.ndim)), 0, -1)
    volumes = (volumes if len(names) > 1 else volumes[..., 0]).astype(np.promote_types(stack.dtype, np.float32))
    is_wide = isinstance(like, nibabel.Nifti2Header) or max(volumes.shape) >= 2**15
    image = (nibabel.Nifti2Image if is_wide else nibabel.Nifti1Image)(volumes, None)
    header = image.header
    if isinstance(like, nibabel.Nifti1Header):
        by_axis = (f"{prefix}_{axis}" for prefix in ("qoffset", "srow") for axis in "xyz")
        for field in ("qform_code", "sform_code", "quatern_b", "quatern_c", "quatern_d", *by_axis):
            header[field] = like[field]
        header["pixdim"][:4] = like["pixdim"][:4]
        space = int(like["xyzt_units"]) % 8  # the higher bits are the unit of time, which is often no valid code
        header.set_xyzt_units(space if space <= 3 else None)
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", json.dumps(names).encode()))
    return image.to_bytes()
