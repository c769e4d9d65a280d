"""Array files in, and maps out with their geometry."""

import json
import sys
from pathlib import Path

import h5py
import laspy
import nibabel
import numpy as np
import pytest
import tifffile
from command import refusal, result, run
from numpy.testing import assert_allclose, assert_array_equal

from manyfit._files.arrays import read_array

X = np.arange(6) / 2
K = 0.2 + np.arange(20).reshape(4, 5) / 40
STACK = 100 * np.exp(-K * X[:, None, None])
DECAY = "--model", "a*exp(-k*x)", "--start", "a=90"
NAMES = ["a", "k", "a_stderr", "k_stderr", "chi2", "n_points", "dof", "n_iter", "status"]


@pytest.fixture(autouse=True)
def files(folder):
    last = np.moveaxis(STACK, 0, -1)
    np.save("s.npy", last)
    np.savez("s.npz", counts=last, times=X)
    tifffile.imwrite("s.tif", STACK)
    tifffile.imwrite("lzw.tif", STACK, compression="lzw")
    for frame in STACK:
        tifffile.imwrite("frames.tif", frame, append=True)
    nibabel.save(nibabel.Nifti1Image(last, np.eye(4)), "s.nii.gz")
    with h5py.File("s.h5", "w") as file:
        file["entry/plain"] = last
        file.create_dataset("entry/packed", data=last, compression="gzip")
    Path("times.txt").write_text(" ".join(map(str, X)))


SOURCES = [
    "s.npy",
    "s.npz:counts",
    "s.tif",
    "lzw.tif",
    "frames.tif",
    "s.nii.gz",
    "s.h5:/entry/plain",
    "s.h5:entry/packed",
]


@pytest.mark.parametrize("source", SOURCES)
def test_each_format_is_fitted_and_reduced(source):
    assert run("fit", source, *DECAY, "--x", "0:0.5", "-o", "maps.npz")[0] == 0
    with np.load("maps.npz") as maps:
        assert maps.files == NAMES
        assert_allclose(maps["k"], K, rtol=1e-9)
    assert result("reduce", source, "--axis", "all")["sum"].tolist() == [pytest.approx(STACK.sum())]


@pytest.mark.parametrize("source", ["s.npy", "s.tif", "s.h5:entry/plain"])
def test_what_is_not_compressed_is_mapped(source):
    assert isinstance(read_array(source).values, np.memmap)


@pytest.mark.parametrize("x", ["0,0.5,1,1.5,2,2.5", "times.txt", "s.npz:times", "x=times.txt"])
def test_ways_to_give_x(x):
    frame = result("fit", "s.tif", *DECAY, "--x", x)
    assert_allclose(frame.k, K[frame.axis1, frame.axis2], rtol=1e-9)


def test_x_counts_by_default_and_a_mask_skips():
    np.save("mask.npy", K > 0.3)
    code, _, err = run("fit", "s.tif", *DECAY, "--where", "mask.npy", "-o", "maps.npy", "--plot", "maps.png")
    assert (code, "x counts 0, 1, 2, … along axis 0" in err) == (0, True)
    assert_allclose(np.load("maps.npy")["k"], np.where(K > 0.3, K / 2, np.nan), rtol=1e-9)
    assert Path("maps.png").read_bytes().startswith(b"\x89PNG")


def test_a_tiff_keeps_its_pixel_size():
    metadata = {"unit": "um", "axes": "TYX"}
    tifffile.imwrite("s.tif", STACK.astype("f4"), imagej=True, resolution=(4, 8), metadata=metadata)
    assert ", ".join(NAMES) in run("fit", "s.tif", *DECAY, "--x", "0:0.5", "-o", "maps.tif")[2]
    with tifffile.TiffFile("maps.tif") as file:
        assert (file.imagej_metadata["Labels"], file.imagej_metadata["unit"]) == (NAMES, "um")
        assert file.pages[0].resolution == (4, 8)
        assert_allclose(file.asarray()[1], K, rtol=1e-5)
    assert "no geometry" in run("reduce", "s.tif", "--axis", "1", "-o", "cut.tif")[2]


def test_a_geotiff_keeps_its_place_and_its_gaps():
    tags = [(33550, "d", 3, (30, 30, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)), (42113, "s", 0, "-9999")]
    bands = STACK.copy()
    bands[0, 0, 0] = -9999
    tifffile.imwrite("s.tif", bands, photometric="minisblack", planarconfig="separate", extratags=tags)
    assert run("reduce", "s.tif", "--op", "summarize", "-o", "maps.tif")[0] == 0
    with tifffile.TiffFile("maps.tif") as file:
        assert [file.pages[0].tags[code].value for code in (33550, 33922)] == [tag[3] for tag in tags[:2]]
        assert_array_equal(file.asarray()[3], STACK[-1])
        assert file.asarray()[0, 0, :2].tolist() == [5, 6]


def test_a_nifti_keeps_its_affine_and_applies_its_scale():
    affine = np.array([[0, -2, 0, 10], [3, 0, 0, -20], [0, 0, 4, 5], [0, 0, 0, 1.0]])
    image = nibabel.Nifti1Image(np.moveaxis(STACK, 0, -1)[:, :, None], affine)
    image.set_data_dtype(np.int16)
    image.header.set_xyzt_units("mm", "sec")
    nibabel.save(image, "s.nii")
    assert run("fit", "s.nii", *DECAY, "--x", "0:0.5", "-o", "maps.nii.gz")[0] == 0
    maps = nibabel.load("maps.nii.gz")
    assert_array_equal(maps.affine, affine)
    assert (maps.header.get_zooms()[:3], maps.header.get_xyzt_units()[0]) == ((3, 2, 4), "mm")
    assert json.loads(maps.header.extensions[0].get_content()) == NAMES
    assert_allclose(maps.get_fdata()[:, :, 0, 1], K, rtol=1e-3)


def test_netcdf_packing_is_undone():
    with h5py.File("t.nc", "w") as file:
        file["v"] = np.array([10, -1, 30], np.int16)
        file["v"].attrs.update(scale_factor=[0.5], add_offset=[100.0], _FillValue=np.int16([-1]))
    assert_array_equal(read_array("t.nc").values, [105, np.nan, 115])


@pytest.mark.parametrize("name", ["c.las", "c.laz"])
def test_a_point_cloud_is_a_table(name):
    cloud = laspy.create(point_format=0)
    cloud.header.scales, cloud.header.offsets = [0.001] * 3, [612000, 5432000, 0]
    ring = np.array([(5, 0), (4, 3), (0, 5), (-3, 4)])
    cloud.x, cloud.y = (np.vstack([ring, 2 * ring]) + np.array([612345.5, 5432109.25])).T
    cloud.z = np.repeat([1.3, 2.0], 4)
    cloud.write(name)
    assert_allclose(
        result("circle", name, "--keep", "z=1:1.5")[["x0", "y0", "r"]], [(612345.5, 5432109.25, 5)], rtol=1e-9
    )
    assert_allclose(result("circle", name, "--by", "z").r, [5, 10])


def test_circles_in_an_array():
    np.save("p.npy", np.array([(5, 0), (4, 3), (0, 5)]) * np.arange(1, 4)[:, None, None])
    assert_allclose(result("circle", "p.npy")[["axis0", "r"]], [(0, 5), (1, 10), (2, 15)])


def test_the_pine_and_the_brain(reference_data):
    pine = result("circle", reference_data / "lidar" / "pine.laz", "--keep", "z=1.25:1.35")
    assert_allclose(pine[["x0", "y0", "r"]], [(-0.06128, 0.15012, 0.12642)], atol=1e-4)
    volume, b = reference_data / "mri" / "small_101D.nii.gz", reference_data / "mri" / "small_101D.bval"
    run("fit", volume, "--model", "S0*exp(-x*D)", "--x", b, "--start", "S0=200", "--start", "D=1e-3", "-o", "d.nii")
    assert_array_equal(nibabel.load("d.nii").affine, nibabel.load(volume).affine)
    assert np.median(nibabel.load("d.nii").get_fdata()[..., 1]) == pytest.approx(0.53e-3, rel=0.15)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("s.npz", "holds 2 arrays. Name one of 'counts', 'times', as in s.npz:counts"),
        ("s.h5:nothing", "no array 'nothing'"),
        ("s.npy:part", "has no parts"),
        ("none.tif", "none.tif: No such file"),
        ("s.tif --x 1,2,3,4", "Did you mean --axis 1?"),
        ("s.tif --x none.txt", "neither a file"),
        ("s.tif --axis 3", "--axis is 3"),
        ("s.tif --by id", "--by has no use"),
        ("s.tif --where s.npy", "the fits have shape (4, 5)"),
        ("s.tif -o s.tif", "is an input"),
        ("s.tif --x s.npz:times -o s.npz", "is an input"),
        ("s.tif --axis 1,2 -o maps.tif", "has 2 to 4 axes"),
        ("s.tif -o maps.h5", "cannot be written as HDF5"),
        ("times.txt -o maps.tif", "cannot be written as TIFF"),
    ],
)
def test_mistakes_are_explained_and_write_nothing(args, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in refusal("fit", *args.split(), *DECAY)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", ["s.npy", "s.npz", "s.tif", "s.nii.gz", "s.h5", "s.xlsx", "s.parquet", "s.las"])
def test_a_damaged_file_is_named(name):
    whole = Path(name).read_bytes() if Path(name).exists() else b"not what it says"
    Path(name).write_bytes(whole[: len(whole) // 2])
    assert f"{name} cannot be read as" in refusal("reduce", name)


def test_a_stack_cut_between_frames_is_refused():
    with tifffile.TiffWriter("cut.tif") as file:
        for frame in STACK:
            file.write(frame, metadata=None)
    with tifffile.TiffFile("cut.tif") as file:
        end = file.pages[4].offset
    Path("cut.tif").write_bytes(Path("cut.tif").read_bytes()[:end])
    assert "cut.tif cannot be read as TIFF: it is damaged" in refusal("reduce", "cut.tif")


def test_a_missing_library_is_named_with_its_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "tifffile", None)
    for args in (["s.tif"], ["s.npy", "-o", "out.tif"]):
        assert 'need tifffile. Install manyfit with its "files" extra: pip install' in refusal("reduce", *args)
