"""An image's calibration, axes and orientation are those that its own software shows."""

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
from command import refusal, result, run
from numpy.testing import assert_allclose, assert_array_equal

from manyfit._files.arrays import read_array

NAN = np.nan
SLOPES = 1.0 + np.arange(2 * 3 * 4).reshape(2, 3, 4)
SERIES = SLOPES[..., None] * np.arange(5)
AFFINE = np.array([[0, -2, 0, 10], [3, 0, 0, -20], [0, 0, -4, 5], [0, 0, 0, 1.0]])
SLOPE = "--model", "a*x"


pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("affine", [AFFINE, np.diag([-1.0, 1, 1, 1])])
def test_a_mask_in_another_orientation_picks_the_same_voxels(affine):
    wanted = SLOPES % 5 < 2
    nibabel.save(nibabel.Nifti1Image(SERIES, affine), "s.nii")
    nibabel.save(nibabel.as_closest_canonical(nibabel.Nifti1Image(wanted.astype("u1"), affine)), "m.nii")
    assert run("fit", "s.nii", *SLOPE, "--where", "m.nii", "-o", "maps.npy")[0] == 0
    assert_allclose(np.load("maps.npy")["a"], np.where(wanted, SLOPES, NAN))


def test_a_mask_elsewhere_is_refused_and_one_without_a_place_goes_by_index():
    nibabel.save(nibabel.Nifti1Image(SERIES, AFFINE), "s.nii")
    wanted = (SLOPES < 4).astype("u1")
    nibabel.save(nibabel.Nifti1Image(wanted, AFFINE + 6 * np.eye(4, k=3)), "m.nii")
    assert "puts its voxels elsewhere" in refusal("fit", "s.nii", *SLOPE, "--where", "m.nii")
    for affine in (None, np.eye(4)):
        nibabel.save(nibabel.Nifti1Image(wanted, affine), "m.nii")
        assert_allclose(result("fit", "s.nii", *SLOPE, "--where", "m.nii").a.dropna(), [1, 2, 3])


def test_a_geotiff_mask_must_cover_the_same_ground():
    def write(name, values, east):
        tags = [(33550, "d", 3, (30, 30, 0)), (33922, "d", 6, (0, 0, 0, east, 4e6, 0))]
        tifffile.imwrite(name, values, photometric="minisblack", extratags=tags)

    write("s.tif", np.moveaxis(SERIES[0], -1, 0), 5e5)
    write("m.tif", (SLOPES[0] < 3).astype("u1"), 5e5)
    assert_allclose(result("fit", "s.tif", *SLOPE, "--where", "m.tif").a.dropna(), [1, 2])
    write("m.tif", (SLOPES[0] < 3).astype("u1"), 5e5 + 60)
    assert "another part of the map" in refusal("fit", "s.tif", *SLOPE, "--where", "m.tif")


@pytest.mark.parametrize("axes", ["CTYX", "ZTYX", "TCYX", "TZYX"])
def test_an_ome_tiff_is_fitted_along_time_and_keeps_its_axes(axes):
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2.0}
    stack = np.moveaxis(SERIES, -1, axes.index("T"))
    tifffile.imwrite("s.ome.tif", stack, photometric="minisblack", metadata={"axes": axes, **sizes})
    assert "lie along T" in run("fit", "s.ome.tif", *SLOPE, "-o", "maps.tif")[2]
    with tifffile.TiffFile("maps.tif") as file:
        maps, metadata = file.series[0], file.imagej_metadata
        assert maps.axes == ("TCYX" if "C" in axes else "ZCYX")
        is_slope = np.array(metadata["Labels"]) == "a"
        assert_allclose(maps.asarray().reshape(-1, 3, 4)[is_slope], SLOPES, rtol=1e-6)
        assert (file.pages[0].resolution, metadata["unit"], metadata["spacing"]) == ((4, 2), "um", 2)
    assert run("reduce", "s.ome.tif", "--axis", 1 - axes.index("T"), "-o", "sum.tif")[0] == 0
    with tifffile.TiffFile("sum.tif") as file:
        assert file.series[0].axes == "TYX"


def test_named_dimensions_of_maps_are_fitted_along_time():
    with h5py.File("s.h5", "w") as file:
        file["v"] = np.moveaxis(SERIES[0], -1, 0)
        for dimension, name in zip(file["v"].dims, ("time", "lat", "lon"), strict=True):
            dimension.label = name
    assert_allclose(result("fit", "s.h5", *SLOPE).a, SLOPES[0].ravel())


@pytest.mark.parametrize(
    ("stored", "curve", "expected"),
    [
        (np.uint16([0, 32768, 32773]), {"cf": 0, "c0": -32768.0, "c1": 1.0}, [-32768, 0, 5]),
        (np.int16([-7, 0, 5]), {"cf": 0, "c0": -32768.0, "c1": 1.0}, [-7, 0, 5]),
        (np.uint8([0, 2, 200]), {"cf": 1, "c0": 1, "c1": 0.5, "c2": 2}, [1, 10, 80101]),
        (np.uint8([0, 4, 9]), {"cf": 5, "c0": 3, "c1": 0.5}, [0, 6, 9]),
    ],
)
def test_imagej_calibration(stored, curve, expected):
    tifffile.imwrite("s.tif", stored[None], imagej=True, metadata=curve)
    assert_array_equal(read_array("s.tif").values, [expected])


def test_an_unknown_calibration_is_refused():
    tifffile.imwrite("s.tif", np.uint8([[1, 2]]), imagej=True, metadata={"cf": 21})
    assert "calibration curve" in refusal("reduce", "s.tif")


@pytest.mark.parametrize("planes", ["separate", "contig"])
def test_gdal_scales_each_band(planes):
    items = [("scale", 0, 0.5), ("offset", 0, 100), ("scale", 1, 2)]
    xml = "".join(f'<Item name="{r.upper()}" sample="{band}" role="{r}">{value}</Item>' for r, band, value in items)
    tags = [(42112, "s", 0, f"<GDALMetadata>{xml}</GDALMetadata>"), (42113, "s", 0, "-9999")]
    axis = 0 if planes == "separate" else 2
    bands = np.moveaxis(np.int16([[[2, -9999], [4, 6]], [[1, 2], [3, 4]]]), 0, axis)
    tifffile.imwrite("s.tif", bands, photometric="minisblack", planarconfig=planes, extratags=tags, metadata=None)
    assert_array_equal(np.moveaxis(read_array("s.tif").values, axis, 0), [[[101, NAN], [102, 103]], [[2, 4], [6, 8]]])


@pytest.mark.parametrize("text", ["-3.40282e+38", "-3.4028234663852886e+38", "-3.402823e+038"])
def test_gdal_no_data_with_few_digits(text):
    values = np.float32([[1, np.finfo("f4").min, -3.40282e38, -3e38]])
    tifffile.imwrite("s.tif", values, extratags=[(42113, "s", 0, text)])
    assert_array_equal(read_array("s.tif").values, np.float32([[1, NAN, NAN, -3e38]]))


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        (np.int8([1, -56, -1]), {"_Unsigned": np.bytes_("true"), "_FillValue": np.int8([-1])}, [1, 200, NAN]),
        (np.int16([1, -2, -9]), {"_Unsigned": "true", "valid_range": np.int16([0, -6])}, [1, NAN, 65527]),
        (np.int16([-1, 4, 11]), {"valid_range": np.int16([0, 10]), "scale_factor": [0.5]}, [NAN, 2, NAN]),
        (np.int16([-1, 4, 11]), {"valid_range": [0.25, 2.5], "scale_factor": [0.5]}, [-0.5, 2, 5.5]),
        (np.float32([-1, 4, 11]), {"valid_min": np.float32([0])}, [NAN, 4, 11]),
        (np.float32([-1, 4, 11]), {"valid_max": np.float32([4])}, [-1, 4, NAN]),
        (np.float32([1, 9.969209968386869e36]), {}, [1, NAN]),
        (np.int16([1, -32767]), {}, [1, NAN]),
        (np.int16([1, -32767]), {"_FillValue": np.int16([1])}, [NAN, -32767]),
        (np.uint8([1, 255]), {}, [1, 255]),
    ],
)
def test_netcdf_conventions(stored, attributes, expected):
    with h5py.File("t.nc", "w") as file:
        file["v"] = stored
        file["v"].attrs.update(attributes)
    assert_array_equal(read_array("t.nc").values, expected)


def test_plain_hdf5_has_no_default_fill():
    with h5py.File("t.h5", "w") as file:
        file["v"] = np.uint16([1, 65535])
    assert read_array("t.h5").values.tolist() == [1, 65535]


@pytest.mark.parametrize("offset", [0, 4])
def test_twelve_signed_bits_of_sixteen(offset):
    stored = h5py.h5t.STD_I16LE.copy()
    stored.set_precision(12)
    stored.set_offset(offset)
    with h5py.File("t.h5", "w") as file:
        h5py.h5d.create(file.id, b"v", stored, h5py.h5s.create_simple((3,)))
        file["v"][:] = [-2048, -5, 2047]
    assert read_array("t.h5").values.tolist() == [-2048, -5, 2047]
