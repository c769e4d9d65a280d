"""`manyfit shape`, and the example that measures stems."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import shape_samples as samples
from command import refusal, result, run
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import manyfit as mf

pytestmark = pytest.mark.usefixtures("folder")


def table(points, names="x y z", **more):
    pd.DataFrame(points, columns=names.split()[: points.shape[1]]).assign(**more).to_csv("t.csv", index=False)
    return "t.csv"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "make"),
    [("line", samples.lines), ("line", samples.lines_in_space), ("plane", samples.planes), ("circle", samples.ellipses),
     ("ellipse", samples.ellipses), ("sphere", samples.cones), ("circle3d", samples.cones),
     ("cylinder", samples.cylinders), ("cone", samples.cones)],
)  # fmt: skip
def test_each_shape_is_fitted_by_group_and_drawn(shape, make):
    points, labels = np.concatenate(make(2, 40)[0]), np.repeat(["a", "b"], 40)
    frame = result(f"shape {shape} --by part --plot p.png --tolerance 0.004", table(points, part=labels))
    fit = getattr(mf, f"fit_{shape.replace('3d', '_3d')}")(points, groups=labels)
    assert_allclose(frame[list(fit.names)], fit.params, atol=1e-7)
    assert_allclose(frame.form_error, fit.form_error(points, labels), 1e-6)
    assert_allclose(frame.inliers, fit.support(points, 0.004, labels).inliers)
    assert ("coverage" in frame) == (shape not in ("line", "plane"))
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_an_array_holds_a_batch():
    points, _ = samples.planes(40, 60)
    np.save("a.npy", points)
    fit = mf.fit_plane(points, method="minimum_zone", device="cpu")
    frame = result("shape plane a.npy --method minimum-zone --device cpu")
    assert_allclose(frame[["axis0", "nz", "form_error"]], np.c_[:40, fit["nz"], fit.form_error(points)], 1e-9)


@pytest.mark.slow
def test_coordinates_are_found_by_their_names_before_their_order():
    (points,), _ = samples.cylinders(1, 40)
    expected = mf.fit_cylinder(points, fixed={"r": 1}).params
    file = table(points[:, ::-1], "Z_mm Y_mm X_mm", number=np.arange(40), x_err=0.1)
    assert_allclose(result("shape cylinder --fix r=1", file).iloc[0, :7].astype(float), expected, atol=1e-8)
    assert "dz" in result("shape line", file)
    assert "dz" not in result("shape line --x X_mm --y Z_mm", file)
    np.savetxt("bare.txt", points)
    assert "dz" in result("shape line bare.txt")
    np.savetxt("bare.txt", [[1, 7, 0], [0, 7, 1], [-1, 7, 0], [0, 7, -1]])
    assert_allclose(result("shape circle bare.txt").r, 1)


@pytest.mark.slow
def test_the_header_of_cloudcompare_names_the_coordinates():
    (points,), _ = samples.planes(1, 20)
    frame = result("shape plane", table(points, "//X Y Z", Intensity=7))
    assert_allclose(frame.iloc[0, :6].astype(float), mf.fit_plane(points).params, atol=1e-8)


@pytest.mark.slow
def test_the_zone_of_a_line_leaves_out_a_constant_coordinate():
    np.savetxt("bare.txt", [[0, 7, 0], [5, 7, 0.1], [10, 7, 0]])
    assert_allclose(result("shape line bare.txt --method minimum_zone").form_error, 0.1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("torus t.csv", "'torus' is not one of"),
        ("cone t.csv --method inscribed", 'use "geometric".'),
        ("plane t.csv --method inscribed", '"minimum_zone"'),
        ("plane t.csv --fix nz=1", "--fix has no use"),
        ("circle t.csv --z z", "circle3d"),
        ("plane t.csv --z x", "x and z are both column 'x'"),
        ("ellipse t.csv", "tilted plane"),
        ("plane t.csv --tolerance -1", "--tolerance is -1"),
        ("plane flat.csv", "name the coordinates with --x, --y and --z"),
        ("plane numbered.csv", "name the coordinates with --x, --y and --z"),
        ("line t.csv --method minimum_zone", "with --x and --y"),
        ("circle bare.txt", "circle3d"),
    ],
)
def test_a_bad_call_names_its_remedy(words, message):
    table(samples.planes(1, 20)[0][0])
    Path("flat.csv").write_text("x,y\n1,2\n3,4\n5,7\n")
    Path("numbered.csv").write_text("id,x,y\n1,1,2\n2,3,4\n3,5,7\n")
    np.savetxt("bare.txt", samples.planes(1, 20)[0][0])
    assert message in refusal(f"shape {words}")


@pytest.mark.slow
def test_no_shape_is_a_failure():
    code, out, _ = run("shape cylinder --plot p.png", table(samples.planes(1, 20, noise=0)[0][0]))
    assert (code, "singular" in out) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tree", "tilt", "has_stem", "diameters"),
    [("pine", 0, True, [25]), ("pine", 20, True, [25]), ("spruce", 0, True, [24]), ("spruce", 0, False, [])],
)
def test_the_example_measures_real_stems_and_never_branches(
    reference_data, monkeypatch, capsys, tree, tilt, has_stem, diameters
):
    laspy = pytest.importorskip("laspy")
    pytest.importorskip("matplotlib").use("agg")
    cloud, scan = laspy.read(reference_data / "lidar" / f"{tree}.laz").xyz, laspy.LasData(laspy.LasHeader())
    cloud = cloud[has_stem | (np.hypot(cloud[:, 0] - 0.15, cloud[:, 1]) > 0.2)]
    scan.header.scales = [1e-4] * 3
    scan.x, scan.y, scan.z = Rotation.from_euler("y", tilt, degrees=True).apply(cloud).T
    scan.write("tree.las")
    monkeypatch.setattr("sys.argv", ["example", "tree.las"])
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tree_diameters.py"))
    assert ("Cannot measure" in capsys.readouterr().out) == (not has_stem)
    assert_allclose(names["table"].diameter_cm if has_stem else [], diameters, atol=0.8)
